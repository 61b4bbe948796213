"""A quotation that is not in the sources is seen by nobody."""

import json
import random

import pytest

from innerpond.events import FilesOpened, SourcesRead
from innerpond.library import Page
from innerpond.quoting.check import CheckedStream, QuoteCheck
from innerpond.quoting.spans import pieces
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond.sources import OpenedFile, Source
from innerpond_serving.views.account import account
from tests.debate.test_draft import REPORT
from tests.evidence.stage import FEE, QUESTION, SUBLET, Stage, label_of, pages
from tests.routing.world import COUNCIL, DECIDE, POND, in_simulated_time

GONE = "[quotation removed: it is not in the sources]"
TRUE = "fee for the warehouse lease is 48,500 euros"
FALSE = "fee for the warehouse lease is 84,500 euros"
CASES = {
    f'It says "{TRUE}" [S1].': None,
    f"It says “{TRUE}.” [S1, p. 2]": None,
    f'[S1] says "{TRUE}".': None,
    f'It says "{TRUE}".': f'It says "{TRUE}" [S1].',
    f'It says "{TRUE}" [S2].': f'It says "{TRUE}" [S1].',
    f'It says "{TRUE}" (S1).': f'It says "{TRUE}" [S1].',
    '"within thirty days. Subletting needs the written consent" [S1]': None,
    f'It says "{FALSE}" [S1]. So no.': f"It says {GONE}. So no.",
    f'"{FALSE}" settles it.': f"{GONE} settles it.",
    f"It says '{FALSE}' [S1].": f"It says {GONE}.",
    f"It says ‘the firm’s {FALSE}’.": f"It says {GONE}.",
    f"Es heißt „{FALSE}“ [S1].": f"Es heißt {GONE}.",
    f"Il dit « {FALSE} ».": f"Il dit {GONE}.",
    f'It says "the “big” {FALSE}".': f"It says {GONE}.",
    "合同写明“解约费为八万四千五百欧元”[S1]。": f"合同写明{GONE}。",
    "合同写明「解约费为八万四千五百欧元」。": f"合同写明{GONE}。",
    f"See:\n\n> {FALSE} [S1].\n\nSo no.": f"See:\n\n> {GONE}.\n\nSo no.",
    f"See:\n> The termination {TRUE} [S1]\nSo no.": None,
    f'> "{FALSE}"': f"> {GONE}",
    f'It says "{FALSE}\n\nSo no.': f"It says {GONE}\n\nSo no.",
    f'It says "{FALSE} and': f"It says {GONE}",
    f'A stray ` then "{FALSE}".': f"A stray ` then {GONE}.",
    'It is "84,500" [S1].': f"It is {GONE}.",
    f'Ask why [S1] says "{FALSE}".': f"Ask why [S1] says {GONE}.",
    "It is so [S9]. And so [S1, S9].": "It is so. And so [S1].",
    'You asked to "renew the warehouse lease" [S1].': 'You asked to "renew the warehouse lease".',
    'The "cheap" option is on S3 (S3), in a 12" or a 15" box.': None,
    "It's the tenants' problem, and the '90s don't return.": None,
    'Tell them "we would like to talk about the fee".': None,
    'Run `echo "one two three four five"` on `a[S9]`.': None,
    '```\nprint("one two three four five")\n```\nDone.': None,
    '{"verdict": "renew it for two more years"}': None,
    "> **Note:** this is not legal advice at all.": None,
    f'It says "{TRUE}" [S2][S1].': None,
    f'It says "{FALSE}" [S1] [S2].': f"It says {GONE}.",
    f'It says "{TRUE}" **[S1]**.': None,
    f'It says "{TRUE}" ([S1]).': f'It says "{TRUE}" [S1].',
    f'It says "{TRUE}" [Source: S1].': None,
    "It is dear[S9], at 48,500[S1, S9].": "It is dear, at 48,500 [S1].",
    f'It says "the "big" {FALSE}" [S1]. So no.': f"It says {GONE}. So no.",
    f'It says "The "termination" {TRUE}" [S1].': None,
    f'[S1]: "{FEE}\n\n{SUBLET}" [S2] So we must think again.': None,
    'It is dear [S1].\n\nTell them "we would like to talk about the fee".': None,
    f'Ask about [S1, p. 2]:\n"{FALSE}"': f"Ask about [S1, p. 2]:\n{GONE}",
    "In the '90s it was the tenants' problem.": None,
    f"> {TRUE} (S1)": f"> {TRUE} [S1]",
    f"> {TRUE} [S1][S2]": None,
    f"> {TRUE} **[S1]** — the lease": None,
    "合同告诉我们：“解约费为八万四千五百欧元”。": f"合同告诉我们：{GONE}。",
    '"a “b" c d e f”': None,
    'See "Lease of the north warehouse.pdf".': None,
}


def check(question=QUESTION):
    context = DebateContext(Request(question), model=None)
    sources = (
        Source("S1", f"{FEE} ", "a.pdf", 2, place=(0, 0)),
        Source("S2", SUBLET, "a.pdf", 2, place=(0, 1)),
    )
    context.record(SourcesRead("everyone", ("S1", "S2"), sources))
    context.record(FilesOpened((OpenedFile("Lease of the north warehouse.pdf", 50),), "whole"))
    return QuoteCheck.of(context)


