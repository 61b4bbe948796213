"""A cache of what a replica has used lately, bounded in size and in age."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
IDLE_S = 900.0  # so that deleted text leaves every replica's memory too


@dataclass(frozen=True, slots=True)
class _Entry(Generic[T]):
    """A value, its size and when it was last used."""

    value: T
    size: int
    used_at: float


class LruCache(Generic[T]):
    """Evicts the least recently used entries to make room. The newest stays, whatever its size."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        self._entries: dict[Hashable, _Entry[T]] = {}  # the least recently used first

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self.put(key, entry.value, entry.size)
        return entry.value

    def put(self, key: Hashable, value: T, size: int) -> None:
        if key in self._entries:
            self._drop(key)
        while self._entries and self._size + size > self._capacity:
            self._drop(next(iter(self._entries)))
        self._entries[key] = _Entry(value, size, time.monotonic())
        self._size += size

    def drop_idle(self) -> None:
        before = time.monotonic() - IDLE_S
        for key in [key for key, entry in self._entries.items() if entry.used_at <= before]:
            self._drop(key)

    def _drop(self, key: Hashable) -> None:
        self._size -= self._entries.pop(key).size
