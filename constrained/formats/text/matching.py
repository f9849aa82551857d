"""A compiled plain-text format, and its `Matcher`."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...caching import Cache, charge
from ...checkpoints import checkpoint
from ...errors import FormatError
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..guidance import GuidanceGrammar
from ..matcher import Matcher, ValueSpan
from .machine import ByteMachine, Position
from .routes import Routes

# Longer forced text is handed out in pieces.
_MAX_FORCED = 256


class Engine(Protocol):
    """A library that computes the masks of one format: outlines-core or llguidance."""

    def masker(self) -> Callable[[bytes], Mask]:
        """Return a function for one reply, which maps its text to the tokens that may follow."""


class GuidanceEngine:
    """An `Engine` that has llguidance run a Lark grammar."""

    def __init__(self, vocabulary: Vocabulary, lark: str):
        self._grammar = GuidanceGrammar(vocabulary, lark)

    def masker(self) -> Callable[[bytes], Mask]:
        """Return a function that maps a text to its mask, with its own llguidance parser."""
        return self._grammar.masker()


class _Costs(NamedTuple):
    """The tokens of the ending after each allowed token, in the order of their ids, and the highest
    of them.
    """

    each: NDArray[np.float32]
    worst: float


class TextFormat:
    """A compiled plain-text format.

    Threads share it, with the masks and costs of the positions visited.
    """

    def __init__(self, name: str, machine: ByteMachine, engine: Engine, vocabulary: Vocabulary):
        self.machine = machine
        self.engine = engine
        self.routes = Routes(machine, vocabulary)
        self.masks: Cache[Position, Mask] = Cache()
        self.costs: Cache[Position, _Costs] = Cache()
        self.worst: Cache[Position, float] = Cache()
        self.forced: Cache[Position, bytes] = Cache()
        self.name = name
        if self.routes.best(machine.start).text is None:
            raise FormatError(f"no text that this vocabulary can spell matches the {name}")

    def matcher(self) -> TextMatcher:
        """Return the matcher at the start of a new reply."""
        return TextMatcher(self, self.engine.masker(), self.machine.start, None)

    def parse(self, text: str) -> str:
        """Return `text` if the format accepts it, or raise a ValueError that says
        where it fails.
        """
        data = text.encode(errors="surrogatepass")
        path = [self.machine.start, *self.machine.walk(self.machine.start, data)]
        if len(path) <= len(data):
            at = len(data[: len(path) - 1].decode(errors="ignore"))
            raise ValueError(f"the {self.name} does not allow {text[at]!r} at position {at}")
        if not self.machine.accepts(path[-1]):
            raise ValueError(f"the text ends before it matches the {self.name}")
        return text


class TextMatcher(Matcher):
    """The `Matcher` of a plain-text format.

    Its `text` is a list of pieces, linked from the last one back, since only a mask that is not
    cached needs the whole.
    """

    __slots__ = ("_format", "_masker", "_position", "_text", "complete")

    def __init__(
        self, format: TextFormat, masker: Callable[[bytes], Mask], position: Position, text: Any
    ):
        self._format, self._masker, self._position, self._text = format, masker, position, text
        self.complete = format.machine.accepts(position)

    def after(self, data: bytes) -> TextMatcher | None:
        """Return the matcher after `data`, or None if the format does not allow it."""
        path = [self._position, *self._format.machine.walk(self._position, data)]
        if len(path) <= len(data):
            return None
        return TextMatcher(self._format, self._masker, path[-1], (self._text, data))

    def mask(self) -> Mask:
        """Return the tokens that may come next. The result is cached by position."""
        return self._format.masks.fetch(self._position, self._compute_mask)

    def forced(self) -> bytes:
        """Return the bytes that every continuation starts with."""
        return self._format.forced.fetch(self._position, self._compute_forced)

    def ending(self) -> bytes | None:
        """Return the shortest known bytes that complete the text and that can be spelled."""
        return self._format.routes.best(self._position).text

    def has_room(self, room: float) -> bool:
        """Tell whether an ending is sure to fit in `room` tokens, whatever is written next."""
        return not self._format.routes.gaps and self._format.machine.longest_ending <= room

    def fitting(self, room: int) -> Mask | None:
        """Return the tokens after which an ending fits in `room` tokens, or None for all."""
        if self.has_room(room):
            return None
        if self._format.worst.fetch(self._position, lambda: self._costs().worst) <= room:
            return None
        mask = self.mask()
        return mask.minus(mask.allowed()[self._costs().each > room])

    def escape(self, repeated: bytes) -> bytes | None:
        """Return the bytes that complete the text, if `repeated` could go on for ever.

        The result is None if the format itself limits the repetition.
        """
        machine = self._format.machine
        *earlier, position = self._position, *machine.walk(self._position, repeated)
        if not earlier:
            return None
        # A repetition is free if it comes back to where it was, or nests ever deeper.
        samples = earlier[0], earlier[len(earlier) // 2], position
        lengths = [len(machine.ending(sample) or b"") for sample in samples]
        free = position in earlier or lengths[0] < lengths[1] < lengths[2]
        return self._format.routes.best(position).text if free else None

    def value_spans(self, text: bytes) -> list[ValueSpan]:
        """Return the whole answer as its one value."""
        return [ValueSpan("", 0, len(text), "word" if self._format.name == "Choice" else "text")]

    def _compute_mask(self) -> Mask:
        """Have llguidance or outlines-core compute the tokens that may follow the text so far.

        Tokens after which this vocabulary cannot spell any ending are removed.
        """
        pieces, link = [], self._text
        while link is not None:
            link, piece = link
            pieces.append(piece)
        mask = self._masker(b"".join(reversed(pieces)))
        if not self._format.routes.gaps:
            return mask
        tokens = mask.allowed()
        return mask.minus(tokens[self._format.routes.costs(self._position, tokens) == math.inf])

    def _costs(self) -> _Costs:
        """Return how many tokens the ending takes after each allowed token, and their maximum."""

        def compute() -> _Costs:
            """Count the tokens of the ending that would follow each allowed token."""
            each = self._format.routes.costs(self._position, self.mask().allowed())
            charge(each.nbytes)
            return _Costs(each, float(each.max(initial=0)))

        return self._format.costs.fetch(self._position, compute)

    def _compute_forced(self) -> bytes:
        """Follow the machine for as long as only one byte is legal, and return those bytes."""
        machine, position, forced = self._format.machine, self._position, bytearray()
        while len(forced) < _MAX_FORCED and not machine.accepts(position):
            checkpoint()
            moves = ((byte, machine.step(position, byte)) for byte in range(256))
            legal = list(islice(((b, target) for b, target in moves if target is not None), 2))
            if len(legal) != 1:
                break
            byte, position = legal[0]
            forced.append(byte)
        return bytes(forced)
