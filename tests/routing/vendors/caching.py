"""The three kinds of prompt cache. Each bills a request and returns the entries that it writes."""

import json
from bisect import bisect_left
from itertools import pairwise

from innerpond_router.simulator.text import count_tokens

WRITE_RATE = 1.25
OPENAI_MINIMUM = 1024
_CLAUDE_LOOK_BACK = 20
_CHARS_PER_STEP = 640  # about 128 tokens


def render(ask):
    """The prompt as the model reads it, and where in it each block ends."""
    # Tools and the schema come first, so changing either misses the whole cache.
    text = "".join(json.dumps(part) for part in (ask.tools, ask.schema) if part)
    ends, opens = [], True
    for block in ask.blocks:
        text += f"\n{block.role}\n" * opens + block.text
        ends.append(len(text))
        opens = block.ends_message
    return text, ends


def automatic(cache, ask, bill):
    """Any prefix seen before is read, in whole steps, and writing is free."""
    text, _ = render(ask)
    steps = range(_CHARS_PER_STEP, len(text), _CHARS_PER_STEP)
    scope = (ask.model, ask.body.get("cache_salt"))
    entries = _settle(cache, bill, scope, text, steps, steps, OPENAI_MINIMUM)
    bill.written_tokens = 0
    return entries


def breakpoints(cache, ask, bill):
    """OpenAI from GPT-5.6: an entry is found only where this request has a boundary of its own."""
    text, ends = render(ask)
    placed = list(zip(ask.blocks, ends, strict=True))
    marks = [end for block, end in placed if block.mark]
    reads, writes = marks[:2] + marks[-50:], marks[-4:]
    options = ask.body.get("prompt_cache_options") or {}
    if options.get("mode") != "explicit":
        opening = next((at for at, block in enumerate(ask.blocks) if block.role != "system"), len(ends))
        eligible = ends[:opening][-1:]
        eligible += [end for block, end in placed if block.ends_message and block.role in ("user", "tool")]
        # The implicit breakpoint takes one of the four writes.
        reads, writes = reads + eligible[:1] + eligible[-21:], marks[-3:] + eligible[-1:]
    if options.get("ttl") == "12h":
        bill.write_rate = 2.5
    scope = (ask.model, ask.effort, ask.tier, ask.body.get("prompt_cache_key"))
    return _settle(cache, bill, scope, text, reads, writes, OPENAI_MINIMUM)


def cache_control(cache, ask, bill, minimum):
    """Claude writes only at marks, and from each mark looks back 20 blocks for an earlier write."""
    text, ends = render(ask)
    controls = {at: block.mark for at, block in enumerate(ask.blocks) if block.mark}
    if control := ask.body.get("cache_control"):
        controls[len(ends) - 1] = control
    reads = [end for at in controls for end in ends[max(0, at + 1 - _CLAUDE_LOOK_BACK) : at + 1]]
    if any(control.get("ttl") == "1h" for control in controls.values()):
        bill.write_rate = 2
    scope = (ask.model, ask.effort)
    return _settle(cache, bill, scope, text, reads, [ends[at] for at in controls], minimum)


def _settle(cache, bill, scope, text, reads, writes, minimum):
    hit = max((end for end in reads if hash((scope, text[:end])) in cache), default=0)
    writes = sorted(writes)
    writes = writes[bisect_left(writes, minimum, key=lambda end: count_tokens(text[:end])) :]
    bill.cached_tokens = count_tokens(text[:hit])
    # Each token is billed once, however many breakpoints cover it.
    bill.written_tokens = count_tokens(text[: max([hit, *writes])]) - bill.cached_tokens
    return [hash((scope, text[:end])) for end in writes]


def best_input_dollars(ledger):
    """A floor under what any placement of breakpoints could have paid for these prompts.

    Each request reads the most that it shares with one whose reply had begun, and whatever is
    read was written just once. Cache keys and tiers are the caller's choice, so they excuse nothing.
    """
    groups = {}
    for bill in ledger:
        groups.setdefault((bill.ask.model, bill.ask.effort), []).append((bill, render(bill.ask)[0]))
    return sum(_best_of(group) for group in groups.values()) / 1e6


def _best_of(group):
    reads = []
    for bill, text in group:
        earlier = (other for writer, other in group if writer.begun_at <= bill.arrived_at)
        prefix = max((_shared(text, other) for other in earlier), key=len, default="")
        if count_tokens(prefix) >= OPENAI_MINIMUM:
            reads.append(prefix)
    # In sorted order, what a prefix adds to all before it is what it adds to its neighbour.
    written = sum(
        count_tokens(prefix) - count_tokens(_shared(before, prefix))
        for before, prefix in pairwise(["", *sorted(reads)])
    )
    read, price = sum(map(count_tokens, reads)), group[0][0].price
    fresh = sum(bill.input_tokens for bill, _ in group) - read
    return (fresh + written * (WRITE_RATE - 1)) * price.input + read * price.cached_input


def _shared(one, other):
    return one[: bisect_left(range(len(one)), True, key=lambda at: one[: at + 1] != other[: at + 1])]
