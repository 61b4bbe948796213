"""A point in time as a person gives it: Unix seconds, or an ISO date."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_SECONDS = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
# As seconds, 2030 would quietly mean 1970. And Python takes a date's offset for its time of day.
_MISLEADING = re.compile(r"20([0-9]{2}){1,3}\Z|[0-9-]{10}[+-]")
_EXPECTED = "expected Unix seconds, or an ISO date such as 2030-01-31 or 2030-01-31T17:00:00Z"


def exact_seconds(text: str) -> Fraction:
    """A date means its first moment, and UTC unless it names an offset. Raises `ValueError`."""
    if _MISLEADING.match(text):
        raise ValueError(_EXPECTED)
    if _SECONDS.fullmatch(text):
        return Fraction(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(_EXPECTED) from None
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return Fraction(elapsed // timedelta(microseconds=1), 10**6)


def unix_seconds(given: object) -> float:
    """Raises `ValueError`."""
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise ValueError(_EXPECTED)
    seconds = exact_seconds(given) if isinstance(given, str) else given
    if not 0 <= seconds < _LAST:
        raise ValueError("expected a time from 1970 to 9998. A number is in seconds, not milliseconds")
    return float(seconds)


Moment = Annotated[float, BeforeValidator(unix_seconds, json_schema_input_type=float | str)]
