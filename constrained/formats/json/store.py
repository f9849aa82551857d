"""Tables of masks with one bound on their memory."""

from __future__ import annotations

from collections.abc import Hashable

from ...masks import Mask

_MOST_ENTRIES = 8192
"""Several hundred schemas' worth. A key can weigh kilobytes, as it may hold a pattern."""


class _Load:
    """Apart from the store, so that no cycle keeps masks waiting for the garbage collector."""

    def __init__(self) -> None:
        self.masks: set[Mask] = set()
        self.ids = self.entries = 0


class Table(dict[Hashable, Mask]):
    def __init__(self, load: _Load):
        self._load = load
        load.entries += 1

    def keep(self, key: Hashable, mask: Mask) -> Mask:
        self[key], load = mask, self._load
        load.entries += 1
        load.ids += 0 if mask in load.masks else len(mask.ids)
        load.masks.add(mask)
        return mask


class MaskStore:
    """Starts afresh at `capacity` ids, or too many entries. Racing threads can only lose a mask."""

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._tables: dict[Hashable, Table] = {}
        self._load = _Load()

    def table(self, context: Hashable) -> Table:
        if self._load.ids > self._capacity or self._load.entries > _MOST_ENTRIES:
            self._tables, self._load = {}, _Load()
        table = self._tables.get(context)
        if table is None:
            table = self._tables[context] = Table(self._load)
        return table
