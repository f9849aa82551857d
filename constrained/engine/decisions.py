"""Deciding which tokens may come next: the markers' or the matcher's mask, less what guards cut."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..caching import Cache
from ..errors import GenerationError
from ..formats.matcher import Matcher
from ..masks import Mask, Scores, as_ids
from ..profiles.scanner import WHITESPACE, Scan
from ..reply import Intervention
from ..vocabulary import Vocabulary
from .budget import Budget
from .markers import MarkerMasks, OpenerGate
from .probabilities import best_score
from .setup import Setup
from .steps import Step
from .terminators import find_overlap

Cuts = tuple[tuple[Intervention, Mask], ...]
"""Each guard that removed tokens, in order, with the mask as that guard found it."""


class Decision(NamedTuple):
    """What may follow a step, before the model's scores are known."""

    mask: Mask
    cuts: Cuts = ()
    holds_thought: bool = False
    """Whether an end token, which is masked, should close the thought if the model wants one."""
    in_layout: bool = False
    """Whether whitespace is only layout here, so that a model could pad with it."""
    plan: Sequence[int] = ()
    """Tokens that end the text within the cap, if the mask allows only the first of them."""

    def overruling(self, scores: Scores) -> tuple[Intervention, ...]:
        """Return the names of the guards that removed the best-scoring token still allowed."""
        masks = [*(before for _, before in self.cuts), self.mask]
        names = []
        for (name, before), after in zip(self.cuts, masks[1:], strict=True):
            if after.sparse:
                removed = before.minus(after.ids)
            else:
                removed = Mask.allowing(after.size, before.among(after.ids))
            best = best_score(scores, removed)
            if best > -math.inf and best >= best_score(scores, after):
                names.append(name)
        return tuple(names)


class _CommonMasks:
    """The masks that depend on no format. Get them with `vocabulary.table(_CommonMasks)`."""

    def __init__(self, vocabulary: Vocabulary):
        self.free = Decision(Mask.banning(len(vocabulary), ()))
        self.end = Decision(Mask.allowing(len(vocabulary), vocabulary.eos_ids))
        self.nothing = Mask.allowing(len(vocabulary), ())
        self.blanks = as_ids(i for i, data in enumerate(vocabulary.tokens) if data.isspace())
        self.cuts: Cache[Hashable, Cuts] = Cache()
        self.variants: Cache[Hashable, Mask] = Cache()


