"""The shortest way to finish a JSON text from any position."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .outline import ANY_STRING
from .position import (
    AFTER,
    COLON,
    IN_KEY,
    IN_SCALAR,
    IN_STRING,
    KEY,
    OPENED,
    VALUE,
    Frame,
    Position,
    encode,
)
from .shortest import Shortest, fresh_keys
from .walker import Walker

_SEARCH_LIMIT = 50_000
_MOST_MOVES = 150_000
"""Each item is tried against all before it, so this is enough for 500 of them."""
_PATIENCE = 256


class Endings:
    """Finds endings for positions that are not inside a character or an escape.

    The shortest remainder of each open container is known outright. Only where that repeats an
    item of a unique array is there a search.
    """

    def __init__(self, walker: Walker, shortest: Shortest, *, unique_items: bool):
        self._walker = walker
        self._shortest = shortest
        self._outline = shortest.outline
        self._unique_items = unique_items

    def find(self, position: Position, *, whole: bool = True) -> bytes | None:
        """Unless `whole`, only so much of the ending as shows that there is one."""
        guess = self.guess(position)
        if guess is None or not self._unique_items:
            return guess
        if not whole and _can_differ(position):
            return b""
        return guess if self._finishes(position, guess) else self._search(position, whole)

    def rests(self, frame: Frame) -> list[tuple[Union, bytes]]:
        """For what the current member may be, the text that must follow it."""
        # From the outside in, so that deep nesting needs no recursion.
        unknown = []
        for level in frame.outward():
            if level.memo is not None:
                break
            unknown.append(level)
        for level in reversed(unknown):
            level.memo = {None: list(self._remainders(level, level.count + 1))}
        rests: list[tuple[Union, bytes]] = _memo(frame)[None]
        return rests

    def memo(self, frame: Frame) -> dict[Any, Any]:
        """What is known of endings, for as long as `frame` does."""
        self.rests(frame)
        return _memo(frame)

    def completions(self, shape: Shape, mode: int, prefix: str) -> Iterable[bytes]:
        """The ways to finish a string or scalar of `shape`, shortest first."""
        rests: Iterable[str] = ()
        if isinstance(shape, Literals):
            strings, scalars = self._outline.choices(shape)
            values = strings if mode == IN_STRING else scalars
            rests = (value[len(prefix) :] for value in values if value.startswith(prefix))
        elif isinstance(shape, String if mode == IN_STRING else Number):
            rests = shape.completions(prefix)
        return (encode(rest) + b'"' for rest in rests) if mode == IN_STRING else map(encode, rests)

    def _remainders(self, frame: Frame, members: int) -> Iterator[tuple[Union, bytes]]:
        for shape, next_name, value in frame.options:
            if shape is None or frame.parent is None:
                yield value, b""
                continue
            inside = self._shortest.remainder(shape, next_name, members, frame.seen)
            outside = _least(
                rest for union, rest in self.rests(frame.parent) if shape in union.shapes
            )
            if inside is not None and outside is not None:
                yield value, inside + outside

    def guess(self, position: Position) -> bytes | None:
        """The shortest ending, if items did not have to be unique."""
        frame, mode = position[:2]
        if self._may_close(position):
            return _least(rest for _, rest in self._remainders(frame, frame.count))
        if mode < IN_SCALAR:
            keyed = frame.is_object and mode in (KEY, AFTER)
            member = _joined(b'"', self._key(frame, "")) if keyed else self._value(frame)
            return _joined(self._separator(position), member)
        prefix = position.text()[0]
        if mode == IN_KEY:
            return self._key(frame, prefix)
        return _least(
            completion + rest
            for union, rest in self.rests(frame)
            for shape in union.shapes
            for completion in islice(self.completions(shape, mode, prefix), 1)
        )

    def _may_close(self, position: Position) -> bool:
        # Whitespace that a fixed layout puts before a comma commits to the comma.
        spaced = position.gap and not self._shortest.comma.startswith(b",")
        return position.mode == OPENED or (position.mode == AFTER and not spaced)

    def _separator(self, position: Position) -> bytes:
        """What is still missing of the comma or colon before the next key or value."""
        frame, mode, gap = position[:3]
        if mode == OPENED or frame.parent is None:
            return b""
        after_key = frame.is_object and mode in (COLON, VALUE)
        mark = self._shortest.colon if after_key else self._shortest.comma
        before = len(mark) - len(mark.lstrip())
        return mark[min(gap, before) if mode in (COLON, AFTER) else before + 1 + gap :]

    def _value(self, frame: Frame) -> bytes | None:
        values = ((self._shortest.value(union), rest) for union, rest in self.rests(frame))
        return _least(value + rest for value, rest in values if value)

    def _key(self, frame: Frame, prefix: str) -> bytes | None:
        return _least(self.through_keys(frame, prefix))

    def through_keys(self, frame: Frame, prefix: str) -> Iterator[bytes]:
        """The ending by way of each declared key that starts with `prefix`, and of some others."""
        memo = self.memo(frame)
        for key in self._keys(frame, prefix, 1):
            if key not in memo:
                keyed = self._walker.with_key(frame, key)
                memo[key] = None if keyed is None else self._value(keyed)
            if (value := memo[key]) is not None:
                yield encode(key[len(prefix) :]) + b'"' + self._shortest.colon + value

    def _keys(self, frame: Frame, prefix: str, extras: int) -> Iterator[str]:
        """The declared keys that may come next, and some `extras` of each kind."""
        for shape, next_name, _ in frame.options:
            assert isinstance(shape, Object)
            order = self._outline.order(shape)
            last = order.next_required[next_name]
            yield from (key for key in order.names[next_name : last + 1] if key.startswith(prefix))
            if last == len(order.names):
                for names, _ in shape.extras:
                    yield from islice(fresh_keys(shape, names, prefix, frame.seen), extras)

    def _finishes(self, position: Position, ending: bytes) -> bool:
        return self._walker.advance(position, ending) is not None

    def _search(self, start: Position, whole: bool) -> bytes | None:
        """Best first, by the length of the guess that is left.

        A guess that keeps failing counts as longer, or the search could try it for ever.
        """
        order, failures, moves = count(), Counter[bytes](), 0
        queue = [(0, 0, next(order), b"", b"", start)]
        while queue and next(order) < _SEARCH_LIMIT and moves < _MOST_MOVES:
            _, _, _, written, guess, position = heapq.heappop(queue)
            if not whole and _can_differ(position):
                return written
            if position is not start and self._finishes(position, guess):
                return written + guess
            failures[guess] += 1
            for move in self._moves(position):
                moves += 1
                moved = self._walker.advance(position, move)
                moved = moved and self._walker.settled(moved)
                if moved is not None and (left := self.guess(moved)) is not None:
                    text, rank = written + move, len(left) + failures[left] // _PATIENCE
                    heapq.heappush(queue, (rank, len(text), next(order), text, left, moved))
        return None

    def _moves(self, position: Position) -> Iterator[bytes]:
        """One step each way: a whole key, a whole string or scalar, or punctuation."""
        frame, mode = position[:2]
        # With this many values to try, one of them differs from every item so far.
        width = 1 + sum(level.count for level in frame.outward() if level.members is not None)
        unions = [option.value for option in frame.options]
        shapes = [shape for union in unions for shape in union.shapes]
        if mode in (IN_STRING, IN_SCALAR):
            prefix = position.text()[0]
            for shape in shapes:
                yield from islice(self.completions(shape, mode, prefix), width)
        elif mode == IN_KEY:
            prefix = position.text()[0]
            yield from (encode(k[len(prefix) :]) + b'"' for k in self._keys(frame, prefix, width))
        elif frame.parent is not None or mode != AFTER:
            if self._may_close(position):
                yield b"}" if frame.is_object else b"]"
            keyed = frame.is_object and mode not in (COLON, VALUE)
            for start in [b'"'] if keyed else self._starts(shapes, width):
                yield self._separator(position) + start

    def _starts(self, shapes: list[Shape], width: int) -> dict[bytes, None]:
        starts = {b'"': None}
        for shape in shapes:
            if isinstance(shape, Array | Object):
                starts[b"[" if isinstance(shape, Array) else b"{"] = None
            else:
                starts |= dict.fromkeys(islice(self.completions(shape, IN_SCALAR, ""), width))
        return starts


def _can_differ(position: Position) -> bool:
    """Whether no unique item is under way, or it can go on in endless ways.

    The shapes ensure that there are enough other items.
    """
    frame = position.frame
    shape, _, value = frame.options[0]
    if len(frame.options) == 1:
        if position.mode == IN_STRING and ANY_STRING in value.shapes:
            return True
        if (
            isinstance(shape, Object)
            and shape.max_properties is None
            and any(names == ANY_STRING and extra.shapes for names, extra in shape.extras)
        ):
            return True
    outermost = frame.parent is None or frame.parent.members is None
    plain = all(not (isinstance(s, Array) and s.prefix) for s, _, _ in frame.options)
    return frame.members is None or (outermost and plain and position.mode in (AFTER, OPENED))


def _memo(frame: Frame) -> dict[Any, Any]:
    assert frame.memo is not None
    return frame.memo


def _least(texts: Iterable[bytes]) -> bytes | None:
    return min(texts, key=len, default=None)


def _joined(first: bytes, rest: bytes | None) -> bytes | None:
    return None if rest is None else first + rest
