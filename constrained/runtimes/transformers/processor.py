"""The processor under `generate`, which pads rows, reorders and copies them, and rewinds."""

from __future__ import annotations

from dataclasses import dataclass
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
from ..tokenizing import shared_length

_MOST_NEW = 2
"""Assisted decoding adds a draft's last token and one more. A longer leap is a new prompt."""


@dataclass(eq=False)
class _Row:
    processor: Processor
    prompt_length: int
    ids: list[int]
    dead: bool = False
    """Whether the last of `ids` was masked, as a beam's may be where too few tokens are allowed."""


class TransformersProcessor(LogitsProcessor):  # type: ignore[misc]
    """Made by `logits_processor`. A row is known by its history, and not by its place."""

    def __init__(self, blank: Processor, vocabulary: Vocabulary, pad_id: int | None):
        self._blank = blank
        self._vocabulary = vocabulary
        self._pad_id = pad_id
        self._end = Mask.allowing(len(vocabulary), vocabulary.eos_ids)
        self._rows: list[_Row] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        histories = list(map(self._unpadded, input_ids.tolist()))
        parents = [self._nearest(ids, most_new=_MOST_NEW) for ids in histories]
        self._rows = []
        for ids, parent in zip(histories, parents, strict=True):
            row = parent or _Row(self._blank.clone(), len(ids), ids)
            self._rows.append(_copy(row) if row in self._rows else row)
        firsts = scores[:, : len(self._vocabulary)].argmax(-1).tolist()
        masks = map(self._mask, self._rows, histories, scores, firsts)
        allowed = torch.from_numpy(np.stack([mask.flags(scores.shape[-1]) for mask in masks]))
        # An allowed token stays possible, even if another processor has banned them all.
        floor = torch.finfo(scores.dtype).min / 2
        return torch.where(allowed.to(scores.device), scores.clamp(min=floor), -torch.inf)

    def replies(self, output: Any) -> list[Reply]:
        """The reply in each row of what `generate` returned."""
        sequences = getattr(output, "sequences", output)
        return [self._reply(self._unpadded(ids)) for ids in sequences.tolist()]

    def reset(self) -> None:
        """Forget every row. The next call's ids are new prompts."""
        self._rows = []

    def _mask(self, row: _Row, ids: list[int], scores: Any, first: int) -> Mask:
        if row.dead and ids[: len(row.ids)] == row.ids:
            return self._end
        row.ids, row.dead = ids, False
        try:
            mask = row.processor.mask(ids)
            if row.processor.needs_scores or first in self._vocabulary.eos_ids:
                return row.processor.mask(ids, scores.float().cpu().numpy())
            return mask
        except GenerationError:
            row.dead = True
            return self._end

    def _reply(self, ids: list[int]) -> Reply:
        row = self._nearest(ids, most_new=len(ids))
        if row is None:
            raise GenerationError(
                "the processor never ran on this row; pass it as logits_processor=[processor]"
            )
        # A beam that ended early has left the batch, so its own tokens are followed again.
        processor, shared = row.processor.clone(), shared_length(row.ids, ids) - row.dead
        processor.observe(ids[: max(shared, row.prompt_length)])
        for end in range(shared + 1, len(ids)):
            processor.mask(ids[:end])
        return processor.reply(ids)

    def _nearest(self, ids: list[int], *, most_new: int) -> _Row | None:
        """The row that `ids` continue or go back in. None if they are a new prompt."""
        shared = [(shared_length(row.ids, ids), row) for row in self._rows]
        known = [
            (length, -len(row.ids), row)
            for length, row in shared
            if length >= row.prompt_length and len(ids) - length <= most_new
        ]
        return max(known, key=lambda entry: entry[:2])[2] if known else None

    def _unpadded(self, ids: list[int]) -> list[int]:
        """Drop the padding on the left, unless the pad is the prompt, as in T5's decoder."""
        text = list(dropwhile(lambda token: token == self._pad_id, ids))
        starts_with_pad = not text or any(row.ids[0] == self._pad_id for row in self._rows)
        return ids[-len(text) - 1 :] if starts_with_pad else text


def _copy(row: _Row) -> _Row:
    return _Row(row.processor.clone(), row.prompt_length, row.ids, row.dead)
