"""An evaluation as one HTML page that needs nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from innerpond_serving.evaluation.methods import METHODS, Graded
from innerpond_serving.evaluation.summary import HEADINGS, MethodSummary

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

# The plot's area, in the units of its SVG.
_LEFT = 50
_WIDTH = 460
_BOTTOM = 250
_HEIGHT = 240


def page(
    tables: Mapping[str, Sequence[MethodSummary]], results: Sequence[Graded], notes: Sequence[str]
) -> str:
    parts = [_HEAD]
    parts += [f"<p>{escape(note)}</p>" for note in (*notes, _KEY)]
    for title, summaries in tables.items():
        parts += [f"<h2>{escape(title)}</h2><table>", _row("th", HEADINGS)]
        parts += [_row("td", summary.cells()) for summary in summaries]
        parts += ["</table>", _plot(summaries)]
    parts.append("<h2>The answers</h2>")
    parts += [_details(result) for result in results]
    return "\n".join(parts)


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _plot(summaries: Sequence[MethodSummary]) -> str:
    """Quality against cost, which is in tokens if every method was free."""
    is_free = not any(summary.usd for summary in summaries)
    costs = [summary.tokens if is_free else summary.usd for summary in summaries]
    axis_end = max(costs) * 1.1 or 1
    shapes = _axes(axis_end, is_free)
    for number, summary in enumerate(summaries):
        x = _LEFT + _WIDTH * costs[number] / axis_end
        shapes.append(_point(summary, x, legend_y=24 + 20 * number))
    return f'<svg viewBox="0 0 640 300" role="img" aria-label="Quality against cost">{"".join(shapes)}</svg>'


def _axes(axis_end: float, is_free: bool) -> list[str]:
    if is_free:
        unit = "tokens"
        tick_format = ",.0f"
    else:
        unit = "USD"
        tick_format = ".3g"
    shapes = [f'<text x="280" y="290" text-anchor="middle">{unit} for a task</text>']
    for share in (0, 0.25, 0.5, 0.75, 1):
        x = _LEFT + _WIDTH * share
        y = _y(share)
        shapes.append(f'<path d="M{_LEFT} {y}H{_LEFT + _WIDTH}" stroke="#8884"/>')
        shapes.append(f'<text x="8" y="{y + 4}">{share:.0%}</text>')
        shapes.append(f'<text x="{x}" y="270" text-anchor="middle">{axis_end * share:{tick_format}}</text>')
    return shapes


def _point(summary: MethodSummary, x: float, legend_y: int) -> str:
    """A method's interval, its dot, and its entry in the legend."""
    colour = _COLOURS[summary.method]
    baseline = summary.quality - summary.gain
    low = _y(baseline + summary.low)
    high = _y(baseline + summary.high)
    return (
        f'<path d="M{x:.1f} {low:.1f}V{high:.1f}" stroke="{colour}"/>'
        f'<g fill="{colour}"><circle cx="{x:.1f}" cy="{_y(summary.quality):.1f}" r="5"/>'
        f'<text x="525" y="{legend_y}">● {summary.method}</text></g>'
    )


def _y(quality: float) -> float:
    return _BOTTOM - _HEIGHT * min(1, max(0, quality))


def _details(result: Graded) -> str:
    task = result.task
    blocks = []
    if task.answer:
        blocks.append(f"<p>Expected: {escape(task.answer)}</p>")
    for method in METHODS:
        outcome = result.outcomes[method]
        score = result.scores[method]
        label = "not judged" if score is None else f"{score:g}"
        blocks.append(f"<b>{method}: {label}</b><pre>{escape(outcome.text or outcome.error)}</pre>")
    return f"<details><summary>{escape(task.question[:200])}</summary>{''.join(blocks)}</details>"
