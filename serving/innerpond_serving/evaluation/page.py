"""An evaluation as one HTML page that needs nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from innerpond_serving.evaluation.methods import METHODS, Graded
from innerpond_serving.evaluation.summary import HEADINGS, Line

_COLOURS = dict(zip(METHODS, ("#777777", "#d08700", "#1f77b4", "#2a9d62"), strict=True))
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>InnerPond evaluation</title><style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #8884; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
svg { max-width: 64rem; font-size: 12px; fill: currentColor; margin-top: 1rem }
pre { white-space: pre-wrap; font: inherit; margin: 0 0 1rem 1rem }
</style><h1>Does debate pay?</h1>"""
_KEY = (
    "Cost and tokens are means for a task, and seconds are medians. An interval that spans 0 shows no "
    "difference from one large call. The judge is the large tier, asked in both orders."
)


def page(tables: Mapping[str, Sequence[Line]], results: Sequence[Graded], notes: Sequence[str]) -> str:
    parts = [_HEAD, *(f"<p>{escape(note)}</p>" for note in (*notes, _KEY))]
    for title, lines in tables.items():
        rows = [_row("th", HEADINGS), *(_row("td", line.cells()) for line in lines)]
        parts += [f"<h2>{escape(title)}</h2><table>", *rows, "</table>", _plot(lines)]
    return "\n".join([*parts, "<h2>The answers</h2>", *map(_details, results)])


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _plot(lines: Sequence[Line]) -> str:
    is_free = not any(line.usd for line in lines)
    costs = [line.tokens if is_free else line.usd for line in lines]
    most = max(costs) * 1.1 or 1

    def y(quality: float) -> float:
        return 250 - 240 * min(1, max(0, quality))

    shapes = [
        f'<text x="280" y="290" text-anchor="middle">{"tokens" if is_free else "USD"} for a task</text>'
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        tick = f"{most * share:,.0f}" if is_free else f"{most * share:.3g}"
        shapes.append(
            f'<path d="M50 {y(share)}H510" stroke="#8884"/><text x="8" y="{y(share) + 4}">{share:.0%}</text>'
        )
        shapes.append(f'<text x="{50 + 460 * share}" y="270" text-anchor="middle">{tick}</text>')
    for number, (line, cost) in enumerate(zip(lines, costs, strict=True)):
        x, base, colour = 50 + 460 * cost / most, line.quality - line.gain, _COLOURS[line.method]
        shapes.append(
            f'<path d="M{x:.1f} {y(base + line.low):.1f}V{y(base + line.high):.1f}" stroke="{colour}"/>'
            f'<g fill="{colour}"><circle cx="{x:.1f}" cy="{y(line.quality):.1f}" r="5"/>'
            f'<text x="525" y="{24 + 20 * number}">● {line.method}</text></g>'
        )
    return f'<svg viewBox="0 0 640 300" role="img" aria-label="Quality against cost">{"".join(shapes)}</svg>'


def _details(result: Graded) -> str:
    task = result.task
    blocks = [f"<p>Expected: {escape(task.answer)}</p>"] * bool(task.answer)
    for method in METHODS:
        outcome, score = result.outcomes[method], result.scores[method]
        label = "not judged" if score is None else f"{score:g}"
        blocks.append(f"<b>{method}: {label}</b><pre>{escape(outcome.text or outcome.error)}</pre>")
    return f"<details><summary>{escape(task.question[:200])}</summary>{''.join(blocks)}</details>"
