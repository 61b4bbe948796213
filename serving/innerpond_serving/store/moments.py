"""A point in time as a person gives it: Unix seconds, or an ISO date."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BeforeValidator

_LAST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_SECONDS = re.compile(r"0|\d{9,}(\.\d+)?")  # fewer digits are more likely a year, or a date with no dashes
_EXPECTED = "expected Unix seconds, or an ISO date such as 2030-01-31 or 2030-01-31T17:00:00Z"


def unix_seconds(given: object) -> float:
    """A date means its first moment, and UTC unless it names an offset. Raises `ValueError`."""
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise ValueError(_EXPECTED)
    is_date = isinstance(given, str) and not _SECONDS.fullmatch(given)
    seconds = _of_date(str(given)) if is_date else float(given)
    if not 0 <= seconds < _LAST:
        raise ValueError("expected a time from 1970 to 9998. A number is in seconds, not milliseconds")
    return seconds


def _of_date(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(_EXPECTED) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


Moment = Annotated[float, BeforeValidator(unix_seconds, json_schema_input_type=float | str)]
