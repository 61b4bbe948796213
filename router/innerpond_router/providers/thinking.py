"""Separates a model's inline <think> block from what it says."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
# In the middle of speech, a tag in quotes or between spaces is being talked about.
_LONE_CLOSE = re.compile(r"""(?<![`'" ])</think>|(?<= )</think>(?=[^ .,;])""")


class ThinkingFilter:
    """Tags may be split across chunks, never closed, or have only their closing half."""

    def __init__(self, expect_lone_close: bool = False) -> None:
        # Some chat templates open the block themselves. Text is then held until it closes.
        self.expect_lone_close = expect_lone_close
        self.saw_lone_close = False  # if unexpected, the text already returned was thought
        self.thought = False
        self._held = self._last = ""
        self._inside = self._speaking = self._closed = False

    def feed(self, text: str) -> str:
        if self._speaking and (self._closed or not (self._held or "<" in text)):
            self._last = text[-1:]
            return text
        self._held += text
        if (end := self._find_close()) >= 0:
            self.saw_lone_close = not (self._inside or self._held.lstrip().startswith(_OPEN))
            self._held = self._held[end:]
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
        self._last = text[-1:] or self._last
        return text if self._speaking else ""

    def _find_close(self) -> int:
        """Where the thinking ends in the held text, or -1."""
        if self._closed or _CLOSE not in self._held:
            return -1
        if self._inside or self._held.lstrip().startswith(_OPEN):
            return self._held.index(_CLOSE) + len(_CLOSE)
        found = _LONE_CLOSE.search(self._last + self._held)
        return found.end() - len(self._last) if found else -1

    def flush(self, ran_out: bool = False) -> str:
        unfinished = self._inside or (ran_out and self.expect_lone_close and not self._speaking)
        text, self._held = "" if unfinished else self._held, ""
        return text
