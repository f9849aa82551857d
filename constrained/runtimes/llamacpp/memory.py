"""llama.cpp's cache, shared by requests: a batch evaluates only what it lacks of each."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, cast

import llama_cpp
import numpy as np

from ...errors import ModelError
from ...masks import Scores
from ..protocol import Draft
from ..tokenizing import shared_length
from .slots import Cell, ImageCell, Slot

# llama.cpp's CPU kernels for a batch take three times as long for two tokens as for one. Where
# reading the weights costs little, a few tokens are quicker one by one, scoring only the last.
_SMALL_MODEL_BYTES = 2**29
_LEAST_CPU_BATCH = 6
_WORTH_SHARING = 16
"""Fewer tokens than this are evaluated again, sooner than waited for or checkpointed."""
_TAILS = (4, 32, 256)
"""How far before a prompt's end the next one may part from it: at a header, or a last message."""
_NO_ROOM = 1


class Goal(NamedTuple):
    """`owner` waits for the scores after `cells`, which end in a token."""

    owner: object
    cells: list[Cell]
    draft: Draft
    """Guesses the tokens after them, whose scores are then ready too."""


class Memory:
    """The requests in a batch share the context's cells. Where those run out, the later wait."""

    def __init__(self, llm: llama_cpp.Llama):
        self._llm = llm
        self._batch = llama_cpp.llama_batch_init(llm.n_batch, 0, 1)
        weakref.finalize(self, llama_cpp.llama_batch_free, self._batch)
        self._width = llm.n_vocab()
        self._recurrent = any(
            has(llm.model)
            for has in (llama_cpp.llama_model_is_recurrent, llama_cpp.llama_model_is_hybrid)
        )
        small = llama_cpp.llama_model_size(llm.model) < _SMALL_MODEL_BYTES
        on_cpu = not (llama_cpp.llama_supports_gpu_offload() and llm.model_params.n_gpu_layers)
        self.gains_from_short_batches = not (small and on_cpu)
        # The one that was used longest ago comes first.
        self._slots = [Slot(llm, at) for at in range(llama_cpp.llama_n_seq_max(llm.ctx))]

    def scores(self, owner: object, cells: list[Cell]) -> Scores | None:
        """The scores after `cells`, if a batch has given them."""
        slot = self._slot_of(owner)
        if slot is None or len(cells) not in slot.scores:
            return None
        return slot.scores[len(cells)] if shared_length(slot.cells, cells) == len(cells) else None

    def evaluate(self, goals: Sequence[Goal]) -> None:
        """Run one batch toward those of `goals` that have no scores yet, the earlier first."""
        rows = self._seat(goals)
        rows = {s: goal for s, goal in rows.items() if self.scores(goal.owner, goal.cells) is None}
        for slot, goal in rows.items():
            slot.keep(min(shared_length(slot.cells, goal.cells), len(goal.cells) - 1))
            while isinstance(cell := goal.cells[len(slot.cells)], ImageCell):
                cell.projector.evaluate(cell.tile, slot.position, slot.sequence)
                slot.append([cell] * cell.tile.size, cell.tile.positions)
        status = self._decode(rows) if rows else 0
        if status == _NO_ROOM and sum(bool(slot.cells) for slot in self._slots) > 1:
            # Prefixes that were counted once are stored twice. The oldest request goes on.
            oldest = self._slot_of(goals[0].owner)
            for slot in self._slots:
                if slot is not oldest:
                    slot.clear()
        elif status:
            raise ModelError(f"llama.cpp failed to evaluate a batch (status {status})")

    def _slot_of(self, owner: object) -> Slot | None:
        return next((slot for slot in self._slots if slot.owner is owner), None)

    def _seat(self, goals: Sequence[Goal]) -> dict[Slot, Goal]:
        """A slot for each goal that fits, which starts from the longest prefix that any holds."""
        rows: dict[Slot, Goal] = {}
        room, owners, admitted = self._llm.n_ctx(), [goal.owner for goal in goals], False
        for goal in goals[: len(self._slots)]:
            slot = self._slot_of(goal.owner)
            shared = shared_length(goals[0].cells, goal.cells) if rows else 0
            need = len(goal.cells) - (shared if slot is None else min(shared, slot.borrowed))
            if rows and need > room:
                break
            if slot is None:
                slot, admitted = self._admit(goal, rows, owners), True
            if slot is not None:
                rows[slot] = goal
                room -= need
        self._slots.sort(key=rows.__contains__)
        for slot in reversed([slot for slot in self._slots if slot.cells and slot not in rows]):
            # Attention is slower for each cell that is held, so nothing is kept without a reason.
            if len(slot.cells) > room or (admitted and slot.owner is None):
                slot.clear()
            room -= len(slot.cells)
        return rows

    def _admit(self, goal: Goal, older: dict[Slot, Goal], owners: list[object]) -> Slot | None:
        """None where an older request is about to evaluate a prefix that this one shares."""
        prefix = goal.cells[:-1]
        shared = {slot: shared_length(slot.cells, prefix) for slot in self._slots}
        source = max(shared, key=lambda slot: (shared[slot], slot.owner is None, -slot.sequence))
        held = shared[source]
        for leader, leading in older.items():
            coming = shared_length(leading.cells, prefix)
            if coming - max(held, len(leader.cells)) >= _WORTH_SHARING:
                leader.stops |= {coming} if self._recurrent else set()
                return None
        slot = source
        if source.owner is not None:
            spare = [slot for slot in self._slots if slot.owner not in owners]
            if not spare:
                return None
            slot = min(spare, key=lambda slot: (slot.owner is not None, bool(slot.cells)))
            if slot is not source:
                slot.copy(source)
        slot.owner = goal.owner
        slot.keep(held)
        if self._recurrent:
            stops = (held, *(len(goal.cells) - tail for tail in _TAILS))
            slot.stops = {stop for stop in stops if stop - len(slot.cells) >= _WORTH_SHARING}
        return slot

    def _decode(self, rows: dict[Slot, Goal]) -> int:
        batch, room = self._batch, self._llm.n_batch
        batch.n_tokens = 0
        parts = []
        # A long prompt takes what room is left, so that it does not hold up the others' tokens.
        for slot, goal in sorted(rows.items(), key=lambda r: len(r[1].cells) - len(r[0].cells)):
            tokens, scored = self._next_tokens(slot, goal, room - batch.n_tokens, len(rows) == 1)
            for offset, token in enumerate(tokens):
                at = batch.n_tokens + offset
                batch.token[at] = token
                batch.pos[at] = slot.position + offset
                batch.n_seq_id[at] = 1
                batch.seq_id[at][0] = slot.sequence
                batch.logits[at] = offset >= len(tokens) - scored
            batch.n_tokens += len(tokens)
            parts.append((slot, tokens, scored, batch.n_tokens))
        if status := llama_cpp.llama_decode(self._llm.ctx, batch):
            return int(status)
        for slot, tokens, scored, end in parts:
            slot.append(tokens, len(tokens))
            slot.scores = {len(slot.cells) - n: self._row(end - 1 - n) for n in range(scored)}
        return 0

    def _next_tokens(self, slot: Slot, goal: Goal, room: int, alone: bool) -> tuple[list[int], int]:
        """The tokens of `goal` for this batch, and how many of the last of them need scores."""
        start = len(slot.cells)
        cells = goal.cells[start : min([start + room, *slot.stops])]
        tokens = cast("list[int]", list(takewhile(lambda c: not isinstance(c, ImageCell), cells)))
        is_last = start + len(tokens) == len(goal.cells)
        # A recurrent model could not take a wrong draft back.
        if is_last and alone and not self._recurrent and (draft := goal.draft()):
            draft = draft[: room - len(tokens)]
            return [*tokens, *draft], 1 + len(draft)
        if alone and 1 < len(tokens) < _LEAST_CPU_BATCH and not self.gains_from_short_batches:
            return tokens[:1], 0
        return tokens, int(is_last)

    def _row(self, at: int) -> Scores:
        row = llama_cpp.llama_get_logits_ith(self._llm.ctx, at)
        return np.ctypeslib.as_array(row, (self._width,)).copy()
