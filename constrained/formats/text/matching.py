"""A compiled text format, and a place in it."""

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
    def masker(self) -> Callable[[bytes], Mask]:
        """A function from a legal text to the tokens that may follow it, for one reply."""


class GuidanceEngine:
    def __init__(self, vocabulary: Vocabulary, lark: str):
        self._grammar = GuidanceGrammar(vocabulary, lark)

    def masker(self) -> Callable[[bytes], Mask]:
        return self._grammar.masker()


class _Costs(NamedTuple):
    """How many more tokens each allowed token needs to end, in the order of their ids."""

    each: NDArray[np.float32]
    worst: float


class TextFormat:
    """Threads share it, and with it the masks and costs of the positions that were visited."""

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
        return TextMatcher(self, self.engine.masker(), self.machine.start, None)

    def parse(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        path = [self.machine.start, *self.machine.walk(self.machine.start, data)]
        if len(path) <= len(data):
            at = len(data[: len(path) - 1].decode(errors="ignore"))
            raise ValueError(f"the {self.name} does not allow {text[at]!r} at position {at}")
        if not self.machine.accepts(path[-1]):
            raise ValueError(f"the text ends before it matches the {self.name}")
        return text


class TextMatcher(Matcher):
    """`text` is linked from its last piece back, as only a mask that is not cached needs it."""

    __slots__ = ("_format", "_masker", "_position", "_text", "complete")

    def __init__(
        self, format: TextFormat, masker: Callable[[bytes], Mask], position: Position, text: Any
    ):
        self._format, self._masker, self._position, self._text = format, masker, position, text
        self.complete = format.machine.accepts(position)

    def after(self, data: bytes) -> TextMatcher | None:
        path = [self._position, *self._format.machine.walk(self._position, data)]
        if len(path) <= len(data):
            return None
        return TextMatcher(self._format, self._masker, path[-1], (self._text, data))

    def mask(self) -> Mask:
        return self._format.masks.fetch(self._position, self._compute_mask)

    def forced(self) -> bytes:
        return self._format.forced.fetch(self._position, self._compute_forced)

    def ending(self) -> bytes | None:
        return self._format.routes.best(self._position).text

    def has_room(self, room: float) -> bool:
        return not self._format.routes.gaps and self._format.machine.longest_ending <= room

    def fitting(self, room: int) -> Mask | None:
        if self.has_room(room):
            return None
        if self._format.worst.fetch(self._position, lambda: self._costs().worst) <= room:
            return None
        mask = self.mask()
        return mask.minus(mask.allowed()[self._costs().each > room])

    def escape(self, repeated: bytes) -> bytes | None:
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
        return [ValueSpan("", 0, len(text), "word" if self._format.name == "Choice" else "text")]

    def _compute_mask(self) -> Mask:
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
        def compute() -> _Costs:
            each = self._format.routes.costs(self._position, self.mask().allowed())
            charge(each.nbytes)
            return _Costs(each, float(each.max(initial=0)))

        return self._format.costs.fetch(self._position, compute)

    def _compute_forced(self) -> bytes:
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
