"""The generation loop that serves every runtime, both modes and jump-forward."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from ..engine.cursor import Cursor, MaskResult
from ..engine.jump_forward import (
    forced_bytes,
    header_bytes,
    likely_bytes,
    only_token,
    skippable_bytes,
)
from ..engine.streaming import Stream
from ..masks import Mask
from ..reply import Event
from ..runtimes.protocol import RemoteSession, Runtime, Sampling, Session
from ..runtimes.sampler import Sampler
from ..runtimes.tokenizing import continuation, natural
from .logprobs import LogprobRecorder
from .reconsider import Inquiry, Reconsiderer
from .timing import Timer

_INQUIRY_TOKENS = 128
"""About the most that reconsidering one value evaluates. A timeout must leave time for that."""


class Job(Protocol):
    """A request that `step` can move on: a `Generation`, or something that wraps one.

    Its methods mean what those of `Generation` do.
    """

    @property
    def session(self) -> Session: ...

    @property
    def history(self) -> list[int]:
        """The ids after which the job needs the model's scores."""

    def wait(self) -> None: ...

    def skip(self) -> bool: ...

    def draft(self) -> list[int]: ...

    def sample(self) -> None: ...

    def events(self) -> list[Event]: ...


class Generation:
    """One request in progress. `step` moves it on with `skip`, `sample` and `events`.

    Its `history` is the tokens whose scores it needs next. That is the prompt and the reply so far,
    except while a bent value is being reconsidered.
    """

    def __init__(
        self,
        runtime: Runtime,
        session: Session,
        cursor: Cursor,
        sampling: Sampling,
        *,
        two_pass: bool,
        jump_forward: bool,
        reconsider: bool,
        timer: Timer | None = None,
        logprobs: LogprobRecorder | None = None,
    ):
        self.session = session
        self.history = list(session.prompt_ids)
        self._remote = session if isinstance(session, RemoteSession) else None
        self._runtime = runtime
        self._cursor = cursor
        self._stream = Stream()
        self._sampler = Sampler(sampling)
        self._two_pass = two_pass
        self._jump_forward = jump_forward
        self._timer = timer
        self._logprobs = logprobs
        self._reconsiderer = Reconsiderer(runtime, cursor) if reconsider else None
        self._inquiry: Inquiry[Cursor] | None = None
        if timer:
            timer.tick()
        self.wait()

    @property
    def cursor(self) -> Cursor:
        """Where the reply stands. Only this generation may move it."""
        return self._cursor

    def wait(self) -> None:
        """Note that the request has no place in the batch, which costs it none of its timeout."""
        if self._timer:
            self._timer.wait()

    def skip(self) -> bool:
        """Add the tokens that leave no choice, and return whether `history` has to be scored."""
        if self._timer:
            self._timer.tick()
        if self._inquiry:
            return True
        cursor = self._cursor
        if self._two_pass and (header := header_bytes(cursor)):
            self._append_header(header)
        if self._jump_forward and not cursor.finished and (forced := forced_bytes(cursor)):
            self._append_forced(forced)
        only = only_token(cursor) if self._jump_forward and not cursor.finished else None
        if only is not None:
            self._append(only)
        self._review()
        is_due = only is None and self._cursor is cursor and not cursor.finished
        return is_due or self._inquiry is not None

    def draft(self) -> list[int]:
        """Return the tokens that are likely to come next."""
        likely = likely_bytes(self._cursor) if self._jump_forward and not self._inquiry else b""
        return natural(self._runtime, likely) if likely else []

    def sample(self) -> None:
        """Use the scores of `history`, once the runtime has evaluated it."""
        if self._inquiry:
            self._answer_inquiry(self.session.scores(self.history))
        else:
            self._append(*self._draw())
            self._review()

    def events(self) -> list[Event]:
        """Return what is new and final. Once the reply is whole, the last event is `"done"`."""
        cursor, reconsiderer = self._cursor, self._reconsiderer
        is_done = cursor.finished and not self._inquiry
        settled = reconsiderer.settled if reconsiderer and not is_done else cursor.step
        events = self._stream.drain(cursor.setup, settled, final=is_done)
        if is_done:
            reply = cursor.reply(len(self.session.prompt_ids))
            reply = reconsiderer.annotate(reply) if reconsiderer else reply
            if self._remote:
                self._remote.stop()
                reply = replace(reply, warnings=[*reply.warnings, *self._remote.warnings])
            events.append(Event("done", reply=reply))
        return self._logprobs.annotate(events) if self._logprobs else events

    def _draw(self) -> tuple[int, MaskResult]:
        """Return the next token and its mask. A server's own token is taken if it is allowed."""
        cursor, remote, settings = self._cursor, self._remote, self._cursor.setup.settings
        listed = self._logprobs.alternatives if self._logprobs else None
        listed = 0 if listed is None and settings.confidence else listed
        proposal = None
        if remote:
            answers_at_once = cursor.start_state == "answer" and cursor.setup.format is not None
            proposal = remote.propose(self.history, settings.max_tokens, listed, answers_at_once)
        scores = proposal.scores if proposal else self.session.scores(self.history)
        if self._logprobs:
            self._logprobs.observe(scores, is_partial=remote is not None)
        if time_left := self._timer and self._timer.tokens_left():
            cursor.shorten(time_left)
        result = cursor.compute_mask(scores)
        is_accepted = proposal is not None and proposal.token in result.mask
        if proposal and not is_accepted:
            result = cursor.compute_mask(scores := self.session.scores(self.history))
        if self._reconsiderer and (not time_left or time_left > _INQUIRY_TOKENS):
            self._reconsiderer.observe(cursor, scores, result)
        if proposal and is_accepted:
            return proposal.token, result
        if remote:
            scores = remote.scores_among(self.history, result.mask)
            if self._logprobs:
                self._logprobs.observe(scores, is_partial=True)
        self._sampler.penalize(scores, self.history[len(self.session.prompt_ids) :])
        return self._sampler.draw(scores, result.mask), result

    def _review(self) -> None:
        """Begin to reconsider a value, if the latest tokens have ended a bent one."""
        if self._reconsiderer:
            self._inquiry = self._reconsiderer.review(self._cursor, self.history)
            if self._inquiry:
                self._answer_inquiry(None)

    def _answer_inquiry(self, scores: Any) -> None:
        """Send the inquiry the `scores` that it asked for, or None to start it."""
        assert self._inquiry is not None
        try:
            self.history = self._inquiry.send(scores)
        except StopIteration as stop:
            self._cursor, self._inquiry = stop.value, None
            tokens = [step.token for step in self._cursor.step.back() if step.before]
            self.history = [*self.session.prompt_ids, *reversed(tokens)]

    def _append_header(self, header: bytes) -> None:
        for token in continuation(self._runtime, header):
            result = self._cursor.compute_mask()
            if self._cursor.finished or token not in result.mask:
                return
            self._append(token, result)

    def _append_forced(self, forced: bytes) -> None:
        """Append the tokenizer's own tokens for `forced`, while none could merge with the rest."""
        left, skippable = len(forced), len(skippable_bytes(self._cursor, forced))
        for token in natural(self._runtime, forced):
            size = len(self._runtime.vocabulary.tokens[token])
            mask, cuts = self._cursor.decide()[:2]
            if self._cursor.finished or token not in mask or self._longest(mask) > left:
                return
            # Only the scores can tell whether a guard that narrowed the mask overruled the model.
            if (skippable := skippable - size) < 0 or cuts:
                return
            self._append(token)
            left -= size

    def _longest(self, mask: Mask) -> int:
        tokens = self._runtime.vocabulary.tokens
        return max(len(tokens[token]) for token in mask.allowed().tolist())

    def _append(self, token: int, result: MaskResult | None = None) -> None:
        self.history.append(token)
        self._cursor.advance(token, result)
        if self._logprobs:
            self._logprobs.record(self._cursor.step)


