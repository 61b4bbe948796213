"""A stored debate as one HTML file, which runs no script and loads nothing."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from innerpond.events import Event, TurnFinished
from innerpond.transcript import Transcript, is_conclusion
from innerpond_serving.views.emphasis import strict_emphasis
from innerpond_serving.views.export import outcome, receipt_table

_STYLES = [Path(__file__).parents[1] / "web" / name for name in ("base.css", "debate/debate.css")]
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TITLE_LENGTH = 80
_CITATION = re.compile(r"(?:(?<=\[)|(?<=, ))T\d+(?=[],])")  # each turn id in "[T1, T2]"


def _render_fence(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    """Leaves out a code block's language: it goes in an attribute, which a citation's link could escape."""
    return f"<pre>{escape(tokens[index].content)}</pre>"


_MARKDOWN = MarkdownIt("commonmark", {"html": False})
_MARKDOWN.use(strict_emphasis)
_MARKDOWN.enable("table")
_MARKDOWN.disable(["image", "link", "autolink", "reference"])
_MARKDOWN.add_render_rule("fence", _render_fence)


def as_html(log: Sequence[Event]) -> str:
    transcript = Transcript(log)
    assert transcript.start is not None
    question = transcript.start.request.question
    turns = [finished for finished in transcript.finished if not is_conclusion(finished.turn)]
    turn_ids = {finished.turn.id for finished in turns}

    style = "".join(path.read_text(encoding="utf-8") for path in _STYLES)
    notices = "".join(f'<p class="notice">{escape(note)}</p>' for note in transcript.degraded)
    answer = _render(outcome(transcript), turn_ids)
    cards = "".join(_turn_card(finished, turn_ids) for finished in turns)
    receipts = _render(receipt_table(transcript), turn_ids)
    return (
        '<!doctype html><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(question[:_TITLE_LENGTH])}</title><style>{style}</style>"
        f'<main class="stack"><h1>{escape(question)}</h1>{notices}'
        f'<section class="card report">{answer}</section>'
        f"<h2>The debate</h2>{cards}"
        f'<h2>Receipt</h2><section class="card scroll">{receipts}</section></main>\n'
    )


def _turn_card(finished: TurnFinished, turn_ids: set[str]) -> str:
    turn = finished.turn
    side = f" for “{escape(turn.option)}”" if turn.option else ""
    return (
        f'<article class="turn" id="{escape(turn.id)}">'
        f"<header><b>{escape(turn.role)}</b> {escape(turn.id)} · {turn.stage}{side}</header>"
        f"{_render(finished.text, turn_ids)}</article>"
    )


def _render(markdown: str, turn_ids: set[str]) -> str:
    """Markdown as HTML, with a link for each citation of one of these turns."""

    def link(citation: re.Match[str]) -> str:
        turn_id = citation[0]
        if turn_id not in turn_ids:
            return turn_id
        return f'<a class="cite" href="#{turn_id}">{turn_id}</a>'

    return _CITATION.sub(link, _MARKDOWN.render(markdown))
