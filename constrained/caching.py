"""Caches that share one memory budget. When the budget is spent, all of them are emptied.

That keeps memory flat at the price of a rare cold moment. It also lets a hit be a plain look-up,
with no lock and no bookkeeping. At worst, racing threads build a value twice.
"""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakValueDictionary

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])

BUDGET = 256 * 2**20
"""The estimated bytes that all caches may hold. A vocabulary's own tables are not counted."""
_NEARLY = 0.9

_spent = 0
_filled: WeakValueDictionary[int, Cache[Any, Any]] = WeakValueDictionary()
_functions: list[Any] = []


def charge(size: int) -> None:
    """Count `size` bytes that a cache may keep alive, and empty all caches if the
    budget is spent.
    """
    global _spent
    _spent += size
    if _spent > BUDGET:
        _empty_all()


def make_room() -> None:
    """Empty all caches if the budget is nearly spent. Call it before a reply starts.

    Emptying them is slow. In the middle of a reply, it would hold up a step and discard its masks.
    """
    if _spent > _NEARLY * BUDGET:
        _empty_all()


def _empty_all() -> None:
    """Empty all caches, and start the budget afresh."""
    global _spent
    _spent = 0
    for reference in _filled.valuerefs():
        if (cache := reference()) is not None:
            cache.clear()
    for function in _functions:
        function.cache_clear()
    # Compiled formats hold cycles. The collector goes by the number of objects and not by
    # their size, so by itself it would leave a few huge ones for long.
    if gc.isenabled():
        gc.collect()


class Cache(dict[K, V]):
    """A dict under the budget, whose entries take about `weight` bytes each.

    It is freed with its owner.
    """

    __slots__ = ("__weakref__", "_weight")

    def __init__(self, weight: int = 400):
        self._weight = weight

    def put(self, key: K, value: V) -> V:
        """Store `value` unless another thread was first, and return the value that is kept."""
        charge(self._weight)
        if not self:
            _filled[id(self)] = self
        return self.setdefault(key, value)

    def fetch(self, key: K, build: Callable[[], V]) -> V:
        """Return the value of `key`, calling `build` and storing its result if there is none."""
        value = self.get(key)
        return self.put(key, build()) if value is None else value


def cached(weight: int = 400) -> Callable[[F], F]:
    """Return a decorator like `functools.cache`, whose entries count `weight` bytes
    against the budget.

    Use it only on a function that lives as long as its module.
    """

    def decorate(function: F) -> F:
        """Wrap `function` in a cache, and register that cache to be emptied with the others."""

        @functools.cache
        @functools.wraps(function, updated=())
        def charged(*arguments: Any, **keywords: Any) -> Any:
            """Charge the budget for one new entry, and compute it."""
            charge(weight)
            return function(*arguments, **keywords)

        _functions.append(charged)
        return cast(F, charged)

    return decorate


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """`functools.cached_property` as it is from Python 3.12 on, without its lock.

        All instances of a class share that lock, so one slow format would hold up every other.
        """

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
