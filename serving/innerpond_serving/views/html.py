"""A stored debate as one HTML file, which runs no script and loads nothing."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt

from innerpond.events import Event
from innerpond.transcript import Transcript
from innerpond_serving.views.export import outcome, receipt_table

_STYLE = Path(__file__).parents[1] / "web" / "style.css"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .disable(["image", "link", "autolink", "reference"])
)
# A fence's language would go into an attribute, which linking citations could then break out of.
_MARKDOWN.add_render_rule("fence", lambda _, tokens, at, *rest: f"<pre>{escape(tokens[at].content)}</pre>")


def as_html(log: Sequence[Event]) -> str:
    transcript = Transcript(log)
    assert transcript.start is not None
    turns = [said for said in transcript.finished if said.turn.stage not in ("report", "answer")]
    known = {said.turn.id for said in turns}

    def link(found: re.Match[str]) -> str:
        return f'<a class="cite" href="#{found[0]}">{found[0]}</a>' if found[0] in known else found[0]

    def render(text: str) -> str:
        return re.sub(r"(?:(?<=\[)|(?<=, ))T\d+(?=[],])", link, _MARKDOWN.render(text))

    cards = "".join(
        f'<article class="turn" id="{escape(said.turn.id)}"><header><b>{escape(said.turn.role)}</b> '
        f"{escape(said.turn.id)} · {said.turn.stage}</header>{render(said.text)}</article>"
        for said in turns
    )
    notes = "".join(f'<p class="notice">{escape(note)}</p>' for note in transcript.degraded)
    question = transcript.start.request.question
    return (
        '<!doctype html><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(question[:80])}</title><style>{_STYLE.read_text(encoding='utf-8')}</style>"
        f'<main class="stack"><h1>{escape(question)}</h1>{notes}'
        f'<section class="card report">{render(outcome(transcript))}</section><h2>The debate</h2>{cards}'
        f'<h2>Receipt</h2><section class="card scroll">{render(receipt_table(transcript))}</section></main>\n'
    )
