"""Removing the tokens after which no valid ending exists, or none that fits."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...masks import Ids, Mask, as_ids
from ..schema.numbers import Number
from ..schema.shapes import Literals, Object, Shape
from ..schema.strings import String
from .outline import is_free_number, is_free_text
from .position import (
    AFTER,
    COLON,
    IN_KEY,
    IN_SCALAR,
    IN_STRING,
    KEY,
    OPENED,
    UNLIKELY_KEY,
    VALUE,
    Position,
    encode,
)
from .reach import UNFINISHED
from .rules import Rules
from .tokens import FILLER, Classes, View

_ENDS = re.compile(rb"[,\]}]")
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
        ending_after: Callable[[bytes, Position], bytes | None],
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
        frame, mode = self._position[:2]
        if self._room is None and not self._keyed and (frame.members is None or mode == AFTER):
            # Only the end of a member or a container can be a dead end here.
            ends = {text: ids for text, ids in classes.alike.items() if _ENDS.search(text)}
            classes = Classes(ends, classes.inner[:0])
        endings = self._class_endings(classes, view)
        failed = [
            ids
            for ids, ending in zip(classes.alike.values(), endings, strict=True)
            if not self._short_enough(ending)
        ]
        ample = self._room is not None and self._inner_bound() <= self._room
        if ample and not failed and self._repeats(view) and not self._rules.unique_items:
            worst = max(map(self._rules.count, filter(None, endings)), default=0)
            memo = self._rules.endings.memo(self._position.frame)
            memo[mask, self._position.mode] = max(worst, self._inner_bound())
        # Tokens that head for a particular key or value may differ from the rest of their class.
        heading = mask.among(as_ids(self._heading_for_names(closing_only=ample))).tolist()
        failed.append(
            classes.inner[:0] if ample else self._failing_inner(classes.inner, view, heading)
        )
        banned = np.concatenate(failed)
        if heading:
            spell = self._rules.vocabulary.tokens
            dead = as_ids(token for token in heading if not self._fits(spell[token]))
            banned = np.concatenate([banned[~np.isin(banned, heading)], dead])
        return self._rules.tokens.without(mask, banned)

    def _fits(self, data: bytes, spare: int = 0) -> bool:
        return self._short_enough(self._ending_after(data, self._position), spare)

    def _short_enough(self, ending: bytes | None, spare: int = 0) -> bool:
        if ending is None or self._room is None:
            return ending is not None
        return self._rules.spells_within(ending, self._room - spare)

    def _repeats(self, view: View) -> bool:
        """Whether later steps ask the same questions, as in a free string or in whitespace."""
        if view.in_string:
            return view.any_text and self._position.frame.members is None
        return view.any_spacing and self._position.mode != IN_SCALAR

    def _class_endings(self, classes: Classes, view: View) -> list[bytes | None]:
        position = self._position
        frame, mode = position[:2]
        if not self._repeats(view):
            return [self._ending_after(text, position) for text in classes.alike]
        if mode == IN_KEY:
            # Keys that are declared or taken are tried apart, and any other is like this one.
            position = Position(frame, mode, tail=UNLIKELY_KEY)
        known = self._rules.endings.memo(frame).setdefault((mode, self._room is None), {})
        for text in classes.alike.keys() - known.keys():
            known[text] = self._ending_after(text, position)
        return [known[text] for text in classes.alike]

    def _failing_inner(self, inner: Ids, view: View, apart: list[int]) -> Ids:
        if len(inner) > _FEW:
            if self._room is None:
                return inner[:0]
            if view.any_text and view.in_string:
                # What is left starts an escape or a character.
                return inner[:0] if self._fits(FILLER, UNFINISHED) else inner
        spell = self._rules.vocabulary.tokens
        # Among unique items, each try may be a search.
        most = _MOST_TRIED if self._position.frame.members is None else _FEW
        verdicts: dict[Hashable, bool] = {}
        failed = []
        for token in sorted(set(inner[:most].tolist()).difference(apart)):
            effect = self._effect(spell[token])
            if effect not in verdicts:
                verdicts[effect] = self._fits(spell[token])
            if not verdicts[effect]:
                failed.append(token)
        return np.concatenate([as_ids(failed), inner[most:]])

    def _effect(self, data: bytes) -> Hashable:
        """Something that is equal for tokens which leave a patterned string in the same state."""
        if self._patterned is None or not data.isascii() or b"\\" in data:
            return data
        text = self._text + data.decode()
        return tuple(
            (shape.state_after(text), len(data) if shape.min_length or shape.max_length else 0)
            for shape in self._patterned
        )

    @cached_property
    def _patterned(self) -> list[String] | None:
        """What the string being written may be, unless it could also be a literal."""
        if self._position.mode < IN_STRING or self._pending:
            return None
        if any(isinstance(shape, Literals) for shape in self._leaves):
            return None
        return [shape for shape in self._leaves if isinstance(shape, String)] or None

    def _inner_bound(self) -> float:
        """The most tokens that an ending takes after a token that stays within one leaf."""
        rules, frame = self._rules, self._position.frame
        memo, key = rules.endings.memo(frame), ("bound", self._keyed)
        if key not in memo:
            memo[key] = self._key_bound() if self._keyed else self._value_bound()
        bound: float = memo[key]
        if rules.unique_items and not self._pending:
            # Items that must differ make an ending longer than the remainders that it is made of.
            found, guess = rules.endings.find(self._position), rules.endings.guess(self._position)
            return math.inf if found is None else bound + len(found) - len(guess or b"")
        return bound

    def _key_bound(self) -> float:
        endings = self._rules.endings.through_keys(self._position.frame, "")
        reaches = (shape.reach for shape in self._leaves if isinstance(shape, String))
        longest = max(map(self._rules.count, endings), default=0)
        return longest + max(reaches, default=0) + UNFINISHED

    def _value_bound(self) -> float:
        rules = self._rules
        rests = rules.endings.rests(self._position.frame)
        longest = max((rules.reach.leaves(u) + rules.count(rest) for u, rest in rests), default=0)
        return longest + UNFINISHED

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
            and all(map(is_free_number, numbers))
        )
        return View(mode >= IN_STRING, any_text, any_digits, self._rules.separators is None)

    def _takes_any_text(self, shape: String, *, alone: bool) -> bool:
        """Whether it may end after any text that the grammar lets it add."""
        if not is_free_text(shape):
            return False
        written = len(self._text) if self._position.mode >= IN_STRING else 0
        if shape.max_length is None:
            return written + 1 >= shape.min_length
        # At its full length, a unique string can no longer be changed by adding to it.
        exact = self._keyed or self._position.frame.members is not None
        return alone and not exact and shape.min_length <= written + 1 <= shape.max_length

    def _heading_for_names(self, *, closing_only: bool) -> set[int]:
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
        written = encode(self._text) + self._pending if names else b""
        for name in names:
            text = encode(name) + b'"' if isinstance(name, str) else str(name).encode()
            if mode < IN_SCALAR and not closing_only:
                text = b'"' + text if isinstance(name, str) else text
                found.update(vocabulary.prefixes_of(text), vocabulary.prefixes_of(b" " + text))
            elif mode >= IN_SCALAR and text.startswith(written):
                rest = text[len(written) :]
                found.update(() if closing_only else vocabulary.prefixes_of(rest))
                if isinstance(name, str):
                    found.update(vocabulary.starting_with(rest))
        return found


def known_to_fit(position: Position, mask: Mask, room: int) -> bool:
    """Whether an earlier step showed that all of `mask` fits in `room` here."""
    memo = position.frame.memo
    return memo is not None and memo.get((mask, position.mode), math.inf) <= room


def _leaves_of(values: list[Any]) -> Iterator[str | int | float]:
    while values:
        value = values.pop()
        if isinstance(value, tuple | frozenset):
            values += value
        elif isinstance(value, str | int | float):
            yield value
