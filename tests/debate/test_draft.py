import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerpond.report.citations import Citations
from innerpond.report.draft import ReportDraft
from innerpond.report.frame import Frame
from innerpond.report_schema import SECTIONS
from innerpond.text.language import language_of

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


def without_carried(text):
    """Drops the disagreements that code adds, and the citations."""
    text = re.sub(r"(?s)(?<=## Remaining disagreements\n\n).*?(?=- Timing)", "", text)
    return re.sub(r" \[T\d+]", "", text)


def write(draft, reply, size=3, interrupted=False):
    pieces = [draft.feed(reply[at : at + size]) for at in range(0, len(reply), size)]
    return [piece for piece in (*pieces, draft.end_reply(interrupted=interrupted)) if piece]


@pytest.mark.parametrize("size", [1, 2, 7, 10_000])
@pytest.mark.parametrize(
    "wrap", ["{}", "```json\n{}\n```", "Here it is, as you asked. " * 6 + "{} I hope that helps."]
)
def test_json_becomes_markdown_however_it_is_chunked(size, wrap):
    draft = ReportDraft("en")
    pieces = write(draft, wrap.format(json.dumps(REPORT, indent=1)), size)
    assert "".join(pieces) == MARKDOWN
    assert size > 10 or len(pieces) > 20
    assert (draft.close(), draft.wanted) == ("", [])
    assert draft.report.disagreements[0].suggestion == "Run a pilot"


@given(st.permutations(list(REPORT)))
def test_keys_in_any_order_give_the_same_report(keys):
    draft = ReportDraft("en")
    pieces = write(draft, json.dumps({key: REPORT[key] for key in keys}))
    assert "".join(pieces) + draft.close() == MARKDOWN


@pytest.mark.parametrize("cut", range(0, len(json.dumps(REPORT)), 3))
def test_a_reply_cut_anywhere_is_continued_without_repeats(cut):
    draft = ReportDraft("en")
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
    draft = ReportDraft("en")
    text = "".join(write(draft, reply, size)) + draft.close()
    assert text == draft.sent
    assert "## Next steps" in text
    assert draft.report.recommendation in text


@given(st.sets(st.sampled_from(["recommendation", "disagreements"])), st.booleans(), st.integers(1, 9))
def test_streaming_with_carried_sections_and_citations_equals_writing_at_once(keys, is_closed, size):
    carried = {key: [["Carried [T1]", "Keep it"][: 1 + (key == "disagreements")]] for key in keys}
    wanted = [s for s in SECTIONS if s.key not in keys or (s.key == "disagreements" and not is_closed)]
    report = REPORT | {
        "consensus": ["True [T1] and false [T9] and both [T9, T2].", "Only false 【T77】(T8 and T9)"]
    }
    reply = json.dumps({section.key: report[section.key] for section in wanted})

    def written(size):
        draft = ReportDraft("en", Frame(SECTIONS, wanted, carried), Citations({"T1", "T2"}))
        return "".join(write(draft, reply, size)) + draft.close()

    assert written(size) == written(len(reply))
    assert "- True [T1] and false and both [T2].\n- Only false\n" in written(size)
    assert written(size).count("Carried") == len(keys)


def test_stray_backslashes_and_tabs_do_not_break_the_json():
    draft = ReportDraft("en")
    write(draft, '{"recommendation": "Match \\d+\tin `List[T9]`, \\u00e9."}', size=1)
    assert draft.report.recommendation == "Match \\d+ in `List[T9]`, é."


def test_prose_is_passed_on_as_the_recommendation():
    draft = ReportDraft("en")
    prose = "I would move. " * 40
    assert "".join(write(draft, prose)) == prose.strip()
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
