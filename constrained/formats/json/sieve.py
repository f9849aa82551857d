"""Removing the tokens after which no valid ending exists, or none that fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...masks import Ids, Mask, as_ids
from ..schema.numbers import Number
from ..schema.shapes import Literals, Object, Shape
from ..schema.strings import String
from .position import (
    AFTER,
    COLON,
    IN_KEY,
    IN_SCALAR,
    IN_STRING,
    KEY,
    OPENED,
    VALUE,
    Position,
    encode,
)
from .reach import UNFINISHED
from .rules import Rules
from .tokens import FILLER, View

_FEW = 48
"""So many tokens are simply tried, each on its own."""
_MOST_TRIED = 1200
"""Enough for every token of digits. Any others are left out for the last few steps."""


class Sieve:
    """Judges the tokens of one mask at one position, a class at a time.

    `ending_after` gives the ending after some more bytes. With no `room`, any length fits.
    """

    def __init__(
        self,
        rules: Rules,
        position: Position,
        ending_after: Callable[[bytes], bytes | None],
        room: int | None,
    ):
        self._rules = rules
        self._position = position
        self._ending_after = ending_after
        self._room = room
        frame, mode = position[:2]
        self._keyed = frame.is_object and mode in (KEY, OPENED, IN_KEY)
        self._text, self._pending = position.text()
        self._leaves = list(self._leaf_shapes())

    def sift(self, mask: Mask) -> Mask:
        view = self._view()
        classes = self._rules.tokens.classes(mask, view)
        failed = [ids for text, ids in classes.alike.items() if not self._class_fits(text, view)]
        failed.append(self._failing_inner(classes.inner, view))
        banned = np.concatenate(failed)
        # Tokens that head for a particular key or value may differ from the rest of their class.
        spell = self._rules.vocabulary.tokens
        singles = {i: self._fits(spell[i]) for i in self._heading_for_names() if i in mask}
        if singles:
            banned = banned[~np.isin(banned, list(singles))]
            banned = np.concatenate([banned, as_ids(i for i, fits in singles.items() if not fits)])
        if len(banned) * 2 > len(mask):
            return Mask.from_flags(mask.minus(banned).flags())
        return self._rules.tokens.without(mask, banned)

    def _fits(self, data: bytes, spare: int = 0) -> bool:
        return self._short_enough(self._ending_after(data), spare)

    def _short_enough(self, ending: bytes | None, spare: int = 0) -> bool:
        if ending is None or self._room is None:
            return ending is not None
        return self._rules.spells_within(ending, self._room - spare)

    def _class_fits(self, text: bytes, view: View) -> bool:
        frame, mode = self._position[:2]
        if not (view.any_text and mode == IN_STRING and frame.members is None):
            return self._fits(text)
        # Each step of a free string asks the same questions.
        memo, key = self._rules.endings.memo(frame), (text, not self._text)
        if key not in memo:
            memo[key] = self._ending_after(text)
        return self._short_enough(memo[key])

    def _failing_inner(self, inner: Ids, view: View) -> Ids:
        if len(inner) > _FEW:
            if self._room is None or self._inner_bound() <= self._room:
                return inner[:0]
            if view.any_text and view.in_string:
                # What is left starts an escape or a character.
                return inner[:0] if self._fits(FILLER, UNFINISHED) else inner
        spell = self._rules.vocabulary.tokens
        tried = inner[:_MOST_TRIED].tolist()
        failed = as_ids(token for token in tried if not self._fits(spell[token]))
        return np.concatenate([failed, inner[_MOST_TRIED:]])

    def _inner_bound(self) -> float:
        """The most tokens that an ending takes after a token that stays within this leaf."""
        frame = self._position.frame
        if self._keyed or frame.members is not None or self._position.mode in (AFTER, COLON):
            return float("inf")
        reach, count = self._rules.reach, self._rules.count
        rests = self._rules.endings.rests(frame)
        return max((reach.leaves(union) + count(rest) for union, rest in rests), default=0)

    def _leaf_shapes(self) -> Iterator[Shape]:
        """What the string or scalar that is being written, or that starts next, may be."""
        if self._position.mode in (AFTER, COLON):
            return
        for shape, next_name, value in self._position.frame.options:
            if not self._keyed:
                yield from value.shapes
            elif isinstance(shape, Object):
                order = self._rules.outline.order(shape)
                if order.next_required[next_name] == len(order.names):
                    yield from (names for names, _ in shape.extras)

    def _view(self) -> View:
        mode = self._position.mode
        choices = [self._rules.outline.choices(s) for s in self._leaves if isinstance(s, Literals)]
        strings = {shape for shape in self._leaves if isinstance(shape, String)}
        numbers = {shape for shape in self._leaves if isinstance(shape, Number)}
        any_text = (
            bool(strings)
            and not self._pending
            and not any(choice.strings for choice in choices)
            and all(self._takes_any_text(shape, alone=len(strings) == 1) for shape in strings)
        )
        any_digits = (
            mode in (VALUE, OPENED, IN_SCALAR)
            and self._position.frame.members is None
            and not any(text[-1].isdigit() for choice in choices for text in choice.scalars)
            and all(shape == Number(integer=shape.integer) for shape in numbers)
        )
        return View(mode >= IN_STRING, any_text, any_digits, self._rules.separators is None)

    def _takes_any_text(self, shape: String, *, alone: bool) -> bool:
        """Whether it may end after any text that the grammar lets it add."""
        if shape != String(shape.min_length, shape.max_length):
            return False
        written = len(self._text) if self._position.mode >= IN_STRING else 0
        if shape.max_length is None:
            return written + 1 >= shape.min_length
        # At its full length, a unique string can no longer be changed by adding to it.
        exact = self._keyed or self._position.frame.members is not None
        return alone and not exact and shape.min_length <= written + 1 <= shape.max_length

    def _heading_for_names(self) -> set[int]:
        """The tokens that spell part or all of a declared key, or of a value already used."""
        frame, mode = self._position[:2]
        names: list[Any] = []
        if self._keyed and self._leaves:
            names += frame.seen.each()
            for shape, _, _ in frame.options:
                names += shape.properties if isinstance(shape, Object) else ()
        if frame.members is not None:
            arrays = (level for level in frame.outward() if not level.is_object)
            names += _leaves_of([item for array in arrays for item in array.seen.each()])
        vocabulary, found = self._rules.vocabulary, set[int]()
        for name in names:
            text = encode(name) + b'"' if isinstance(name, str) else str(name).encode()
            if mode < IN_SCALAR:
                text = b'"' + text if isinstance(name, str) else text
                found.update(vocabulary.prefixes_of(text), vocabulary.prefixes_of(b" " + text))
            elif text.startswith(written := encode(self._text) + self._pending):
                rest = text[len(written) :]
                found.update(vocabulary.prefixes_of(rest))
                if isinstance(name, str):
                    found.update(vocabulary.starting_with(rest))
        return found


def _leaves_of(values: list[Any]) -> Iterator[str | int | float]:
    while values:
        value = values.pop()
        if isinstance(value, tuple | frozenset):
            values += value
        elif isinstance(value, str | int | float):
            yield value
