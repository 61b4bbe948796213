"""Accuracy against cost, as an SVG file."""

import math
from collections.abc import Sequence
from html import escape

from innerpond_serving.tuning.estimates import Estimate

_TITLE = "Accuracy against cost. Bars are 95% intervals for the gap to the baseline, which has none."
_LEFT = 60
_WIDTH = 480
_BOTTOM = 370
_HEIGHT = 320
_KEY_X = 565
_ALONE = "#666666"
_TUNED = "#1f77b4"
_CHOSEN = "#d1451b"


def plot(estimates: Sequence[Estimate]) -> str:
    """Points are numbered and named in a key, since cheap ones lie too close together for labels."""
    axes = _Axes(estimates)
    shapes = axes.shapes()
    numbered = list(enumerate(estimates, start=1))
    for number, estimate in sorted(numbered, key=lambda pair: pair[1].is_chosen):  # the chosen on top
        colour = _ALONE
        name = f"{estimate.name} alone"
        if estimate.margin is not None:
            colour = _CHOSEN if estimate.is_chosen else _TUNED
            name = estimate.name
        x = axes.x(estimate.usd)
        low, high = _interval(estimate)
        key_y = 40 + 22 * number
        shapes += [
            f'<path d="M{x:.1f} {axes.y(low):.1f}V{axes.y(high):.1f}" stroke="{colour}"/>',
            _dot(x, axes.y(estimate.accuracy), number, colour),
            _dot(_KEY_X, key_y, number, colour),
            f'<text x="{_KEY_X + 14}" y="{key_y + 4}">{escape(name)}</text>',
        ]
    height = max(_BOTTOM + 50, 60 + 22 * len(estimates))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" '
        f'font-size="12"><rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


class _Axes:
    """Cost is on a square-root scale, which spreads out the cheap end and still has room for 0."""

    def __init__(self, estimates: Sequence[Estimate]) -> None:
        self._most_usd = max(estimate.usd for estimate in estimates) or 0.001
        lowest = min(_interval(estimate)[0] for estimate in estimates)
        self._least_tenths = min(math.floor(lowest * 10), 9)

    def x(self, usd: float) -> float:
        return _LEFT + 15 + (_WIDTH - 30) * math.sqrt(usd / self._most_usd)

    def y(self, accuracy: float) -> float:
        least = self._least_tenths / 10
        return _BOTTOM - _HEIGHT * (accuracy - least) / (1 - least)

    def shapes(self) -> list[str]:
        shapes = [
            f'<text x="{_LEFT}" y="24" font-size="14">{_TITLE}</text>',
            _centred(_LEFT + _WIDTH / 2, _BOTTOM + 40, "USD for 1,000 questions (square-root scale)"),
        ]
        for tenths in range(self._least_tenths, 11):
            y = self.y(tenths / 10)
            shapes.append(f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}" stroke="#dddddd"/>')
            shapes.append(_centred(_LEFT - 24, y + 4, f"{tenths * 10}%"))
        for share in (0, 0.02, 0.1, 0.25, 0.5, 1):
            usd = self._most_usd * share
            shapes.append(f'<path d="M{self.x(usd):.1f} {_BOTTOM}v5" stroke="#666666"/>')
            shapes.append(_centred(self.x(usd), _BOTTOM + 19, f"{usd * 1000:.3g}"))
        return shapes


def _interval(estimate: Estimate) -> tuple[float, float]:
    baseline = estimate.accuracy - estimate.gain
    return max(baseline + estimate.low, 0), min(baseline + estimate.high, 1)


def _dot(x: float, y: float, number: int, colour: str) -> str:
    circle = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="8" fill="{colour}" stroke="white"/>'
    return f'{circle}<g fill="white" font-size="10">{_centred(x, y + 3.5, str(number))}</g>'


def _centred(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="middle">{text}</text>'
