"""The little statistics that an evaluation needs: intervals, a threshold and a paired test."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import NamedTuple

_Z = 1.959964
"""The intervals hold 95% of a normal distribution."""


class Threshold(NamedTuple):
    """A confidence, how many records reach it, and how many of those are right."""

    confidence: float
    passed: int
    right: int

    @property
    def precision(self) -> float:
        return self.right / self.passed

    @property
    def next_interval(self) -> tuple[float, float]:
        """Where the precision should fall, 95 times in 100, on as many new records.

        This is the beta-binomial prediction interval. It is wider than `wilson_interval`, since
        the new records are subject to chance too.
        """
        size, wrong = self.passed, self.passed - self.right
        logs = [
            _log_choose(self.right + count, count) + _log_choose(wrong + size - count, wrong)
            for count in range(size + 1)
        ]
        total = _log_choose(2 * size + 1, size)
        below = list(accumulate(math.exp(log - total) for log in logs))
        return bisect_left(below, 0.025) / size, bisect_left(below, 0.975) / size


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """Returns the 95% interval of a share. It stays honest for few cases, and near 0 or 1."""
    centre = (right + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return 0.0 if right == 0 else centre - half, 1.0 if right == total else centre + half


def thresholds(cases: Iterable[tuple[float, bool]]) -> list[Threshold]:
    """Returns a threshold for each confidence in `cases`, which also say whether they are right.

    The strictest comes first. Each is rounded down to four digits, so that it can be typed.
    """
    rounded = sorted(((_rounded_down(it), is_right) for it, is_right in cases), reverse=True)
    found, passed, right = [], 0, 0
    for confidence, group in groupby(rounded, key=lambda case: case[0]):
        verdicts = [is_right for _, is_right in group]
        passed, right = passed + len(verdicts), right + sum(verdicts)
        found.append(Threshold(confidence, passed, right))
    return found


def pick_threshold(candidates: Iterable[Threshold], precision: float) -> Threshold | None:
    """Returns the threshold that passes the most records at this precision, if any reaches it."""
    reaching = (each for each in candidates if each.precision >= precision)
    return max(reaching, key=lambda each: each.right, default=None)


def sign_test(fixed: int, broken: int) -> float:
    """Returns how often chance alone would split the changed cases at least so unevenly."""
    changed = fixed + broken
    tail = sum(math.comb(changed, count) for count in range(min(fixed, broken) + 1))
    return float(min(1.0, 2 * tail / 2**changed))


def _rounded_down(confidence: float) -> float:
    nearest = round(confidence, 4)
    return nearest if nearest <= confidence else round(nearest - 1e-4, 4)


def _log_choose(total: int, count: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
