"""The processor under mlx-lm's and mlx-vlm's own loops, which run ahead, rewind and interleave."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import mlx.core as mx

from ...errors import GenerationError, warn
from ...masks import Mask
from ...processor import Processor
from ...reply import Reply
from ...vocabulary import Vocabulary
from ..rows import MOST_ROWS, PackedIds, Row, RowTable, pack, unpack
from .sampling import flags_of, masked, scores_of

_PROMPT_IS_HIDDEN = (
    "the processor sees one token of the prompt, as it does under a draft model, and "
    "cannot tell whether a thought is open; give logits_processor the prompt="
)


class MlxRow(Row):
    """A row that waits for the device's logits only at a step whose mask depends on them."""

    def __init__(self, processor: Processor, vocabulary: Vocabulary):
        super().__init__(processor)
        self.warnings: list[str] = []
        self._vocabulary = vocabulary
        self._ends = mx.array(sorted(vocabulary.eos_ids))
        self._wants_to_end: mx.array | None = None

    def move(self, history: PackedIds) -> None:
        """Go one token on, or back to any earlier history."""
        if history == self.history:
            return
        # The flag chose the mask of the token that just arrived, so it is already computed.
        wants_to_end, self._wants_to_end = self._wants_to_end, None
        if wants_to_end is not None and len(history) > len(self.history) and wants_to_end.item():
            self.processor.close_thought()
        super().move(history)
        self.processor.observe(unpack(history))

    def mask(self) -> Mask:
        """Return the tokens that may follow `history`, without looking at any logits."""
        return self.processor.mask(unpack(self.history))

    def constrain(self, logits: mx.array) -> mx.array:
        """Mask the logits that follow `history`."""
        width, self._wants_to_end = logits.shape[-1], None
        mask = self.processor.mask(unpack(self.history), lambda: scores_of(logits))
        allowed = flags_of(mask, width)
        if (closing := self.processor.closing_mask()) is not None:
            best = mx.argmax(logits[..., : len(self._vocabulary)])
            self._wants_to_end = mx.any(self._ends == best)
            allowed = mx.where(self._wants_to_end, flags_of(closing, width), allowed)
        return masked(logits, allowed)

    def reply(self, prompt_tokens: int) -> Reply:
        """Return the reply so far. `prompt_tokens` corrects the count if the host hid some."""
        reply = self.processor.reply()
        usage = replace(reply.usage, prompt_tokens=max(prompt_tokens, reply.usage.prompt_tokens))
        return replace(reply, usage=usage, warnings=[*reply.warnings, *self.warnings])


class LogitsProcessor:
    """A processor for mlx-lm's and mlx-vlm's `logits_processors=[...]`.

    `constrained.mlx.logits_processor` makes it. It keeps a state for each sequence that it is
    shown, so one serves a whole batch, a draft model, and one request after another.

    Example:
        ```python
        processor = constrained.mlx.logits_processor(tokenizer, Person)
        mlx_lm.generate(model, tokenizer, prompt, logits_processors=[processor])
        person = processor.reply().parsed
        ```
    """

    def __init__(
        self, blank: Processor, vocabulary: Vocabulary, *, prompt_tokens: int, needs_prompt: bool
    ):
        self._blank = blank
        self._vocabulary = vocabulary
        self._prompt_tokens = prompt_tokens
        self._needs_prompt = needs_prompt
        self._rows: RowTable[MlxRow] = RowTable()
        self._lock = threading.Lock()

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        """Return the `logits` that follow one sequence's `tokens`, masked."""
        mx.async_eval(logits)  # The device runs the model while the mask is worked out here.
        with self._lock:
            (row,) = self._rows.follow([pack(tokens)], self._new_row, is_whole_batch=False)
            if self._needs_prompt and len(unpack(row.history)) == 1:
                row.warnings = [warn(_PROMPT_IS_HIDDEN, stacklevel=2)]
            return row.constrain(logits)

    def reply(self, input_ids: Any = None) -> Reply:
        """Return the reply of one sequence.

        Args:
            input_ids: Picks a sequence out of a batch, by its prompt's ids. Where prompts are
                equal, add the generated ids after them. By default it is the latest sequence.

        Raises:
            GenerationError: The processor never ran, or never saw these ids.
        """
        with self._lock:
            if (latest := next(iter(self._rows), None)) is None:
                raise GenerationError(
                    "the processor never ran; pass it in a list, as logits_processors=[processor]"
                )
            row = latest if input_ids is None else self._find(pack(input_ids))
            return row.reply(self._prompt_tokens)

    def reset(self) -> None:
        """Forget every sequence."""
        with self._lock:
            self._rows.clear()

    def clone(self) -> LogitsProcessor:
        """Return an independent processor in the same state."""
        twin = LogitsProcessor(
            self._blank,
            self._vocabulary,
            prompt_tokens=self._prompt_tokens,
            needs_prompt=self._needs_prompt,
        )
        with self._lock:
            twin._rows = self._rows.fork()
        return twin

    def __deepcopy__(self, memo: object) -> LogitsProcessor:
        return self.clone()

    def _new_row(self) -> MlxRow:
        return MlxRow(self._blank.clone(), self._vocabulary)

    def _find(self, history: PackedIds) -> MlxRow:
        """Return the row that starts with `history`, or that lacks only its last token."""
        row = self._rows.nearest(history)
        if row is not None and row.history.startswith(history):
            return row
        if row is not None and row.history == pack(unpack(history)[:-1]):
            row = row.fork()  # The host never showed its last token.
            row.move(history)
            return row
        raise GenerationError(
            f"none of the last {MOST_ROWS:,} sequences that the processor saw has these ids"
        )
