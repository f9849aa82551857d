"""Places in a long compile at which its caller may stop it, or let other threads run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_callback: ContextVar[Callable[[], None] | None] = ContextVar("checkpoint", default=None)


def checkpoint() -> None:
    """Run the caller's callback, if there is one. What it raises must not be caught or cached."""
    if (callback := _callback.get()) is not None:
        callback()


def with_checkpoints(items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, and pass a `checkpoint` before each."""
    for item in items:
        checkpoint()
        yield item


@contextmanager
def checkpoints(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` at each `checkpoint` that this thread passes inside the block."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
