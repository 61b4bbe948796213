"""Reads what a report of usage is asked for, in a URL or on the command line."""

import math
from collections.abc import Sequence

from innerpond.validation import suggest
from innerpond_serving.errors import RequestError
from innerpond_serving.store import moments, periods
from innerpond_serving.store.usage_report import GROUPS, UsageQuery


def parse_usage_query(since: str, until: str, group_by: Sequence[str], tenant: str | None) -> UsageQuery:
    """An empty bound is no bound."""
    first = _moment(since, "since") if since else 0
    end = _moment(until, "until") if until else periods.END
    if end < first:
        raise RequestError(400, "invalid_value", "`until` is before `since`.", "until")
    return UsageQuery(parse_groups(group_by), first, end, tenant)


def parse_groups(group_by: Sequence[str]) -> tuple[str, ...]:
    names = [name.strip() for name in ",".join(group_by).split(",") if name.strip()]
    for name in names:
        if name not in GROUPS:
            message = f"`group_by`: there is no group `{name[:40]}`. {suggest(name[:40], GROUPS)}"
            raise RequestError(400, "invalid_value", message, "group_by")
    return tuple(dict.fromkeys(names))


def _moment(text: str, param: str) -> int:
    try:
        moment = math.ceil(moments.exact_seconds(text) * periods.SECOND)
    except ValueError:
        message = (
            f"`{param}`: `{text[:40]}` is not a date (2026-11-01), a time (2026-11-01T09:30:00Z) or Unix "
            "seconds. In a URL, write + as %2B."
        )
        raise RequestError(400, "invalid_value", message, param) from None
    if moment >= periods.END + 31 * periods.DAY:
        message = f"`{param}`: `{text[:40]}` is after the year 9999. Give seconds, not milliseconds."
        raise RequestError(400, "invalid_value", message, param)
    return min(max(moment, 0), periods.END)