class Decider:
    """Makes the `Decision` at any step of the replies that go on from `first`, under one budget."""

    def __init__(self, setup: Setup, budget: Budget, first: Step):
        self._setup, self._vocabulary, self._budget = setup, setup.vocabulary, budget
        self._common = setup.vocabulary.table(_CommonMasks)
        self._gate = OpenerGate(setup, setup.calls) if setup.calls else None
        is_held = first.matcher is not None and not first.is_bound
        self._markers = (
            MarkerMasks(setup, first.matcher, budget) if first.matcher and is_held else None
        )

    def decide(self, step: Step) -> Decision:
        """Return what may follow `step`. The mask is never empty."""
        left = self._budget.cap - step.count
        if step.ended or left <= 0:
            return self._common.end
        if step.matcher is not None and step.is_bound:
            return self._bound(step, step.matcher, left)
        if step.forcing and step.scan.section is not self._setup.scanner.body:
            return Decision(self.first_token_of(step.forcing))
        decision = self._unbound(step, left)
        if self._gate is None:
            return decision
        refused = self._gate.refused(step.scan, left if self._budget.must_end else math.inf)
        return self._without_openers(step, decision, refused) if refused else decision

    def without_padding(self, step: Step, mask: Mask) -> Mask:
        """Return `mask` less its whitespace, for a model whose first choice it has removed.

        One space may still follow a colon or a comma, and a number may still end its line. If the
        text is complete, a model that wants to talk on ends instead, or it would make up a call.
        """
        if step.is_bound and step.may_end:
            return self._with_endings(None, b"", self._budget.cap - step.count)
        last = step.text.text(-1)
        kept = (b" ", b"\n") if last.isdigit() else (b" ",) if last in (b":", b",") else ()

        def narrow() -> Mask:
            """Remove the whitespace tokens but for those `kept`, unless too little would remain."""
            tokens = self._vocabulary.tokens
            blanks = mask.among(self._common.blanks).tolist()
            narrowed = mask.minus(token for token in blanks if tokens[token] not in kept)
            return narrowed if len(narrowed) > len(kept) else mask

        return self._common.variants.fetch((mask, kept), narrow)

    def first_token_of(self, marker: bytes) -> Mask:
        """Return the mask that allows only the first token of a `marker` that is being forced."""

        def spell() -> Mask:
            """Build the mask of the marker's first token, or raise if it cannot be spelled."""
            ids = self._setup.spell(marker) or self._setup.spell(marker.strip())
            if not ids:
                raise GenerationError(f"this vocabulary cannot spell the marker {marker!r}")
            return Mask.allowing(len(self._vocabulary), ids[:1])

        return self._common.variants.fetch(marker, spell)

    def _bound(self, step: Step, matcher: Matcher, left: float) -> Decision:
        """Return the tokens that may come next in an answer or call that `matcher` constrains.

        They are the matcher's mask, narrowed by the guards for the cap and for loops. End tokens
        and terminators are added where the text is complete.
        """
        if step.terminator is not None:
            return Decision(self._with_endings(None, step.terminator, left))
        mask = matcher.mask()
        cuts: Cuts = ()
        plan: Sequence[int] = ()
        overlap = self._setup.terminator_may_overlap and find_overlap(self._setup, step)
        if self._budget.must_end and not matcher.has_room(left - 2):
            fitting = matcher.fitting(int(left) - 2) if left > 1 else self._common.nothing
            if fitting is not None and not len(fitting) and not (matcher.complete or overlap):
                fitting, plan = self._planned(step, left)
            if fitting is not None and len(fitting) < len(mask):
                cuts, mask = (("answer_closed", mask),), fitting
        capped = matcher.capped(mask)
        if capped is not mask and (len(capped) or matcher.complete):
            cuts, mask = (*cuts, ("loop", mask)), capped
        if step.forcing and len(escaping := self._spelling(mask, step.forcing)):
            return Decision(escaping, plan=plan)
        if matcher.complete or overlap:
            for written in [b""] * matcher.complete + ([overlap.written] if overlap else []):
                cuts = cuts and tuple(
                    (name, self._with_endings(it, written, left)) for name, it in cuts
                )
                mask = self._with_endings(mask, written, left)
        elif not len(mask):
            raise _dead_end(step)
        return Decision(mask, cuts, False, matcher.in_layout, plan)

    def _unbound(self, step: Step, left: float) -> Decision:
        """Return the tokens that may come next in a thought, at a junction or in free text."""
        if self._markers is None or step.matcher is None:
            return self._common.free
        if step.scan.section is self._setup.scanner.thought:
            holds = self._setup.settings.close_thinking
            return Decision(self._markers.thought(step.scan, left), (), holds)
        decision = self._junction(step, left)
        if not len(decision.mask):
            raise _dead_end(step)
        return decision

    def _without_openers(
        self, step: Step, decision: Decision, refused: tuple[int, ...]
    ) -> Decision:
        """Return `decision` without the `refused` tokens, which would begin a tool call.

        Tokens that are refused only because the call would not fit the cap are recorded as a cut.
        The mask is never left empty: the refusal is relaxed instead.
        """
        assert self._gate is not None
        mask, cuts = self._less(decision.mask, refused), decision.cuts
        uncapped = self._less(decision.mask, self._gate.refused(step.scan, math.inf))
        if not len(mask) and len(uncapped):
            # No call fits any more. One that the cap cuts short is still better than a wrong token.
            return decision._replace(mask=uncapped)
        if len(mask) < len(uncapped):
            cuts = (*cuts, ("answer_closed", uncapped))
        return decision._replace(mask=mask, cuts=cuts) if len(mask) else decision

    def _less(self, mask: Mask, refused: tuple[int, ...]) -> Mask:
        """Return `mask` without the `refused` tokens, as the same object each time."""
        return self._common.variants.fetch((mask, refused), lambda: mask.minus(refused))

    def _junction(self, step: Step, left: float) -> Decision:
        """Return the tokens that may come at a junction, and let the reply end in `left` tokens."""
        assert self._markers is not None
        mask = self._markers.junction(step.scan, step.holds_control)
        # Whitespace may be the start of a marker, or of an answer that is not JSON.
        in_layout = not step.scan.held and self._setup.scanner.blank == WHITESPACE
        if self._budget.answer is None:
            return Decision(mask, in_layout=in_layout)
        fitting = self._markers.fitting_junction(step.scan, step.holds_control, left)
        plan: Sequence[int] = ()
        if fitting is not None and not len(fitting):
            route = self._budget.route(step.scan)
            fitting, plan = (self.first_token_of(route), ()) if route else self._planned(step, left)
        if fitting is None or len(fitting) == len(mask):
            return Decision(mask, in_layout=in_layout)
        key = mask, fitting, step.scan.section, step.scan.held
        cuts = self._common.cuts.fetch(key, lambda: self._junction_cuts(step.scan, mask, fitting))
        return Decision(fitting, cuts, False, in_layout, plan)

    def _junction_cuts(self, scan: Scan, mask: Mask, fitting: Mask) -> Cuts:
        """Return the cuts that explain why the cap narrowed a junction's `mask` to `fitting`.

        A removed token that starts the answer counts as `answer_closed`, and one that starts a
        marker as `thinking_closed`. Removed whitespace is not reported.
        """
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

    def _planned(self, step: Step, left: float) -> tuple[Mask | None, Sequence[int]]:
        """Return a mask of the next token of an ending that fits, and all tokens of that ending.

        This is the last resort, where the matcher vouches for no token. The mask is None if even
        this ending does not fit.
        """
        assert step.matcher is not None
        plan = step.plan or step.matcher.ending_tokens(self._vocabulary)
        if not plan or len(plan) >= left:
            return None, ()
        return Mask.allowing(len(self._vocabulary), plan[:1]), plan

    def _spelling(self, mask: Mask, text: bytes) -> Mask:
        """Return the tokens of `mask` whose bytes are a prefix of `text`, or start with `text`."""
        ids = self._vocabulary.prefixes_of(text) + self._vocabulary.starting_with(text)
        return Mask.allowing(mask.size, (token for token in ids if token in mask))

    def _with_endings(self, mask: Mask | None, written: bytes, left: float) -> Mask:
        """Return `mask`, or no tokens if it is None, plus those that end the reply.

        Terminators are left out when only one token is `left`.
        """
        markers = self._setup.terminators if left > 1 else frozenset()
        return with_endings(self._vocabulary, mask or self._common.nothing, markers, written)


def with_endings(
    vocabulary: Vocabulary, mask: Mask, terminators: frozenset[bytes], written: bytes
) -> Mask:
    """Return `mask` plus the end tokens and those that go on with a terminator after `written`."""

    def widen() -> Mask:
        """Build the mask with the end tokens and the terminators' next tokens added."""
        rests = (marker[len(written) :] for marker in terminators if marker.startswith(written))
        ids = [token for rest in rests for token in vocabulary.prefixes_of(rest)]
        return mask.plus([*ids, *vocabulary.eos_ids])

    return vocabulary.table(_CommonMasks).variants.fetch((mask, terminators, written), widen)


def _dead_end(step: Step) -> GenerationError:
    """Return the error for a place where the vocabulary cannot spell any valid continuation."""
    return GenerationError(f"no token of this vocabulary can follow {step.text.text(-40)!r}")
