"""The tokens that may come next in a call."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from ...caching import Cache
from ...masks import Ids, Mask
from ...profiles.scanner import WHITESPACE
from ...vocabulary import Vocabulary, marked_spelling, unions
from ..matcher import Matcher
from .parts import Bare, Fixed, Json, Rest, Space
from .reading import Reading, Readings, advance, as_json, ending_of, enter, least_ending

_ENDS_VALUE = re.compile(rb'[\]}"0-9el](?=[\s,:)\]}<`]|$)')
_OUTSIDE_STRINGS = re.compile(rb"[][{},:\s\w.+-]*")
_ESCAPED_IN_JSON = re.compile(rb'["\\\x00-\x1f\x7f]')


class _Tokens:
    """What calls need to know of a vocabulary. Get it with `vocabulary.table(_Tokens)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._known: Cache[Hashable, Any] = Cache()
        self._leaving: list[tuple[int, bytes, bytes]] = []
        self.closing: list[int] = []
        """The ordinary tokens that start inside a character."""
        text, opening, escaped = [], [], []
        for token, data in enumerate(vocabulary.tokens):
            if not data or token in vocabulary.special_ids:
                continue
            is_text = data.decode(errors="ignore").encode() == data
            text += [token] * is_text
            opening += [token] * (is_text or as_json(Bare(None, b""), data) is not None)
            self.closing += [token] if 0x80 <= data[0] < 0xC0 else []
            escaped += [token] if _ESCAPED_IN_JSON.search(data) else []
            for end in () if data.strip().isalnum() else _ENDS_VALUE.finditer(data):
                start, rest = data[: end.end()], data[end.end() :]
                if rest and _OUTSIDE_STRINGS.fullmatch(start.rpartition(b'"')[2]):
                    self._leaving.append((token, start, rest))
        self.text = Mask.allowing(len(vocabulary), text)
        """Those that are whole characters."""
        self.opening = Mask.allowing(len(vocabulary), opening)
        """Those, and the ones that stop inside their last character."""
        self.escaped = Mask.allowing(len(vocabulary), escaped)
        """Those that mean one thing in a JSON string, and another in a bare one."""

    def leaving(self, last: bytes) -> dict[bytes, list[tuple[int, bytes]]]:
        """By what follows it, each token that may end a JSON value with `last`, and its start."""

        def find() -> dict[bytes, list[tuple[int, bytes]]]:
            found = defaultdict(list)
            for token, start, rest in self._leaving:
                if start.endswith(last):
                    found[rest].append((token, start))
            return found

        leaving: dict[bytes, list[tuple[int, bytes]]] = self._known.fetch(("leaving", last), find)
        return leaving

    def gaps(self, start: bytes, room: int) -> tuple[Mask, dict[int, list[bytes]]]:
        """The tokens that add only whitespace to `start`, up to `room` bytes of it. Then by the
        byte that follows such a gap, the starts of the tokens that go on.
        """

        def find() -> tuple[Mask, dict[int, list[bytes]]]:
            blank, exits, starts = list[int](), defaultdict[int, list[bytes]](list), [start]
            for known in starts:
                for longer in self.following(known):
                    if longer[-1] not in WHITESPACE:
                        exits[longer[-1]] += [longer] * (known != start)
                    elif len(longer) - len(start) <= room:
                        starts.append(longer)
                        blank += self._vocabulary.ids_of(longer)
            return Mask.allowing(len(self._vocabulary), blank), exits

        gaps: tuple[Mask, dict[int, list[bytes]]] = self._known.fetch((start, room), find)
        return gaps

    def following(self, start: bytes) -> list[bytes]:
        """Each start of a token that is one byte longer than `start`."""

        def find() -> list[bytes]:
            if not start:
                return [bytes([byte]) for byte in range(256)]
            tokens = (self._vocabulary.tokens[i] for i in self._vocabulary.starting_with(start))
            return sorted({data[: len(start) + 1] for data in tokens} - {start})

        following: list[bytes] = self._known.fetch(start, find)
        return following


class CallMasks:
    """A value's own matcher masks its inside. Each token that crosses a part's edge is tried."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(_Tokens)
        self._unions = vocabulary.table(unions)
        self._known: Cache[Hashable, Any] = Cache()

    def mask(self, readings: Readings, left: float = math.inf) -> Mask:
        """The tokens after which the calls can end in `left`, or else the first of an ending."""
        if left < math.inf:
            if len(fitting := self._mask(readings, left)):
                return fitting
            if ending := marked_spelling(self._vocabulary, least_ending(readings) or b""):
                return Mask.allowing(len(self._vocabulary), ending[:1])
        places = tuple(map(_place, readings))
        mask: Mask = self._known.fetch(places, lambda: self._mask(readings, math.inf))
        return mask

    def _mask(self, readings: Readings, left: float) -> Mask:
        allowed: list[Mask | int] = []
        tried: set[int] = set()
        literal = []
        for reading in readings:
            part = reading.rest and reading.rest.part
            if part is None:
                allowed += self._vocabulary.eos_ids
            elif isinstance(part, Json | Bare):
                tried.update(self._add_value(part, reading, left, allowed))
            else:
                literal.append(reading)
        for found in self._spelling(tuple(literal), b""):
            if left < math.inf or (type(found) is int and found in self._vocabulary.special_ids):
                tried.update(found.ids.tolist() if isinstance(found, Mask) else [found])
            else:
                allowed.append(found)
        refused: list[int] = []
        for token in sorted(tried):
            (allowed if self.fits(self.after(readings, token), left - 1) else refused).append(token)
        return self._unions[tuple(allowed), tuple(refused)]

    def after(self, readings: Readings, token: int) -> Readings:
        control = token in self._vocabulary.special_ids
        return advance(readings, self._vocabulary.tokens[token], control=control)

    def fits(self, readings: Readings, left: float) -> bool:
        """Whether the calls can end in `left` tokens, the end token included."""
        if left == math.inf:
            return bool(readings)
        endings = (
            ending_of(reading.rest, reading.written, reading.matcher) for reading in readings
        )
        return any(self._cost(ending, left) < left for ending in endings)

    def _cost(self, ending: bytes | None, enough: float = 0) -> float:
        """The tokens of `ending`, or a bound on them that is below `enough`."""
        if ending is not None and len(ending) < enough and self._vocabulary.spells_every_byte:
            return len(ending)
        if ending is None:
            return math.inf
        return (len(marked_spelling(self._vocabulary, ending)) or math.inf) if ending else 0

    def _spelling(self, readings: Readings, start: bytes) -> Iterator[Mask | int]:
        """The tokens that go on from `start`, which has led to `readings`."""
        firsts = _next_bytes(readings)
        longer = self._tokens.following(start) if readings else []
        # Hundreds of tokens are whitespace, and where only a gap can take it, they act alike.
        rooms = [
            link.part.most - len(written)
            for link, written, _, _ in readings
            if link is not None and isinstance(link.part, Space)
        ]
        if rooms and firsts is not None and firsts.isdisjoint(WHITESPACE):
            blank, exits = self._tokens.gaps(start, max(rooms))
            yield blank
            longer = [*longer, *(it for byte in firsts for it in exits.get(byte, ()))]
        elif rooms:
            firsts = None
        for each in longer:
            if firsts is not None and each[-1] not in firsts:
                continue
            if after := advance(readings, each[len(start) :]):
                yield from self._vocabulary.ids_of(each)
                yield from self._spelling(after, each)

    def _add_value(
        self, part: Json | Bare, reading: Reading, left: float, allowed: list[Mask | int]
    ) -> Iterator[int]:
        """Allow the tokens that are sure to be legal, and give those that have to be tried."""
        assert reading.rest is not None
        rest, written, room = reading.rest.rest, reading.written, math.inf
        if left < math.inf:
            after, closing = ending_of(rest), part.closing if isinstance(part, Bare) else b""
            room = left - 2 - self._cost(None if after is None else closing + after, left / 8)
        text = written if isinstance(part, Json) else as_json(part, written) or b""
        matcher = (reading.matcher or part.format.matcher().after(text)) if part.format else None
        if matcher is None:
            if text.decode(errors="ignore").encode() != text:
                yield from self._tokens.closing
            elif room >= 1:
                allowed.append(self._tokens.opening if room > 3 else self._tokens.text)
        elif room >= 0:
            fitting = None if room == math.inf else matcher.fitting(int(room))
            inside = matcher.capped(fitting or matcher.mask())
            is_json = isinstance(part, Json)
            allowed.append(inside if is_json else self._unions[(inside,), self._tokens.escaped])
        if isinstance(part, Bare):
            yield from self._at_edges(part, written)
        elif matcher is not None and left < math.inf:
            yield from self._leaving(part, rest, matcher, written)
        elif matcher is not None:
            allowed += self._leaving(part, rest, matcher, written)

    def _leaving(self, part: Json, rest: Rest, matcher: Matcher, written: bytes) -> Iterator[int]:
        """The tokens that end a JSON value and go on."""
        first = written[:1] or bytes(_first_bytes(part))
        last = {b"{": b"}", b"[": b"]", b'"': b'"'}.get(first, b"")

        def find() -> tuple[list[tuple[bytes, list[int]]], Ids]:
            after, starts = enter(rest), defaultdict(list)
            firsts = _next_bytes(after)
            for tail, tokens in self._tokens.leaving(last).items():
                is_hopeless = firsts is not None and not firsts.issuperset(tail.lstrip()[:1])
                for token, start in () if is_hopeless or not advance(after, tail) else tokens:
                    starts[start].append(token)
            ids = [(-1, *self._vocabulary.prefixes_of(start))[-1] for start in starts]
            ids = [-1 if token in self._vocabulary.special_ids else token for token in ids]
            return list(starts.items()), np.array(ids, dtype=np.intp)

        # The longest token with which a start begins has to be in the value's mask.
        starts, ids = self._known.fetch((rest, last), find)
        for start, tokens in compress(starts, matcher.mask().holds(ids) | (ids < 0)):
            if (ended := matcher.after(start)) is not None and ended.complete:
                yield from tokens

    def _at_edges(self, part: Bare, written: bytes) -> Iterator[int]:
        """The tokens that a bare string's mask is unsure of: escaped, or in its closing."""
        vocabulary, closing = self._vocabulary, part.closing
        yield from vocabulary.containing(closing)
        for held in range(len(closing)):
            if written.endswith(closing[:held]):
                yield from vocabulary.prefixes_of(closing[held:])
                yield from vocabulary.starting_with(closing[held:])
        if part.format is not None:
            escaped = self._tokens.escaped.ids.tolist()
            yield from (token for token in escaped if len(vocabulary.tokens[token]) < 4)


def _place(reading: Reading) -> Hashable:
    """Equal for readings that allow the same tokens."""
    link, written, _, matcher = reading
    part = link and link.part
    if isinstance(part, Space):
        return link, len(written)
    if isinstance(part, Bare) and part.format is None:
        last = written[-1:]
        is_plain = last and last.isascii() and last not in part.closing + b"\\"
        return link, None if is_plain and b"\\" not in written[-6:] else written
    return link, matcher or written


def _next_bytes(readings: Readings) -> set[int] | None:
    """The bytes that may come next, or after a gap. None if that is not known."""
    found: set[int] = set()
    for link, written, _, matcher in readings:
        if link is None:
            continue
        if isinstance(link.part, Space) and (later := _next_bytes(enter(link.rest))) is not None:
            found |= later
        elif isinstance(link.part, Fixed):
            found.add(link.part.text[len(written)])
        elif isinstance(link.part, Json) and matcher is None:
            found |= _first_bytes(link.part)
        else:
            return None
    return found


def _first_bytes(part: Json) -> set[int]:
    start = part.format.matcher()
    firsts: set[int] = part.format.derived.fetch(
        "first bytes", lambda: {byte for byte in b'"[{-0123456789tfn' if start.after(bytes([byte]))}
    )
    return firsts
