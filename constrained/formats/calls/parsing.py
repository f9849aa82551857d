"""Following a call's bytes through its parts. Where they are ambiguous, every parse is kept."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from ..matcher import Matcher
from .bare import BareMatcher
from .parts import (
    Bare,
    Boundary,
    Constant,
    Either,
    Emit,
    Fixed,
    Id,
    Json,
    Link,
    Part,
    Rest,
    Space,
    chain,
)

_ID = re.compile(rb"[\w-]*")
_BLANK = re.compile(rb"[ \t\r\n]*")

Trail: TypeAlias = "tuple[Trail, Part, bytes, int] | None"
"""The finished values, `Emit`s and `Boundary`s of a parse, linked from the last back. Each link has
the one before it, the part, the bytes that it took, and the offset at which it ended."""


class Parse(NamedTuple):
    """One way to read the text so far. It stands in the first part of `rest`."""

    rest: Rest
    written: bytes = b""
    """The bytes that the current part has taken."""
    trail: Trail = None
    matcher: Matcher | None = None
    """The current value's own matcher after `written`, once a `Json` or `Bare` part has begun."""


Parses: TypeAlias = tuple[Parse, ...]
"""All parses of one text, the likelier first. There are none once the text is no valid call."""


def enter(rest: Rest) -> Parses:
    """Return the parses before any byte of `rest` is written."""
    return _distinct(_enter(rest, None, 0))


def advance(parses: Parses, data: bytes, *, control: bool = False, end: int = 0) -> Parses:
    """Return the parses after `data`, which ends at the offset `end` of the text.

    The bytes of a `control` token may spell a marker, but no part of a value.
    """
    found = [after for parse in parses for after in _consume(parse, data, control, end)]
    return _distinct(found) if len(found) > 1 else tuple(found)


def ending_of(rest: Rest, written: bytes = b"", matcher: Matcher | None = None) -> bytes | None:
    """Return short bytes that complete the calls, or None if none were found.

    `rest` holds the parts still to come. The first of them has already taken the bytes `written`,
    and `matcher` is its state if it is a value. At each choice, the first alternative is taken.
    """
    pieces: list[tuple[Link | None, bytes]] = []
    while rest is not None and (written or rest.ending is None):
        link, part, rest = None if written else rest, rest.part, rest.rest
        piece: bytes | None = b""
        match part:
            case Fixed(text):
                piece = text[len(written) :]
            case Space(usual):
                piece = b"" if written else usual
            case Id():
                piece = b"" if written else b"0"
            case Json(format):
                piece = matcher.ending() if matcher and written else format.shortest
            case Bare(start):
                piece = (matcher if matcher and written else start).ending()
            case Either(alternatives):
                first = next(iter(alternatives()), None)
                piece, rest = (None, None) if first is None else (b"", chain(first, rest))
        if piece is None:
            return None
        pieces.append((link, piece))
        written = b""
    ending = (rest and rest.ending) or b""
    for link, piece in reversed(pieces):
        ending = piece + ending
        if link is not None:
            link.ending = ending
    return ending


def bare_of(parse: Parse) -> BareMatcher:
    """Return the matcher of the bare string that `parse` stands in, or at the start of."""
    assert parse.rest is not None
    assert isinstance(parse.rest.part, Bare)
    matcher = parse.matcher
    return matcher if isinstance(matcher, BareMatcher) else parse.rest.part.start


def is_at(parse: Parse, kind: type[Part]) -> bool:
    """Return whether the current part of `parse` is of this `kind`."""
    return parse.rest is not None and isinstance(parse.rest.part, kind)


def _enter(rest: Rest, trail: Trail, offset: int) -> Iterator[Parse]:
    """Yield a parse for each part that can take the first byte of `rest`, and one at the end of the
    calls if no more bytes are needed.

    Choices are expanded, and parts that take no bytes are recorded in the `trail` at `offset`.
    """
    while rest is not None:
        match part := rest.part:
            case Emit() | Boundary() | Constant(b""):
                trail = trail, part, b"", offset
            case Either(alternatives):
                if rest.alternatives is None:
                    rest.alternatives = [chain(parts, rest.rest) for parts in alternatives()]
                for alternative in rest.alternatives:
                    yield from _enter(alternative, trail, offset)
                return
            case Space():
                yield Parse(rest, b"", trail)
            case Fixed(b""):
                pass
            case _:
                break
        rest = rest.rest
    yield Parse(rest, b"", trail)


def _continue(rest: Rest, trail: Trail, data: bytes, control: bool, end: int) -> Iterator[Parse]:
    """Yield the parses that result from starting on the parts of `rest` and feeding them `data`,
    the bytes that the part before them has left over.
    """
    for parse in _enter(rest, trail, end - len(data)):
        yield from _consume(parse, data, control, end) if data else [parse]


def _consume(parse: Parse, data: bytes, control: bool, end: int) -> Iterator[Parse]:
    """Yield each parse that one `parse` can become by taking all of `data`."""
    link, written, trail, _ = parse
    if link is None:
        return
    part, rest = link.part, link.rest
    if isinstance(part, Fixed):
        size = len(part.text) - len(written)
        if len(data) < size and part.text.startswith(data, len(written)):
            yield Parse(link, written + data, trail)
        elif len(data) >= size and data.startswith(part.text[len(written) :]):
            if type(part) is Constant:
                trail = trail, part, part.text, end - len(data) + size
            yield from _continue(rest, trail, data[size:], control, end)
    elif isinstance(part, Bare):
        bare = bare_of(parse)
        # The start of its closing may also be more of the string, unless it is a control token.
        for cut in bare.cuts(data):
            if not (control and cut):
                ended = trail, part, written + data[:cut], end - len(data) + cut
                yield from _continue(rest, ended, data[cut:], control, end)
        if not control and (moved := bare.after(data)):
            yield Parse(link, written + data, trail, moved)
    elif isinstance(part, Space | Id):
        taken = (_BLANK if isinstance(part, Space) else _ID).match(data)[0]  # type: ignore[index]
        if taken and len(written + taken) <= part.most:
            if taken == data:
                yield Parse(link, written + data, trail)
            # One gap after another would add up to a longer run of whitespace.
            after = _continue(rest, trail, data[len(taken) :], control, end)
            yield from (it for it in after if taken != data or not is_at(it, Space))
    elif isinstance(part, Json) and not control:
        before = parse.matcher or part.format.matcher()
        for cut in range(len(data), 0, -1):
            if matcher := before.after(data[:cut]):
                text = written + data[:cut]
                if cut == len(data):
                    yield Parse(link, text, trail, matcher)
                if matcher.complete:
                    with_value = trail, part, text, end - len(data) + cut
                    yield from _continue(rest, with_value, data[cut:], False, end)
                return


def _distinct(parses: Iterable[Parse]) -> Parses:
    """Keep only the first of any parses that would accept the same text from here on."""
    firsts: dict[object, Parse] = {}
    for parse in parses:
        link = parse.rest
        firsts.setdefault(link and (link.part, link.rest, parse.written), parse)
    return tuple(firsts.values())
