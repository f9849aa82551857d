"""What a model's template and tokenizer say, before anything is generated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import TemplateError
from ..profiles import FAMILIES, Profile
from ..profiles.detection import detect
from ..profiles.profile import MARKER_FIELDS, StartState
from ..profiles.templates import ChatTemplate
from ..runtimes.tokenizing import natural

if TYPE_CHECKING:
    from ..model import Model

_THOUGHT_ROLES = ("opener", "closing", "reasoning_end")


@dataclass(frozen=True)
class Marker:
    role: str
    text: str
    ids: list[int]


@dataclass(frozen=True)
class MarkerCheck:
    """The profile in use, and how it meets the template and the tokenizer."""

    profile: str
    detected_profile: str
    evidence: str
    markers: list[Marker]
    end_tokens: list[Marker]
    start_states: dict[str, StartState]
    """With thinking `"on"` and `"off"`. Empty if no prompt can be rendered."""
    switchable: bool
    """Whether `think` changes the prompt at all."""
    warnings: list[str]


def read_setup(model: Model) -> MarkerCheck:
    profile, vocabulary = model.profile, model.vocabulary
    detection = detect(model.template, vocabulary)
    markers = list(_markers(model))
    warnings = list(_misfits(profile, detection.profile, model.template or ""))
    warnings += [
        f"the {marker.role.replace('_', ' ')} {marker.text!r} holds an end token, "
        f"so generation would stop there"
        for marker in markers
        if marker.role in _THOUGHT_ROLES and vocabulary.eos_ids.intersection(marker.ids)
    ]
    try:
        prompts = _prompts(model.template)
    except TemplateError as error:
        prompts = {}
        warnings.append(f"nothing was generated: {error}")
    return MarkerCheck(
        profile=profile.name,
        detected_profile=detection.profile.name,
        evidence=detection.evidence,
        markers=markers,
        end_tokens=[
            Marker("end", vocabulary.tokens[token].decode(errors="replace"), [token])
            for token in sorted(vocabulary.eos_ids)
        ],
        start_states={switch: profile.start_state(prompt) for switch, prompt in prompts.items()},
        switchable=prompts.get("on") != prompts.get("off"),
        warnings=warnings,
    )


def _markers(model: Model) -> Iterator[Marker]:
    for field in dict.fromkeys(("openers", *MARKER_FIELDS)):
        for marker in getattr(model.profile, field):
            # Only what comes before a tool's name is the same in every call.
            text = marker.partition("{name}")[0]
            ids = natural(model, text.encode()) or model.tokenize(text)
            # A profile lists the tool openers of its whole family; show this model's.
            is_used = len(ids) == 1 or text.strip() in (model.template or "")
            if text and (is_used or field != "tool_openers"):
                yield Marker(field.removesuffix("s"), text, ids)


def _prompts(template: str | None) -> dict[str, str]:
    if not template:
        raise TemplateError("the model has no chat template")
    render = ChatTemplate(template).render
    messages = [{"role": "user", "content": "Hello"}]
    return {"on": render(messages, think=True), "off": render(messages, think=False)}


def _misfits(chosen: Profile, detected: Profile, template: str) -> Iterator[str]:
    if set(chosen.closings) & set(detected.closings):
        return
    if detected.closings:
        remedy = f"profile {detected.name!r}" if detected.name in FAMILIES else "the detected one"
        waits = f"waits for {chosen.closings[0]!r}" if chosen.closings else "binds at once"
        yield (
            f"profile {chosen.name!r} does not fit the template: it {waits}, but the template's "
            f"thoughts close with {detected.closings[0]!r}; use {remedy}"
        )
    elif chosen.closings and not any(closing in template for closing in chosen.closings):
        yield (
            f"profile {chosen.name!r} may not fit: the template never names "
            f"{chosen.closings[0]!r}, so it is right only if the model writes that unprompted"
        )
