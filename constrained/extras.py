"""One clear error for an optional dependency that is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import MissingExtraError


@contextmanager
def requiring(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into the line that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as cause:
        raise MissingExtraError((cause.name or extra).partition(".")[0], extra) from cause
