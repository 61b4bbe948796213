"""The signals that ask a server to stop."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_signals_not_ignored() -> list[signal.Signals]:
    """A signal that is ignored, as SIGHUP is under nohup, should stay so."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
