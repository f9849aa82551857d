"""Keeping a request's `timeout`."""

from __future__ import annotations

import time
from numbers import Real

from ..errors import OptionError


class Timer:
    """Turns the seconds that a request has left into tokens. It stands while the request waits."""

    def __init__(self, timeout: object):
        if isinstance(timeout, bool) or not (
            isinstance(timeout, Real) and 0 < float(timeout) < 1e9
        ):
            raise OptionError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self._timeout, self._spent = float(timeout), 0.0
        self._read_at, self._waits = time.monotonic(), False
        self._first = self._last = self._longest = 0.0
        self._samples = 0

    def tick(self) -> None:
        """Spend the time since the last tick, unless the request waited through it."""
        now = time.monotonic()
        if not self._waits:
            self._spent += now - self._read_at
        self._read_at, self._waits = now, False

    def wait(self) -> None:
        """The time from the last tick to the next is spent in a queue."""
        self._waits = True

    def tokens_left(self) -> int | None:
        """At a sample: how many tokens there is time for, or None while the pace is unknown."""
        self.tick()
        if self._samples:
            self._longest = max(self._longest, self._spent - self._last)
        else:
            self._first = self._spent
        self._last, self._samples = self._spent, self._samples + 1
        if self._spent >= self._timeout:
            return 1
        # Without the longest step, as a thought that one stall has closed cannot be opened again.
        steps, seconds = self._samples - 2, self._spent - self._first - self._longest
        if steps < 1 or seconds <= 0:
            return None
        return int((self._timeout - self._spent) * steps / seconds) + 1
