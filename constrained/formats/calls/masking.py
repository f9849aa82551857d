"""The tokens that may come next in a call."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from ...caching import Cache
from ...masks import Flags, Mask, as_ids
from ...profiles.scanner import WHITESPACE
from ...vocabulary import Vocabulary, marked_spelling
from ..matcher import Matcher
from .parts import Bare, Fixed, Json, Rest, Space
from .reading import Reading, Readings, advance, as_json, ending_of, enter, least_ending

_ENDS_VALUE = re.compile(rb'[\]}"0-9el](?=[\s,)\]}<`]|$)')
_ESCAPED_IN_JSON = re.compile(rb'["\\\x00-\x1f\x7f]')


class _Tokens:
    """What calls need to know of a vocabulary. Get it with `vocabulary.table(_Tokens)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._following: Cache[bytes, list[bytes]] = Cache()
        self.text = np.zeros(len(vocabulary), dtype=np.bool_)
        """The ordinary tokens that are whole characters."""
        self.opening = self.text.copy()
        """Those, and the ones that stop inside their last character."""
        self.closing: list[int] = []
        """Those that start inside a character."""
        escaped = []
        self.leaving: dict[bytes, list[tuple[int, bytes]]] = {}
        """By what follows it, each token that may end a JSON value, and its start up to there."""
        for token, data in enumerate(vocabulary.tokens):
            if not data or token in vocabulary.special_ids:
                continue
            self.text[token] = data.decode(errors="ignore").encode() == data
            self.opening[token] = self.text[token] or as_json(Bare(None, b""), data) is not None
            self.closing += [token] if 0x80 <= data[0] < 0xC0 else []
            escaped += [token] if _ESCAPED_IN_JSON.search(data) else []
            for end in () if data.strip().isalnum() else _ENDS_VALUE.finditer(data):
                if rest := data[end.end() :]:
                    self.leaving.setdefault(rest, []).append((token, data[: end.end()]))
        self.escaped = as_ids(escaped)
        """Those that mean one thing in a JSON string, and another in a bare one."""

    def following(self, start: bytes) -> list[bytes]:
        """Each start of a token that is one byte longer than `start`."""

        def find() -> list[bytes]:
            if not start:
                return [bytes([byte]) for byte in range(256)]
            tokens = (self._vocabulary.tokens[i] for i in self._vocabulary.starting_with(start))
            return sorted({data[: len(start) + 1] for data in tokens} - {start})

        return self._following.fetch(start, find)


class CallMasks:
    """A value's own matcher masks its inside. Each token that crosses a part's edge is tried."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(_Tokens)
        self._known: Cache[Hashable, Any] = Cache()

    def mask(self, readings: Readings) -> Mask:
        """What the calls allow, however long they take."""
        places = tuple(map(_place, readings))
        mask: Mask | None = self._known.get(places)
        if mask is None and len(readings) == 1 and (matcher := readings[0].matcher):
            mask = self._known.put(places, self._in_json(readings[0], matcher))
        return mask or self._known.put(places, self.masks(readings, math.inf)[0])

    def masks(self, readings: Readings, left: float) -> tuple[Mask, Mask]:
        """What the calls allow, and the part of that after which they end in `left` tokens."""
        vocabulary = self._vocabulary
        wide = np.zeros(len(vocabulary), dtype=np.bool_)
        fitting = wide.copy()
        tried: set[int] = set()
        literal = []
        for reading in readings:
            part = reading.rest and reading.rest.part
            if part is None:
                wide[list(vocabulary.eos_ids)] = fitting[list(vocabulary.eos_ids)] = True
            elif isinstance(part, Json | Bare):
                tried.update(self._add_value(part, reading, left, wide, fitting))
            else:
                literal.append(reading)
        tried.update(self._spelling(tuple(literal), b""))
        for token in tried:
            after = self.after(readings, token)
            wide[token], fitting[token] = bool(after), self.fits(after, left - 1)
        if not fitting.any():
            ending = marked_spelling(vocabulary, least_ending(readings) or b"")
            fitting = wide if not ending else Mask.allowing(len(wide), ending[:1]).flags()
        return Mask.from_flags(wide), Mask.from_flags(fitting)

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

    def _spelling(self, readings: Readings, start: bytes) -> Iterator[int]:
        """The tokens that go on from `start`, which has led to `readings`."""
        firsts = _next_bytes(readings)
        for longer in self._tokens.following(start) if readings else ():
            if firsts is not None and longer[-1] not in firsts:
                continue
            if after := advance(readings, longer[-1:]):
                yield from self._vocabulary.ids_of(longer)
                yield from self._spelling(after, longer)

    def _add_value(
        self, part: Json | Bare, reading: Reading, left: float, wide: Flags, fitting: Flags
    ) -> Iterator[int]:
        """Flag the tokens that stay inside the value, and give those that have to be tried."""
        assert reading.rest is not None
        rest, written = reading.rest.rest, reading.written
        closing = part.closing if isinstance(part, Bare) else b""
        after = ending_of(rest) if left < math.inf else b""
        room = left - 2 - self._cost(None if after is None else closing + after, left / 8)
        text = written if isinstance(part, Json) else as_json(part, written) or b""
        matcher = (reading.matcher or part.format.matcher().after(text)) if part.format else None
        if matcher is None:
            whole = text.decode(errors="ignore").encode() == text
            inside = self._tokens.opening & whole
            within = inside if room > 3 else inside & self._tokens.text & (room >= 1)
            yield from () if whole else self._tokens.closing
        else:
            inside = matcher.capped(matcher.mask()).flags()
            fit = None if abs(room) == math.inf else matcher.fitting(int(max(room, 0)))
            within = (inside if fit is None else inside & fit.flags()) & (room >= 0)
        if isinstance(part, Json):
            assert matcher is not None
            yield from self._leaving(rest, matcher, written)
        else:
            yield from self._at_edges(part, written)
            if matcher is not None:
                inside[self._tokens.escaped] = within[self._tokens.escaped] = False
        wide |= inside
        fitting |= within

    def _in_json(self, reading: Reading, matcher: Matcher) -> Mask:
        assert reading.rest is not None
        inside = matcher.capped(matcher.mask())
        leaving = tuple(self._leaving(reading.rest.rest, matcher, reading.written))
        mask: Mask = self._known.fetch((inside, leaving), lambda: inside.plus(leaving))
        return mask

    def _leaving(self, rest: Rest, matcher: Matcher, written: bytes) -> Iterator[int]:
        """The tokens that end a JSON value and go on."""
        last = {b"{": b"}", b"[": b"]", b'"': b'"'}.get(written[:1], b"")

        def find() -> dict[bytes, list[int]]:
            after, starts = enter(rest), dict[bytes, list[int]]()
            firsts = _next_bytes(after)
            for tail, tokens in self._tokens.leaving.items():
                if (firsts is None or tail[0] in firsts) and advance(after, tail):
                    for token, start in tokens:
                        if start.endswith(last):
                            starts.setdefault(start, []).append(token)
            return starts

        for start, tokens in self._known.fetch((rest, last), find).items():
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
            yield from (i for i in self._tokens.escaped.tolist() if len(vocabulary.tokens[i]) < 4)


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


def _next_bytes(readings: Readings) -> bytes | None:
    """The bytes that may come next, or None if a value or an id may."""
    found = b""
    for link, written, _, _ in readings:
        if link is not None and isinstance(link.part, Fixed):
            found += link.part.text[len(written) :][:1]
        elif link is not None and isinstance(link.part, Space):
            found += WHITESPACE
        elif link is not None:
            return None
    return found
