"""The cursor, which every host drives in the same way: `rule`, sample a token, `advance`."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ..formats.calls.reading import forced_text, least_ending
from ..masks import Mask, Scores
from ..reply import Intervention, Reply
from ..vocabulary import Vocabulary
from .budget import Budget
from .confidence import Ballot
from .decisions import Decider, Decision
from .setup import Setup
from .steps import Stepper
from .verdict import judge


class Ruling(NamedTuple):
    """A decision, once the model's scores are known. Its token is advanced with it."""

    mask: Mask
    blamed: tuple[Intervention, ...] = ()
    """The guards that removed the model's first choice."""
    forcing: bytes = b""
    """The closing of a thought that the model wanted to end in."""
    wants_end: bool = False
    """Whether the model's first choice is an end token, which is allowed."""
    ballot: Ballot | None = None


class Cursor:
    """A place in one reply. Only `advance`, `rollback` and `shorten` change it."""

    _decision: Decision | None

    def __init__(self, setup: Setup, prompt: str):
        self.setup = setup
        self.start_state, gap_limit = setup.start(prompt)
        self._budget = budget = Budget(setup, gap_limit, setup.settings.max_tokens)
        scan = setup.scanner.start(self.start_state)
        uncapped = Budget(setup, gap_limit, None) if setup.settings.prefill else budget
        self._first = self.step = first = Stepper(setup, uncapped).prefilled(scan)
        budget.check(first.scan, self._ending() if first.answer.size else None)
        self._spend(budget)
        if first.scan.section is setup.scanner.thought:
            self._stepper.watch_thought(first, 0)

    def advance(self, token: int, ruling: Ruling | None = None) -> None:
        """Raises `GenerationError`, and stays, at a token that the format forbids."""
        last = self.step
        plans = self._budget.answer and last.scan.section.phase == "answer"
        plan = (self._decision or self.decide()).plan or last.plan if plans else ()
        _, blamed, forcing, _, ballot = ruling or _UNRULED
        step = self._stepper.next(last, token, forcing or last.forcing, blamed)
        if plan and plan[0] == token:
            step.plan = plan[1:]
        if ballot is not None and step.count > last.count:
            step.vote = ballot.vote(token)
        if ruling is not None and (blamed or forcing):
            step.ruling = ruling._replace(ballot=None)
        self.step, self._decision = step, None

    def rollback(self, count: int) -> None:
        for _ in range(count):
            self.step, self._decision = self.step.before or self.step, None

    def fork(self) -> Cursor:
        return copy(self)

    def shorten(self, tokens: int) -> None:
        """Move the cap to `tokens` from here, or as near to that as a valid answer allows."""
        step, setup, gap_limit = self.step, self.setup, self._budget.gap_limit
        most = setup.settings.max_tokens or step.count + tokens
        budget, need = Budget(setup, gap_limit, min(step.count + max(tokens, 1), most)), 0.0
        if step.call:
            need = budget.cost(least_ending(step.call)) + 1
        elif budget.answer is not None and step.scan.section is setup.scanner.body:
            need = budget.cost(self._ending()) + 1
        elif budget.answer is not None:
            # An open thought takes one more token, which may begin a marker, before its cut.
            is_open = step.scan.phase == "reasoning" and not step.forcing
            route = step.forcing or budget.route(step.scan) or b""
            need = budget.cost(route) + budget.answer + 3 * is_open
        self._spend(Budget(setup, gap_limit, int(min(step.count + max(tokens, need), most))))

    def decide(self) -> Decision:
        """What may come next. It follows from the tokens alone."""
        if self._decision is None:
            self._decision = self._decider.decide(self.step)
        return self._decision

    def rule(self, scores: Scores | None = None) -> Ruling:
        """The decision, given the model's raw `scores`. Without them, every cut is blamed."""
        mask, cuts, holds_thought, in_layout, _ = decision = self.decide()
        if scores is None:
            return Ruling(mask, tuple([name for name, _ in cuts]))
        step, setup = self.step, self.setup
        is_free = setup.format is None or step.scan.section.phase in ("reasoning", "tool")
        is_unbound = is_free and step.call is None and not step.forcing
        if is_unbound and _ranks_end_first(scores, setup.vocabulary):
            return self.closing() if holds_thought else Ruling(mask, wants_end=True)
        if in_layout and _wants_other_text(scores, mask, setup.vocabulary):
            mask = self._decider.unpadded(step, mask)
        votes = setup.settings.confidence and not is_free
        ballot = Ballot(scores, mask, setup.vocabulary.tokens) if votes else None
        return Ruling(mask, _blamed(decision, scores) if cuts else (), b"", False, ballot)

    def closing(self) -> Ruling:
        """The ruling in an open thought, for a model that ranks an end token first."""
        closing = self._budget.closing_after(self.step.scan, self.step.count)
        return Ruling(self._decider.spelling(closing), ("thinking_closed",), closing)

    def fill_bitmask(self, row: Any, ruling: Ruling | None = None) -> None:
        """Write the mask into a `row` of 32-bit words, the lowest bit first. A set bit allows."""
        row[:] = (ruling or self.decide()).mask.bits(len(row))

    @property
    def needs_scores(self) -> bool:
        """Whether the raw scores matter here, other than for a wish to end inside the thought."""
        decision = self.decide()
        votes = self.setup.settings.confidence and self.step.scan.phase != "reasoning"
        return bool(decision.cuts) or decision.in_layout or votes

    def heeds(self, first: int) -> bool:
        """Whether `rule` has use for the scores, if it is known that they rank `first` first."""
        decision = self.decide()
        if first in self.setup.vocabulary.eos_ids or decision.cuts:
            return True
        return self.needs_scores and (self.setup.settings.confidence or first not in decision.mask)

    @property
    def finished(self) -> bool:
        """Whether an end token, a stop string or the cap has been reached."""
        return self.step.ended or self.step.count >= self._budget.cap

    @property
    def is_over(self) -> bool:
        """Whether the reply has ended, or its answer is whole."""
        step = self.step
        whole = step.matcher is not None and step.scan.phase == "answer" and step.matcher.complete
        return step.ended or whole or step.ends_call

    def forced(self) -> bytes:
        """The bytes that every continuation starts with."""
        step, section, body = self.step, self.step.scan.section, self.setup.scanner.body
        if step.ended or step.terminator is not None:
            return b""
        if section is not body and step.forcing:
            return step.forcing
        if step.call:
            return forced_text(step.call)
        no_choice = section.junction and not section.exits and self._budget.gap_limit == 0
        if step.matcher is None or not (section is body or no_choice) or self.decide().cuts:
            return b""
        return step.matcher.forced()

    def likely(self) -> bytes:
        """A guess at the next bytes. A host that scores them ahead changes nothing in the reply."""
        step = self.step
        is_due = step.answer.size or (step.scan.phase == "answer" and not step.scan.held)
        if step.matcher is None or step.forcing or not is_due:
            return b""
        return step.matcher.likely(bytes(step.answer.buffer[: min(step.answer.size, 64)]))

    def skippable(self, data: bytes) -> bytes:
        """The start of forced `data` that needs no scores: confidence is made of a scalar's."""
        step = self.step
        closes = step.forcing and step.scan.section is not self.setup.scanner.body
        if closes or step.call or step.terminator is not None or not self.setup.settings.confidence:
            return data
        return step.matcher.before_scalar(data) if step.matcher else b""

    def header(self) -> bytes:
        """What a second pass appends, once the thought has ended or has to."""
        step = self.step
        if step.ended or step.scan.section is self.setup.scanner.body:
            return b""
        # With tools, which header comes next is the model's choice.
        is_due = (
            step.scan.phase == "header" and step.reasoning.size and not self.setup.settings.tools
        )
        return step.forcing or (self._budget.route(step.scan) if is_due else None) or b""

    def reply(self, prompt_tokens: int, unseen: Ruling | None = None) -> Reply:
        """`unseen` is the ruling for a last token that the host has sampled and never showed."""
        interventions, unseen_end = self.step.interventions, False
        if unseen is not None and not self.finished:
            interventions = tuple(dict.fromkeys((*interventions, *unseen.blamed)))
            unseen_end = self.is_over or unseen.wants_end
        return judge(self.setup, self.step, prompt_tokens, interventions, unseen_end=unseen_end)

    def _spend(self, budget: Budget) -> None:
        self._budget, self._stepper = budget, Stepper(self.setup, budget)
        self._decider = Decider(self.setup, budget, self._first)
        self._decision = None

    def _ending(self) -> bytes | None:
        return self.step.matcher.ending() if self.step.matcher else None


