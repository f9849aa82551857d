"""The cursor, which every host drives in the same way: `compute_mask`, sample, `advance`."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from .. import kernels
from ..masks import Scores
from ..reply import Reply
from .budget import Budget
from .decisions import Decider, Decision
from .probabilities import TokenProbabilities, ranks_end_first, wants_other_text
from .setup import Setup
from .stepper import Stepper
from .steps import MaskResult
from .terminators import without_terminator
from .transitions import Node, Transitions
from .verdict import build_reply

__all__ = ["Cursor", "MaskResult"]


class Cursor:
    """A place in one reply. Only `advance`, `rollback` and `shorten` change it."""

    _decision: Decision | None
    _node: Node | None
    """The entry for `step` in the table of transitions, if it is known to have one."""

    def __init__(self, setup: Setup, prompt: str):
        """Start after the rendered `prompt`. Raises `BudgetError` if no valid answer fits."""
        self.setup, self._has_confidence = setup, setup.settings.confidence
        self.start_state, gap_limit = setup.start(prompt)
        budget = Budget(setup, gap_limit, setup.settings.max_tokens)
        uncapped = Budget(setup, gap_limit, None) if setup.settings.prefill else budget
        first = Stepper(setup, uncapped).first(setup.scanner.start(self.start_state))
        self._first = self.step = first
        budget.check(
            first.scan, first.matcher.ending() if first.matcher and first.text.size else None
        )
        self._use(budget)
        if first.scan.section is setup.scanner.thought:
            self._stepper.watch_thought(first, is_loop=False)

    def decide(self) -> Decision:
        """Return what may come next, as far as the tokens so far tell it without any scores."""
        if self._decision is None:
            if node := self.node():
                self._decision = Decision(node.result.mask, (), False, node.matcher.in_layout)
            else:
                self._decision = self._decider.decide(self.step)
        return self._decision

    def node(self) -> Node | None:
        """Return this place's entry in `transitions`. It has none where a guard may act."""
        step = self.step
        if self._node or not (self.transitions and step.matcher):
            return self._node
        is_open = not (step.ended or step.forcing or step.plan) and step.terminator is None
        if is_open and step.scan.section is self.setup.scanner.body:
            self._node = self.transitions.node(step.matcher, self.budget.cap - step.count)
        return self._node

    def needs_scores(self, top_token: int | None = None) -> bool:
        """Return whether `compute_mask` has a use for the scores, which may be costly to fetch.

        Passing the model's first choice as `top_token` makes the answer False more often. A host
        that does not pass it has to notice by itself when the model wants to end inside its
        thought, and then use `closing_mask`.
        """
        decision = self.decide()
        if (
            decision.cuts
            or self._records_confidence()
            or top_token in self.setup.vocabulary.eos_ids
        ):
            return True
        return decision.in_layout and (top_token is None or top_token not in decision.mask)

    def compute_mask(self, scores: Scores | None = None) -> MaskResult:
        """Return the mask for the next token, given the model's raw `scores`.

        The scores show whether the model wants to end inside its thought, whether it would pad
        with whitespace, and whether a guard overruled it. Without them, any guard that narrowed
        the mask counts as an intervention.
        """
        if (node := self._node) is not None:
            if scores is None or not (node.matcher.in_layout or self._has_confidence):
                return node.result
            return self._weighed(node.result, scores, node.matcher.in_layout, self._has_confidence)
        mask, cuts, holds_thought, in_layout, _ = decision = self._decision or self.decide()
        if scores is None:
            return MaskResult(mask, tuple([name for name, _ in cuts]))
        step, records = self.step, self._records_confidence()
        is_free = step.matcher is None or step.scan.section.phase == "reasoning"
        if is_free and not step.forcing and ranks_end_first(scores, self.setup.vocabulary):
            return self.closing_mask() if holds_thought else MaskResult(mask, wants_end=True)
        result = MaskResult(mask, decision.overruling(scores) if cuts else ())
        return self._weighed(result, scores, in_layout, records) if in_layout or records else result

    def closing_mask(self) -> MaskResult:
        """Return a mask that allows only the first token of the thought's closing.

        It is used when the model's first choice is an end token while its thought is still open.
        """
        closing = self.budget.closing_after(self.step.scan, self.step.count)
        return MaskResult(self._decider.first_token_of(closing), ("thinking_closed",), closing)

    def advance(self, token: int, result: MaskResult | None = None) -> None:
        """Accept `token`, which was sampled under `result`.

        Raises `GenerationError`, and stays where it is, if the format forbids the token.
        """
        last, node = self.step, self._node
        _, interventions, forcing, _, probabilities = result or _NO_RESULT
        if node is not None and self.transitions is not None:
            node = self.transitions.after(node, token, self.budget.cap - last.count - 1)
        if node is not None and not (interventions or forcing):
            step = self._stepper.next_in_answer(last, token, node.matcher)
            if step.ended or step.forcing or step.terminator is not None:
                node = None
        else:
            may_plan = self.budget.must_end and last.matcher and last.scan.section.phase in _PLANNED
            plan = (self._decision or self.decide()).plan or last.plan if may_plan else ()
            node, step = (
                None,
                self._stepper.next(last, token, forcing or last.forcing, interventions),
            )
            if plan and plan[0] == token:
                step.plan = plan[1:]
        if probabilities is not None and step.count > last.count:
            step.choice = probabilities.choice(token)
        if result is not None and (interventions or forcing):
            step.guarded = result._replace(probabilities=None)
        self.step, self._node, self._decision = step, node, None

    def rollback(self, count: int) -> None:
        """Take back the last `count` tokens, or all of them if there are fewer."""
        for _ in range(count):
            self.step, self._node, self._decision = self.step.before or self.step, None, None

    def fork(self) -> Cursor:
        """Return an independent cursor at the same place, at a cost that does not grow."""
        return copy(self)

    def shorten(self, tokens: int) -> None:
        """Move the cap to `tokens` from here, or as near to that as a valid answer allows."""
        step, setup, gap_limit = self.step, self.setup, self.budget.gap_limit
        most = setup.settings.max_tokens or step.count + tokens
        budget, need = Budget(setup, gap_limit, min(step.count + max(tokens, 1), most)), 0.0
        if budget.must_end and step.matcher is not None and step.is_bound:
            need = budget.cost(step.matcher.ending()) + 1
        elif budget.answer is not None:
            # An open thought takes one more token, which may begin a marker, before its cut.
            is_open = step.scan.phase == "reasoning" and not step.forcing
            route = step.forcing or budget.route(step.scan) or b""
            need = budget.cost(route) + budget.answer + 3 * is_open
        self._use(Budget(setup, gap_limit, int(min(step.count + max(tokens, need), most))))

    @property
    def finished(self) -> bool:
        """Whether an end token, a stop string or the cap has been reached."""
        return self.step.ended is not None or self.step.count >= self.budget.cap

    def reply(self, prompt_tokens: int, unseen: MaskResult | None = None) -> Reply:
        """Return the reply so far.

        `unseen` is the mask of a last token that the host has sampled and never showed. That
        token is taken to have ended the reply wherever it could.
        """
        step, unseen_end = without_terminator(self.setup, self.step), False
        if unseen is not None and not self.finished:
            interventions = tuple(dict.fromkeys((*step.interventions, *unseen.interventions)))
            step = replace(step, interventions=interventions)
            unseen_end = step.may_end or unseen.wants_end
        return build_reply(self.setup, step, prompt_tokens, unseen_end=unseen_end)

    def _weighed(
        self, result: MaskResult, scores: Scores, in_layout: bool, records: bool
    ) -> MaskResult:
        """Return `result` with what the model's first choice among `scores` adds to it.

        With `in_layout`, the mask loses its whitespace if the model would pad. With `records`, the
        result keeps each token's probability.
        """
        mask, vocabulary = result.mask, self.setup.vocabulary
        top = kernels.top_token(scores if len(scores) == mask.size else scores[: mask.size])
        is_allowed = top in mask
        if in_layout and not is_allowed and wants_other_text(scores, top, mask, vocabulary):
            mask = self._decider.without_padding(self.step, mask)
        elif not records:
            return result
        wanted = None if is_allowed else vocabulary.tokens[top]
        probabilities = TokenProbabilities(scores[: mask.size], top, wanted) if records else None
        return MaskResult(mask, result.interventions, b"", False, probabilities)

    def _records_confidence(self) -> bool:
        """Return whether the next token's probability is kept, as it may be part of a value."""
        step = self.step
        is_constrained = step.matcher is not None and step.scan.section.phase != "reasoning"
        return self._has_confidence and is_constrained

    def _use(self, budget: Budget) -> None:
        """Switch this cursor to the token limits of `budget`, for all later tokens and masks."""
        self.budget, self._stepper = budget, Stepper(self.setup, budget)
        self._decider = Decider(self.setup, budget, self._first)
        self.transitions = Transitions.of(self.setup, must_end=budget.must_end)
        self._node = self._decision = None


_NO_RESULT = None, (), b"", False, None
_PLANNED = "answer", "tool"
