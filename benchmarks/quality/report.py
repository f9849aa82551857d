"""The figures of a results file. Every arm is scored on the same cases."""

from __future__ import annotations

import math
from collections import defaultdict
from statistics import mean


def report(rows: list[dict]) -> str:
    by_setting = defaultdict(list)
    for row in rows:
        by_setting[row["setting"]].append(row["arms"])
    lines = ["|Setting|Arm|Right|95% interval|Only ours right|Only it right|", "|-|-|-|-|-|-|"]
    notes = []
    for setting, cases in by_setting.items():
        for arm in cases[0]:
            pairs = [(case["ours"]["right"], case[arm]["right"]) for case in cases]
            right = sum(its for _, its in pairs)
            low, high = wilson(right, len(cases))
            lines.append(
                f"|{setting}|{arm}|{right} of {len(cases)}|{low:.0%} to {high:.0%}"
                f"|{pairs.count((True, False))}|{pairs.count((False, True))}|"
            )
        ours = [case["ours"] for case in cases]
        if setting == "calls":
            valid = [valid for answer in ours for valid in answer["valid"]]
            notes.append(f"{setting}: {sum(valid)} of our {len(valid)} calls are valid")
            continue
        fields = [field for answer in ours for field in answer["fields"]]
        notes.append(
            f"{setting}: {sum(answer['invented'] for answer in ours)} answers invent a key; "
            f"{mean(answer['padding'] for answer in ours):.2f} times the tokens of indented JSON; "
            f"AUROC {auroc(fields):.2f} over {len(fields)} fields, "
            f"{sum(not right for _, right in fields)} of them wrong"
        )
    return "\n".join([*lines, "", *notes])


def wilson(right: int, count: int, z: float = 1.96) -> tuple[float, float]:
    centre = right + z * z / 2
    spread = z * math.sqrt(right * (count - right) / count + z * z / 4)
    return (centre - spread) / (count + z * z), (centre + spread) / (count + z * z)


def auroc(fields: list[tuple[float, bool]]) -> float:
    """How often a right field has more confidence than a wrong one. A tie counts half."""
    good = [confidence for confidence, right in fields if right]
    bad = [confidence for confidence, right in fields if not right]
    wins = [(one > other) + (one == other) / 2 for one in good for other in bad]
    return mean(wins) if wins else math.nan
