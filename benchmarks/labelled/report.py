"""The tables of a results file. A row counts only once every arm in the file has answered it."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from statistics import mean

from .arms import ARMS
from .tasks import errors, rows

RATIOS = [("ours", "93e88d4"), ("ours, examples", "93e88d4"), ("ours, examples", "free")]
BINS = 5


def report(results: list[dict]) -> str:
    by_model = defaultdict(lambda: defaultdict(dict))
    for it in results:
        causes = errors(*rows(it["task"], it["split"])[it["row"]], it["answer"])
        by_model[it["model"]][it["task"], it["row"]][it["arm"]] = {**it, "causes": causes}
    parts = []
    for model, cases in by_model.items():
        arms = [arm for arm in ARMS if any(arm in case for case in cases.values())]
        if whole := [case for case in cases.values() if len(case) == len(arms)]:
            parts += [model, _errors(whole, arms), _ratios(whole, arms), _causes(whole, arms)]
            parts.append(_calibration(whole, arms))
    return "\n\n".join(filter(None, parts))


def calibration_error(guesses: list[tuple[float, bool]]) -> float:
    """Return the mean gap between probability and accuracy, over bins of equal width."""
    gaps = Counter()
    for probability, is_right in guesses:
        gaps[min(int(probability * BINS), BINS - 1)] += probability - is_right
    return sum(map(abs, gaps.values())) / len(guesses)


def _errors(cases: list[dict], arms: list[str]) -> str:
    by_task = defaultdict(list)
    for case in cases:
        by_task[case[arms[0]]["task"]].append(case)
    lines = [
        [name, len(some), *(_count(some, arm) for arm in arms)]
        for name, some in {**by_task, "All": cases}.items()
    ]
    # The free arm finds its prompts in the cache, so its time says nothing.
    seconds = ("" if arm == "free" else f"{_seconds(cases, arm):.1f}" for arm in arms)
    return _table(["Errors", "Rows", *arms], [*lines, ["CPU seconds a row", "", *seconds]])


def _ratios(cases: list[dict], arms: list[str]) -> str:
    def ratio(some: list[dict], arm: str, other: str) -> float:
        return _count(some, arm) / max(_count(some, other), 1)

    lines, draw = [], random.Random(0)
    for arm, other in (pair for pair in RATIOS if set(pair) <= set(arms)):
        drawn = sorted(ratio(draw.choices(cases, k=len(cases)), arm, other) for _ in range(2000))
        cost = "" if other == "free" else f"{_seconds(cases, arm) / _seconds(cases, other):.2f}"
        interval = f"{drawn[50]:.2f} to {drawn[-51]:.2f}"
        lines.append([arm, other, f"{ratio(cases, arm, other):.2f}", interval, cost])
    return _table(["Arm", "Over", "Errors", "95% interval", "CPU time"], lines)


def _causes(cases: list[dict], arms: list[str]) -> str:
    counts = [Counter(cause for case in cases for cause in case[arm]["causes"]) for arm in arms]
    causes = sum(counts, Counter()).most_common()
    return _table(["Cause", *arms], [[name, *(it[name] for it in counts)] for name, _ in causes])


def _calibration(cases: list[dict], arms: list[str]) -> str:
    lines = []
    for arm in arms:
        scored = [case[arm] for case in cases if case[arm].get("probabilities")]
        if guesses := [(max(it["probabilities"].values()), not it["causes"]) for it in scored]:
            figures = [*map(mean, zip(*guesses, strict=True)), calibration_error(guesses)]
            lines.append([arm, len(guesses), *(f"{figure:.2f}" for figure in figures)])
    return _table(["Arm", "Rows", "Mean top probability", "Right", "Calibration error"], lines)


def _count(cases: list[dict], arm: str) -> int:
    return sum(len(case[arm]["causes"]) for case in cases)


def _seconds(cases: list[dict], arm: str) -> float:
    return mean(case[arm]["seconds"] for case in cases)


def _table(head: list[str], lines: list[list]) -> str:
    cells = [head, ["-"] * len(head), *lines] if lines else []
    return "\n".join(f"|{'|'.join(map(str, line))}|" for line in cells)