@pytest.mark.parametrize("text", CASES)
def test_what_is_kept_corrected_and_removed(text):
    assert check().checked(text) == (CASES[text] or text)


def test_however_a_text_arrives_the_same_is_sent():
    rng = random.Random(0)
    bits = [*CASES, *"\"“”'‘’`>[]\n »«(", "\n\n", "```", "S1", " [S", "\n> "]
    for _ in range(1500):
        text = "".join(rng.choices(bits, k=rng.randint(1, 6)))
        stream = CheckedStream(check())
        size = rng.choice([1, 1, 3, 11])
        sent = "".join(stream.write(text[at : at + size]) for at in range(0, len(text), size))
        assert sent + stream.close() == check().checked(text), text


def test_lines_that_have_been_sent_are_not_read_again(monkeypatch):
    unread = []

    def counted(text, is_whole, at):
        unread.append(len(text) - at)
        return pieces(text, is_whole, at)

    monkeypatch.setattr("innerpond.quoting.check.pieces", counted)
    line = f'It says "{TRUE}" [S1], and so on.\n'
    stream = CheckedStream(check())
    assert "".join(map(stream.write, line * 10)) + stream.close() == line * 10
    assert max(unread) <= len(line)


def test_a_translation_keeps_its_own_dialogue():
    text = 'Er sagte: "Wir gehen morgen früh nach Hause."'
    assert check("Translate this into German.").checked(text) == text


def quoting(text):
    label = label_of(FEE, text)
    return f'Case {len(text)}: the "{TRUE}" [{label}], or else the "{FALSE}" [{label}]. Mind that [S999].'


@pytest.mark.parametrize("panel", [DECIDE, COUNCIL, POND, None, DECIDE.compacted()])
@in_simulated_time
async def test_no_speaker_and_no_user_sees_a_false_quotation(panel):
    speakers = dict.fromkeys(("advocate", "rebuttal", "drafter", "other", "writer"), quoting)
    stage = Stage(
        **speakers,
        report=lambda text: REPORT | {"recommendation": quoting(text)},
        record={"risks": [f'It says "{FALSE}".']},
        brief={"options": ["Stay", "Go"], "missing_facts": [f'Why "{FALSE}"']},
    )
    transcript = await stage.run(files={"lease.pdf": pages(30, {17: FEE})}, panel=panel)
    assert "84,500" not in stage.all_that_was_shown
    assert "S999" not in stage.all_that_was_shown
    answer = transcript.end.answer
    assert answer == stage.streamed_answer
    [source] = account(transcript)["sources"]
    assert not any(turn.id.startswith("S") for turn in transcript.started)
    assert source == {"id": source["id"], "file": "lease.pdf", "page": 17, "quote": TRUE}
    assert f'"{TRUE}" [{source["id"]}], or else the {GONE}. Mind that.' in answer
    assert answer.endswith(f"\n\nSources:\n- [{source['id']}] lease.pdf, page 17")
    assert "A quotation by the writer was removed, since it is not in the sources." in transcript.degraded


@in_simulated_time
async def test_a_false_quotation_counts_against_that_endpoint_in_that_role(monkeypatch):
    ratings = set()
    monkeypatch.setattr(
        "innerpond_router.session.Session.rate", lambda _, *rated, is_good: ratings.add((*rated, is_good))
    )
    await Stage(advocate=quoting, writer=quoting).run()
    assert {rated for rated in ratings if not rated[2]} == {
        ("advocate", "m1", False),
        ("summarizer", "l1", False),
    }


@pytest.mark.parametrize(
    ("request_", "is_listed"),
    [
        (Request(QUESTION, system="You are a helpful assistant."), True),
        (Request(QUESTION, system="Output one line of plain text."), False),
        (Request(f"{QUESTION} Answer in one sentence."), False),
        (Request(f"{QUESTION} It adds two lines to our JSON feed. Answer in French."), True),
        (Request(QUESTION, max_tokens=100), False),
        (Request(QUESTION, response_format={"type": "json_object"}), False),
    ],
)
@in_simulated_time
async def test_the_list_is_left_out_where_the_caller_set_the_form_but_the_receipt_has_it(request_, is_listed):
    def write(text):
        return json.dumps({"why": quoting(text)}) if request_.response_format else quoting(text)

    stage = Stage(writer=write, drafter=write)
    transcript = await stage.run(request_)
    assert ("Sources:" in transcript.end.answer) == is_listed
    assert "84,500" not in stage.all_that_was_shown
    assert [source["page"] for source in account(transcript)["sources"]] == [17]
    if request_.response_format:
        assert TRUE in json.loads(transcript.end.answer)["why"]


@in_simulated_time
async def test_a_file_name_or_a_passage_cannot_put_markup_in_the_list():
    stage = Stage(writer="Renew it this year [S1].")
    transcript = await stage.run(files={"[a](b).md": [Page(None, "![x](http://e.example/`)")]})
    assert transcript.end.answer.endswith("- [S1] `[a](b).md`: `![x](http://e.example/)`")
