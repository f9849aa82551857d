"""Removing the tokens after which no valid ending exists, or none that fits."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...masks import Ids, Mask, as_ids
from ..schema.numbers import Number
from ..schema.shapes import Literals, Object, Shape
from ..schema.strings import String
from .effects import StringEffects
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
from .tokens import Classes, View

_ENDS = re.compile(rb"[,\]}]")
_FEW = 48
"""So many tokens are simply tried, each on its own."""
_MOST_TRIED = 1200
"""Enough for every token of digits. Any others are left out for the last few steps."""
_UNTRIED = -1
"""The group of the tokens that no other stands for."""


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
            worst = max(map(self._rules.counts.at_most, filter(None, endings)), default=0)
            memo = self._rules.endings.memo(self._position.frame)
            memo[mask, self._position.mode] = max(worst, self._inner_bound())
        # Tokens that head for a particular key or value may differ from the rest of their class.
        heading = mask.among(as_ids(self._heading_for_names(closing_only=ample))).tolist()
        inner = classes.inner
        failed.append(inner[:0] if ample else self._failing_inner(mask, view, inner, heading))
        banned = np.concatenate(failed)
        if heading:
            spell = self._rules.vocabulary.tokens
            dead = as_ids(token for token in heading if not self._fits(spell[token]))
            banned = np.concatenate([Mask.banning(mask.size, heading).among(banned), dead])
        return self._rules.tokens.without(mask, banned)

    def _fits(self, data: bytes, spare: int = 0) -> bool:
        return self._short_enough(self._ending_after(data, self._position), spare)

    def _short_enough(self, ending: bytes | None, spare: int = 0) -> bool:
        if ending is None or self._room is None:
            return ending is not None
        return self._rules.counts.within(ending, self._room - spare)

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

    def _failing_inner(self, mask: Mask, view: View, inner: Ids, apart: list[int]) -> Ids:
        """Tries the last, and so the longest, token of each group for all of it."""
        if not len(inner) or (self._room is None and len(inner) > _FEW):
            return inner[:0]
        groups = self._groups(mask, view, inner)
        # A token may happen to spell an item or key that another must differ from.
        frame = self._position.frame
        spare = int(frame.members is not None or bool(self._keyed and frame.seen.recent))
        alone = inner[: _FEW if spare else 0]
        if apart or spare:
            groups[Mask.allowing(mask.size, [*apart, *alone]).holds(inner)] = _UNTRIED
        last = np.full(groups.max() + 2, -1)
        last[groups] = inner
        last[_UNTRIED] = -1
        spell, fits = self._rules.vocabulary.tokens, np.zeros(len(last), dtype=np.bool_)
        for group in np.flatnonzero(last >= 0)[:_MOST_TRIED].tolist():
            fits[group] = self._fits(spell[last[group]], spare)
        kept = fits[groups]
        kept[: len(alone)] = [self._fits(spell[token]) for token in alone.tolist()]
        failed: Ids = inner[~kept]
        return failed

    def _groups(self, mask: Mask, view: View, inner: Ids) -> Ids:
        """For each token, a number that it shares with those that have the same ending."""
        vocabulary = self._rules.vocabulary
        strings = list(dict.fromkeys(s for s in self._leaves if isinstance(s, String)))
        if len(inner) > _FEW and strings and view.in_string and not self._pending:
            # The grammar keeps a string within one maximum, but does not say which of several.
            several = len(strings) > 1
            bounds = (s.max_length if several and s.max_length else s.min_length for s in strings)
            most = min(max(max(bounds) - len(self._text), 0), vocabulary.longest)
            effects = vocabulary.table(StringEffects)
            return effects.groups((mask, view), inner, strings, self._text, most)
        groups = np.arange(len(inner))
        if self._position.frame.members is not None:
            # Each try may be a search. Where digits only lengthen a number, one stands for all.
            groups[_FEW:] = _UNTRIED
            numbers = [shape for shape in self._leaves if isinstance(shape, Number)]
            whole = not self._text.strip("-0123456789")
            if numbers and whole and not view.in_string and all(map(is_free_number, numbers)):
                groups[[vocabulary.tokens[token].isdigit() for token in inner.tolist()]] = 0
        return groups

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
        longest = max(map(self._rules.counts.at_most, endings), default=0)
        return longest + max(reaches, default=0) + UNFINISHED

    def _value_bound(self) -> float:
        rules = self._rules
        rests = rules.endings.rests(self._position.frame)
        longest = max(
            (rules.reach.leaves(u) + rules.counts.at_most(rest) for u, rest in rests), default=0
        )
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
        """The tokens that spell part or all of a declared key, a constant or a used value."""
        frame, mode = self._position[:2]
        names: list[Any] = []
        if self._keyed and self._leaves:
            names += frame.seen.each()
            for shape, _, _ in frame.options:
                names += shape.properties if isinstance(shape, Object) else ()
        if frame.members is not None:
            arrays = (level for level in frame.outward() if not level.is_object)
            names += _leaves_of([item for array in arrays for item in array.seen.each()])
        if not closing_only and any(isinstance(shape, String) for shape in self._leaves):
            literals = (shape for shape in self._leaves if isinstance(shape, Literals))
            names += (text for s in literals for text in self._rules.outline.choices(s).strings)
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
