"""A cursor for each constrained row of vLLM's batch, and one packed mask for all of them."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...engine.cursor import Cursor, MaskResult
from ...engine.lazy_cursor import packed
from ...masks import Mask
from .requests import KEY, Host

_log = logging.getLogger("constrained.vllm")


@dataclass
class _Row:
    cursor: Cursor | None
    """It is None once the request has failed. That request is ended, and vLLM goes on."""
    output: list[int]
    """This is vLLM's own list of the sampled tokens, which it adds to."""
    followed: int = 0
    result: MaskResult | None = None


class Rows:
    """The constrained rows of a batch, by their index in it."""

    def __init__(self, host: Host):
        self._host = host
        self._end = Mask.allowing(len(host.vocabulary), host.vocabulary.eos_ids)
        self._rows: dict[int, _Row] = {}

    def update(self, changes: Any) -> None:
        """Follow a `BatchUpdate`, whose parts count in this order."""
        rows = self._rows
        for index in changes.removed:
            rows.pop(index, None)
        for index, parameters, prompt, output in changes.added:
            rows.pop(index, None)
            if KEY in (parameters.extra_args or ()):
                rows[index] = _Row(self._cursor(parameters, prompt or ()), output)
        for source, target, direction in changes.moved:
            moving, displaced = rows.pop(source, None), rows.pop(target, None)
            if moving is not None:
                rows[target] = moving
            if displaced is not None and direction.name == "SWAP":
                rows[source] = displaced

    def apply(self, logits: Any) -> Any:
        if not self._rows:
            return logits
        indexes, width = torch.tensor(list(self._rows), device=logits.device), logits.shape[1]
        scores = logits[indexes]
        firsts = scores[:, : self._end.size].argmax(-1).tolist()
        bitmask = np.empty((len(firsts), -(-width // 32)), dtype=np.int32)
        for row, words, own, first in zip(
            self._rows.values(), bitmask, scores, firsts, strict=True
        ):
            try:
                self._fill(row, words, own, first)
            except Exception as error:
                _log.warning("a request was ended: %s", error)
                row.cursor = None
            if row.cursor is None:
                words[:] = self._end.bits(len(words))
        shifts = torch.arange(32, dtype=torch.int32, device=logits.device)
        bits = torch.from_numpy(bitmask).to(logits.device)[:, :, None] >> shifts & 1
        # An allowed token stays possible, even if another processor has banned them all.
        scores = scores.clamp_(min=torch.finfo(logits.dtype).min / 2)
        logits[indexes] = scores.masked_fill_(bits.flatten(1)[:, :width] == 0, -torch.inf)
        return logits

    def _cursor(self, parameters: Any, prompt: Any) -> Cursor | None:
        try:
            return self._host.cursor(parameters.extra_args, prompt, parameters.max_tokens)
        except Exception as error:
            _log.warning("a request was ended: %s", error)
            return None

    def _fill(self, row: _Row, words: Any, scores: Any, first: int) -> None:
        if (cursor := row.cursor) is None:
            return
        cursor.rollback(row.followed - len(row.output))
        for token in row.output[row.followed :]:
            cursor.advance(token, row.result)
            row.result = None
        row.followed = len(row.output)
        row.result = cursor.compute_mask(
            scores.float().cpu().numpy() if cursor.needs_scores(first) else None
        )
        words.data.cast("B")[:] = packed(row.result.mask, len(words))
