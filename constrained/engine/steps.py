"""Where a reply stands after each token."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..formats.matcher import Matcher
from ..masks import Mask
from ..profiles.scanner import Scan
from ..reply import Intervention
from .loops import Run
from .probabilities import TokenChoice, TokenProbabilities
from .tape import Tape


class MaskResult(NamedTuple):
    """The mask to sample the next token under. Pass it to `Cursor.advance` with that token."""

    mask: Mask
    interventions: tuple[Intervention, ...] = ()
    """The guards that removed the model's first choice from this mask."""
    forcing: bytes = b""
    """The closing that this mask begins, in a thought where the model wanted to end its turn."""
    wants_end: bool = False
    """Whether the model's first choice is an end token that the mask allows."""
    probabilities: TokenProbabilities | None = None


@dataclass(slots=True)
class Thought:
    """The reasoning so far. Steps share it, so it is replaced and never changed."""

    text: Tape
    tokens: int = 0
    held_tokens: int = 0
    """The tokens after those, which may yet turn out to be the closing."""
    opened: int = 0
    """How many thoughts the model has opened in this reply."""


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """The state of a reply after one token.

    A step never changes once it is made, and points to the one `before` it. So a rollback follows
    that link, and a fork copies nothing.
    """

    scan: Scan
    """The section that the reply is in, and any bytes that may be the start of a marker."""
    matcher: Matcher | None
    """The format's state after `text`, or None for text that nothing constrains."""
    thought: Thought
    text: Tape
    """The answer so far, or the calls so far once their opener has been written."""
    preface: Tape | None
    """The prose that came before the calls. It is None until they begin."""
    seed: uuid.UUID | None
    """The source of this reply's call ids."""
    interventions: tuple[Intervention, ...] = ()
    before: Step | None = None
    token: int = -1
    count: int = 0
    """How many tokens have been generated."""
    run: Run = (b"", 0, 0)
    forcing: bytes = b""
    """The bytes that a guard forces next, to close a thought or to leave a loop."""
    plan: Sequence[int] = ()
    """Tokens that end the text within the cap, kept where no other way is known."""
    terminator: bytes | None = None
    """What has been written after the text's end. It is None until the text is over."""
    holds_control: bool = False
    """Whether a control token is among the held bytes, which then cannot become the answer."""
    ended: Literal["end token", "stop string"] | None = None
    choice: TokenChoice | None = None
    """What the scores said of `token`, if confidence is recorded."""
    guarded: MaskResult | None = None
    """The mask that `token` was sampled under, kept only if a guard intervened there."""

    @property
    def content(self) -> Tape:
        """The reply's `content` so far: the answer, or the prose before the calls."""
        return self.text if self.preface is None else self.preface

    @property
    def is_bound(self) -> bool:
        """Whether the markers are over, so that the next bytes go straight to `matcher`."""
        section = self.scan.section
        return self.matcher is not None and not section.junction and section.phase != "reasoning"

    @property
    def may_end(self) -> bool:
        """Whether the reply has ended, or has written a text that its matcher takes as whole."""
        is_due = self.scan.section.phase in ("answer", "tool")
        return bool(self.ended) or (is_due and self.matcher is not None and self.matcher.complete)

    def back(self) -> Iterator[Step]:
        """Yield this step and each earlier one, the latest first."""
        step: Step | None = self
        while step is not None:
            yield step
            step = step.before

    def matcher_at(self, size: int) -> Matcher | None:
        """Return the matcher after the first `size` bytes of `text`, or None if it is not kept."""
        for step in self.back():
            if step.preface is not self.preface or step.matcher is None:
                break
            if step.text.size <= size:
                rest = self.text.text(step.text.size)[: size - step.text.size]
                return step.matcher.after(rest) if rest else step.matcher
        return None

    def intervene(self, name: Intervention) -> None:
        """Record that a guard overruled the model. Only the maker of the step may call this."""
        if name not in self.interventions:
            self.interventions = (*self.interventions, name)
