"""Building the grammar of the valid calls, as parts, from call syntaxes and tools' schemas."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from ...caching import cached
from ...checkpoints import with_checkpoints
from ...profiles.calls import CallSyntax, Notation, Tagged
from ..json import shortest
from ..schema.numbers import Number
from ..schema.shapes import ANY, Array, Literals, Object, Scalar, Shape, Union
from ..schema.strings import String
from .bare import bare_matcher
from .compiling import Parameters
from .parts import Bare, Boundary, Constant, Either, Emit, Fixed, Id, Json, Part, Space, either
from .quoting import quoting_of

_PIECE = re.compile(
    r"\{(?:name|index|number|id|key|type|is_string)\}|\s*\n\s*|(?<=[:,]) |\A |.", re.DOTALL
)
_GEMMA_QUOTE = b'<|"|>'
_CDATA_START, _CDATA_END = b"<![CDATA[", b"]]>"
_INDENT = Space(b"", 22)
_SPACE = Space(b" ", 22)
_CALL_END = Boundary("call_end")
_MOST_CALLS = 64
_TYPES = {String: "string", Number: "number", Array: "array", Object: "object"}


def calls(
    syntaxes: Sequence[CallSyntax], tools: Mapping[str, Parameters], *, parallel: bool
) -> Part:
    """Return the grammar of one call, or of several if they may be `parallel`, in any syntax."""

    def each_tool(syntax: CallSyntax, index: int) -> Iterator[list[Part]]:
        """Yield, for each tool, the parts of a call to it at position `index`.

        They run from the end of the previous call's arguments, if there is one, to the end of all
        calls.
        """
        text, lead = syntax.next if index else syntax.first, list[Part]()
        if index and (between := _between_calls(syntax)) is not None:
            lead = [*_literal(syntax.last), _CALL_END, *_literal(between), Boundary("call_start")]
            text = syntax.first
        for name, parameters in with_checkpoints(tools.items()):
            yield [
                *lead,
                *_literal(text, name=name, index=str(index), number=str(index + 1)),
                Boundary("arguments_start", name),
                Either(partial(_Values(parameters).arguments, syntax.tagged)),
                Boundary("arguments_end"),
                Either(partial(after, syntax, index)),
            ]

    def after(syntax: CallSyntax, index: int) -> Iterator[list[Part]]:
        """Yield what may follow the arguments of the call at `index`: the end, or another call."""
        has_own_text = not syntax.next or _between_calls(syntax) is not None
        last = [*_literal(syntax.last), *([_CALL_END] if has_own_text else [])]
        for closer in dict.fromkeys(("", syntax.closer)):
            yield [*last, *_literal(closer), Space(b"", 2)]
        if parallel and syntax.next and index + 1 < _MOST_CALLS:
            yield from each_tool(syntax, index + 1)

    return Either(lambda: (way for each in syntaxes for way in each_tool(each, 0)))


def _between_calls(syntax: CallSyntax) -> str | None:
    """Return the text between two calls, or None if they share a list or a section."""
    rest = syntax.next.removeprefix(syntax.last)
    is_repeated = syntax.next.startswith(syntax.last) and rest.endswith(syntax.first)
    return rest.removesuffix(syntax.first) if is_repeated else None


def unenforced(syntaxes: Sequence[CallSyntax], parameters: Parameters) -> str | None:
    """Return a keyword of the schema that these syntaxes cannot enforce, if there is one."""
    notations = {syntax.tagged.notation for syntax in syntaxes if syntax.tagged}
    nests = bool(notations - {"json"})
    if nests and parameters.schema.has_unique_items:
        return "uniqueItems"
    for it in parameters.shapes if nests else parameters.objects if notations else ():
        if isinstance(it, Object) and it.extras and it.min_properties > len(it.required) + 1:
            return "minProperties"  # One key may come twice.
    return None


@cached()
def _literal(template: str, **values: str) -> Sequence[Part]:
    """Turn a `template` from a call syntax into grammar parts.

    Placeholders such as `{name}` are filled in from `values`, `{id}` becomes an id that the model
    makes up, and whitespace becomes optional.
    """
    parts: list[Part] = []
    pieces = _PIECE.findall(template)
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        # JSON's layout is free, also where it meets a tag.
        if piece in ("}", "]") and before in ("", '"', "}") and after != "<":
            parts.append(_INDENT)
        if piece.isspace():
            parts.append(Space(piece.encode(), 22 if before in (":", ",") else len(piece) + 2))
        elif piece == "{id}":
            parts.append(Id())
        else:
            text = values.get(piece[1:-1], piece).encode()
            if parts and isinstance(last := parts[-1], Fixed):
                parts[-1] = Fixed(last.text + text)
            else:
                parts.append(Fixed(text))
        if piece in ("{", "[") and after in ('"', "{"):
            parts.append(_INDENT)
    return parts


class _Values:
    """Builds the parts of one tool's arguments.

    A value in JSON is one part with its own matcher. Other notations take containers apart.
    """

    def __init__(self, parameters: Parameters):
        self._objects = parameters.objects
        self._compile, self._vocabulary = parameters.format_of, parameters.vocabulary

    def arguments(self, tagged: Tagged | None) -> Iterator[list[Part]]:
        """Yield each alternative list of parts for a tool's arguments: one JSON object if `tagged`
        is None, and otherwise each argument in its own tags.
        """
        for shape in self._objects:
            if tagged is None:
                yield [self.value(Union([shape]), "json")]
            else:
                member = partial(self._argument, tagged)
                yield self._object(shape, member, _literal(tagged.between), quoted=False)

    def value(self, union: Union, notation: Notation) -> Part:
        """Return the part for any value of `union`, written in `notation`."""
        return Either(lambda: (way for way, _ in self._ways(union.shapes, notation)))

    def _ways(
        self, shapes: Sequence[Shape], notation: Notation
    ) -> Iterator[tuple[list[Part], Shape]]:
        """Yield each alternative list of parts that writes a value of one of `shapes` in
        `notation`, paired with the shape of that value.
        """
        for shape in _shortest_first(shapes):
            if isinstance(shape, Literals) and (notation != "json" or len(shape.values) < 4):
                for value in shape.values:
                    for text in _spellings(value, notation):
                        yield [_constant(text, value)], Literals((value,))
            elif isinstance(shape, String) and notation == "gemma":
                yield [Fixed(_GEMMA_QUOTE), *self._bare(shape, _GEMMA_QUOTE)], shape
            elif isinstance(shape, Object) and notation != "json":
                comma: list[Part] = [
                    _INDENT,
                    Fixed(b","),
                    _SPACE if notation != "gemma" else _INDENT,
                ]
                member = partial(self._member, notation)
                members = self._object(shape, member, comma, quoted=notation != "gemma")
                yield [Fixed(b"{"), _INDENT, *members, _INDENT, Fixed(b"}")], shape
            elif isinstance(shape, Array) and notation != "json":
                items = self._items(shape, 0, notation)
                yield [Fixed(b"["), _INDENT, Emit(b"["), items, Emit(b"]"), Fixed(b"]")], shape
            else:
                yield [Json(self._compile(shape))], shape
                if isinstance(shape, String) and notation == "python":
                    yield [Fixed(b"'"), *self._bare(shape, b"'", escapes=True)], shape

    def _bare(self, shape: String, closing: bytes, *, escapes: bool = False) -> list[Part]:
        """Return the parts of a bare string of `shape`, and of the `closing` that ends it."""
        quoting = quoting_of(self._vocabulary, closing, escapes=escapes)
        return [Bare(bare_matcher(quoting, shape.start)), Fixed(closing)]

    def _object(
        self,
        shape: Object,
        member: Callable[[str | String, Union], Iterator[list[Part]]],
        comma: Sequence[Part],
        *,
        quoted: bool,
    ) -> list[Part]:
        """Return the parts of an object's members, in any order, with `comma` between them.

        `member` yields the alternative parts of one member, given its declared key or the string
        shape of an undeclared key. Unless keys are `quoted`, an undeclared one may hold no
        delimiters.
        """
        others = ((it if quoted else it.intersect(_WORD), value) for it, value in shape.extras)
        others = ((names.without(shape.properties), value) for names, value in others)
        free = [(names, value) for names, value in others if not names.is_empty()]
        most = math.inf if shape.max_properties is None else shape.max_properties

        def members(used: frozenset[str], count: int) -> Iterator[list[Part]]:
            """Yield the alternatives after `count` members with the declared keys `used`: to stop,
            or to write one more member and go on.
            """
            missing = shape.required - used
            keys = [key for key, it in shape.properties.items() if it.shapes and key not in used]
            if not missing and (count >= shape.min_properties or not (keys or free)):
                yield []
            has_room = count + len(missing) < most
            lead: list[Part] = [Emit(b","), *comma] if count else []
            for key in sorted(keys, key=lambda key: key not in missing):
                rest = Either(partial(members, used | {key}, count + 1))
                ways = member(key, shape.properties[key]) if has_room or key in missing else ()
                yield from (
                    [*lead, Emit(f"{json.dumps(key)}:".encode()), *way, rest] for way in ways
                )
            for names, value in free if has_room else ():
                rest = Either(partial(members, used, count + 1))
                yield from ([*lead, *way, rest] for way in member(names, value))

        return [Emit(b"{"), Either(partial(members, frozenset(), 0)), Emit(b"}")]

    def _member(self, notation: Notation, key: str | String, union: Union) -> Iterator[list[Part]]:
        """Yield the parts of one key and its value, in an object that is inside an argument."""
        name: list[Part]
        if isinstance(key, str):
            texts = [key.encode()] if notation == "gemma" else _spellings(key, notation)
            name = [either(*([Fixed(text + b":")] for text in texts))]
        elif notation == "gemma":
            name = [*self._bare(key, b":"), Emit(b":")]
        else:
            name = [self.value(Union([key]), notation), Fixed(b":"), Emit(b":")]
        if union.shapes:
            yield [*name, _INDENT if notation == "gemma" else _SPACE, self.value(union, notation)]

    def _argument(self, tagged: Tagged, key: str | String, union: Union) -> Iterator[list[Part]]:
        """Yield the alternatives for one tagged argument, one for each type if the tag says it."""
        if "{type}" not in tagged.before and "{is_string}" not in tagged.before:
            if union.shapes:
                ways = partial(self._tagged_values, tagged, union)
                yield [*self._head(tagged, key, ""), Either(ways)]
            return
        for shape in _shortest_first(union.shapes):
            values = shape.values if isinstance(shape, Literals) else ()
            singles: list[Shape] = [Literals((value,)) for value in values]
            for single in singles or [shape]:
                ways = partial(self._tagged_values, tagged, Union([single]))
                yield [*self._head(tagged, key, _type_of(single)), Either(ways)]

    def _head(self, tagged: Tagged, key: str | String, type: str) -> list[Part]:
        """Return the parts of the tag before an argument's value."""
        typed = {"type": type, "is_string": json.dumps(type == "string")}
        # The whitespace beside a bare string is exact, as any more is part of the string.
        text = tagged.before.rstrip()
        pad: list[Part] = [Fixed(tagged.before[len(text) :].encode())]
        if isinstance(key, str):
            return [*_literal(text, key=key, **typed), *pad]
        start, _, end = text.partition("{key}")
        name = self._bare(key, end[:1].encode())
        return [*_literal(start), *name, Emit(b":"), *_literal(end[1:], **typed), *pad]

    def _tagged_values(self, tagged: Tagged, union: Union) -> Iterator[list[Part]]:
        """Yield each way to write a tagged argument's value and its closing tag.

        Strings come last, so that a `2` which could be either is parsed as the number.
        """
        closing = tagged.after.encode()
        others: list[Shape] = []
        strings: list[list[Part]] = []
        for shape in union.shapes:
            if tagged.bare and isinstance(shape, String):
                # A quote is left as it is, since an intersection would forget its source.
                narrows = tagged.cdata and type(shape) is String
                plain = shape.intersect(_NO_MARKUP_FIRST) if narrows else shape
                if not (narrows and plain.is_empty()):
                    strings.append(self._bare(plain, closing))
                if tagged.cdata:
                    in_block = self._bare(shape, _CDATA_END)
                    strings.append([Fixed(_CDATA_START), *in_block, Fixed(closing)])
            elif tagged.bare and isinstance(shape, Literals):
                for value in shape.values:
                    if isinstance(value, str):
                        texts = [value.encode(), _CDATA_START + value.encode() + _CDATA_END]
                        for text in texts if tagged.cdata else texts[:1]:
                            strings.append([_constant(text, value), Fixed(closing)])
                    else:
                        others.append(Literals((value,)))
            else:
                others.append(shape)
        for way, shape in self._ways(others, tagged.notation):
            yield [*way, Fixed(closing)]
            # Several templates print a whole argument as Python does, and JSON inside it.
            if isinstance(shape, Literals) and tagged.notation == "json":
                (value, *_) = shape.values
                yield [_constant(repr(value).encode(), value), Fixed(closing)]
        yield from strings

    def _items(self, shape: Array, count: int, notation: Notation) -> Part:
        """Return the part for the rest of an array that has `count` items, up to its bracket."""

        def ways() -> Iterator[list[Part]]:
            """Yield the alternatives that the array's limits allow: to stop, or to write one more
            item and go on.
            """
            if count >= shape.min_items:
                yield [_INDENT]
            item = shape.prefix[count] if count < len(shape.prefix) else shape.items
            if item.shapes and count != shape.max_items:
                space = _INDENT if notation == "gemma" else _SPACE
                lead: list[Part] = [Emit(b","), Fixed(b","), space] if count else []
                yield [*lead, self.value(item, notation), self._items(shape, count + 1, notation)]

        return Either(ways)


