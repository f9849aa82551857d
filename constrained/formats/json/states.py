"""The states of a JSON text, and the state to which each byte leads.

This is the one definition of what a schema allows. Masks and endings are worked out from it.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from typing import Final, TypeAlias, TypeGuard

from ...profiles.scanner import WHITESPACE
from ..patterns.numerals import Numeral
from ..quotes.spans import QuoteState
from ..schema.numbers import Number
from ..schema.shapes import Array, Literals, Object, Shape
from ..schema.strings import ANY_TEXT, String
from ..string_state import StringState
from .escapes import Stretch, possible_characters, read_bare, read_string
from .frames import NOVEL, Frame
from .names import Names, values_of

# A state's mode says what comes next. These are plain numbers, since an enum is slower.
VALUE: Final = 0
KEY: Final = 1
COLON: Final = 2
OPENED: Final = 3  # A first member, or the container's end.
AFTER: Final = 4  # A comma, or the container's end.
SEPARATOR: Final = 5  # The rest of a fixed separator.
IN_BARE: Final = 6  # More of a number, true, false or null.
IN_STRING: Final = 7
IN_KEY: Final = 8

_SHORT = 4  # Bytes.
_OBJECT_MARKS = {VALUE: b"", KEY: b'"', COLON: b":", OPENED: b'"}', AFTER: b",}"}
_ARRAY_MARKS = {VALUE: b"", OPENED: b"]", AFTER: b",]"}

Listed: TypeAlias = tuple[tuple[Shape, Names, int], ...]
"""The fixed texts that a scalar may still become: each shape with its texts and a bit set of them.
"""
Described: TypeAlias = tuple[tuple[Shape, StringState | Numeral], ...]
"""The other shapes that a scalar may still have, each with the scalar's state under it."""


class Starts:
    """How a value of some shapes may start: the opening quote or brackets that it allows, and the
    first states of its strings and other scalars.
    """

    __slots__ = ("marks", "scalars")

    def __init__(self, shapes: Collection[Shape]):
        self.scalars = {mode: _scalars(shapes, mode) for mode in (IN_BARE, IN_STRING)}
        kinds = set(map(type, shapes))
        self.marks = b'"' * any(self.scalars[IN_STRING]) + b"[" * (Array in kinds)
        self.marks += b"{" * (Object in kinds)


class Between:
    """The state outside any scalar, after `gap` bytes of whitespace.

    `mode` says what comes next.
    """

    __slots__ = ("frame", "gap", "marks", "mode", "starts")

    def __init__(self, frame: Frame, mode: int, gap: int = 0):
        self.frame, self.mode, self.gap = frame, mode, gap
        self.marks = (_OBJECT_MARKS if frame.is_object else _ARRAY_MARKS)[mode]
        """The punctuation bytes that may come next. It may hold some that then turn out illegal."""
        self.starts = None
        if mode == VALUE or (mode == OPENED and not frame.is_object):
            self.starts = _starts(frame)
            self.marks += self.starts.marks
        if frame.syntax.is_fixed:
            self.marks += WHITESPACE  # A separator may start with it.

    def bare(self) -> InScalar | None:
        """Return the state at the start of a number, a boolean or null, or None if
        none may come.
        """
        return start(self.frame, IN_BARE) if self.starts else None

    def spaced(self, width: int) -> Between | None:
        """Return the state after `width` more bytes of whitespace, or None if that is too many."""
        frame, limit = self.frame, self.frame.syntax.max_whitespace
        if frame.parent is None or (limit is not None and self.gap + width > limit):
            return None
        return self if limit is None else Between(frame, self.mode, self.gap + width)

    def step(self, byte: int) -> JsonState | None:
        """Return the state after one byte of punctuation, or None if it is illegal here."""
        frame, mode, syntax = self.frame, self.mode, self.frame.syntax
        if mode == COLON:
            return _after(syntax.colon, between(frame, VALUE)) if byte == syntax.colon[0] else None
        if mode == AFTER and byte == syntax.comma[0] and frame.parent is not None:
            if frame.is_object:
                return start(frame, IN_KEY) and _after(syntax.comma, between(frame, KEY))
            has_room = any(alternative.value.shapes for alternative in frame.alternatives)
            return _after(syntax.comma, between(frame, VALUE)) if has_room else None
        if byte not in self.marks or byte in WHITESPACE:
            return None
        if byte == 0x22:
            return start(frame, IN_STRING if self.starts else IN_KEY)
        if byte in b"]}":
            closed = frame.closed()
            return between(closed, AFTER) if closed else None
        opened = frame.opened(Object if byte == 0x7B else Array) if byte in b"[{" else None
        return between(opened, OPENED) if opened else None


