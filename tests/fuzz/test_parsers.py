import random

import pytest
from innerpond.prompting.review import listing

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_promises_on_random_input(name):
    rng = random.Random(0)
    for _ in range(400):
        TARGETS[name](rng.randbytes(rng.randrange(60)))


def test_a_line_number_of_thousands_of_digits_is_no_place():
    assert listing.places(f"=== a.py\n{'9' * 5000}|x\n7|y") == [("a.py", 7)]
