"""Finding the shortest known bytes that finish a JSON text from any state."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, islice

from ...caching import Cache, cached, charge
from ...checkpoints import checkpoint
from ..patterns.characters import Characters
from ..patterns.numerals import Numeral
from ..schema.formulas import ANY_STRING
from ..schema.numbers import Number
from ..schema.shapes import Array, Object, Union
from ..schema.strings import ANY_TEXT, String
from ..string_state import StringState
from .escapes import encode, possible_characters
from .frames import NOVEL, Frame, Syntax
from .shortest import shortest_of
from .states import (
    AFTER,
    COLON,
    IN_BARE,
    IN_KEY,
    KEY,
    OPENED,
    SEPARATOR,
    VALUE,
    Between,
    InScalar,
    InSeparator,
    JsonState,
    between,
    start,
    walk,
)

_MOST_MOVES = 150_000
_PATIENCE = 256
_COMPARED = 4  # Several keys are compared, as the shortest may have a long value.

Parts = tuple[bytes, Between | None]
"""An ending up to the end of the unique item under way, and the state there.

With no state, the bytes are the whole ending.
"""


class Endings:
    """Finds and caches the endings of the states of one schema.

    An ending joins the shortest remainder of each open container. A search is needed only where
    that would repeat an item of a unique array.
    """

    def __init__(self, syntax: Syntax, *, has_unique_items: bool):
        self._shortest = shortest_of(syntax)
        self._has_unique_items = has_unique_items
        self._syntax = syntax
        self._found: Cache[JsonState, Parts | None] = Cache(600)
        self._live: Cache[JsonState, bool] = Cache(600)

    def find(self, state: JsonState) -> bytes | None:
        """Return the shortest known bytes that complete the text, or None if none were found."""
        parts = self.split(state)
        return (
            None if parts is None else _joined(parts[0], self._guess(parts[1]) if parts[1] else b"")
        )

    def split(self, state: JsonState) -> Parts | None:
        """Return the ending of `state` up to the end of the current item of a unique array, and the
        state at that point.

        If that state is None, the bytes are the whole ending. The result is cached, and is None if
        no ending was found.
        """
        with suppress(KeyError):
            return self._found[state]
        parts = None
        if (guess := self._guess(state)) is not None:
            parts = self._checked(state, guess) or self._other_item(state)
            parts = parts or self._search(state, whole=True)
            charge(len(guess))
        return self._found.put(state, parts)

    def _checked(self, state: JsonState, guess: bytes) -> Parts | None:
        """Return the candidate ending `guess` cut after the current item of a unique array, with
        the state there (None if it is not cut). Return None if it repeats an item.
        """
        array = state.frame.unique_array()
        if not self._has_unique_items or (array is None and self._shortest.is_exact):
            return guess, None
        if array is None or len(array.alternatives) > 1 or not self._shortest.is_exact:
            return None if walk(state, guess) is None else (guess, None)
        if state.frame is array and state.mode in (AFTER, OPENED):
            return b"", between(array, state.mode)
        if state.frame is array and _awaits_filler(state):
            return guess, None
        # The fillers after this item differ by construction, once they are chosen knowing it.
        own = guess[: len(guess) - len(self.rests(array)[0][1])]
        moved = walk(state, own)
        moved = moved.closed() if isinstance(moved, InScalar) else moved
        return (own, moved) if isinstance(moved, Between) else None

    def _other_item(self, state: JsonState) -> Parts | None:
        """Return bytes that finish the open scalar as an item that its unique array lacks, with the
        state after them. Return None if there are none, or if the scalar is only part of an item.
        """
        if isinstance(state, InScalar) and _is_whole_item(state) and self._shortest.is_exact:
            for move, moved in self._moves(state):
                assert isinstance(moved, Between)
                return move, moved
        return None

    def is_live(self, state: JsonState) -> bool:
        """Tell whether the text can still be finished from `state`.

        Only running out of keys, or of unique items, can leave it no way.
        """
        state = state.then if isinstance(state, InSeparator) else state
        frame = state.frame
        if frame.item is None and (state.mode in (VALUE, AFTER) or _has_endless_keys(state)):
            return True
        if frame.container.may_run_out and self._guess(state) is None:
            return False
        return _can_differ(state) or self._live.fetch(
            state, lambda: self._search(state, whole=False) is not None
        )

    def _guess(self, state: JsonState | None) -> bytes | None:
        """Return the shortest ending of `state`, which may still repeat a unique array's item."""
        if state is None:
            return None
        frame, mode = state.frame, state.mode
        if isinstance(state, InSeparator):
            return _joined(state.rest, self._guess(state.then))
        if mode == IN_KEY:
            assert isinstance(state, InScalar)
            keys = _completions(state, _COMPARED)
            return _least(_joined(key, self._after_key(state, key)) for key in keys)
        if isinstance(state, InScalar):
            return _least(
                completion + rest
                for shape, completion in _first_completions(state)
                for union, rest in self.rests(frame)
                if any(shape is other for other in union.shapes)
            )
        if mode >= OPENED:
            return _least(rest for _, rest in self._remainders(frame, frame.count))
        if mode == VALUE and _awaits_filler(state):
            text = _least(rest for _, rest in self._remainders(frame, frame.count))
            return text and text.removeprefix(self._syntax.comma)
        if mode in (VALUE, COLON):
            rests = self.rests(frame)
            value = _least(_joined(self._shortest.value(union), rest) for union, rest in rests)
            return _joined(self._syntax.colon, value) if mode == COLON else value
        return _joined(b'"', self._guess(start(frame, IN_KEY)))

    def _after_key(self, state: InScalar, completion: bytes) -> bytes | None:
        """Return the shortest ending that follows once `completion` has finished the open key."""
        match state.described, state.frame.alternatives:
            # Keys that are not declared all end alike, unless a pattern or a count parts them.
            case [(shape, progress)], [(Object(min_properties=0), _, _)] if progress is ANY_TEXT:
                if not (state.listed or state.frame.is_risky):
                    return self._guess(state.closed_as(NOVEL, [shape]))
        return self._guess(walk(state, completion))

    def rests(self, frame: Frame) -> list[tuple[Union, bytes]]:
        """List each `Union` of shapes that the current member of `frame` may belong to, with the
        shortest bytes that finish the answer after that member.
        """
        # From the outside in, so that deep nesting needs no recursion.
        unknown = []
        for level in frame.outward():
            if "rests" in level.memo:
                break
            unknown.append(level)
        for level in reversed(unknown):
            level.memo["rests"] = list(self._remainders(level, level.count + 1))
        rests: list[tuple[Union, bytes]] = frame.memo["rests"]
        return rests

    def _remainders(self, frame: Frame, members: int) -> Iterator[tuple[Union, bytes]]:
        """Yield the shortest bytes that close `frame` and finish the answer, supposing that the
        container holds that many `members`.

        There is one result for each shape that the container may still have, paired with the
        `Union` that this shape allows for the current member.
        """
        for shape, used, value in frame.alternatives:
            if shape is None or frame.parent is None:
                yield value, b""
                continue
            inside = self._shortest.remainder(shape, used, members, frame.seen)
            rests = (rest for union, rest in self.rests(frame.parent) if shape in union.shapes)
            if (text := _joined(inside, _least(rests))) is not None:
                yield value, text

    def _search(self, first: JsonState, *, whole: bool) -> Parts | None:
        """Search best first for an ending of the state `first` that repeats no item of a unique
        array.

        Return its bytes up to the end of the current item and the state there (None if they are the
        whole ending), or None if the search fails. Unless `whole` is set, it stops as soon as some
        ending is sure to exist. A candidate that keeps failing is ranked as longer, or the search
        could try it for ever.
        """
        order, failures = count(), Counter[bytes]()
        queue: list[tuple[int, int, int, bytes, bytes, JsonState]] = [(0, 0, 0, b"", b"", first)]
        while queue and next(order) < _MOST_MOVES:
            checkpoint()
            _, _, _, written, guess, state = heapq.heappop(queue)
            if state is not first and (parts := self._checked(state, guess)):
                return written + parts[0], parts[1]
            failures[guess] += 1
            for move, moved in self._moves(state):
                if not whole and _can_differ(moved) and not moved.frame.container.may_run_out:
                    return written + move, None
                if (left := self._guess(moved)) is not None:
                    text, rank = written + move, len(left) + failures[left] // _PATIENCE
                    heapq.heappush(queue, (rank, len(text), next(order), text, left, moved))
        return None

    def _moves(self, state: JsonState) -> Iterator[tuple[bytes, JsonState]]:
        """Yield each text that a search for an ending may try next, with the state after it: one
        punctuation mark, or the rest of a key or scalar.
        """
        syntax, moves = self._syntax, list[bytes]()
        scalar = state.bare() if isinstance(state, Between) else state
        if isinstance(scalar, InScalar):
            # With this many values to try, one of them differs from every item so far.
            width = 1 + sum(len(level.seen) for level in state.frame.outward() if level.item)
            completions: Iterator[bytes] = _completions(scalar, width)
            if _is_whole_item(scalar):  # Any that is free will do.
                completions = islice((it for it in completions if not _is_taken(scalar, it)), 16)
            for move in completions:
                moved = walk(scalar, move)
                if isinstance(moved, InScalar):
                    moved = moved.closed()
                if moved is not None:
                    yield move, moved
        if isinstance(state, InSeparator):
            moves = [state.rest]
        elif isinstance(state, Between):
            moves = [b'"', b"[", b"{", b"]", b"}", syntax.comma, syntax.colon]
        yield from ((move, moved) for move in moves if (moved := walk(state, move)) is not None)


