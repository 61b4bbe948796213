import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerpond.language import language_of
from innerpond.report.draft import Draft

REPORT = {
    "recommendation": 'Move, but "slowly".',
    "question": "Should we move?",
    "arguments": [{"pro": "Fast | cheap", "con": "Risky"}, {"pro": "Modern", "con": "New\nto us"}],
    "consensus": [],
    "disagreements": [{"point": "Timing", "suggestion": "Run a pilot"}],
    "tradeoffs": ["Speed for safety 🙂"],
    "risks": ["Downtime", "Data loss"],
    "next_steps": ["Back up"],
}
MARKDOWN = """\
## Recommendation

Move, but "slowly".

## The question

Should we move?

## For and against

| For | Against |
|---|---|
| Fast \\| cheap | Risky |
| Modern | New to us |

## Consensus

None recorded.

## Remaining disagreements

- Timing
  - Suggestion: Run a pilot

## Trade-offs and uncertainties

- Speed for safety 🙂

## Risks

- Downtime
- Data loss

## Next steps

- Back up"""


def write(draft, reply, size=3, interrupted=False):
    pieces = [draft.feed(reply[at : at + size]) for at in range(0, len(reply), size)]
    return [piece for piece in (*pieces, draft.end_reply(interrupted=interrupted)) if piece]


@pytest.mark.parametrize("size", [1, 2, 7, 10_000])
@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```", "Here it is: {} I hope that helps."])
def test_json_becomes_markdown_however_it_is_chunked(size, wrap):
    draft = Draft("en")
    pieces = write(draft, wrap.format(json.dumps(REPORT, indent=1)), size)
    assert "".join(pieces) == MARKDOWN
    assert size > 10 or len(pieces) > 20
    assert (draft.close(), draft.wanted) == ("", [])
    assert draft.report.disagreements[0].suggestion == "Run a pilot"


@given(st.permutations(list(REPORT)))
def test_keys_in_any_order_give_the_same_report(keys):
    draft = Draft("en")
    pieces = write(draft, json.dumps({key: REPORT[key] for key in keys}))
    assert "".join(pieces) + draft.close() == MARKDOWN


@pytest.mark.parametrize("cut", range(0, len(json.dumps(REPORT)), 3))
def test_a_reply_cut_anywhere_is_continued_without_repeats(cut):
    draft = Draft("en")
    pieces = write(draft, json.dumps(REPORT)[:cut], interrupted=True)
    pieces += write(draft, json.dumps({section.key: REPORT[section.key] for section in draft.wanted}))
    assert "".join(pieces) + draft.close() == MARKDOWN


KEYS = st.sampled_from([*REPORT, "pro", "con", "point", "other"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.tuples(KEYS, VALUES), max_size=8), st.integers(1, 9))
def test_no_reply_makes_it_take_text_back(pairs, size):
    fields = [("recommendation", "Yes."), *pairs]
    reply = "{" + ",".join(f'"{key}":{json.dumps(value)}' for key, value in fields) + "}"
    draft = Draft("en")
    text = "".join(write(draft, reply, size)) + draft.close()
    assert text == draft.sent
    assert "## Next steps" in text
    assert draft.report.recommendation in text


def test_prose_is_passed_on_as_the_recommendation():
    draft = Draft("en")
    prose = "I would move. " * 20
    assert "".join(write(draft, prose)) == prose
    assert draft.report.recommendation == prose.strip()


@pytest.mark.parametrize(
    ("question", "language"),
    [
        ("Should we use 微信 for support?", "en"),
        ("我们应该把 billing service 迁移到 PostgreSQL 吗？", "zh"),
        ("请审查\n\n" + "def the_code(): pass\n" * 50, "zh"),
        ("東京に引っ越すべきですか？", "other"),
        ("Sollen wir umziehen?", "other"),
    ],
)
def test_language(question, language):
    assert language_of(question) == language
