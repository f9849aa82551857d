"""Following a call's bytes through its parts, in every way that they can be read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from os.path import commonprefix
from typing import NamedTuple, TypeAlias

from ..matcher import Matcher
from .bare import BareMatcher
from .parts import Bare, Either, Fixed, Id, Json, Link, Means, Rest, Space, chain

_ID = re.compile(rb"[\w-]*")
_BLANK = re.compile(rb"[ \t\r\n]*")

Meaning: TypeAlias = "tuple[Meaning, str] | None"

END = "\0"
"""Follows the meaning of each call, which is `[name, arguments]` in JSON."""


class Reading(NamedTuple):
    """One way to read the text so far: `written` is in the first part of `rest`."""

    rest: Rest
    written: bytes = b""
    meaning: Meaning = None
    """The calls so far as JSON, in pieces from the last back."""
    matcher: Matcher | None = None
    """After `written`, in a part that is a value."""

    @property
    def calls(self) -> int:
        """How many are whole."""
        return meaning_of(self).count(END)


Readings: TypeAlias = tuple[Reading, ...]
"""Immutable, with the likelier first. Empty once the text is no call."""


def enter(rest: Rest) -> Readings:
    """Before anything of `rest` is written."""
    return _distinct(_enter(rest, None))


def advance(readings: Readings, data: bytes, *, control: bool = False) -> Readings:
    """After `data`. A `control` token may spell a marker, but is no part of a value."""
    found = [after for one in readings for after in _read(one, data, control)]
    return _distinct(found) if len(found) > 1 else tuple(found)


def least_ending(readings: Readings) -> bytes | None:
    """Few bytes, if not the fewest, that complete the calls."""
    endings = (ending_of(reading.rest, reading.written, reading.matcher) for reading in readings)
    return min((ending for ending in endings if ending is not None), key=len, default=None)


def ending_of(rest: Rest, written: bytes = b"", matcher: Matcher | None = None) -> bytes | None:
    """`least_ending`, where `written` is in the first part of `rest`."""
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
            case Either(ways):
                way = next(iter(ways()), None)
                piece, rest = (None, None) if way is None else (b"", chain(way, rest))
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


def _enter(rest: Rest, meaning: Meaning) -> Iterator[Reading]:
    """The readings at the start of `rest`, each at a part that takes bytes, or at the end."""
    while rest is not None:
        match rest.part:
            case Means(text):
                meaning = meaning, text
            case Either(ways):
                if rest.ways is None:
                    rest.ways = [chain(way, rest.rest) for way in ways()]
                for way in rest.ways:
                    yield from _enter(way, meaning)
                return
            case Space():
                yield Reading(rest, b"", meaning)
            case Fixed(b""):
                pass
            case _:
                break
        rest = rest.rest
    yield Reading(rest, b"", meaning)


def _go_on(rest: Rest, meaning: Meaning, data: bytes, control: bool) -> Iterator[Reading]:
    for reading in _enter(rest, meaning):
        yield from _read(reading, data, control) if data else [reading]


def _read(reading: Reading, data: bytes, control: bool) -> Iterator[Reading]:
    link, written, meaning, _ = reading
    if link is None:
        return
    part, rest = link.part, link.rest
    if isinstance(part, Fixed):
        size = len(part.text) - len(written)
        if len(data) < size and part.text.startswith(data, len(written)):
            yield Reading(link, written + data, meaning)
        elif len(data) >= size and data.startswith(part.text[len(written) :]):
            yield from _go_on(rest, meaning, data[size:], control)
    elif isinstance(part, Bare):
        yield from _read_bare(reading, data, control)
    elif isinstance(part, Space | Id):
        taken = (_BLANK if isinstance(part, Space) else _ID).match(data)[0]  # type: ignore[index]
        if taken and len(written + taken) <= part.most:
            if taken == data:
                yield Reading(link, written + data, meaning)
            # One gap after another would add up to a longer run of whitespace.
            after = _go_on(rest, meaning, data[len(taken) :], control)
            yield from (r for r in after if taken != data or not _is_at_space(r))
    elif isinstance(part, Json) and not control:
        before = reading.matcher or part.format.matcher()
        for cut in range(len(data), 0, -1):
            if matcher := before.after(data[:cut]):
                text = written + data[:cut]
                if cut == len(data):
                    yield Reading(link, text, meaning, matcher)
                if matcher.complete:
                    yield from _go_on(rest, (meaning, text.decode()), data[cut:], False)
                return


def bare_of(reading: Reading) -> BareMatcher:
    """Of a reading that is at a bare string."""
    assert reading.rest is not None
    assert isinstance(reading.rest.part, Bare)
    matcher = reading.matcher
    return matcher if isinstance(matcher, BareMatcher) else reading.rest.part.start


def _read_bare(reading: Reading, data: bytes, control: bool) -> Iterator[Reading]:
    link, written, meaning, _ = reading
    assert link is not None
    matcher = bare_of(reading)
    # The start of its closing may also be more of the string, unless it is a control token.
    for cut in matcher.cuts(data):
        if not (control and cut):
            value = matcher.as_json(written + data[:cut])
            yield from _go_on(link.rest, (meaning, value), data[cut:], control)
    if not control and (moved := matcher.after(data)):
        yield Reading(link, written + data, meaning, moved)


def forced_text(readings: Readings) -> bytes:
    """The bytes that every continuation starts with, as far as the current parts tell."""
    texts = []
    for link, written, _, matcher in readings:
        if link is not None and isinstance(link.part, Fixed):
            texts.append(link.part.text[len(written) :])
        else:
            texts.append(matcher.forced() if matcher else b"")
    return commonprefix(texts) or b""  # noqa: RUF071 (they are no paths)


def is_layout(readings: Readings) -> bool:
    """Whether whitespace here would be no part of a value."""
    if any(reading.matcher and reading.matcher.in_layout for reading in readings):
        return True
    in_value = (r.rest and isinstance(r.rest.part, Bare | Json) and r.written for r in readings)
    return any(map(_is_at_space, readings)) and not any(in_value)


def meaning_of(reading: Reading) -> str:
    pieces, link = [], reading.meaning
    while link is not None:
        link, piece = link
        pieces.append(piece)
    return "".join(reversed(pieces))


def settled_meaning(readings: Readings) -> str:
    """Return the start of the calls' JSON on which all readings agree, open values included."""
    texts = []
    for reading in readings:
        value = ""
        if isinstance(reading.matcher, BareMatcher):
            value = reading.matcher.as_json(reading.written, final=False)[:-1]
        elif reading.matcher is not None:
            value = reading.written.decode(errors="ignore")
        elif reading.rest is not None and isinstance(reading.rest.part, Bare):
            value = '"'
        texts.append(meaning_of(reading) + value)
    return commonprefix(texts)  # noqa: RUF071 (they are no paths)


def _is_at_space(reading: Reading) -> bool:
    return reading.rest is not None and isinstance(reading.rest.part, Space)


def _distinct(readings: Iterable[Reading]) -> Readings:
    """Of readings that have the same future, the first."""
    firsts: dict[object, Reading] = {}
    for reading in readings:
        link = reading.rest
        firsts.setdefault(link and (link.part, link.rest, reading.written), reading)
    return tuple(firsts.values())
