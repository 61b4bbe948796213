"""Separates a model's inline <think> block from its reply."""

import re

_OPEN = "<think>"
_CLOSE = "</think>"
# A closing tag with no opening one. One in quotes or between spaces is only being talked about.
_LONE_CLOSE = re.compile(r"""(?<![`'" ])</think>|(?<= )</think>(?=[^ .,;])""")


class ThinkingFilter:
    """Removes thinking from streamed text, whose tags may be split across chunks or lack their other half."""

    def __init__(self, expect_lone_close: bool = False) -> None:
        # Some chat templates open the block themselves. Text is then held until it closes.
        self.expect_lone_close = expect_lone_close
        self.saw_lone_close = False  # if unexpected, the text already returned was thinking
        self.thought = False
        self._held = ""  # not yet known to be thinking or reply
        self._last_char = ""  # the one before the held text
        self._in_thinking = False
        self._in_reply = False
        self._has_closed = False

    def feed(self, text: str) -> str:
        """Takes the next chunk, and returns the text that is known to be reply."""
        if self._in_reply and (self._has_closed or not (self._held or "<" in text)):
            self._last_char = text[-1:]
            return text

        self._held += text
        self._drop_closed_thinking()
        if not (self._in_reply or self._in_thinking):
            self._classify_start()
        if self._in_reply:
            return self._release()
        if self._in_thinking:
            self._release()
        return ""

    def flush(self, ran_out: bool = False) -> str:
        """The reply text that is still held when the stream ends. `ran_out` means at its token limit."""
        text = self._held
        self._held = ""
        never_closed = ran_out and self.expect_lone_close and not self._in_reply
        if self._in_thinking or never_closed:
            return ""
        return text

    def _drop_closed_thinking(self) -> None:
        """If the thinking ends in the held text, keeps only what follows it."""
        if self._has_closed or _CLOSE not in self._held:
            return
        if self._in_thinking or self._held.lstrip().startswith(_OPEN):
            end = self._held.index(_CLOSE) + len(_CLOSE)
        else:
            lone_close = _LONE_CLOSE.search(self._last_char + self._held)
            if lone_close is None:
                return
            end = lone_close.end() - len(self._last_char)
            self.saw_lone_close = True
        self._held = self._held[end:]
        self.thought = True
        self._has_closed = True
        self._in_thinking = False
        self._in_reply = False

    def _classify_start(self) -> None:
        """Decides whether the held text begins thinking or the reply, if there is enough of it to tell."""
        self._held = self._held.lstrip()
        if self._has_closed:
            self._in_reply = bool(self._held)
        elif self._held.startswith(_OPEN):
            self.thought = True
            self._in_thinking = True
        else:
            may_be_opening_tag = _OPEN.startswith(self._held)
            self._in_reply = not (self.expect_lone_close or may_be_opening_tag)

    def _release(self) -> str:
        """Gives up the held text, except for an ending that may grow into the closing tag."""
        end = len(self._held)
        tag_start = self._held.rfind("<")
        if tag_start >= 0 and not self._has_closed and _CLOSE.startswith(self._held[tag_start:]):
            end = tag_start
        text = self._held[:end]
        self._held = self._held[end:]
        if text:
            self._last_char = text[-1]
        return text
