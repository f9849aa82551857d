"""The generation loop that serves every runtime, both modes and jump-forward."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..masks import Mask
from ..processor import Processor
from ..reply import Event
from ..runtimes.protocol import Runtime, Sampling, Session
from ..runtimes.sampler import Sampler
from ..runtimes.tokenizing import continuation, natural


class Generation:
    """One request in progress. Its history only grows, so nothing is evaluated twice."""

    def __init__(
        self,
        runtime: Runtime,
        session: Session,
        processor: Processor,
        sampling: Sampling,
        *,
        two_pass: bool,
        jump_forward: bool,
        deadline: float | None = None,
    ):
        self.session = session
        self.history = list(session.prompt_ids)
        self._runtime = runtime
        self._processor = processor
        self._sampler = Sampler(sampling)
        self._two_pass = two_pass
        self._jump_forward = jump_forward
        self._deadline = deadline
        self._first_sample = 0.0
        self._samples = 0
        processor.observe(self.history)

    def skip(self) -> bool:
        """Add the tokens that leave no choice. True if the model has to score the next."""
        processor = self._processor
        if self._two_pass and (header := processor.header()):
            self._append_header(header)
        if self._jump_forward and not processor.finished and (forced := processor.forced()):
            self._append_forced(forced)
        if processor.finished:
            return False
        only = self._only_token() if self._jump_forward else None
        if only is not None:
            self._append(only)
        return only is None

    def sample(self) -> None:
        """Add a token, once the runtime has evaluated the history."""
        scores = self.session.scores(self.history)
        if self._deadline is not None:
            self._keep_time(self._deadline)
        mask = self._processor.mask(self.history, scores)
        self._sampler.penalize(scores, self.history[len(self.session.prompt_ids) :])
        self._append(self._sampler.draw(scores, mask))

    def events(self) -> list[Event]:
        """What is new. Once the reply is whole, the last is `"done"`."""
        processor = self._processor
        if not processor.finished:
            return processor.drain()
        return [*processor.drain(final=True), Event("done", reply=processor.reply(self.history))]

    def _keep_time(self, deadline: float) -> None:
        """Turn the time that is left into tokens, at the pace so far."""
        now = time.monotonic()
        if not self._samples:
            self._first_sample = now
        if now >= deadline:
            self._processor.shorten(1)
        elif now > self._first_sample:
            pace = (now - self._first_sample) / self._samples
            self._processor.shorten(int((deadline - now) / pace) + 1)
        self._samples += 1

    def _append_header(self, header: bytes) -> None:
        for token in continuation(self._runtime, header):
            if self._processor.finished or token not in self._processor.mask(self.history):
                return
            self._append(token)

    def _append_forced(self, forced: bytes) -> None:
        """Append the tokenizer's own tokens for `forced`, while none could merge with the rest."""
        left, skippable = len(forced), len(self._processor.skippable(forced))
        for token in natural(self._runtime, forced):
            size = len(self._runtime.vocabulary.tokens[token])
            mask = self._processor.mask(self.history)
            if self._processor.finished or token not in mask or self._longest(mask) > left:
                return
            # Only the scores can tell whether a guard that narrowed the mask overruled the model.
            if (skippable := skippable - size) < 0 or self._processor.narrowed:
                return
            self._append(token)
            left -= size

    def _longest(self, mask: Mask) -> int:
        tokens = self._runtime.vocabulary.tokens
        return max(len(tokens[token]) for token in mask.allowed().tolist())

    def _only_token(self) -> int | None:
        processor, vocabulary = self._processor, self._runtime.vocabulary
        mask = processor.mask(self.history)
        if len(mask) > len(vocabulary.eos_ids) or processor.narrowed or processor.closing_mask():
            return None
        allowed: list[int] = mask.allowed().tolist()
        if vocabulary.eos_ids.issuperset(allowed):
            return allowed[0]
        data = vocabulary.tokens[allowed[0]]
        return allowed[0] if len(allowed) == 1 and processor.skippable(data) == data else None

    def _append(self, token: int) -> None:
        self.history.append(token)
        self._processor.observe(self.history)


def step(runtime: Runtime, generations: Sequence[Generation]) -> list[list[Event] | Exception]:
    """Move all `generations` on, with one batch of the model. One that fails, fails alone."""
    failed: dict[Generation, Exception] = {}
    waiting = []
    for generation in generations:
        try:
            waiting += [generation] * generation.skip()
        except Exception as error:
            failed[generation] = error
    ready = runtime.evaluate([(each.session, each.history) for each in waiting]) if waiting else []
    scored = {each for each, is_ready in zip(waiting, ready, strict=True) if is_ready}
    outcomes: list[list[Event] | Exception] = []
    for generation in generations:
        try:
            if generation in scored:
                generation.sample()
            outcomes.append(failed.get(generation) or generation.events())
        except Exception as error:
            outcomes.append(error)
    return outcomes
