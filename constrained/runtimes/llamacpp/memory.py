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
from ..checkpoints import WORTH_SHARING
from ..protocol import Draft
from ..tokenizing import shared_length
from .slots import Cell, ImageCell, Slot

# llama.cpp's CPU kernels for a batch take three times as long for two tokens as for one. Where
# reading the weights costs little, a few tokens are quicker one by one, scoring only the last.
_SMALL_MODEL_BYTES = 2**29
_LEAST_CPU_BATCH = 6
_NO_ROOM = 1


class Goal(NamedTuple):
    """A request, the `owner`, waits for the scores after `cells`, of which the last is a token."""

    owner: object
    cells: list[Cell]
    prompt_length: int
    draft: Draft = list
    """It guesses the tokens that follow the cells, so that one batch can score those too."""


class Memory:
    """The context's cells, which a batch's requests share. When they run out, later ones wait."""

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
        sequences = range(llama_cpp.llama_n_seq_max(llm.ctx))
        self._slots = [Slot(llm, at, recurrent=self._recurrent) for at in sequences]
        """The slots, with the one that was used longest ago first."""
        self._crowded: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        """For a request that found the cache full, the most rows in a batch that it leads."""

    def scores(self, goal: Goal) -> Scores | None:
        """Return the scores that `goal` waits for, or None if no batch has given them yet."""
        slot, length = self._slot_of(goal.owner), len(goal.cells)
        if slot is None or length not in slot.scores:
            return None
        return slot.scores[length] if shared_length(slot.cells, goal.cells) == length else None

    def evaluate(self, goals: Sequence[Goal]) -> None:
        """Run one batch toward the goals that have no scores yet. The first always gets nearer."""
        first, size = goals[0].owner, self._llm.n_batch
        while True:
            rows = self._seat(goals[: self._crowded.get(first, len(self._slots))])
            status = self._run(rows, size)
            if not status:
                return
            # The count of free cells is an estimate: a prefix that it took to be shared may be
            # stored twice, and a sliding window has cells of its own. So ask for less.
            idle = [slot for slot in self._slots if slot.cells and slot not in rows]
            if status != _NO_ROOM or not (idle or len(rows) > 1 or size > 1):
                raise ModelError(f"llama.cpp failed to evaluate a batch (status {status})")
            if idle:
                idle[0].clear()
            elif len(rows) > 1:
                [*rows][-1].clear()
                self._crowded[first] = len(rows) - 1
            else:
                size //= 2

    def _run(self, rows: dict[Slot, Goal], size: int) -> int:
        """Evaluate the next images, then up to `size` tokens, and return llama.cpp's status."""
        rows = {slot: goal for slot, goal in rows.items() if self.scores(goal) is None}
        for slot, goal in rows.items():
            slot.keep(min(shared_length(slot.cells, goal.cells), len(goal.cells) - 1))
        for slot, goal in rows.items():
            while isinstance(cell := goal.cells[len(slot.cells)], ImageCell):
                if status := cell.projector.evaluate(cell.tile, slot.position, slot.sequence):
                    return status
                slot.append([cell] * cell.tile.size, cell.tile.positions)
        return self._decode(rows, size) if rows else 0

    def _slot_of(self, owner: object) -> Slot | None:
        return next((slot for slot in self._slots if slot.owner is owner), None)

    def _seat(self, goals: Sequence[Goal]) -> dict[Slot, Goal]:
        """Give each goal that fits a slot, which starts from the longest prefix that any holds."""
        rows: dict[Slot, Goal] = {}
        room, owners, admitted = self._llm.n_ctx(), [goal.owner for goal in goals], False
        for goal in goals:
            slot = self._slot_of(goal.owner)
            if slot in rows:
                continue  # A session scores one history in a batch, and its others wait.
            source = slot or self._best_source(goal)
            held = min(shared_length(source.cells, goal.cells), len(goal.cells) - 1)
            if slot is None and self._follows_a_leader(goal, source.reachable(held), rows):
                continue
            need = len(goal.cells)
            if rows:
                borrowed = source.reachable(held) if slot is None else slot.borrowed
                need -= min(borrowed, max(shared_length(row.cells, goal.cells) for row in rows))
                if need > room:
                    break
            if slot is None:
                slot, admitted = self._admit(goal, source, held, owners), True
            rows[slot] = goal
            room -= need
        self._slots.sort(key=rows.__contains__)
        for slot in reversed([slot for slot in self._slots if slot.cells and slot not in rows]):
            # Attention is slower for each cell that is held, so nothing is kept without a reason.
            if len(slot.cells) > room or (admitted and slot.owner is None):
                slot.clear()
            room -= len(slot.cells)
        return rows

    def _best_source(self, goal: Goal) -> Slot:
        """Return the slot that can lend `goal` the most cells, preferring one that is free."""
        prefix = goal.cells[:-1]

        def merit(slot: Slot) -> tuple[int, int, bool, int]:
            shared = shared_length(slot.cells, prefix)
            return slot.reachable(shared), shared, slot.owner is None, -slot.sequence

        return max(self._slots, key=merit)

    def _follows_a_leader(self, goal: Goal, held: int, older: dict[Slot, Goal]) -> bool:
        """Tell whether an older request is about to evaluate a prefix that `goal` can share."""
        for leader, leading in older.items():
            coming = shared_length(leading.cells, goal.cells[:-1])
            if coming - max(held, len(leader.cells)) >= WORTH_SHARING:
                leader.checkpoints.plan_branch(coming)
                return True
        return False

    def _admit(self, goal: Goal, source: Slot, held: int, owners: list[object]) -> Slot:
        """Give `goal` a slot that starts with the first `held` cells of `source`, if it can."""
        slot = source
        if source.owner is not None:
            spare = [slot for slot in self._slots if slot.owner not in owners]
            slot = min(spare, key=lambda slot: (slot.owner is not None, bool(slot.cells)))
            if slot is not source:
                slot.copy(source)
        slot.owner = goal.owner
        slot.checkpoints.plan_prompt(goal.prompt_length, slot.reachable(held))
        slot.keep(held)
        return slot

    def _decode(self, rows: dict[Slot, Goal], room: int) -> int:
        batch = self._batch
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
        """Return the tokens of `goal` for this batch, and how many of the last ones need scores."""
        start = len(slot.cells)
        cells = goal.cells[start : slot.pass_end(start + room)]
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