_UNRULED = None, (), b"", False, None


def _blamed(decision: Decision, scores: Scores) -> tuple[Intervention, ...]:
    """Blame a guard only if it removed the token that the model ranks first."""
    masks = [*(before for _, before in decision.cuts), decision.mask]
    blamed = []
    for (name, before), after in zip(decision.cuts, masks[1:], strict=True):
        if after.sparse:
            best = _best(scores, before.minus(after.ids))
        else:
            best = _best(scores, Mask.allowing(after.size, before.among(after.ids)))
        if best > -np.inf and best >= _best(scores, after):
            blamed.append(name)
    return tuple(blamed)


def _best(scores: Scores, mask: Mask) -> float:
    if not mask.sparse:
        if (first := int(scores.argmax())) in mask:
            return float(scores[first])
        return float(np.max(scores, where=mask.flags(len(scores)), initial=-np.inf))
    kept = scores[mask.ids if len(scores) >= mask.size else mask.ids[mask.ids < len(scores)]]
    return float(kept[kept.argmax()]) if len(kept) else -np.inf


def _wants_other_text(scores: Scores, mask: Mask, vocabulary: Vocabulary) -> bool:
    """Whether the model prefers a masked token to all that are allowed, and not for its layout."""
    row = scores[: mask.size]
    is_masked = np.maximum.reduce(row) > _best(scores, mask)
    return bool(is_masked) and not vocabulary.tokens[row.argmax()].isspace()


def _ranks_end_first(scores: Scores, vocabulary: Vocabulary) -> bool:
    ends = [scores.item(token) for token in vocabulary.eos_ids if token < len(scores)]
    best = max(ends or [0])
    # A few common tokens nearly always settle it, without a pass over the vocabulary.
    if scores.item(scores[:1024].argmax()) > best:
        return False
    rivals = scores[: len(vocabulary)] >= best
    return vocabulary.eos_ids.issuperset(np.flatnonzero(rivals)[:64].tolist())