def _awaits_filler(state: JsonState) -> bool:
    """Tell whether a new item is due in a unique array that has not reached a `minItems` over 1."""
    frame = state.frame
    if frame.item is None or state.mode not in (VALUE, SEPARATOR) or len(frame.alternatives) > 1:
        return False
    shape = frame.alternatives[0].shape
    return isinstance(shape, Array) and shape.unique and shape.min_items > max(frame.count, 1)


def _is_whole_item(state: InScalar) -> bool:
    """Tell whether the open scalar stands between characters, and is itself an item of the
    outermost unique array, which has one possible shape and no `prefixItems`.
    """
    frame, (shape, _, _) = state.frame, state.frame.alternatives[0]
    is_outermost = frame.parent is not None and frame.parent.item is None
    is_plain = isinstance(shape, Array) and shape.unique and not shape.prefix
    return is_outermost and is_plain and len(frame.alternatives) == 1 and not state.pending


def _is_taken(state: InScalar, completion: bytes) -> bool:
    """Tell whether the open scalar, finished with `completion`, is already an item of its array."""
    if state.mode == IN_BARE:
        text = state.text + completion.decode()
        return text.isdigit() and int(text) in state.frame.seen
    return b"\\" not in completion and state.text + completion[:-1].decode() in state.frame.seen


