"""Moments as the ledger of usage has them, in Unix microseconds, and their days and months in UTC."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SECOND = 10**6
DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def moment_of(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def time_of(moment: int) -> datetime:
    return _EPOCH + moment * _MICROSECOND


def start_of_day(moment: int) -> int:
    return moment - moment % DAY


def start_of_month(moment: int) -> int:
    return start_of_day(moment) - (time_of(moment).day - 1) * DAY


END = moment_of(datetime(9999, 12, 1, tzinfo=UTC))  # of the last month whose end is a date


@dataclass(frozen=True, slots=True)
class Period:
    """A day or a month."""

    start_of: Callable[[int], int]  # the period that holds a moment
    longest: int  # in microseconds

    def whole_ones(self, since: int, until: int) -> tuple[int, int]:
        """The span of the periods that lie wholly in this range. With none, it is empty."""
        first = self.start_of(since)
        if first < since:
            first = self.start_of(first + self.longest)
        return first, self.start_of(until)


DAYS = Period(start_of_day, DAY)
MONTHS = Period(start_of_month, 31 * DAY)
