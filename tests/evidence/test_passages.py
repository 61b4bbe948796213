import random
import unicodedata
from statistics import mean

import pytest

from innerpond.evidence.passages import split
from innerpond.library import Page
from innerpond.model import estimate_tokens

SENTENCE = "The keeper opened the sluice at dawn, and the water fell by a hand. "


def passages_of(text):
    return split([Page(None, text)])


@pytest.mark.parametrize(
    ("unit", "ending"),
    [
        (SENTENCE * 4 + "\n\n", "\n\n"),
        (SENTENCE, "hand. "),
        ("The keeper opened the sluice at\ndawn, and the water fell. Then he\nwent home to sleep.\n", ""),
        ("守闸人在黎明打开水闸，水位下降了一掌。", "。"),
        ("ผู้ดูแลเปิดประตูน้ำตอนรุ่งสาง ", " "),
        ("def level(pond):\n    return pond.depth - pond.silt\n", "\n"),
        ('{"depth":12345,"silt":6.5},', ","),
        ("x", "x"),
    ],
)
def test_text_is_cut_at_its_best_breaks_into_passages_of_about_200_tokens(unit, ending):
    passages = passages_of(unit * (20_000 // len(unit)))[:-1]
    assert 160 <= mean(estimate_tokens(passage.text) for passage in passages) <= 240
    assert all(passage.text.endswith(ending or (". ", ".\n")) for passage in passages)


def test_a_letter_keeps_its_marks():
    for passage in passages_of("ผู้ที่นี่" * 1000):
        assert not unicodedata.category(passage.text[0]).startswith("M")


def test_splitting_loses_nothing_and_keeps_to_the_limit():
    rng = random.Random(0)
    pieces = [SENTENCE, "\n", "\r\n", " ", "水。", "😀", "\u0301", "x", "\n## Title\n", "|a|\n|-|\n", "```\n"]
    for _ in range(100):
        pages = []
        for number in (1, 2):
            runs = [rng.choice(pieces) * rng.choice((1, 1, 3, 30, 400)) for _ in range(rng.randrange(8))]
            pages.append(Page(number, "".join(runs)))
        passages = split(pages)
        for page in pages:
            assert "".join(passage.text for passage in passages if passage.page == page.number) == page.text
        assert all(passage.text and estimate_tokens(passage.text) <= 320 for passage in passages)


def test_a_section_begins_a_passage_and_its_title_goes_on_to_the_next_page():
    first = Page(1, f"# Dams\n\n{SENTENCE * 4}\n\n## Mills\n{SENTENCE * 4}")
    passages = split([first, Page(2, SENTENCE)])
    assert [(passage.page, passage.heading) for passage in passages] == [
        (1, "Dams"),
        (1, "Mills"),
        (2, "Mills"),
    ]
    assert passages[1].text.startswith("## Mills")


def test_a_continued_table_has_its_first_row():
    rows = "| North pond. Very deep | 12 |\n" * 100
    passages = passages_of(f"## Depths\n\n| Pond | Metres |\n|---|--:|\n{rows}\n{SENTENCE * 30}")
    continued = [passage for passage in passages if passage.text.startswith("| North")]
    assert {passage.heading for passage in continued} == {"| Pond | Metres |"}
    assert all(passage.text.endswith("\n") for passage in continued)
    assert passages[0].heading == passages[-1].heading == "Depths"


@pytest.mark.parametrize("code", ["# the level\nlevel = 1\n\n", "```\n## the level\n```\n"])
def test_a_comment_is_not_a_title(code):
    assert {passage.heading for passage in passages_of(code * 200)} == {""}


def test_a_heading_is_short():
    assert {len(passage.heading) for passage in passages_of(f"## {SENTENCE * 50}")} == {80}


def test_a_numbered_title_begins_a_passage_and_heads_those_that_follow():
    body = "The tenant keeps the roof in repair at its own cost. " * 20
    lines = [body, "4.13 Embedded code copies", body, "4.7. Time Stamps\t23", "3.5 Million were paid.", body]
    headings = {passage.heading for passage in split([Page(1, "\n".join(lines))])}
    assert headings == {"", "4.13 Embedded code copies"}