def step(
    runtime: Runtime,
    generations: Sequence[Job],
    costs: defaultdict[Job, float] | None = None,
) -> list[list[Event] | Exception]:
    """Move all `generations` on, with one batch of the model. One that fails, fails alone.

    The CPU seconds that each spends outside the model's batch are added to `costs`.
    """
    costs = defaultdict(float) if costs is None else costs
    failed: dict[Job, Exception] = {}
    waiting = []
    for generation in generations:
        started = time.thread_time()
        try:
            if generation.skip():
                waiting.append(generation)
        except Exception as error:
            failed[generation] = error
        costs[generation] += time.thread_time() - started
    queries = [(each.session, each.history) for each in waiting]
    ready = runtime.evaluate(queries, waiting[0].draft) if waiting else []
    scored = {each for each, is_ready in zip(waiting, ready, strict=True) if is_ready}
    for generation in set(waiting[1:]) - scored:  # The first always gets nearer.
        generation.wait()
    outcomes: list[list[Event] | Exception] = []
    for generation in generations:
        started = time.thread_time()
        try:
            if generation in scored:
                generation.sample()
            outcomes.append(failed.get(generation) or generation.events())
        except Exception as error:
            outcomes.append(error)
        costs[generation] += time.thread_time() - started
    return outcomes
