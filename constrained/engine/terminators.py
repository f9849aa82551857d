"""Keeping a terminator, such as Granite's `</response>`, out of an answer that could hold it.

A format such as `Regex(r"\\S+")` accepts the terminator's bytes as more of the answer. So while
the answer ends with the start of a terminator, both readings stay open, and what follows decides.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ..formats.matcher import Matcher
from .setup import Setup
from .steps import Step
from .tape import Tape


class Overlap(NamedTuple):
    """A complete `text` and its `matcher`, followed by what was `written` of a terminator."""

    text: Tape
    matcher: Matcher
    written: bytes


def find_overlap(setup: Setup, step: Step) -> Overlap | None:
    """Split the text at `step` into a complete answer and the start of a terminator, if possible.

    A format may accept a terminator's bytes as its own text, so that both readings are open. The
    result is None if the text cannot be split in this way.
    """
    if not setup.terminator_may_overlap:
        return None
    for start in sorted(step.text.partial_matches(setup.terminators)):
        if (matcher := step.matcher_at(start)) is not None and matcher.complete:
            return Overlap(Tape(step.text.buffer, start), matcher, step.text.text(start))
    return None


def without_terminator(setup: Setup, step: Step) -> Step:
    """Return a reply's last `step`, less any terminator that its matcher took for answer text.

    An unfinished terminator is removed only if the cap cut it short, or if the reply has ended and
    its text is not complete with it.
    """
    if step.matcher is None or step.terminator is not None:
        return step
    if (overlap := find_overlap(setup, step)) is None:
        return step
    is_cut = "answer_closed" in step.interventions and len(overlap.written.strip()) > 1
    if overlap.written in setup.terminators or is_cut or (step.ended and not step.matcher.complete):
        return replace(step, text=overlap.text, matcher=overlap.matcher, terminator=overlap.written)
    return step
