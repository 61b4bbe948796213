"""Reads what a provider's headers say is left of its rate limits. What makes no sense is ignored."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from innerpond_router.providers.http_dates import parse_http_date

Measure = Literal["requests", "tokens", "input-tokens", "output-tokens"]

_NAMES: tuple[tuple[Measure, str], ...] = (
    ("requests", "x-ratelimit-{}-requests"),
    ("tokens", "x-ratelimit-{}-tokens"),
    ("requests", "anthropic-ratelimit-requests-{}"),
    ("tokens", "anthropic-ratelimit-tokens-{}"),
    ("input-tokens", "anthropic-ratelimit-input-tokens-{}"),
    ("output-tokens", "anthropic-ratelimit-output-tokens-{}"),
)
_HEADERS = [
    (measure, name.format("remaining"), name.format("limit"), name.format("reset"))
    for measure, name in _NAMES
]
_COUNT = re.compile(r"[0-9]{1,15}")
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_DURATION = re.compile(rf"(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?(?:({_NUMBER})ms)?")
_UNIT_S = (3600, 60, 1, 0.001)
_UNSTATED_RESET_S = 1.0
_LONGEST_RESET_S = 86_400


@dataclass(frozen=True, slots=True)
class Reading:
    """What is left of one limit, and when it will be whole again."""

    measure: Measure
    remaining: int
    limit: int | None
    reset_s: float


def read(headers: Mapping[str, str]) -> list[Reading]:
    readings = []
    for measure, remaining_name, limit_name, reset_name in _HEADERS:
        remaining = _count(headers.get(remaining_name))
        if remaining is None:
            continue
        limit = _count(headers.get(limit_name))
        reset_s: float | None = _UNSTATED_RESET_S
        if reset_name in headers:
            reset_s = _seconds(headers[reset_name].strip(), headers.get("date", ""))
        if reset_s is None or not 0 < reset_s <= _LONGEST_RESET_S:
            continue
        if limit is None or (limit > 0 and remaining <= limit):
            readings.append(Reading(measure, remaining, limit, reset_s))
    return readings


def _count(text: str | None) -> int | None:
    if text is None or not _COUNT.fullmatch(text.strip()):
        return None
    return int(text)


def _seconds(text: str, date: str) -> float | None:
    """OpenAI gives a duration such as `6m0s`, and Anthropic a time."""
    duration = _DURATION.fullmatch(f"{text}s" if text[-1:].isdigit() else text)
    if duration:
        return sum(float(part or 0) * unit for part, unit in zip(duration.groups(), _UNIT_S, strict=True))
    try:
        reset = datetime.fromisoformat(text)
    except ValueError:
        return None
    if reset.tzinfo is None:
        return None
    return reset.timestamp() - _providers_time(date)


def _providers_time(date: str) -> float:
    """Our own clock is finer, so it is used as far as it agrees with the provider's."""
    stated = parse_http_date(date)
    if stated is None:
        return time.time()
    return min(max(time.time(), stated), stated + 1)
