"""Tables of masks with one bound on their memory."""

from __future__ import annotations

from collections.abc import Hashable

from ...masks import Mask

_ENTRY = 128
"""What an entry and its key weigh, in ids."""


class _Load:
    """Apart from the store, so that no cycle keeps masks waiting for the garbage collector."""

    def __init__(self) -> None:
        self.masks: set[Mask] = set()
        self.weight = 0


class Table(dict[Hashable, Mask]):
    def __init__(self, load: _Load):
        self._load = load
        load.weight += _ENTRY

    def keep(self, key: Hashable, mask: Mask) -> Mask:
        self[key], load = mask, self._load
        load.weight += _ENTRY + (0 if mask in load.masks else len(mask.ids))
        load.masks.add(mask)
        return mask


class MaskStore:
    """Starts afresh once it holds `capacity` ids. Racing threads can only lose a mask."""

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._tables: dict[Hashable, Table] = {}
        self._load = _Load()

    def table(self, context: Hashable) -> Table:
        if self._load.weight > self._capacity:
            self._tables, self._load = {}, _Load()
        table = self._tables.get(context)
        if table is None:
            table = self._tables[context] = Table(self._load)
        return table
