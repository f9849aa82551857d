"""The one cache that this package uses."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """A bounded, thread-safe map that forgets what was used least recently.

    Unlike `functools.lru_cache` it can belong to an object, and so dies with it.
    """

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._items: OrderedDict[K, V] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            value = self._items.get(key)
            if value is not None:
                self._items.move_to_end(key)
            return value

    def put(self, key: K, value: V) -> V:
        with self._lock:
            self._items[key] = value
            if len(self._items) > self._capacity:
                self._items.popitem(last=False)
        return value

    def fetch(self, key: K, build: Callable[[], V]) -> V:
        """The value of `key`. `build` runs outside the lock, so racing threads may both run it."""
        value = self.get(key)
        return self.put(key, build()) if value is None else value
