"""Which errors are the user's to read, and their exit status."""

from innerpond.validation import ConfigError
from innerpond_serving.engines.process import EngineError
from innerpond_serving.errors import RequestError

_USER_MISTAKES = (400, 401, 403, 404, 413)  # HTTP statuses


def exit_status(error: Exception) -> int | None:
    """None for a bug, which deserves its traceback."""
    if isinstance(error, ConfigError):
        return 2
    if isinstance(error, RequestError) and error.status in _USER_MISTAKES:
        return 2
    if isinstance(error, RequestError | EngineError):
        return 1
    return None
