"""Remembering masks by all that a token can see from them, so that llguidance can rest.

A token reaches only a little way. So most masks come again: at each token of a string, at each
property with the same kind of value, and in other schemas.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...masks import Mask
from ...vocabulary import Vocabulary
from ..guidance import GuidanceCursor
from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Union
from ..schema.strings import String
from .horizon import Horizon
from .open_keys import OpenKeys
from .outline import ANY_STRING, Outline, is_free_number
from .position import (
    AFTER,
    IN_KEY,
    IN_SCALAR,
    IN_STRING,
    KEY,
    OPENED,
    Frame,
    Position,
)
from .store import MaskStore, Table
from .texts import Texts, TextState
from .views import Level, Views

Levels = tuple[Level | None, ...]
"""What follows a member, from its container outward. None stands for several possible shapes."""

_LONGEST_TEXT = 48
_AS_ONES = bytes.maketrans(b"23456789", b"11111111")
_OPEN_KEY = "a key that could go on in any way, and that no token ends as a declared name"


class _Leaves(NamedTuple):
    text: String | None
    """What a string of the union must be, if that is one shape."""
    any_text: bool
    any_digits: bool


class _Slot(NamedTuple):
    table: Table | None
    key: Hashable = None


class Recall:
    """Shared by threads without a lock: a lost update only costs one mask's computing."""

    def __init__(self, outline: Outline, vocabulary: Vocabulary, layout: Hashable):
        self._vocabulary = vocabulary
        self._layout = layout
        self._root = outline.root
        self._views = Views(outline, vocabulary)
        self._horizon = vocabulary.table(Horizon)
        self._texts = vocabulary.table(Texts)
        self._open_keys = vocabulary.table(OpenKeys)
        self._shared = vocabulary.table(_shared_store)
        self._own = MaskStore(2**20)
        self._leaves: dict[Union, _Leaves] = {}
        self._starts: dict[bytes, list[int]] = {}

    def opening(self) -> Hashable:
        """All that a token can see of the schema from before the answer."""
        return self._layout, self._views.value(self._root)

    def mask(self, position: Position, grammar: GuidanceCursor) -> Mask:
        """`grammar.mask()`, where both have followed the same text."""
        frame = position.frame
        if frame.text_mask is not None and position.mode == IN_STRING and not position.pending():
            return frame.text_mask
        table, key = self._slot(position) if len(frame.options) == 1 else _Slot(None)
        if table is None:
            return grammar.mask()
        mask = table.get(key)
        if mask is None:
            mask = table.keep(key, self._work_out(table, key, position, grammar))
        if key == IN_STRING:
            frame.text_mask = mask
        return mask

    def _work_out(
        self, table: Table, key: Hashable, position: Position, grammar: GuidanceCursor
    ) -> Mask:
        if isinstance(key, TextState):
            return self._texts.mask(key, grammar, table)
        if isinstance(key, frozenset):
            return self._spelling(key)
        if position.mode == IN_KEY and not position.pending():
            shape, next_name, _ = position.frame.options[0]
            assert isinstance(shape, Object)
            names = self._views.names(shape)
            if names.any_key and names.is_open(next_name):
                barred = names.barred(position.tail, next_name)
                return self._open_keys.mask(self._layout, barred, grammar)
        return grammar.mask()

    def _spelling(self, rests: frozenset[bytes]) -> Mask:
        """The tokens that go on with one of these names."""
        vocabulary, known = self._vocabulary, self._starts
        for rest in rests.difference(known):
            known[rest] = vocabulary.prefixes_of(rest)
        starts = set[int]().union(*map(known.__getitem__, rests))
        return Mask.allowing(len(vocabulary), starts - vocabulary.special_ids)

    def _slot(self, position: Position) -> _Slot:
        """Where the mask at `position` is kept. No table, if it is unlikely to come again."""
        frame, mode, gap, tail, head, _ = position
        shape, next_name, value = frame.options[0]
        if mode == IN_KEY:
            return _Slot(None) if head else self._key_slot(position)
        if mode in (KEY, OPENED) and isinstance(shape, Object):
            names = self._views.names(shape)
            blind = mode == KEY and names.plain
            table = self._table(() if blind else self._around(frame))
            return _Slot(table, (mode, gap, names.before_key(next_name)))
        if mode in (OPENED, AFTER):
            done = next_name if frame.is_object else frame.count
            return _Slot(self._table(self._levels(shape, done, frame.parent)), (mode, gap))
        levels = self._after_member(frame)
        if mode < IN_SCALAR:
            table = self._table(levels[: self._horizon.levels_before_value])
            return _Slot(table, (mode, gap, self._views.value(value)))
        leaves = self._leaves.get(value) or self._leaves.setdefault(value, _leaves_of(value))
        if mode == IN_STRING and leaves.text is not None and not position.pending():
            state = IN_STRING if leaves.any_text else self._texts.state(leaves.text, position)
            return _Slot(self._table(levels), state)
        if head is not None or len(tail) > _LONGEST_TEXT:
            return _Slot(None)
        if mode == IN_STRING:
            return _Slot(self._table(levels, own=True), (value, tail))
        digits = tail.translate(_AS_ONES) if leaves.any_digits else tail
        return _Slot(self._table(levels), (mode, digits, self._views.value(value)))

    def _key_slot(self, position: Position) -> _Slot:
        frame, tail, views = position.frame, position.tail, self._views
        shape, next_name, _ = frame.options[0]
        assert isinstance(shape, Object)
        names = views.names(shape)
        simple = not (b"\\" in tail or position.pending())
        if simple and names.plain and tail not in names.nearly:
            at = names.positions.get(tail)
            extra = views.value(shape.extras[0][1]) if names.is_open(next_name) else None
            rests = () if extra is not None else names.rests(tail, next_name)
            if at is None and extra is None:
                return _Slot(self._own.table(()), frozenset(rests))
            if at is None:
                return _Slot(self._key_table(frame, len(shape.properties)), (_OPEN_KEY, extra))
            if names.may_come(at, next_name) and not rests:
                # What is left of a whole name is its quote, and then its value.
                value = views.value(shape.properties[tail.decode()])
                return _Slot(self._key_table(frame, at + 1), (IN_KEY, value, extra))
        elif simple and names.is_extra(tail, next_name):
            states = [(self._texts.state(k, position), views.value(v)) for k, v in shape.extras]
            return _Slot(self._key_table(frame, len(shape.properties)), (IN_KEY, *states))
        return _Slot(self._table(self._around(frame), own=True), (shape, next_name, tail))

    def _key_table(self, frame: Frame, next_name: int) -> Table | None:
        levels = self._levels(frame.options[0].shape, next_name, frame.parent)
        return self._table(levels[: self._horizon.levels_before_value])

    def _table(self, levels: Levels, *, own: bool = False) -> Table | None:
        """None where several shapes are in sight, as the grammar may know better which."""
        if None in levels:
            return None
        return (self._own if own else self._shared).table((self._layout, levels))

    def _around(self, frame: Frame) -> Levels:
        """The levels of an object whose closing may be a few members off."""
        shape, next_name, _ = frame.options[0]
        if shape is None or frame.parent is None:
            return ()
        return self._views.level(shape, next_name), *self._after_member(frame.parent)

    def _after_member(self, frame: Frame) -> Levels:
        # From the outside in, so that deep nesting needs no recursion.
        unknown = []
        for outer in frame.outward() if frame.levels is None else ():
            if outer.levels is not None:
                break
            unknown.append(outer)
        for outer in reversed(unknown):
            shape, next_name, _ = outer.options[0]
            done = next_name if outer.is_object else outer.count + 1
            several = len(outer.options) > 1
            outer.levels = (None,) if several else self._levels(shape, done, outer.parent)
        levels: Levels = frame.levels
        return levels

    def _levels(self, shape: Array | Object | None, done: int, parent: Frame | None) -> Levels:
        if shape is None or parent is None:
            return ()
        level = self._views.level(shape, done)
        # A token may finish an array's last items and then close it, but not an object's.
        if isinstance(shape, Object) and not (level.bracket or self._horizon.crosses_keys):
            return (level,)
        return (level, *self._after_member(parent))[: self._horizon.levels]


def _shared_store(vocabulary: Vocabulary) -> MaskStore:
    return MaskStore(2**23)


def _leaves_of(value: Union) -> _Leaves:
    strings: list[object] = []
    any_digits = True
    for shape in value.shapes:
        if isinstance(shape, Literals):
            strings += (literal for literal in shape.values if isinstance(literal, str))
            any_digits &= all(type(literal) not in (int, float) for literal in shape.values)
        elif isinstance(shape, String):
            strings.append(shape)
        elif isinstance(shape, Number):
            any_digits &= is_free_number(shape)
    only = strings[0] if len(strings) == 1 else None
    return _Leaves(only if isinstance(only, String) else None, only == ANY_STRING, any_digits)
