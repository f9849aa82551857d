"""Whether the threshold that `constrained eval` picks on half of its cases holds on the others.

    python -m benchmarks.thresholds RESULTS.jsonl [PRECISION...]

RESULTS.jsonl is the output of `constrained eval`. The cases are halved in their own order, and
then at random.
"""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path
from statistics import mean

from constrained.documents.records import find_doubts, least_confidence
from constrained.documents.statistics import Threshold, pick_threshold, thresholds

_SPLITS = 1_000

Case = tuple[float, bool] | None
"""A record's confidence and whether it is right. It is None if no threshold would pass it."""


def trial(cases: list[Case], precision: float) -> tuple[Threshold, Threshold] | None:
    """Returns how a threshold does on the first half, where it was picked, and on the second."""
    first, second = (
        filter(None, it) for it in (cases[: len(cases) // 2], cases[len(cases) // 2 :])
    )
    if (picked := pick_threshold(thresholds(first), precision)) is None:
        return None
    passed = [is_right for confidence, is_right in second if confidence >= picked.confidence]
    return (picked, Threshold(picked.confidence, len(passed), sum(passed))) if passed else None


def holds(picked: Threshold, tested: Threshold) -> bool:
    low, high = picked.next_interval
    return low <= tested.precision <= high


def main() -> None:
    records = map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())
    cases: list[Case] = [
        None if it["error"] or any(find_doubts(it, 0)) else (least_confidence(it), it["correct"])
        for it in records
    ]
    draw = random.Random(0)
    print("|Goal|First half|Its interval|Second half|Random halves: held|Mean precision|")
    print("|-|-|-|-|-|-|")
    for precision in list(map(float, sys.argv[2:])) or [0.8, 0.9, 0.95]:
        cells = ["none"] * 3
        if in_order := trial(cases, precision):
            picked, tested = (f"{it.right} of {it.passed} ({it.precision:.0%})" for it in in_order)
            cells = [picked, "{:.0%} to {:.0%}".format(*in_order[0].next_interval), tested]
        shuffled = (trial(draw.sample(cases, len(cases)), precision) for _ in range(_SPLITS))
        if trials := list(filter(None, shuffled)):
            cells.append(f"{sum(holds(*it) for it in trials):,} of {len(trials):,}")
            cells.append(f"{mean(tested.precision for _, tested in trials):.1%}")
        print(f"|{precision:.0%}|{'|'.join(cells)}|")


if __name__ == "__main__":
    main()
