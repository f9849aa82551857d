"""Deciding which tokens may come next."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..caching import Cache
from ..errors import GenerationError
from ..formats.calls.reading import is_layout
from ..formats.matcher import Matcher
from ..masks import Mask, as_ids
from ..profiles.scanner import WHITESPACE, Scan
from ..reply import Intervention
from ..vocabulary import Vocabulary
from .budget import Budget
from .markers import CallGate, MarkerMasks
from .setup import Setup
from .steps import Step

Cuts = tuple[tuple[Intervention, Mask], ...]


class Decision(NamedTuple):
    mask: Mask
    cuts: Cuts = ()
    """Each guard that removed tokens, with the mask as it found it."""
    holds_thought: bool = False
    """Whether an end token, which is masked, should close the thought if the model wants one."""
    in_layout: bool = False
    """Whether whitespace is mere layout here, and so no refuge from the mask."""
    plan: Sequence[int] = ()
    """Tokens that end the answer in time, if the mask allows only the first of them."""


class _Common:
    """Masks that depend on no format. Get it with `vocabulary.table(_Common)`."""

    def __init__(self, vocabulary: Vocabulary):
        self.free = Decision(Mask.banning(len(vocabulary), ()))
        self.end = Decision(Mask.allowing(len(vocabulary), vocabulary.eos_ids))
        self.nothing = Mask.allowing(len(vocabulary), ())
        self.blanks = as_ids(i for i, data in enumerate(vocabulary.tokens) if data.isspace())
        self.cuts: Cache[Hashable, Cuts] = Cache()
        self.variants: Cache[Hashable, Mask] = Cache()


class Decider:
    """Decides at any step of the replies that go on from `first`, under one budget."""

    def __init__(self, setup: Setup, budget: Budget, first: Step):
        self._setup, self._vocabulary, self._budget = setup, setup.vocabulary, budget
        self._common = setup.vocabulary.table(_Common)
        self._calls = CallGate(setup) if setup.calls else None
        self._markers = (
            MarkerMasks(setup, first.matcher, budget, self._calls) if first.matcher else None
        )

    def decide(self, step: Step) -> Decision:
        left = self._budget.cap - step.count
        if step.ended or left <= 0:
            return self._common.end
        if step.scan.section is self._setup.scanner.body:
            return self._answer(step, step.matcher, left) if step.matcher else self._common.free
        if step.forcing:
            return Decision(self.spelling(step.forcing))
        if self._calls is None:
            return self._before_answer(step, left)
        spare = left if self._setup.settings.close_answer else math.inf
        if step.call:
            wide, mask = self._calls.within(step.call, spare)
            decision = Decision(mask, (("answer_closed", wide),), in_layout=is_layout(step.call))
            return decision if len(mask) < len(wide) else decision._replace(cuts=())
        decision = self._before_answer(step, left)
        if not (refused := self._calls.refused(step.scan, spare)):
            return decision
        mask, cuts = self._less(decision.mask, refused), decision.cuts
        wide = self._less(decision.mask, self._calls.refused(step.scan, math.inf))
        if len(mask) < len(wide):
            cuts = (*cuts, ("answer_closed", wide))
        return decision._replace(mask=mask, cuts=cuts) if len(mask) else decision

    def _less(self, mask: Mask, refused: tuple[int, ...]) -> Mask:
        return self._common.variants.fetch((mask, refused), lambda: mask.minus(refused))

    def _before_answer(self, step: Step, left: float) -> Decision:
        section, scanner = step.scan.section, self._setup.scanner
        if self._markers is None or section is scanner.call:
            return self._common.free
        if section is scanner.thought:
            holds = self._setup.settings.close_thinking
            return Decision(self._markers.thought(step.scan, left), (), holds)
        decision = self._junction(step, left)
        if not len(decision.mask):
            raise _dead_end(step)
        return decision

    def unpadded(self, step: Step, mask: Mask) -> Mask:
        """`mask` less its whitespace, for a model whose first choice it has removed.

        One space may still follow a colon or a comma, and a number may still end its line.
        A model that wants to talk after its calls ends instead, or it would make up one more.
        """
        if step.ends_call:
            return self._common.end.mask
        last = (step.tool if step.tool.size else step.answer).text(-1)
        kept = (b" ", b"\n") if last.isdigit() else (b" ",) if last in (b":", b",") else ()

        def narrow() -> Mask:
            tokens = self._vocabulary.tokens
            blanks = mask.among(self._common.blanks).tolist()
            narrowed = mask.minus(token for token in blanks if tokens[token] not in kept)
            return narrowed if len(narrowed) > len(kept) else mask

        return self._common.variants.fetch((mask, kept), narrow)

    def spelling(self, marker: bytes) -> Mask:
        """Only the first token of `marker`."""

        def spell() -> Mask:
            ids = self._setup.spell(marker) or self._setup.spell(marker.strip())
            if not ids:
                raise GenerationError(f"this vocabulary cannot spell the marker {marker!r}")
            return Mask.allowing(len(self._vocabulary), ids[:1])

        return self._common.variants.fetch(marker, spell)

    def _junction(self, step: Step, left: float) -> Decision:
        assert self._markers is not None
        mask = self._markers.junction(step.scan, step.marked)
        # Whitespace may be the start of a marker, or of an answer that is not JSON.
        in_layout = not step.scan.held and self._setup.scanner.blank == WHITESPACE
        if self._budget.answer is None:
            return Decision(mask, in_layout=in_layout)
        fitting = self._markers.fitting_junction(step.scan, step.marked, left)
        plan: Sequence[int] = ()
        if fitting is not None and not len(fitting):
            route = self._budget.route(step.scan)
            fitting, plan = (self.spelling(route), ()) if route else self._planned(step, left)
        if fitting is None or len(fitting) == len(mask):
            return Decision(mask, in_layout=in_layout)
        key = mask, fitting, step.scan.section, step.scan.held
        cuts = self._common.cuts.fetch(key, lambda: self._cuts(step.scan, mask, fitting))
        return Decision(fitting, cuts, False, in_layout, plan)

    def _cuts(self, scan: Scan, mask: Mask, fitting: Mask) -> Cuts:
        """A marker that does not fit is a thought forgone, and whitespace is no loss at all."""
        scanner, spell = self._setup.scanner, self._vocabulary.tokens
        removed: dict[Intervention, list[int]] = {"thinking_closed": [], "answer_closed": []}
        for token in mask.minus(fitting.allowed()).allowed().tolist():
            after = scanner.feed(scan, spell[token])
            if after.answer or (after.held and scan.phase == "answer"):
                removed["answer_closed"].append(token)
            elif after.held or after.section is not scan.section:
                removed["thinking_closed"].append(token)
        cuts, wider = [], fitting
        for name, tokens in removed.items():
            if tokens:
                cuts.append((name, wider := wider.plus(tokens)))
        return tuple(reversed(cuts))

    def _answer(self, step: Step, matcher: Matcher, left: float) -> Decision:
        if step.terminator is not None:
            return Decision(self._ending(None, step.terminator, left))
        mask = matcher.mask()
        cuts: Cuts = ()
        plan: Sequence[int] = ()
        if self._budget.answer is not None and not matcher.has_room(left - 2):
            fitting = matcher.fitting(int(left) - 2) if left > 1 else self._common.nothing
            if fitting is not None and not len(fitting) and not matcher.complete:
                fitting, plan = self._planned(step, left)
            if fitting is not None and len(fitting) < len(mask):
                cuts, mask = (("answer_closed", mask),), fitting
        capped = matcher.capped(mask)
        if capped is not mask and (len(capped) or matcher.complete):
            cuts, mask = (*cuts, ("loop", mask)), capped
        if step.forcing and len(escaping := self._escaping(mask, step.forcing)):
            return Decision(escaping, plan=plan)
        if matcher.complete:
            cuts = tuple((name, self._ending(before, b"", left)) for name, before in cuts)
            mask = self._ending(mask, b"", left)
        elif not len(mask):
            raise _dead_end(step)
        return Decision(mask, cuts, False, matcher.in_layout, plan)

    def _planned(self, step: Step, left: float) -> tuple[Mask | None, Sequence[int]]:
        """The next token of an ending that fits, where the matcher vouches for no token."""
        assert step.matcher is not None
        plan = step.plan or self._vocabulary.spell(step.matcher.ending() or b"")
        if not plan or len(plan) >= left:
            return None, ()
        return Mask.allowing(len(self._vocabulary), plan[:1]), plan

    def _escaping(self, mask: Mask, escape: bytes) -> Mask:
        ids = self._vocabulary.prefixes_of(escape) + self._vocabulary.starting_with(escape)
        return Mask.allowing(mask.size, (token for token in ids if token in mask))

    def _ending(self, mask: Mask | None, written: bytes, left: float) -> Mask:
        """`mask` and the ways to end: an end token, or more of a terminator."""
        markers = self._setup.terminators if left > 1 else ()
        rests = frozenset(m[len(written) :] for m in markers if m.startswith(written))

        def widen() -> Mask:
            ids = [token for rest in rests for token in self._vocabulary.prefixes_of(rest)]
            return (mask or self._common.nothing).plus([*ids, *self._vocabulary.eos_ids])

        return self._common.variants.fetch((mask, rests), widen)


def _dead_end(step: Step) -> GenerationError:
    return GenerationError(f"no token of this vocabulary can follow {step.answer.text(-40)!r}")