def _first_completions(state: InScalar) -> Iterator[tuple[object, bytes]]:
    """Yield each shape that the open scalar may have, with the fewest bytes that finish it so."""
    for shape, names, chosen in state.listed:
        yield shape, _spelled(state, next(names.among(chosen))[len(state.text) :])
    for shape, progress in state.described:
        rests = rests_of(progress, state.pending) if state.pending else [progress.ending]
        yield from ((shape, _spelled(state, it)) for it in islice(rests, 1) if it is not None)


def _completions(state: InScalar, width: int) -> Iterator[bytes]:
    """Yield byte strings that finish the open key or scalar, with its closing quote. Each of its
    shapes gives about `width` of them inside a unique array, and may give fewer elsewhere.
    """
    frame, text = state.frame, state.text
    for shape, names, chosen in state.listed:
        missing = chosen & frame.syntax.keys(shape).required if isinstance(shape, Object) else 0
        found = [*islice(names.among(missing), 1), *islice(names.among(chosen), width)]
        every = names.among(chosen) if frame.item and missing != chosen else found
        yield from (_spelled(state, name[len(text) :]) for name in dict.fromkeys(every))
    declared = [shape.properties for shape, _, _ in frame.alternatives if isinstance(shape, Object)]
    for _, progress in state.described:
        rests = rests_of(progress, state.pending)
        if state.mode == IN_KEY:
            unused = (rest for rest in rests if text + rest not in frame.seen)
            rests = (rest for rest in unused if not all(text + rest in keys for keys in declared))
        spare = width if frame.item or len(declared) > 1 else 1
        yield from (_spelled(state, rest) for rest in islice(rests, spare))


