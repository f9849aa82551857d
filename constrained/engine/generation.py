"""One reply in progress: its trail, and what the scores added to it at the last step."""

from __future__ import annotations

from copy import copy, deepcopy

import numpy as np

from ..formats.calls.reading import forced_text
from ..formats.json.matcher import JsonMatcher
from ..masks import Mask, Scores
from ..reply import Intervention, Reply
from ..vocabulary import Vocabulary
from .confidence import Ballot
from .request import Request
from .steering import Decision, Steering
from .text import Stream
from .trail import Trail, with_intervention
from .verdict import judge


class Generation:
    """Masks follow from the tokens alone. The scores decide just three things, anew at each visit
    to a step: whether the model wanted to end inside its thought, whether it may pad, and whether
    a guard overruled it.
    """

    def __init__(self, request: Request, prompt: str):
        self.start_state, self._gap_limit = request.start(prompt)
        start = request.scanner.start(self.start_state)
        self.trail = Trail(request, start, self._gap_limit)
        self.stream = Stream()
        self.wants_end = False
        self._steering = Steering(self.trail, self._gap_limit)
        self._decision: Decision | None = None
        self._ballot: Ballot | None = None
        # By step: the closing that the scores called for, and the guards that they showed to bite.
        self._by_scores: dict[int, tuple[bytes, tuple[Intervention, ...]]] = {}

    def clone(self) -> Generation:
        other = copy(self)
        other.trail, other.stream = self.trail.clone(), deepcopy(self.stream)
        other._steering = Steering(other.trail, self._gap_limit)
        other._by_scores = dict(self._by_scores)
        return other

    def push(self, token: int) -> None:
        trail = self.trail
        last = trail.steps[-1]
        if self._decision is None and trail.budget.answer and last.scan.phase == "answer":
            self.decide()  # For its plan, which later steps may inherit.
        forcing, interventions = last.forcing, last.interventions
        if self._by_scores and (added := self._by_scores.get(len(trail.steps))):
            forcing, interventions = added[0] or forcing, added[1]
        trail.push(token, forcing, interventions)
        if self._ballot is not None and trail.steps[-1] is not last:
            trail.steps[-1].vote = self._ballot.vote(token)
        self._decision = self._ballot = None

    def rewind(self, count: int) -> None:
        self.trail.rewind(count)
        self.stream.rewind()
        if not count:  # The processor is used again, for the same prompt.
            self.stream = Stream()
        self._decision = self._ballot = None
        self._by_scores = {at: added for at, added in self._by_scores.items() if at <= count + 1}

    def shorten(self, tokens: int) -> None:
        self.trail.shorten(tokens)
        self._decision = None

    def decide(self) -> Decision:
        if self._decision is None:
            self._decision = self._steering.decide()
        return self._decision

    def visit(self) -> Decision:
        """The decision for a token that is about to be sampled."""
        decision = self.decide()
        self.wants_end = False
        if decision.cuts:
            self._note(b"", *(name for name, _ in decision.cuts))
        elif self._by_scores:
            self._by_scores.pop(len(self.trail.steps), None)
        return decision

    def choose(self, scores: Scores) -> Mask:
        """The mask for a token that is about to be sampled from these raw `scores`."""
        decision, request = self.visit(), self.trail.request
        mask, step = decision.mask, self.trail.steps[-1]
        is_free = step.scan.place.phase in ("reasoning", "tool") or not request.format
        unbound = is_free and step.call is None
        if decision.cuts:
            self.weigh(scores)
        elif unbound and not step.forcing and _ranks_end_first(scores, request.vocabulary):
            self.wants_end = not decision.holds_thought
            self.close_thought()
            return self.closing_mask() or mask
        if decision.in_layout and _wants_other_text(scores, mask, request.vocabulary):
            mask = self._steering.unpadded(mask)
        if request.settings.confidence and not is_free:
            self._ballot = Ballot(scores, mask, request.vocabulary.tokens)
        return mask

    def needs_scores(self) -> bool:
        """Whether the raw scores matter here, other than for a wish to end inside the thought."""
        decision, step = self.decide(), self.trail.steps[-1]
        votes = self.trail.request.settings.confidence and step.scan.phase != "reasoning"
        return bool(decision.cuts) or decision.in_layout or votes

    def skippable(self, data: bytes) -> bytes:
        """The start of forced `data` that needs no scores: confidence is made of a scalar's."""
        trail = self.trail
        step, matcher = trail.steps[-1], trail.matcher
        closes = step.forcing and step.scan.place is not trail.request.scanner.body
        if (
            closes
            or step.call
            or step.terminator is not None
            or not trail.request.settings.confidence
        ):
            return data
        return matcher.before_scalar(data) if isinstance(matcher, JsonMatcher) else b""

    def weigh(self, scores: Scores) -> None:
        """Blame a guard only if it removed the token that the model ranks first."""
        decision = self.decide()
        masks = [*(before for _, before in decision.cuts), decision.mask]
        blamed = []
        for (name, before), after in zip(decision.cuts, masks[1:], strict=True):
            kept = after.flags(len(scores))
            removed = before.flags(len(scores)) & ~kept
            best = np.max(scores, where=removed, initial=-np.inf)
            if best > -np.inf and best >= np.max(scores, where=kept, initial=-np.inf):
                blamed.append(name)
        self._note(b"", *blamed)

    def closing_mask(self) -> Mask | None:
        if not self.decide().holds_thought:
            return None
        return self._steering.spelling(self.trail.closing(self.trail.steps[-1]))

    def close_thought(self) -> None:
        if self.decide().holds_thought:
            self._note(self.trail.closing(self.trail.steps[-1]), "thinking_closed")

    def header(self) -> bytes:
        trail = self.trail
        step = trail.steps[-1]
        if step.ended or step.scan.place is trail.request.scanner.body:
            return b""
        if forcing := step.forcing or self._by_scores.get(len(trail.steps), (b"",))[0]:
            return forcing
        # With tools, which header comes next is the model's choice.
        thought_over = step.scan.phase == "header" and step.reasoning_end > 0
        if thought_over and not trail.request.settings.tools:
            return trail.budget.route(step.scan) or b""
        return b""

    def forced(self) -> bytes:
        trail = self.trail
        step, matcher, scanner = trail.steps[-1], trail.matcher, trail.request.scanner
        if step.ended or step.terminator is not None:
            return b""
        if step.scan.place is not scanner.body and step.forcing:
            return step.forcing
        if step.call:
            return forced_text(step.call)
        no_choice = step.scan.place.junction and not step.scan.place.exits and self._gap_limit == 0
        if matcher is None or not (step.scan.place is scanner.body or no_choice):
            return b""
        return b"" if self.decide().cuts else matcher.forced()

    def is_over(self) -> bool:
        """Whether the reply has ended, or its answer is whole."""
        step, matcher = self.trail.steps[-1], self.trail.matcher
        whole = matcher is not None and step.scan.phase == "answer" and matcher.complete()
        return step.ended or whole or step.ends_call

    def reply(self, generated: list[int], prompt_tokens: int, *, sampled_more: bool) -> Reply:
        """`sampled_more` says that the host has probably sampled a token that it never showed."""
        trail = self.trail
        step = trail.steps[-1]
        interventions, unseen_end = step.interventions, False
        if sampled_more and not step.ended and step.count < trail.budget.cap:
            interventions = self._by_scores.get(len(trail.steps), (b"", interventions))[1]
            unseen_end = self.is_over() or self.wants_end
        return judge(trail, generated, prompt_tokens, interventions, unseen_end=unseen_end)

    def _note(self, closing: bytes, *names: Intervention) -> None:
        interventions = self.trail.steps[-1].interventions
        for name in names:
            interventions = with_intervention(interventions, name)
        self._by_scores[len(self.trail.steps)] = closing, interventions


def _wants_other_text(scores: Scores, mask: Mask, vocabulary: Vocabulary) -> bool:
    """Whether the model prefers a masked token to all that are allowed, and not for its layout."""
    first = int(scores[: mask.size].argmax())
    if first in mask or vocabulary.tokens[first].isspace():
        return False
    return bool(scores[first] > scores.take(mask.allowed(), mode="clip").max())


def _ranks_end_first(scores: Scores, vocabulary: Vocabulary) -> bool:
    ends = [scores.item(token) for token in vocabulary.eos_ids if token < len(scores)]
    best = max(ends or [0])
    # A few common tokens nearly always settle it, without a pass over the vocabulary.
    if scores.item(scores[:1024].argmax()) > best:
        return False
    rivals = scores[: len(vocabulary)] >= best
    return vocabulary.eos_ids.issuperset(np.flatnonzero(rivals)[:64].tolist())