_WORD = String(min_length=1, patterns=(r"^[^\s<>{}\[\](),:=\"']+(?: [^\s<>{}\[\](),:=\"']+)*$",))
"""The shape of an undeclared key where keys have no quotes."""
_NO_MARKUP_FIRST = String(patterns=(r"^(?:[^<]|$)",))
"""The shape of a string that cannot be taken for the start of a CDATA block."""


def _shortest_first(shapes: Sequence[Shape]) -> Sequence[Shape]:
    """Sort `shapes` by their shortest value, as a forced ending takes the first."""
    if len(shapes) < 2:
        return shapes
    if shapes == ANY.shapes:
        return shapes[::-1]
    return sorted(shapes, key=lambda shape: len(shortest(Union([shape]))))


def _spellings(value: Scalar, notation: Notation) -> list[bytes]:
    """Return each text that may write the constant `value` in `notation`, such as `True` and `true`
    in Python's.
    """
    if notation == "gemma" and isinstance(value, str):
        return [_GEMMA_QUOTE + value.encode() + _GEMMA_QUOTE]
    texts = [json.dumps(value, ensure_ascii=False), json.dumps(value)]
    texts[:0] = [repr(value)] * (notation == "python")
    return [text.encode() for text in dict.fromkeys(texts)]


def _constant(text: bytes, value: object) -> Constant:
    """Return the part in which `text` spells the constant `value`."""
    return Constant(text, json.dumps(value).encode())


def _type_of(shape: Shape) -> str:
    """Return the name of the JSON type of `shape`, for a syntax whose tags state it."""
    if not isinstance(shape, Literals):
        return next(name for kind, name in _TYPES.items() if isinstance(shape, kind))
    return {str: "string", bool: "boolean", type(None): "null"}.get(type(shape.values[0]), "number")