class InSeparator:
    """The state inside a comma or colon whose whitespace is fixed, with the bytes
    `rest` still to come.
    """

    __slots__ = ("frame", "marks", "rest", "then")
    mode: Final = SEPARATOR
    starts: Final = None

    def __init__(self, rest: bytes, then: Between):
        self.frame, self.marks, self.rest, self.then = then.frame, rest[:1], rest, then

    def step(self, byte: int) -> JsonState | None:
        """Return the state after the separator's next byte, or None for any other byte."""
        return _after(self.rest, self.then) if byte == self.rest[0] else None


class InScalar:
    """The state inside a key, a string or another scalar.

    Its `text` is kept only where it matters.
    """

    __slots__ = ("described", "frame", "listed", "mode", "pending", "text")

    def __init__(
        self,
        frame: Frame,
        mode: int,
        listed: Listed,
        described: Described,
        text: str = "",
        pending: bytes = b"",
    ):
        self.frame, self.mode, self.listed, self.described = frame, mode, listed, described
        self.text, self.pending = text, pending

    @property
    def keeps_text(self) -> bool:
        """Whether all the text written so far must be remembered, to detect a repeat. That is so in
        a key, and inside a unique array.
        """
        return self.mode == IN_KEY or self.frame.item is not None

    @property
    def is_free(self) -> bool:
        """Whether this is a string with no restriction, so that more text leaves the
        state as it is.
        """
        is_open = len(self.described) == 1 and self.described[0][1] is ANY_TEXT
        return is_open and not (self.listed or self.pending or self.keeps_text)

    @property
    def is_in_quote(self) -> bool:
        """Whether the string is a quote and nothing else, and stands between two characters."""
        is_quote = len(self.described) == 1 and type(self.described[0][1]) is QuoteState
        return is_quote and not (self.listed or self.pending or self.keeps_text)

    def extended(self, stretch: Stretch) -> InScalar | None:
        """Return the state after more characters, or None if no shape allows them."""
        added, pending, _, needless = stretch
        text = self.text + added
        listed: Listed = ()
        for shape, names, chosen in () if needless else self.listed:
            if left := chosen & names.starting(text):
                left = _admitting(names, left, len(text), pending) if pending else left
                listed += ((shape, names, left),) if left else ()
        described: Described = ()
        for shape, progress in self.described:
            moved = progress.after(added) if not needless or is_free(progress) else None
            if moved is not None and (not pending or admits(moved, pending)):
                described += ((shape, moved),)
        if not (listed or described):
            return None
        # Equal tuples are shared, as each that is kept costs the garbage collector time.
        listed = self.listed if listed == self.listed else listed
        described = self.described if described == self.described else described
        if not (listed or self.keeps_text):
            text = ""
            if described is self.described and pending == self.pending and not self.listed:
                return self
        return InScalar(self.frame, self.mode, listed, described, text, pending)

    def closed(self) -> Between | None:
        """Return the state after the scalar ends here, or None if it is not complete."""
        matched = []
        for shape, names, left in self.listed:
            if names.bits.get(self.text, 0) & left:
                matched.append(shape)
        for shape, progress in self.described:
            if progress.is_whole:
                matched.append(shape)
        return self.closed_as(self.text, matched) if matched and not self.pending else None

    def closed_as(self, text: str, matched: list[Shape]) -> Between | None:
        """Return the state after the scalar ends, taking it to be `text` and to fit
        the `matched` shapes.
        """
        frame = self.frame
        if self.mode == IN_KEY:
            key = "keyed", text, *map(id, matched)
            if key not in frame.memo:
                keyed = frame.keyed(text, matched)
                frame.memo[key] = between(keyed, COLON) if keyed else None
            state: Between | None = frame.memo[key]
            return state
        value: Hashable = text
        if self.mode == IN_BARE and frame.item is not None and text != NOVEL:
            value = (bool, text) if text[0] in "tf" else json.loads(text)  # As True == 1.
        filled = frame.filled(matched, value)
        return between(filled, AFTER) if filled else None


JsonState: TypeAlias = Between | InSeparator | InScalar


