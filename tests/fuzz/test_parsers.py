import random
import sys

import pytest

from innerpond.changes.parsing import read_change, without_exclusions
from innerpond.review.replies import read_claims
from tests.fuzz.hostile import HOSTILE, of_size
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_promises_on_random_input(name):
    rng = random.Random(0)
    for _ in range(400):
        TARGETS[name](rng.randbytes(rng.randrange(60)))


def test_a_line_number_of_thousands_of_digits_is_no_place():
    digits = "9" * 5000
    [claim] = read_claims(f'{{"where": "a.py:{digits}", "issue": "x", "severity": "high"}}').findings
    assert claim.line == 0
    file, *_ = read_change(
        f"--- a/a.py\n+++ b/a.py\n@@ -7 +7 @@\n-x\n+y\n@@ -{digits} +{digits} @@\n+z"
    ).files
    assert {line.number for line in file.lines} == {7}
    assert file.fault


def steps_to_read(text):
    """Lines of Python that are run. Unlike time, that is the same on every machine."""
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1
        return count

    read_change.cache_clear()
    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        read_change(without_exclusions(text))
    finally:
        sys.settrace(earlier)
    return steps


@pytest.mark.parametrize("name", HOSTILE)
def test_work_grows_only_with_the_size_of_a_hostile_change(name):
    assert steps_to_read(of_size(name, 16_000)) < 5 * steps_to_read(of_size(name, 4_000))
