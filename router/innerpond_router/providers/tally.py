"""Counts what one attempt has read, and weighs the provider's own count against that."""

import re
from dataclasses import replace

from innerpond.model import Usage

# A reply is cut off once it is this far past its limit.
_CUT_FACTOR = 1.1
_CUT_EXTRA_TOKENS = 8
# More than that is reserved, since our count is rough and more is on the way when we hang up.
_RESERVED_FACTOR = 1.25
_RESERVED_EXTRA_TOKENS = 32
_CHARS_PER_TOKEN = 5
_CHARS_PER_SHORT_TOKEN = 3.6  # for an estimate, which had better be high
_MOST_CHARS_PER_TOKEN = 16
_HIDDEN_PROMPT_TOKENS = 4096  # that a provider or a proxy may add unseen
_FEW_CHARS = 256
_DENSE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")  # one of these is worth about three letters


def most_completion_tokens(limit: int) -> int:
    """What is reserved for a call with this token limit."""
    return int(limit * _RESERVED_FACTOR) + _RESERVED_EXTRA_TOKENS


class TextCount:
    """Streamed text, measured with no tokenizer."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.size = 0  # in letters, or their worth
        self.counted = 0.0  # by the pieces: servers send at least one token in each

    def add(self, text: str) -> None:
        self.size += len(text)
        if not text.isascii():
            self.size += 2 * _DENSE.subn("", text)[1]
        if len(text) > 1:
            self.counted += 1
        elif text:
            is_spelt_out = (text.isalpha() or text == " ") and self.pieces[-1:] != [text]
            self.counted += 0.25 if is_spelt_out else 1  # but some proxies send letter by letter
        self.pieces.append(text)

    def tokens(self, chars_per_token: float) -> float:
        return max(self.counted, self.size / chars_per_token)


class Tally:
    """Gives an attempt's usage: the provider's where that can be true, and otherwise an estimate."""

    def __init__(self, limit: int, most_prompt_tokens: int) -> None:
        self.read = TextCount()  # text, thinking and tool calls
        self.reported: Usage | None = None
        self._limit = limit
        self._cut_at = limit * _CUT_FACTOR + _CUT_EXTRA_TOKENS
        self._most_prompt_tokens = most_prompt_tokens
        self._counted_pieces = 0  # when the report came

    def report(self, usage: Usage) -> None:
        """Takes the provider's count, as one that covers all that has been read so far."""
        self.reported = usage
        self._counted_pieces = len(self.read.pieces)

    @property
    def has_overrun(self) -> bool:
        return self.read.size > self._cut_at * _CHARS_PER_TOKEN or self.read.counted > self._cut_at

    @property
    def is_overstated(self) -> bool:
        """Whether the provider counts more than the call could have used."""
        usage = self.reported
        if usage is None:
            return False
        if usage.prompt_tokens > self._most_prompt_tokens + _HIDDEN_PROMPT_TOKENS:
            return True
        return usage.completion_tokens > max(most_completion_tokens(self._limit), 2 * self.read.size)

    @property
    def is_believable(self) -> bool:
        """Whether the provider's count covers all that was read. Some proxies send zeros in its place."""
        usage = self.reported
        if usage is None or self._counted_pieces < len(self.read.pieces) or self.is_overstated:
            return False
        if self.read.pieces and not usage.completion_tokens:
            return False
        covers_the_text = usage.completion_tokens * _MOST_CHARS_PER_TOKEN + _FEW_CHARS >= self.read.size
        return usage.prompt_tokens > 0 and covers_the_text

    def estimate(self, prompt_tokens: int, least_completion_tokens: int) -> Usage:
        """Whatever the provider did report is kept, as far as the call could have used it."""
        usage = self.reported or Usage()
        if not usage.prompt_tokens:
            usage = replace(usage, prompt_tokens=prompt_tokens)
        elif usage.prompt_tokens > self._most_prompt_tokens + _HIDDEN_PROMPT_TOKENS:
            usage = replace(
                usage, prompt_tokens=self._most_prompt_tokens, cached_tokens=0, cache_write_tokens=0
            )

        counted = int(self.read.tokens(_CHARS_PER_TOKEN))
        read = max(counted, int(self.read.tokens(_CHARS_PER_SHORT_TOKEN)), least_completion_tokens)
        most = max(most_completion_tokens(self._limit), counted)
        if not self.has_overrun:
            read = min(read, self._limit)
        completion = min(max(usage.completion_tokens, read), most)
        return replace(
            usage, completion_tokens=completion, reasoning_tokens=min(usage.reasoning_tokens, completion)
        )
