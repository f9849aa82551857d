"""Finding the tokens that may come next in a call."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...caching import Cache
from ...masks import Ids, Mask
from ...profiles.scanner import WHITESPACE
from ...vocabulary import Vocabulary, marked_spelling, unions
from ..json.trie import Branch
from ..matcher import Matcher
from .parsing import Parse, Parses, advance, bare_of, ending_of, enter, is_at
from .parts import Bare, Fixed, Json, Rest, Space

_ENDS_VALUE = re.compile(rb'[\]}"0-9el](?=[\s,:)\]}<`]|$)')
_OUTSIDE_STRINGS = re.compile(rb"[][{},:\s\w.+-]*")

_Found = Mask | int | tuple[Parse, bytes]
"""What a walk finds: a mask, one token, or a bare string and the token prefix that led into it."""


class _TokenTables:
    """What call masks need of a vocabulary. Get it with `vocabulary.table(_TokenTables)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._known: Cache[Hashable, Any] = Cache()
        self._leaving: list[tuple[int, bytes, bytes]] = []
        for token, data in enumerate(vocabulary.tokens):
            is_word = data.strip().isalnum() or token in vocabulary.special_ids
            for end in () if is_word else _ENDS_VALUE.finditer(data):
                start, rest = data[: end.end()], data[end.end() :]
                if rest and _OUTSIDE_STRINGS.fullmatch(start.rpartition(b'"')[2]):
                    self._leaving.append((token, start, rest))

    def leaving(self, last: bytes) -> dict[bytes, list[tuple[int, bytes]]]:
        """Return the tokens that may end a JSON value with the byte `last`, and then go on.

        They are grouped by the bytes after the value. Each comes with its bytes inside the value.
        """

        def find() -> dict[bytes, list[tuple[int, bytes]]]:
            """Collect the tokens in which a value may end with `last`, by the bytes that follow."""
            found = defaultdict(list)
            for token, start, rest in self._leaving:
                if start.endswith(last):
                    found[rest].append((token, start))
            return found

        leaving: dict[bytes, list[tuple[int, bytes]]] = self._known.fetch(("leaving", last), find)
        return leaving

    def gaps(self, start: bytes, room: int) -> tuple[Mask, dict[int, list[bytes]]]:
        """Return the tokens that consist of `start` and then up to `room` bytes of whitespace.

        The second result holds the token prefixes that go on past such whitespace by one other
        byte, keyed by that byte.
        """

        def find() -> tuple[Mask, dict[int, list[bytes]]]:
            """Extend `start` by one byte of whitespace at a time, and collect both results."""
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
        """Return each prefix of a token that is `start` and one more byte."""

        def find() -> list[bytes]:
            """Cut each token that begins with `start` one byte after it, and sort the results."""
            if not start:
                return [bytes([byte]) for byte in range(256)]
            tokens = (self._vocabulary.tokens[i] for i in self._vocabulary.starting_with(start))
            return sorted({data[: len(start) + 1] for data in tokens} - {start})

        following: list[bytes] = self._known.fetch(start, find)
        return following


class CallMasks:
    """Builds the masks of one request's calls.

    Inside a value, that value's own matcher gives the mask. Fixed text is walked beside the
    tokens' prefixes, and a token that crosses from one part to the next is tried by itself.
    """

    def __init__(self, vocabulary: Vocabulary, most_added: Callable[[], float]):
        self.most_added = most_added
        """Gives a bound on the tokens that any one token can add to the ending of a call."""
        self._vocabulary = vocabulary
        self._tokens = vocabulary.table(_TokenTables)
        self._unions = vocabulary.table(unions)
        self._known: Cache[Hashable, Any] = Cache()

    def mask(self, parses: Parses) -> Mask:
        """Return the tokens that any of `parses` can take next.

        It is cached, so parses at the same points of the grammar get the same object.
        """
        places = tuple(map(_mask_key, parses))
        mask: Mask = self._known.fetch(places, lambda: self.fitting(parses, math.inf))
        return mask

    def fitting(self, parses: Parses, left: float) -> Mask:
        """Return the next tokens with which the calls and an end token fit in `left` tokens."""
        allowed: list[Mask | int] = []
        tried: set[int] = set()
        literal = []
        for parse in parses:
            part = parse.rest and parse.rest.part
            if isinstance(part, Json):
                tried.update(self._add_json(part, parse, left, allowed))
            elif isinstance(part, Bare):
                allowed.append(self._bare_mask(parse, b"", left))
                tried.update(bare_of(parse).ungrouped)
            elif part is not None:
                literal.append(parse)
        for found in self._walk_literals(tuple(literal), b""):
            if isinstance(found, tuple):
                allowed.append(self._bare_mask(*found, left))
            elif left < math.inf or (type(found) is int and found in self._vocabulary.special_ids):
                tried.update(found.allowed().tolist() if isinstance(found, Mask) else [found])
            else:
                allowed.append(found)
        refused: list[int] = []
        for token in sorted(tried):
            (allowed if self.fits(self._after(parses, token), left - 1) else refused).append(token)
        return self._unions[tuple(allowed), tuple(refused)]

    def _after(self, parses: Parses, token: int) -> Parses:
        """Return the parses after `token`. There are none if it may not come."""
        control = token in self._vocabulary.special_ids
        return advance(parses, self._vocabulary.tokens[token], control=control)

    def fits(self, parses: Parses, left: float) -> bool:
        """Return whether the calls can end in `left` tokens, the end token included."""
        if left == math.inf:
            return bool(parses)
        endings = (ending_of(parse.rest, parse.written, parse.matcher) for parse in parses)
        return any(self._cost(ending, left) < left for ending in endings)

    def _cost(self, ending: bytes | None, enough: float = 0) -> float:
        """Return how many tokens spell `ending`, or a quick bound if that is below `enough`."""
        if ending is not None and len(ending) < enough and self._vocabulary.spells_every_byte:
            return len(ending)
        if ending is None:
            return math.inf
        return (len(marked_spelling(self._vocabulary, ending)) or math.inf) if ending else 0

    def _walk_literals(self, parses: Parses, start: bytes) -> Iterator[_Found]:
        """Yield the valid tokens that begin with the prefix `start`, by following their bytes one
        at a time through the call's fixed text and whitespace.

        `parses` are those after `start`. The results are ids and masks. Where a prefix reaches a
        bare string, the parse and that prefix are yielded instead, for the caller to expand.
        """
        yield from _entering_bare(parses, start)
        parses = tuple(it for it in parses if not is_at(it, Bare))
        firsts = _next_bytes(parses)
        longer = self._tokens.following(start) if parses else []
        # Hundreds of tokens are whitespace, and where only a gap can take it, they act alike.
        rooms = [
            link.part.most - len(written)
            for link, written, _, _ in parses
            if link is not None and isinstance(link.part, Space)
        ]
        if rooms and firsts is not None and firsts.isdisjoint(WHITESPACE):
            blank, exits = self._tokens.gaps(start, max(rooms))
            yield blank
            yield from _entering_bare(advance(parses, b" "), start + b" ")
            longer = [*longer, *(it for byte in firsts for it in exits.get(byte, ()))]
        elif rooms:
            firsts = None
        for each in longer:
            if firsts is not None and each[-1] not in firsts:
                continue
            if after := advance(parses, each[len(start) :]):
                yield from self._vocabulary.ids_of(each)
                yield from self._walk_literals(after, each)

    def _room_for_value(self, rest: Rest, left: float) -> float:
        """Return how many of the `left` tokens remain for finishing the current value.

        The next token, the end token and the ending of `rest`, the parts after the value, are set
        aside first.
        """
        return left if left == math.inf else left - 2 - self._cost(ending_of(rest), left / 8)

    def _add_json(
        self, part: Json, parse: Parse, left: float, allowed: list[Mask | int]
    ) -> Iterator[int]:
        """Add to `allowed` the tokens that stay inside the JSON value at `parse`, and with which
        the calls can end in `left` tokens.

        Tokens that finish the value and go on past it are added too if `left` is infinite.
        Otherwise they are yielded, for the caller to check against the cap.
        """
        assert parse.rest is not None
        rest, matcher = parse.rest.rest, parse.matcher or part.format.matcher()
        if (room := self._room_for_value(rest, left)) >= 0:
            fitting = None if room == math.inf else matcher.fitting(int(room))
            allowed.append(fitting or matcher.mask())
        if left < math.inf:
            yield from self._leaving_json(part, rest, matcher, parse.written)
        else:
            allowed += self._leaving_json(part, rest, matcher, parse.written)

    def _bare_mask(self, parse: Parse, start: bytes, left: float) -> Mask:
        """Return the tokens that begin with the bytes `start` and then continue or close the bare
        string at `parse`, such that the calls can still end in `left` tokens.
        """
        assert parse.rest is not None
        rest, matcher = parse.rest.rest, bare_of(parse)

        def through(parses: Parses, branch: Branch) -> Iterator[Mask]:
            """Yield the tokens of `branch` whose remaining bytes `parses` accept, and after which
            the calls can end in time.
            """
            if branch.has_here and self.fits(parses, left - 1):
                yield branch.here
            for byte, child in branch.children.items():
                if after := advance(parses, bytes([byte])):
                    yield from through(after, child)

        def closing(branch: Branch) -> Mask:
            """Return the tokens of `branch` that go on validly from the closing delimiter."""
            return self._unions[tuple(through(enter(rest), branch)), ()]

        closers = (
            self._known.fetch((rest, it, left), partial(closing, it))
            for it in matcher.closers(start)
        )
        inside = matcher.inside(start, self._room_for_value(rest, left))
        return self._unions[(inside, *closers), matcher.barred]

    def _leaving_json(
        self, part: Json, rest: Rest, matcher: Matcher, written: bytes
    ) -> Iterator[int]:
        """Yield the tokens that finish the JSON value at `matcher`, and go on into `rest`."""
        first = written[:1] or bytes(_first_bytes(part))
        last = {b"{": b"}", b"[": b"]", b'"': b'"'}.get(first, b"")

        def find() -> tuple[list[tuple[bytes, list[int]]], Ids]:
            """Return the tokens whose bytes after the value are valid in `rest`, grouped by their
            bytes inside the value.

            The second result holds, for each group, the longest ordinary token that those bytes
            begin with, or -1.
            """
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


def _mask_key(parse: Parse) -> Hashable:
    """Return a key that is equal for parses which allow the same tokens."""
    link, written, _, matcher = parse
    return link, len(written) if link and isinstance(link.part, Space) else matcher or written


def _entering_bare(parses: Parses, start: bytes) -> Iterator[_Found]:
    """Yield each parse that stands at the start of a bare string, with the prefix `start`."""
    return ((it, start) for it in parses if is_at(it, Bare) and not it.written)


def _next_bytes(parses: Parses) -> set[int] | None:
    """Return the bytes with which `parses` may go on, looking past optional whitespace and ignoring
    bare strings.

    The result is None if they cannot be listed cheaply, as inside a JSON value or an id.
    """
    found: set[int] = set()
    for link, written, _, matcher in parses:
        if link is None or isinstance(link.part, Bare):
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
    """Return the bytes with which the JSON value of `part` may start."""
    start = part.format.matcher()
    firsts: set[int] = part.format.derived.fetch(
        "first bytes", lambda: {byte for byte in b'"[{-0123456789tfn' if start.after(bytes([byte]))}
    )
    return firsts
