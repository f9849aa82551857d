"""The processor under mlx-lm's and mlx-vlm's own loops, which run ahead, rewind and interleave."""

from __future__ import annotations

import threading
import warnings
from dataclasses import dataclass, replace
from typing import Any

import mlx.core as mx
import numpy as np

from ...errors import GenerationError
from ...masks import Mask
from ...processor import Processor
from ...reply import Reply
from ...vocabulary import Vocabulary
from .sampling import flags_of, masked, scores_of

_MOST_SEQUENCES = 1024
_ID = np.dtype(np.int32)

History = bytes
"""Token ids, packed so that they can be hashed and compared by prefix."""


def history_of(tokens: Any) -> History:
    return np.asarray(tokens, dtype=_ID).tobytes()


def ids_in(history: History) -> Any:
    return np.frombuffer(history, dtype=_ID)


class Sequence:
    """One generation. It waits for the logits only on a step whose mask depends on them."""

    def __init__(self, processor: Processor, vocabulary: Vocabulary):
        self.processor = processor
        self.prompt: History = b""
        self.history: History = b""
        self._vocabulary = vocabulary
        self._ends = mx.array(sorted(vocabulary.eos_ids))
        self._wants_to_end: mx.array | None = None

    def move(self, history: History) -> None:
        """Go one token on, or back to any earlier history."""
        if history == self.history:
            return
        # The flag chose the mask of the token that just arrived, so it is already computed.
        wants_to_end, self._wants_to_end = self._wants_to_end, None
        if wants_to_end is not None and len(history) > len(self.history) and wants_to_end.item():
            self.processor.close_thought()
        self.prompt = self.prompt or history
        self.history = history
        self.processor.observe(ids_in(history))

    def mask(self) -> Mask:
        return self.processor.mask(ids_in(self.history))

    def constrain(self, logits: mx.array) -> mx.array:
        """Mask the logits that follow `history`."""
        width, self._wants_to_end = logits.shape[-1], None
        mask = self.mask()
        if self.processor.needs_scores:
            mask = self.processor.mask(ids_in(self.history), scores_of(logits))
        allowed = flags_of(mask, width)
        if (closing := self.processor.closing_mask()) is not None:
            best = mx.argmax(logits[..., : len(self._vocabulary)])
            self._wants_to_end = mx.any(self._ends == best)
            allowed = mx.where(self._wants_to_end, flags_of(closing, width), allowed)
        return masked(logits, allowed)

    def fork(self) -> Sequence:
        twin = Sequence(self.processor.clone(), self._vocabulary)
        twin.prompt, twin.history = self.prompt, self.history
        twin._wants_to_end = self._wants_to_end
        return twin

    def reply(self, prompt_tokens: int) -> Reply:
        """The reply so far. `prompt_tokens` corrects the count if the host hid some of them."""
        reply = self.processor.reply()
        usage = replace(reply.usage, prompt_tokens=max(prompt_tokens, reply.usage.prompt_tokens))
        return replace(reply, usage=usage)


@dataclass
class _Shared:
    """A state, and how many rows of a batch are in it because their tokens agree so far."""

    sequence: Sequence
    rows: int


class LogitsProcessor:
    """For `logits_processors=[...]`. It keeps one state for each sequence that it is shown.

    Hosts name no sequence, so a call belongs to the one whose history it extends by a token.
    Failing that it rewinds the latest, as speculative decoding does, or else it is a new prompt.
    """

    def __init__(
        self, blank: Processor, vocabulary: Vocabulary, *, prompt_tokens: int, needs_prompt: bool
    ):
        self._blank = blank
        self._vocabulary = vocabulary
        self._prompt_tokens = prompt_tokens
        self._needs_prompt = needs_prompt
        self._states: dict[History, _Shared] = {}  # The latest comes last.
        self._lock = threading.Lock()

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        mx.async_eval(logits)  # The device runs the model while the mask is worked out here.
        history = history_of(tokens)
        with self._lock:
            sequence = self._take(history)
            sequence.move(history)
            self._keep(sequence)
            return sequence.constrain(logits)

    def reply(self, input_ids: Any = None) -> Reply:
        """The latest sequence's reply, or that of the one that `input_ids` picks out of a batch.

        Give its prompt's ids, and where prompts are equal the generated ids after them too.
        """
        with self._lock:
            if not self._states:
                raise GenerationError(
                    "the processor never ran; pass it in a list, as logits_processors=[processor]"
                )
            if input_ids is None:
                return self._latest().reply(self._prompt_tokens)
            return self._find(history_of(input_ids)).reply(self._prompt_tokens)

    def reset(self) -> None:
        """Forget every sequence."""
        with self._lock:
            self._states.clear()

    def clone(self) -> LogitsProcessor:
        """An independent processor in the same state."""
        twin = LogitsProcessor(
            self._blank,
            self._vocabulary,
            prompt_tokens=self._prompt_tokens,
            needs_prompt=self._needs_prompt,
        )
        with self._lock:
            for history, shared in self._states.items():
                twin._states[history] = _Shared(shared.sequence.fork(), shared.rows)
        return twin

    def __deepcopy__(self, memo: object) -> LogitsProcessor:
        return self.clone()

    def _take(self, history: History) -> Sequence:
        parent = history[: -_ID.itemsize]
        if parent in self._states:
            return self._leave(parent)
        if self._states:
            latest = self._latest()
            if len(parent) >= len(latest.prompt) and latest.history.startswith(parent):
                return self._leave(latest.history)
        if self._needs_prompt and not parent:
            warnings.warn(
                "the processor sees one token of the prompt, as it does under a draft model, and "
                "cannot tell whether a thought is open; give logits_processor the prompt=",
                stacklevel=3,
            )
        return Sequence(self._blank.clone(), self._vocabulary)

    def _leave(self, history: History) -> Sequence:
        shared = self._states[history]
        shared.rows -= 1
        return shared.sequence.fork() if shared.rows else self._states.pop(history).sequence

    def _keep(self, sequence: Sequence) -> None:
        # The newer state wins: where a draft and its target both came by, it is the target's.
        earlier = self._states.pop(sequence.history, None)
        self._states[sequence.history] = _Shared(sequence, earlier.rows + 1 if earlier else 1)
        if len(self._states) > _MOST_SEQUENCES:
            del self._states[next(iter(self._states))]

    def _latest(self) -> Sequence:
        return next(reversed(self._states.values())).sequence

    def _find(self, history: History) -> Sequence:
        sequences = [shared.sequence for shared in reversed(self._states.values())]
        found = [
            sequence
            for sequence in sequences
            if history.startswith(sequence.prompt) and sequence.history.startswith(history)
        ]
        if found:
            return max(found, key=lambda sequence: len(sequence.prompt))
        if (before := self._states.get(history[: -_ID.itemsize])) is not None:
            sequence = before.sequence.fork()  # The host never showed its last token.
            sequence.move(history)
            return sequence
        raise GenerationError(
            f"none of the last {_MOST_SEQUENCES:,} sequences that the processor saw has these ids"
        )
