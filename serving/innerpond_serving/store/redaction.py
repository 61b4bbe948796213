"""What is kept of a debate when no text may be stored: its receipts, and how it ended."""

from dataclasses import replace

from innerpond import events
from innerpond.request import Request


def without_text(event: events.Event) -> events.Event | None:
    """An allow-list, so that a new kind of event is left out until someone has looked at it."""
    match event:
        case events.DebateStarted():
            return replace(event, request=Request(""), panel=None, echoed=None)
        case events.CallStarted() | events.DebateCancelled():
            return event
        case events.CallFinished():
            return events.CallFinished(event.receipt, (), "")
        case events.DebateCompleted():
            return events.DebateCompleted(
                "",
                None,
                event.stop_reason,
                event.finish_reason,
                agreement=event.agreement,
                confidence=event.confidence,
            )
        case events.DebateFailed():  # a provider's error may quote the prompt
            return events.DebateFailed("The cause was not stored.", event.code)
    return None
