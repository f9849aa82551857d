"""The processor under `generate`, which pads rows, reorders and copies them, and rewinds."""

from __future__ import annotations

from itertools import dropwhile
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

from ...errors import GenerationError
from ...masks import Mask
from ...processor import Processor
from ...reply import Reply
from ...vocabulary import Vocabulary
from ..rows import PackedIds, Row, RowTable, count_shared, pack, unpack

_MOST_NEW = 2
"""Assisted decoding adds a draft's last token and one more. A longer leap is a new prompt."""


class _TransformersRow(Row):
    dead_at: PackedIds = b""
    """A history whose last token was masked, as a beam's may be where too few are allowed."""


class TransformersProcessor(LogitsProcessor):  # type: ignore[misc]
    """A processor for the `logits_processor=[...]` of a Transformers model's `generate`.

    `constrained.transformers.logits_processor` makes it, and has an example. It follows each row
    of a batch by its ids, so it works with padding, beams, sampling and assisted decoding.
    """

    def __init__(self, blank: Processor, vocabulary: Vocabulary, pad_id: int | None):
        self._blank = blank
        self._vocabulary = vocabulary
        self._pad_id = pad_id
        self._end = Mask.allowing(len(vocabulary), vocabulary.eos_ids)
        self._rows: RowTable[_TransformersRow] = RowTable(_MOST_NEW)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Return the batch's `scores`, masked for the row of `input_ids` that each follows."""
        rows = self._rows.follow(self._histories(input_ids), self._new_row, is_whole_batch=True)
        top_tokens = scores[:, : len(self._vocabulary)].argmax(-1).tolist()
        masks = map(self._mask, rows, scores, top_tokens)
        allowed = torch.from_numpy(np.stack([mask.flags(scores.shape[-1]) for mask in masks]))
        # An allowed token stays possible, even if another processor has banned them all.
        floor = torch.finfo(scores.dtype).min / 2
        return torch.where(allowed.to(scores.device), scores.clamp(min=floor), -torch.inf)

    def replies(self, output: Any) -> list[Reply]:
        """Return the reply in each row of the last call to `generate`.

        Args:
            output: What `generate` returned: a tensor of ids, or an object with `sequences`.

        Raises:
            GenerationError: The processor did not run on one of these rows.
        """
        return list(map(self._reply, self._histories(getattr(output, "sequences", output))))

    def reset(self) -> None:
        """Forget every row. The next call's ids are new prompts."""
        self._rows.clear()

    def _new_row(self) -> _TransformersRow:
        return _TransformersRow(self._blank.clone())

    def _mask(self, row: _TransformersRow, scores: Any, top_token: int) -> Mask:
        """Return the mask of one row. A row that has broken its format may only end."""
        if row.dead_at and row.history.startswith(row.dead_at):
            return self._end
        row.dead_at, ids = b"", unpack(row.history)
        try:
            return row.processor.mask(
                ids, lambda: scores.float().cpu().numpy(), top_token=top_token
            )
        except GenerationError:
            row.dead_at = row.history
            return self._end

    def _reply(self, history: PackedIds) -> Reply:
        """Return the reply that ends with `history`."""
        row = self._rows.nearest(history)
        if row is None:
            raise GenerationError(
                "the processor never ran on this row; pass it as logits_processor=[processor]"
            )
        # A beam that ended early has left the batch, so its own tokens are followed again.
        followed = pack(unpack(row.dead_at)[:-1]) if row.dead_at else row.history
        processor, shared, ids = (
            row.processor.clone(),
            count_shared(followed, history),
            unpack(history),
        )
        processor.observe(ids[:shared])
        for end in range(shared + 1, len(ids)):
            processor.mask(ids[:end])
        return processor.reply(ids)

    def _histories(self, batch: Any) -> list[PackedIds]:
        """Drop the padding on the left of each row, unless the pad is the prompt, as in T5."""
        pad_is_prompt = any(unpack(row.prompt)[0] == self._pad_id for row in self._rows)
        histories = []
        for ids in batch.tolist():
            text = list(dropwhile(lambda token: token == self._pad_id, ids))
            histories.append(pack(ids[-len(text) - 1 :] if pad_is_prompt or not text else text))
        return histories
