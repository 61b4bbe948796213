"""How many tokens a turn, a report and an answer may have."""

from innerpond.panels.schema import Panel, Role
from innerpond.prompting.speakers import Speaker
from innerpond.runtime.view import DebateView

LEAST_ANSWER_TOKENS = 128
_LEAST_TURN_TOKENS = 90
_LEAST_REPORT_TOKENS = 400
_FOR_QUALITY = 1.5
_DRAFT_SHARE = 0.75  # the rest is room for what the debate adds
_MOST_FOR_A_LONG_ANSWER = 2.0


def of_turn(view: DebateView, panel: Panel, speaker: Speaker, share: float) -> int:
    """Where the debate ends in an answer, turns grow with the quality and the length that are asked of it."""
    tokens = panel.roles[speaker.role].max_tokens
    tokens = min(tokens, speaker.stage.most_tokens or tokens)
    if speaker.stage.reply_format == "framing":  # with less room it would be cut, and no shorter
        return tokens
    if panel.style == "answer":
        _, writer = panel.reporter
        asked = (view.request.max_tokens or 0) / writer.max_tokens
        tokens = int(tokens * _for_quality(view) * min(max(asked, 1), _MOST_FOR_A_LONG_ANSWER))
    return _share_of(tokens, share, _LEAST_TURN_TOKENS)


def of_report(view: DebateView, role: Role, share: float) -> int:
    return _share_of(_within_window(view, role, role.max_tokens), share, _LEAST_REPORT_TOKENS)


def of_answer(view: DebateView, role: Role, share: float) -> int:
    tokens = view.request.max_tokens or int(role.max_tokens * _for_quality(view))
    usual = min(tokens, role.max_tokens)
    if share < 1:  # a long answer is not halved, but brought back to the usual length first
        tokens = usual
    return _share_of(_within_window(view, role, tokens), share, _LEAST_REPORT_TOKENS)


def of_draft(view: DebateView, writer: Role, share: float) -> int:
    """It does not grow with the caller's `max_tokens`, since the first word of the answer waits for it."""
    return min(of_answer(view, writer, share), int(writer.max_tokens * _DRAFT_SHARE * _for_quality(view)))


def _for_quality(view: DebateView) -> float:
    return _FOR_QUALITY if view.prefer == "quality" else 1


def _within_window(view: DebateView, role: Role, tokens: int) -> int:
    """The rest of the window is for the question and the turns."""
    return min(tokens, max(view.context_windows[role.tier] // 3, _LEAST_REPORT_TOKENS))


def _share_of(tokens: int, share: float, least: int) -> int:
    return max(int(tokens * share), min(tokens, least))
