"""Separates a model's inline <think> block from what it says."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingFilter:
    """Tags may be split across chunks, never closed, or have only their closing half."""

    def __init__(self) -> None:
        self.began_thinking = False  # a lone closing tag showed that the earlier text was thought
        self._held = ""
        self._thinking = False
        self._speaking = False
        self._closed = False

    def feed(self, text: str) -> str:
        if self._speaking and (self._closed or not (self._held or "<" in text)):
            return text
        self._held += text
        if not self._closed and _CLOSE in self._held:
            self.began_thinking = not (self._thinking or self._held.lstrip().startswith(_OPEN))
            self._held = self._held.partition(_CLOSE)[2]
            self._closed, self._thinking, self._speaking = True, False, False
        if not self._speaking and not self._thinking:
            self._held = self._held.lstrip()
            self._thinking = not self._closed and self._held.startswith(_OPEN)
            self._speaking = not self._thinking and not _OPEN.startswith(self._held)
        start = self._held.rfind("<")
        end = start if start >= 0 and _CLOSE.startswith(self._held[start:]) else len(self._held)
        if self._thinking:
            self._held = self._held[end:]
        if not self._speaking:
            return ""
        if self._closed:
            end = len(self._held)
        text, self._held = self._held[:end], self._held[end:]
        return text

    def flush(self) -> str:
        text, self._held = "" if self._thinking else self._held, ""
        return text
