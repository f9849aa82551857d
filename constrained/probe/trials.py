"""A few short generations with no format, each labelled by what the model did."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..engine.loops import TOKEN_RUN, repeating_span
from ..profiles import FAMILIES, Profile
from ..profiles.profile import StartState
from ..profiles.scanner import Scanner
from ..profiles.templates import ChatTemplate
from ..reply import Reply

if TYPE_CHECKING:
    from ..model import Model

Outcome = Literal["closed", "unclosed", "cut", "no_thought", "loop", "unrelated"]

# A sound reply comes to the subject this soon. Longer noise would hit a cue by chance.
_OPENING = 400
_SHORT = 160
_EXCERPT = 120


class Question(NamedTuple):
    text: str
    cues: str
    """A pattern for the subject or an answer, right or wrong."""


_BRIEFLY = "Answer in one sentence."
_ANY_NUMBER = r"^\W*\d+\W*$"
QUESTIONS = (
    Question(f"What is the capital of France? {_BRIEFLY}", r"\b(paris|france|capital)\b"),
    Question(f"What is 17 + 25? {_BRIEFLY}", rf"\b(17|25|42|forty|sum)\b|{_ANY_NUMBER}"),
    Question(
        f"A shop sells 3 apples for 45 cents. What do 14 apples cost? {_BRIEFLY}",
        rf"\b(apples?|cents?|45|14|210)\b|{_ANY_NUMBER}",
    ),
)


@dataclass(frozen=True)
class Trial:
    question: str
    think: bool
    outcome: Outcome
    on_subject: bool
    reasoning_tokens: int | None
    """None where the reply was abandoned, as a loop or as unrelated."""
    excerpt: str
    other_profile: str | None = None
    """The family whose markers the model wrote, if the profile in use missed them."""


def run_trial(
    model: Model, question: Question, think: bool, start: StartState, options: Mapping[str, Any]
) -> Trial:
    """Let the model write freely: a thought that the engine closed would show nothing."""
    pieces: list[str] = []
    text = bytearray()

    def trial(outcome: Outcome, tokens: int | None = None, other: str | None = None) -> Trial:
        related, excerpt = _is_related(text, question), "".join(pieces)[:_EXCERPT]
        return Trial(question.text, think, outcome, related, tokens, excerpt, other)

    # With a `prompt` of its own, think=True only sets the switch, and opens no thought for it.
    prompt = ChatTemplate(model.template or "").render(
        [{"role": "user", "content": question.text}], think=think
    )
    events = model.stream(
        question.text, think=think, prompt=prompt, close_thinking=False, describe=False, **options
    )
    with closing(events):
        while (event := next(events)).reply is None:
            seen = len(text)
            text += event.text.encode()
            pieces.append(event.text)
            if repeating_span(bytes(text)) or _ends_in_a_run(pieces):
                return trial("loop")
            if seen < _OPENING <= len(text) and not _is_related(text, question):
                return trial("unrelated")
    outcome, other = _thought(event.reply, model.profile, start)
    if len(text) >= _SHORT and not _is_related(text, question):
        outcome = "unrelated"
    return trial(outcome, event.reply.usage.reasoning_tokens, other)


def reviewed(trials: list[Trial]) -> list[Trial]:
    """A short reply off the subject may be a weak model's, unless no reply at all is on it."""
    if any(trial.on_subject or trial.outcome == "cut" for trial in trials):
        return trials
    return [t if t.outcome == "loop" else replace(t, outcome="unrelated") for t in trials]


def _is_related(text: bytearray, question: Question) -> bool:
    opening = text[:_OPENING].decode(errors="ignore")
    return re.search(question.cues, opening, re.IGNORECASE) is not None


def _ends_in_a_run(pieces: list[str]) -> bool:
    return len(pieces) >= TOKEN_RUN and len({piece.strip() for piece in pieces[-TOKEN_RUN:]}) == 1


def _thought(reply: Reply, profile: Profile, start: StartState) -> tuple[Outcome, str | None]:
    """What became of the thought, and the family that it was written in if not `profile`."""
    outcome = _outcome(reply, profile, start)
    if outcome == "closed":
        return outcome, None
    written = reply.raw.lstrip()
    # The profile in use comes first, for a model that thinks where the prompt says it will not.
    for family in (profile, *FAMILIES.values()):
        other = None if family is profile else family.name
        if written.startswith(tuple(opener.strip() for opener in family.openers)):
            return _outcome(reply, family, family.start_state("")), other
        if not family.headers and any(closing in written for closing in family.closings):
            return _outcome(reply, family, "reasoning"), other
    return outcome, None


def _outcome(reply: Reply, profile: Profile, start: StartState) -> Outcome:
    scanner = Scanner(profile)
    scan = scanner.feed(scanner.start(start), reply.raw.encode())
    if scan.phase == "reasoning":
        return "cut" if reply.finish_reason == "length" else "unclosed"
    return "closed" if scan.reasoning.strip() else "no_thought"
