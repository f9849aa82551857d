"""Tables of masks with one bound on their memory."""

from __future__ import annotations

from collections.abc import Hashable

from ...masks import Mask

_ENTRY = 128
"""What an entry and its key weigh, in ids."""


class MaskStore:
    """Starts afresh once it holds `capacity` ids. Racing threads can only lose a mask."""

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._clear()

    def table(self, context: Hashable) -> Table:
        table = self._tables.get(context)
        if table is None:
            table = self._tables[context] = Table(self)
            self._weight += _ENTRY
        return table

    def weigh(self, mask: Mask) -> None:
        self._weight += _ENTRY + (0 if mask in self._masks else len(mask.ids))
        self._masks.add(mask)
        if self._weight > self._capacity:
            self._clear()

    def _clear(self) -> None:
        self._tables: dict[Hashable, Table] = {}
        self._masks: set[Mask] = set()
        self._weight = 0


class Table(dict[Hashable, Mask]):
    def __init__(self, store: MaskStore):
        self._store = store

    def keep(self, key: Hashable, mask: Mask) -> Mask:
        self[key] = mask
        self._store.weigh(mask)
        return mask
