"""What a probe found, as JSON and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ..loading.quantization import Quantization
from .markers import MarkerCheck
from .verdicts import Behaviour

_VERSION = 1
_MOST_PROBLEMS = 3
_LABEL_WIDTH = 14
_LINE_WIDTH = 100

_VERDICTS = {
    "thinks_and_closes": "thinks and closes",
    "thinks_when_off": "thinks even when off",
    "never_closes": "never closes its thought",
    "does_not_think": "does not think",
    "degenerate": "decodes degenerately",
    "inconclusive": "inconclusive",
}
_OUTCOMES = {
    "closed": "thought and closed",
    "unclosed": "ended the turn inside the thought",
    "cut": "still thinking at the cap",
    "no_thought": "answered without a thought",
    "loop": "looped",
    "unrelated": "unrelated to the question",
}

LabelledLines = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Report:
    """What `probe` found. A part is None if it does not apply, or an earlier part rules it out.

    Attributes:
        model: The model's name or path.
        runtime: The name of the runtime that loads it.
        quantization: The check of an MLX folder's declared quantization against its tensors.
        setup: The detected profile, its markers' tokens and the start states.
        behaviour: The trial replies, the verdict and the advice.

    Example:
        ```python
        print(probe("demo", generate=False).to_json()["setup"]["profile"])
        ```
    """

    model: str
    runtime: str
    quantization: Quantization | None = None
    setup: MarkerCheck | None = None
    behaviour: Behaviour | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "version": _VERSION,
            "model": self.model,
            "runtime": self.runtime,
            "quantization": self.quantization and _quantization_json(self.quantization),
            "setup": self.setup and asdict(self.setup),
            "behaviour": self.behaviour and asdict(self.behaviour),
        }

    def __str__(self) -> str:
        rows = [("model", f"{self.model} ({self.runtime})")]
        rows += _quantization_rows(self.quantization) if self.quantization else []
        rows += _setup_rows(self.setup) if self.setup else []
        rows += _behaviour_rows(self.behaviour) if self.behaviour else []
        return "\n".join(
            textwrap.fill(
                text,
                _LINE_WIDTH,
                initial_indent=label.ljust(_LABEL_WIDTH),
                subsequent_indent=" " * _LABEL_WIDTH,
                break_long_words=False,
                break_on_hyphens=False,
            )
            for label, text in rows
        )


def _quantization_json(found: Quantization) -> dict[str, Any]:
    return {
        "schemes": [{**scheme._asdict(), "layers": n} for scheme, n in found.layers.items()],
        "overrides": found.overrides,
        "repacked_from": found.repacked_from,
        "problems": list(found.problems),
    }


def _quantization_rows(found: Quantization) -> LabelledLines:
    if found.repacked_from:
        yield "quantization", f"{found.repacked_from}, which MLX repacks on loading; not checked"
    elif not found.layers and not found.problems:
        yield "quantization", "none declared, and none found"
    for scheme, layers in found.layers.items():
        yield "quantization", f"{scheme}: declared for {layers} layer{'s' * (layers != 1)}"
    if found.overrides:
        yield "", f"per-layer overrides: {found.overrides}"
    if found.layers and not found.problems:
        yield "", "every tensor's shape agrees"
    for problem in found.problems[:_MOST_PROBLEMS]:
        yield "mismatch", problem
    if len(found.problems) > _MOST_PROBLEMS:
        yield "", f"and {len(found.problems) - _MOST_PROBLEMS} more layers"


def _setup_rows(setup: MarkerCheck) -> LabelledLines:
    chosen = setup.profile != setup.detected_profile
    yield "profile", setup.profile + f" (chosen; detected: {setup.detected_profile})" * chosen
    yield "evidence", setup.evidence
    for marker in setup.markers:
        yield marker.role.replace("_", " "), f"{marker.text!r} {marker.ids}"
    yield "end tokens", ", ".join(f"{end.text!r} {end.ids}" for end in setup.end_tokens)
    if states := setup.start_states:
        note = "" if setup.switchable else " (the template has no switch)"
        yield "start state", f"{states['on']} with thinking on, {states['off']} with it off{note}"
    for warning in setup.warnings:
        yield "warning", warning


def _behaviour_rows(behaviour: Behaviour) -> LabelledLines:
    settings = ", ".join(f"{name} {value:g}" for name, value in behaviour.sampling.items())
    source = "the model's own" if behaviour.sampling_published else "the model publishes none"
    yield "sampling", f"{settings} ({source}); up to {behaviour.max_tokens} tokens a reply"
    for switch, outcomes in behaviour.counts.items():
        total = sum(outcomes.values())
        counted = (f"{n} of {total} {_OUTCOMES[outcome]}" for outcome, n in outcomes.items())
        yield f"thinking {switch}", ", ".join(counted)
    yield "verdict", f"{_VERDICTS[behaviour.verdict]}, in these {len(behaviour.trials)} replies"
    if behaviour.verdict == "degenerate":
        yield "example", repr(behaviour.trials[0].excerpt)
    for advice in behaviour.advice:
        yield "advice", advice
