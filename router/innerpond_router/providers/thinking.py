"""Separates a model's inline thinking from its reply."""

import re
from collections.abc import Mapping, Sequence

_OPEN = "<think>"
_CLOSE = "</think>"
_TAGS = {
    _OPEN: _CLOSE,
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
# A closing tag with no opening one. One in quotes or between spaces is only being talked about.
_LONE_CLOSE = re.compile(r"""(?<![`'" ])</think>|(?<= )</think>(?=[^ .,;])""")


class ThinkingFilter:
    """Removes thinking from the start of streamed text, whose tags may be split across chunks.

    Tags anywhere else are the reply's own text, and so are those that the `prompt` itself speaks of.
    """

    def __init__(
        self,
        expect_lone_close: bool = False,
        prompt: Sequence[str] = (),
        keeps_space: bool = False,
        is_raw: bool = True,
    ) -> None:
        self._keeps_space = keeps_space  # at the start of a reply that follows no thinking
        # `/think` is also the word with which a prompt turns some templates' thinking on.
        self.is_prompted = any(_OPEN in part or "/think" in part for part in prompt)
        self._tags = _unmentioned_tags(prompt) if is_raw else {_OPEN: _CLOSE}
        # Some chat templates open the block themselves. Text is then held until it closes.
        self.expect_lone_close = expect_lone_close
        self._may_close_alone = expect_lone_close or (is_raw and not self.is_prompted)
        self._backticks = 0  # so far. After an odd number, a tag is in code
        self.saw_lone_close = False  # if unexpected, the text already returned was thinking
        self.thought = False
        self._held = ""  # not yet known to be thinking or reply
        self._last_char = ""  # the one before the held text
        self._closing_tag = ""  # of the block that is open
        self._in_reply = False

    def feed(self, text: str) -> str:
        """Takes the next chunk, and returns the text that is known to be reply."""
        if self._in_reply and not (self._held or (self._may_close_alone and "<" in text)):
            self._last_char = text[-1:]
            self._backticks += text.count("`")
            return text

        self._held += text
        if not (self._in_reply or self._closing_tag or self.thought):
            self._look_for_opening()
        if self._closing_tag:
            self._skip_thinking()
        elif self._may_close_alone:
            self._look_for_lone_close()
        if not (self._in_reply or self._closing_tag):
            start = self._held.lstrip()
            if self.thought or not self._keeps_space:
                self._held = start
            self._in_reply = bool(start) and not self._may_yet_be_thinking(start)
        return self._release() if self._in_reply else ""

    def flush(self, ran_out: bool = False) -> str:
        """The reply text that is still held when the stream ends. `ran_out` means at its token limit."""
        text = self._held
        self._held = ""
        never_closed = ran_out and self.expect_lone_close and not self._in_reply
        if self._closing_tag or never_closed:
            return ""
        return text

    def _look_for_opening(self) -> None:
        start = self._held.lstrip()
        for opening, closing in self._tags.items():
            if start.startswith(opening):
                self._closing_tag = closing
                self.thought = True
                self._may_close_alone = False

    def _skip_thinking(self) -> None:
        _, closing, rest = self._held.partition(self._closing_tag)
        if closing:
            self._held = rest
            self._closing_tag = ""
        else:
            self._held = self._held[-len(self._closing_tag) :]

    def _look_for_lone_close(self) -> None:
        text = self._last_char + self._held
        lone_close = _LONE_CLOSE.search(text)
        before = text[: lone_close.start()] if lone_close else text
        backticks = self._backticks + before[len(self._last_char) :].count("`")
        if _OPEN in before or (lone_close and backticks % 2):  # the reply is showing the tags
            self._may_close_alone = self.expect_lone_close
        if lone_close and self._may_close_alone:
            self._held = text[lone_close.end() :]
            self.saw_lone_close = True
            self.thought = True
            self._may_close_alone = False
            self._in_reply = False

    def _may_yet_be_thinking(self, start: str) -> bool:
        if self.thought:
            return False
        return self.expect_lone_close or any(opening.startswith(start) for opening in self._tags)

    def _release(self) -> str:
        """Gives up the held text, except for an ending that may grow into a tag."""
        end = len(self._held)
        tag_start = self._held.rfind("<")
        if tag_start >= 0 and self._may_close_alone:
            ending = self._held[tag_start:]
            if _CLOSE.startswith(ending) or _OPEN.startswith(ending):
                end = tag_start
        text = self._held[:end]
        self._held = self._held[end:]
        if text:
            self._last_char = text[-1]
            self._backticks += text.count("`")
        return text


def _unmentioned_tags(prompt: Sequence[str]) -> Mapping[str, str]:
    """The tags that mark thinking. One that the prompt mentions may be asked for, unless it is `<think>`."""
    prompt = [part for part in prompt if "<" in part or "[THINK]" in part]
    return {
        opening: closing
        for opening, closing in _TAGS.items()
        if opening == _OPEN or not any(opening in part for part in prompt)
    }