def rests_of(progress: StringState | Numeral, pending: bytes) -> Iterator[str]:
    """Yield the texts that complete a string or number from the state `progress`. If there are
    `pending` bytes, each text starts with a character that they can become.
    """
    if not pending or isinstance(progress, Numeral):
        return progress.completions()
    # After a bare backslash, the best characters are those with a short escape.
    possible = possible_characters(pending, needless=progress.is_free and pending != b"\\")

    def through(first: str) -> Iterator[str]:
        """Yield the completions whose first character is `first`."""
        moved = progress.after(first)
        return (first + rest for rest in (moved.completions() if moved else ()))

    firsts = (_best(characters, possible) for characters in progress.next_characters(possible))
    return (rest for each in firsts for first in each for rest in through(first))


@cached()
def _best(characters: Characters, possible: Characters) -> str:
    """Return the most readable characters that are in both sets, up to 64."""
    return "".join(islice(characters & possible, 64))


def _spelled(state: InScalar, rest: str) -> bytes:
    """Encode the `rest` of the open scalar as JSON bytes, with the closing quote if
    it is a string.
    """
    return rest.encode() if state.mode == IN_BARE else encode(rest, state.pending) + b'"'


def _has_endless_keys(state: JsonState) -> bool:
    """Tell whether the open object is sure not to run out of legal keys from `state` on."""
    frame = state.frame
    if not frame.container.may_run_out or IN_BARE <= state.mode < IN_KEY:
        return True
    if frame.syntax.key_order == "schema":
        return False
    key = start(frame, IN_KEY) if state.mode == KEY else state
    if not isinstance(key, InScalar) or key.listed:
        return True
    return any(progress.is_endless for _, progress in key.described)


def _can_differ(state: JsonState) -> bool:
    """Tell whether the item under way is sure to be able to differ from the earlier items.

    It can if it is not in a unique array, differs already, or can go on in endless ways. The shapes
    ensure that there are enough other items.
    """
    frame, mode = state.frame, state.mode
    if frame.item is None:
        return True
    if frame.item.is_picky or len(frame.alternatives) > 1:
        return False
    if frame.item.is_new and (frame.is_object or not frame.seen or mode in (AFTER, OPENED)):
        return True
    shape, _, value = frame.alternatives[0]
    extras = shape.extras if isinstance(shape, Object) and shape.max_properties is None else ()
    if any(names == ANY_STRING for names, _ in extras):
        return True
    if mode in (VALUE, COLON):
        return any(_is_roomy(it.start) for it in value.shapes if isinstance(it, String | Number))
    in_value = isinstance(state, InScalar) and mode != IN_KEY
    return in_value and any(_is_roomy(it) for _, it in state.described)  # type: ignore[union-attr]


def _is_roomy(progress: StringState | Numeral) -> bool:
    """Tell whether a string or number has so many continuations that a unique array cannot have
    used them all.

    A number with decimals does not count, since more decimals may give the same float.
    """
    if not isinstance(progress, Numeral):
        return progress.is_free and progress.most > 1
    return not progress.text.strip("-0123456789") and progress.is_endless


def _least(texts: Iterable[bytes | None]) -> bytes | None:
    """Return the shortest of the texts that are not None."""
    return min((text for text in texts if text is not None), key=len, default=None)


def _joined(first: bytes | None, rest: bytes | None) -> bytes | None:
    """Concatenate two texts, or return None if either is missing."""
    return None if first is None or rest is None else first + rest