def walk(state: JsonState | None, data: bytes) -> JsonState | None:
    """Return the state after `data`, or None if it is illegal.

    The result may still be a dead end, which `Endings.is_live` tells.
    """
    at = 0
    while at < len(data) and state is not None:
        if type(state) is InScalar:
            data, at = state.pending + data[at:], 0
            read = read_bare if state.mode == IN_BARE else read_string
            stretch = _remembered(read, data) if len(data) <= _SHORT else read(data)
            if stretch is None:
                return None
            if stretch.text or stretch.pending:
                state = state.extended(stretch)
            if state is None or stretch.rest is None:
                return state
            state, data = state.closed(), stretch.rest
        elif type(state) is Between and data[at] in b"-0123456789tfn":
            state = state.bare()
        elif type(state) is Between and data[at] in WHITESPACE and not state.frame.syntax.is_fixed:
            end = len(data) - len(data[at:].lstrip(WHITESPACE))
            state, at = state.spaced(end - at), end
        else:
            state, at = state.step(data[at]), at + 1  # type: ignore[union-attr]
    return state


@lru_cache(maxsize=4096)
def _remembered(read: Callable[[bytes], Stretch | None], data: bytes) -> Stretch | None:
    """Return `read(data)` from a cache, as the same few tokens end most keys and values."""
    return read(data)


def between(frame: Frame, mode: int) -> Between:
    """Return the shared state that stands in `frame` outside any scalar, before any whitespace.

    `mode` says what comes next, such as a key, a colon or a value.
    """
    state: Between = frame.memo.get(mode) or frame.memo.setdefault(mode, Between(frame, mode))
    return state


def start(frame: Frame, mode: int) -> InScalar | None:
    """Return the state before the first character of a key, a string or another
    scalar, if one may come.
    """
    if mode not in frame.memo:
        listed, described = _keys(frame) if mode == IN_KEY else _starts(frame).scalars[mode]
        frame.memo[mode] = InScalar(frame, mode, listed, described) if listed or described else None
    state: InScalar | None = frame.memo[mode]
    return state


def is_free(progress: StringState | Numeral) -> TypeGuard[StringState]:
    """Tell whether `progress` is a string in which any characters may follow."""
    return not isinstance(progress, Numeral) and progress.is_free


def admits(progress: StringState | Numeral, pending: bytes) -> bool:
    """Tell whether the string may go on with a character whose first bytes are `pending`."""
    assert not isinstance(progress, Numeral)
    return progress.admits(possible_characters(pending, needless=False))


def _keys(frame: Frame) -> tuple[Listed, Described]:
    """Return the declared keys that may come next in `frame`, and the shapes of the
    undeclared ones.
    """
    listed, described = [], {}
    for shape, used, _ in frame.alternatives:
        assert type(shape) is Object
        free, takes_extras = frame.open_keys(shape, used)
        if free:
            listed.append((shape, frame.syntax.keys(shape), free))
        for names, _ in shape.extras if takes_extras else ():
            described[id(names)] = names, names.start
    return tuple(listed), tuple(described.values())


def _starts(frame: Frame) -> Starts:
    """Return the opening quote or brackets, and the first scalar states, with which the current
    member of `frame` may start. The result is cached.
    """
    memo, alternatives = frame.syntax.memo, frame.alternatives
    key = (
        alternatives[0].value
        if len(alternatives) == 1
        else tuple([alternative.value for alternative in alternatives])
    )
    starts: Starts | None = memo.get(key)
    if starts is None:
        shapes = {
            id(shape): shape for alternative in alternatives for shape in alternative.value.shapes
        }
        starts = memo[key] = Starts(shapes.values())
    return starts


def _scalars(shapes: Collection[Shape], mode: int) -> tuple[Listed, Described]:
    """Return the start states of those `shapes` that are strings, if `mode` is `IN_STRING`, or else
    of those that are numbers, booleans or null.

    The first result holds the enums with their values, and the second the other shapes.
    """
    listed: Listed = ()
    described: Described = ()
    for shape in shapes:
        if type(shape) is Literals:
            names = values_of(shape, mode == IN_STRING)
            listed += ((shape, names, names.every),) if names.every else ()
        elif isinstance(shape, String if mode == IN_STRING else Number):
            described += ((shape, shape.start),)
    return listed, described


def _admitting(names: Names, chosen: int, at: int, pending: bytes) -> int:
    """Return the bit set of the `chosen` texts whose character at index `at` may
    start with `pending`.
    """
    possible = possible_characters(pending, needless=False)
    texts = (text for text in names.among(chosen) if len(text) > at and ord(text[at]) in possible)
    return sum(names.bits[text] for text in texts)


def _after(separator: bytes, then: Between) -> JsonState:
    """Return the state after the first byte of a comma or colon `separator`.

    That is `then` if the separator has one byte, and otherwise a state that expects the rest.
    """
    return InSeparator(separator[1:], then) if len(separator) > 1 else then
