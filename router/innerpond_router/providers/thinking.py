"""Separates a model's inline <think> block from what it says."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingFilter:
    """Tags may be split across chunks, never closed, or have only their closing half."""

    def __init__(self, expect_lone_close: bool = False) -> None:
        # Some chat templates open the block themselves. Text is then held until it closes.
        self.expect_lone_close = expect_lone_close
        self.saw_lone_close = False  # if unexpected, the text already returned was thought
        self.thought = False
        self._held = ""
        self._inside = self._speaking = self._closed = False

    def feed(self, text: str) -> str:
        if self._speaking and (self._closed or not (self._held or "<" in text)):
            return text
        self._held += text
        if not self._closed and _CLOSE in self._held:
            self.saw_lone_close = not (self._inside or self._held.lstrip().startswith(_OPEN))
            self._held = self._held.partition(_CLOSE)[2]
            self.thought, self._closed, self._inside, self._speaking = True, True, False, False
        if not self._speaking and not self._inside:
            self._held = self._held.lstrip()
            if self._closed:
                self._speaking = bool(self._held)
            elif self._held.startswith(_OPEN):
                self.thought = self._inside = True
            else:
                self._speaking = not (self.expect_lone_close or _OPEN.startswith(self._held))
        start = self._held.rfind("<")
        is_partial_tag = start >= 0 and not self._closed and _CLOSE.startswith(self._held[start:])
        end = start if is_partial_tag else len(self._held)
        if not (self._speaking or self._inside):
            return ""
        text, self._held = self._held[:end], self._held[end:]
        return text if self._speaking else ""

    def flush(self, ran_out: bool = False) -> str:
        unfinished = self._inside or (ran_out and self.expect_lone_close and not self._speaking)
        text, self._held = "" if unfinished else self._held, ""
        return text
