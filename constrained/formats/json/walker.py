"""Following a JSON text through the shapes of its schema.

llguidance has already checked the syntax of whatever is walked. The walk adds what a grammar
cannot know: which keys and items have been used, and how many.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import islice

from ..schema.numbers import Number
from ..schema.shapes import EMPTY, Array, Literals, Object, Shape, Union
from ..schema.strings import String
from .hazards import still_guarded
from .outline import Outline, is_counted, is_free_text, item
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
    Option,
    Position,
    Seen,
    decode,
    encode,
)

_STRING_BODY = re.compile(rb'(?:[^"\\]+|\\.)*', re.DOTALL)
_SCALAR_BODY = re.compile(rb"[\w.+-]*")
_QUOTE, _BACKSLASH, _COMMA, _COLON = b'"\\,:'
_NOT_SEEN = Seen()


class Walker:
    """Steps positions. Every method gives None for a text that breaks the schema.

    `risky_keys` are those that one token can spell with both quotes. After such a key, a repeat
    could start anywhere in its object, and not only inside another key.
    """

    def __init__(self, outline: Outline, *, unique_keys: bool, risky_keys: Collection[str] = ()):
        self.outline = outline
        self.unique_keys = unique_keys
        self._risky_keys = risky_keys

    def start(self) -> Position:
        return Position(Frame(None, False, [Option(None, 0, self.outline.root)]), VALUE)

    def advance(self, position: Position, data: bytes) -> Position | None:
        frame: Frame | None
        frame, mode, gap, tail, head, escaped = position
        at, end = 0, len(data)
        while at < end and frame is not None:
            if mode >= IN_STRING:
                if _QUOTE not in data and _BACKSLASH not in data:
                    stop = end
                else:
                    stop = _STRING_BODY.match(data, at + escaped).end()  # type: ignore[union-attr]
                escaped = stop < end and data[stop] == _BACKSLASH
                if stop == end or escaped:
                    if len(tail) > 256:
                        head, tail = (head, tail, len(tail) + (head[2] if head else 0)), b""
                    tail += data[at:]
                    break
                tail += data[at:stop]
                raw = tail if head is None else Position(frame, mode, 0, tail, head).raw()
                if mode == IN_KEY:
                    frame, mode = self.with_key(frame, decode(raw), raw), COLON
                else:
                    frame, mode = self._with_string(frame, raw), AFTER
                at, tail, head = stop + 1, b"", None
            elif mode == IN_SCALAR:
                stop = _SCALAR_BODY.match(data, at).end()  # type: ignore[union-attr]
                at, tail = stop, tail + data[at:stop]
                if at < end:
                    frame, mode, tail = self._with_scalar(frame, tail.decode()), AFTER, b""
            elif (byte := data[at]) <= 32:
                at, gap = at + 1, gap + 1
            else:
                at, gap = at + 1, 0
                if byte == _QUOTE:
                    mode = IN_KEY if frame.is_object and mode != VALUE else IN_STRING
                elif byte == _COLON:
                    mode = VALUE
                elif byte == _COMMA:
                    mode = KEY if frame.is_object else VALUE
                elif byte in b"{[":
                    frame, mode = self._opened(frame, Object if byte == 123 else Array), OPENED
                elif byte in b"}]":
                    frame, mode = self._closed(frame), AFTER
                else:
                    at, mode = at - 1, IN_SCALAR
        return None if frame is None else Position(frame, mode, gap, tail, head, escaped)

    def settled(self, position: Position) -> Position | None:
        """`position` once its scalar, if it is in one, has ended."""
        if position.mode != IN_SCALAR:
            return position
        frame = self._with_scalar(position.frame, position.tail.decode())
        return None if frame is None else Position(frame, AFTER)

    def with_key(self, frame: Frame, key: str, raw: bytes = b"") -> Frame | None:
        options, extra, spent = [], False, frame.spent_keys
        # The grammar takes a declared name with a needless escape for some other key.
        disguised = b"\\" in raw and raw != encode(key)
        for shape, next_name, _ in frame.options:
            assert isinstance(shape, Object)
            order = self.outline.order(shape)
            index = order.positions.get(key)
            if index is not None:
                if not disguised and next_name <= index <= order.next_required[next_name]:
                    options.append(Option(shape, index + 1, shape.properties[key]))
            elif order.next_required[next_name] == len(order.names):
                for names, value in _extras(shape, key, vouched=len(frame.options) == 1):
                    options.append(Option(shape, len(order.names), value))
                    extra = True
                    spent = spent or key in self._risky_keys or _is_maximal(names, key)
        seen = frame.seen
        if extra and self.unique_keys:
            if seen.has(key):
                return None
            seen = seen.plus(key)
        if not options:
            return None
        members = None if frame.members is None else (*frame.members, key)
        guarded = spent or (frame.guarded and still_guarded(frame))
        return Frame(
            frame.parent, True, options, frame.depth, frame.count, seen, members, guarded, spent
        )

    def _with_string(self, frame: Frame, raw: bytes) -> Frame | None:
        if len(frame.options) == 1 and frame.members is None and not frame.guarded:
            return self._with_member(frame, None, None)
        text = decode(raw)

        def fits(shape: Shape) -> bool:
            if isinstance(shape, Literals):
                return text in self.outline.choices(shape).strings
            return isinstance(shape, String) and shape.accepts(text)

        return self._with_member(frame, fits, text)

    def _with_scalar(self, frame: Frame, literal: str) -> Frame | None:
        if len(frame.options) == 1 and frame.members is None and not frame.guarded:
            return self._with_member(frame, None, None)

        def fits(shape: Shape) -> bool:
            if isinstance(shape, Literals):
                return literal in self.outline.choices(shape).scalars
            return isinstance(shape, Number) and shape.accepts(literal)

        try:
            value = json.loads(literal)
        except ValueError:
            return None
        # To Python, though not to JSON, True equals 1.
        return self._with_member(frame, fits, (bool, value) if isinstance(value, bool) else value)

    def _with_member(
        self, frame: Frame, fits: Callable[[Shape], bool] | None, value: Hashable
    ) -> Frame | None:
        """`frame` after one more value. With no `fits`, the grammar's word is taken for it."""
        options, seen, guarded = frame.options, frame.seen, frame.guarded
        count = frame.count + 1
        if fits is not None:
            options = [option for option in options if any(map(fits, option.value.shapes))]
        if frame.parent is not None and not frame.is_object:
            arrays = [shape for shape, _, _ in options if isinstance(shape, Array)]
            if frame.members is not None and any(array.unique for array in arrays):
                if seen.has(value):
                    arrays = [array for array in arrays if not array.unique]
                seen = seen.plus(value)
                guarded = guarded or value in self._risky_keys
            options = [Option(array, 0, item(array, count)) for array in arrays]
        if not options:
            return None
        members = frame.members
        if members is not None and frame.parent is not None and frame.parent.members is not None:
            members = (*members, value)
        return Frame(
            frame.parent,
            frame.is_object,
            options,
            frame.depth,
            count,
            seen,
            members,
            guarded,
            frame.spent_keys,
        )

    def _opened(self, frame: Frame, kind: type[Array | Object]) -> Frame | None:
        shapes = dict.fromkeys(
            shape
            for option in frame.options
            for shape in option.value.shapes
            if isinstance(shape, kind)
        )
        options, keep, guarded = [], frame.members is not None, frame.guarded
        for shape in shapes:
            if isinstance(shape, Array):
                options.append(Option(shape, 0, item(shape, 0)))
                keep = keep or shape.unique
                # A free string can always go on, so only its closing quote needs watching.
                guarded = guarded or (shape.unique and not _has_free_items(shape))
            else:
                options.append(Option(shape, 0, EMPTY))
                guarded = guarded or is_counted(shape)
        if not options:
            return None
        members = () if keep else None
        return Frame(
            frame, kind is Object, options, frame.depth + 1, 0, _NOT_SEEN, members, guarded
        )

    def _closed(self, frame: Frame) -> Frame | None:
        whole = [option.shape for option in frame.options if self._is_whole(option, frame.count)]
        if frame.parent is None or not whole:
            return None
        value: Hashable = None
        if frame.parent.members is not None and (members := frame.members) is not None:
            pairs = zip(members[::2], members[1::2], strict=True) if frame.is_object else None
            value = (list, members) if pairs is None else frozenset(pairs)
        fits = whole.__contains__ if len(frame.parent.options) > 1 else None
        return self._with_member(frame.parent, fits, value)

    def _is_whole(self, option: Option, count: int) -> bool:
        shape = option.shape
        if isinstance(shape, Object):
            order = self.outline.order(shape)
            most = count if shape.max_properties is None else shape.max_properties
            missing = order.next_required[option.next_name] < len(order.names)
            return not missing and shape.min_properties <= count <= most
        return shape is not None and count >= shape.min_items


def _extras(shape: Object, key: str, *, vouched: bool) -> Sequence[tuple[String, Union]]:
    """The extras that `key` belongs to. If the grammar `vouched` for it, it belongs to some."""
    if vouched and len(shape.extras) == 1:
        return shape.extras
    matching = [extra for extra in shape.extras if extra[0].accepts(key)]
    return shape.extras if vouched and not matching else matching


def _has_free_items(array: Array) -> bool:
    match array.items.shapes:
        case [String(max_length=None) as only]:
            return not array.prefix and is_free_text(only)
    return False


def _is_maximal(names: String, key: str) -> bool:
    """Whether no longer key starts with `key`. Only such keys can use up a prefix."""
    return (not is_free_text(names) or names.max_length is not None) and not any(
        islice(names.completions(key), 2)
    )
