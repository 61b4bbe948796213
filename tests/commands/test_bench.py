"""The load benchmarks' own methods, on systems whose answers are known."""

import asyncio
import urllib.error
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest

from benchmarks import virtual
from benchmarks.load import at_once, least_cap, page, ramp, release, rig, sustained
from benchmarks.load.results import at_most
from benchmarks.load.testbed import in_turns
from benchmarks.load.waves import Wave


def search(capacity, length_s, first_share=0.6, fails_from=None):
    """On a server with one core, which does `capacity` debates a minute in many small steps."""

    async def main():
        core = asyncio.Lock()
        work_s, steps = 60 / capacity, 10

        async def debate():
            for _ in range(steps):
                async with core:
                    await asyncio.sleep(work_s / steps)
                await asyncio.sleep((length_s - work_s) / steps)
            return fails_from is None or asyncio.get_running_loop().time() < fails_from

        return await ramp.search(debate, length_s, first_share * capacity)

    return virtual.run(main())


@pytest.mark.parametrize(("capacity", "length_s"), [(110, 36), (230, 36), (250, 16), (700, 16)])
@pytest.mark.parametrize("first_share", [0.5, 0.6, 0.8])
def test_the_search_finds_the_same_share_of_any_known_capacity(capacity, length_s, first_share):
    found = search(capacity, length_s, first_share)
    assert found.ending == "too slow"
    assert 0.84 * capacity <= found.per_minute <= 0.89 * capacity  # the resolution that the docs state


def test_a_search_says_when_it_began_too_high_or_too_low_or_met_an_error():
    assert search(200, 16, first_share=1.5) == ramp.Found(0, "too slow")
    assert search(200, 16, first_share=0.1).ending == "out of time"
    assert search(200, 16, fails_from=50).ending == "an error"


@pytest.mark.parametrize(
    ("ours", "theirs", "is_met"),
    [
        ((400, "too slow"), (200, "too slow"), True),
        ((400, "out of time"), (200, "too slow"), True),
        ((399, "too slow"), (200, "too slow"), False),
        ((900, "too slow"), (200, "out of time"), False),
        ((900, "too slow"), (200, "an error"), False),
        ((900, "an error"), (200, "too slow"), False),
        ((900, "too slow"), (0, "too slow"), False),
    ],
)
def test_the_sustained_rate_meets_its_target_only_when_that_is_shown(ours, theirs, is_met):
    assert sustained.compare([ramp.Found(*ours)], [ramp.Found(*theirs)]).is_met is is_met


@pytest.mark.parametrize(("degraded", "is_met"), [([], True), (["A turn was skipped."], False)])
def test_cpu_that_is_saved_by_degrading_misses_the_target(degraded, is_met):
    def waves(cpu_s, notes):
        reply = rig.Streamed(is_whole=True, account={"degraded": notes, "calls": []})
        return [Wave([reply], cpu_s, 0, (0, 0, 0))]

    assert at_once.against_release("CPU", waves(1, degraded), waves(10, []), 0.5).is_met is is_met


@pytest.mark.parametrize("behave", [least_cap.usual_replies, least_cap.long_replies])
def test_a_little_under_the_least_cap_a_debate_is_no_longer_full(behave):
    full = least_cap.debate_under(least_cap.AMPLE_USD, behave, 0)
    cap, _ = least_cap.least_cap(behave, 0)
    assert least_cap.debate_under(cap, behave, 0).is_as_full_as(full)
    assert not least_cap.debate_under(cap * Decimal("0.98"), behave, 0).is_as_full_as(full)
    assert not replace(full, calls=full.calls[1:]).is_as_full_as(full)


def test_sides_take_turns_to_go_first():
    assert "".join(in_turns("ab", 3)) == "abbaab"


def test_a_missed_row_is_marked_and_replaces_its_earlier_figure():
    text = page.PATH.read_text(encoding="utf-8")
    for ratio in (0.4, 0.6):
        text = page.with_row(text, "A (new) row", page.row(at_most("A (new) row", ratio, 0.5, ""), "p", "m"))
    assert text.count("A (new) row") == 1
    assert "|\n| A (new) row | ≤ 0.5× | 0.600× (**missed**) |  | p | m |\n\n" in text


def test_a_copy_with_no_history_is_told_what_to_do(tmp_path):
    with pytest.raises(SystemExit, match="git fetch --unshallow"):
        release.export(tmp_path, release.COMMIT, tmp_path / "source")


def test_a_server_with_later_routes_is_not_taken_for_the_release():
    def not_found(path):
        raise urllib.error.HTTPError(path, 404, "Not Found", None, None)

    release.confirm(SimpleNamespace(get=not_found))
    with pytest.raises(RuntimeError, match="not running the release"):
        release.confirm(SimpleNamespace(get=lambda _: {"data": []}))
