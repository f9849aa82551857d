"""The generation loop that serves every runtime, both modes and jump-forward."""

from __future__ import annotations

from ..masks import Mask
from ..processor import Processor
from ..reply import Event
from ..runtimes.protocol import Runtime, Session
from ..runtimes.tokenizing import continuation, natural


class Generation:
    """One request in progress. Its history only grows, so nothing is evaluated twice."""

    def __init__(
        self,
        runtime: Runtime,
        session: Session,
        processor: Processor,
        *,
        two_pass: bool,
        jump_forward: bool,
    ):
        self._runtime = runtime
        self._session = session
        self._processor = processor
        self._two_pass = two_pass
        self._jump_forward = jump_forward
        self._history = list(session.prompt_ids)
        processor.observe(self._history)

    def step(self) -> list[Event]:
        """Add the tokens that leave no choice, and sample one. The last step gives `"done"`."""
        processor = self._processor
        if self._two_pass and (header := processor.header()):
            self._append_header(header)
        if self._jump_forward and not processor.finished and (forced := processor.forced()):
            self._append_forced(forced)
        if not processor.finished:
            self._append(self._sample())
        if not processor.finished:
            return processor.drain()
        return [*processor.drain(final=True), Event("done", reply=processor.reply(self._history))]

    def _append_header(self, header: bytes) -> None:
        for token in continuation(self._runtime, header):
            if self._processor.finished or token not in self._processor.mask(self._history):
                return
            self._append(token)

    def _append_forced(self, forced: bytes) -> None:
        """Append the tokenizer's own tokens for `forced`, while none could merge with the rest."""
        left = len(forced)
        for token in natural(self._runtime, forced):
            mask = self._processor.mask(self._history)
            if self._processor.finished or token not in mask or self._longest(mask) > left:
                return
            self._append(token)
            left -= len(self._runtime.vocabulary.tokens[token])

    def _longest(self, mask: Mask) -> int:
        tokens = self._runtime.vocabulary.tokens
        return max(len(tokens[token]) for token in mask.allowed().tolist())

    def _sample(self) -> int:
        processor, eos_ids = self._processor, self._runtime.vocabulary.eos_ids
        mask = processor.mask(self._history)
        closing = processor.closing_mask()
        settled = closing is None and not processor.narrowed and len(mask) <= len(eos_ids)
        if self._jump_forward and settled:
            allowed: list[int] = mask.allowed().tolist()
            if len(allowed) == 1 or eos_ids.issuperset(allowed):
                return allowed[0]
        self._session.evaluate(self._history)
        if processor.narrowed:
            processor.weigh(self._session.scores())
        if closing is not None and self._session.best() in eos_ids:
            processor.close_thought()
            mask = closing
        return self._session.sample(mask)

    def _append(self, token: int) -> None:
        self._history.append(token)
        self._processor.observe(self._history)
