"""From the trials' outcomes to one verdict, and the options that follow from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .markers import MarkerCheck
from .trials import Outcome, Trial

Verdict = Literal[
    "thinks_and_closes",
    "thinks_when_off",
    "never_closes",
    "does_not_think",
    "degenerate",
    "inconclusive",
]


@dataclass(frozen=True)
class Behaviour:
    verdict: Verdict
    counts: dict[str, dict[Outcome, int]]
    """The outcomes with thinking `"on"`, and `"off"` where the template has a switch."""
    advice: list[str]
    sampling: dict[str, float]
    sampling_published: bool
    max_tokens: int
    trials: list[Trial]


def count(trials: Sequence[Trial]) -> dict[str, dict[Outcome, int]]:
    counts = {"on": _outcomes(trials, think=True), "off": _outcomes(trials, think=False)}
    return {switch: dict(outcomes) for switch, outcomes in counts.items() if outcomes}


def judge(trials: Sequence[Trial]) -> Verdict:
    on, off = _outcomes(trials, think=True), _outcomes(trials, think=False)
    both = on + off
    # One bad reply proves little: small models that are sound also loop now and then.
    if 2 * (both["loop"] + both["unrelated"]) > len(trials):
        return "degenerate"
    if both["closed"]:
        return "thinks_when_off" if off["closed"] or off["cut"] else "thinks_and_closes"
    if both["unclosed"]:
        return "never_closes"
    return "inconclusive" if both["cut"] else "does_not_think"


def advise(verdict: Verdict, trials: Sequence[Trial], setup: MarkerCheck) -> Iterator[str]:
    outcomes = Counter(trial.outcome for trial in trials)
    if verdict == "degenerate":
        yield (
            "No option will help: a format would only make the noise valid. Check the download, "
            "the quantization, the chat template and the runtime's version."
        )
        return
    for name in sorted({trial.other_profile for trial in trials if trial.other_profile}):
        yield f"The model wrote the markers of another family: pass profile={name!r}."
    match verdict:
        case "thinks_and_closes" if setup.switchable:
            yield "Choose with think=True or think=False; think_budget bounds the thought."
        case "thinks_and_closes":
            yield "The template has no thinking switch: think_budget bounds the thought."
        case "thinks_when_off":
            yield "think=False did not stop it: use a small think_budget, or 0 to skip the thought."
        case "never_closes":
            can_skip = setup.start_states["off"] != "reasoning"
            yield (
                "It answered inside the thought. With a format the thought is closed for it, and "
                "it answers again (thinking_closed). To save those tokens, pass "
                f"{'think=False' if can_skip else 'think_budget=0'}."
            )
        case "does_not_think" if setup.profile == "none":
            yield "The defaults fit: a format binds from the first token."
        case "does_not_think":
            yield "Keep the profile: it allows a direct answer, and harder questions may differ."
        case "inconclusive":
            yield "No thought ended within the cap: probe again with a larger --max-tokens."
    if outcomes["unclosed"] and verdict != "never_closes":
        yield "Some thoughts never closed: keep close_thinking on, as it is by default."
    if outcomes["loop"]:
        yield "A reply looped: keep break_loops on, as it is by default, and avoid temperature 0."


def _outcomes(trials: Sequence[Trial], *, think: bool) -> Counter[Outcome]:
    return Counter(trial.outcome for trial in trials if trial.think == think)
