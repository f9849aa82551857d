"""A compiled text format, and one generation's cursor in it."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...caching import Cache
from ...errors import FormatError
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..guidance import GuidanceGrammar
from .machine import ByteMachine, Position
from .routes import Routes

# Longer forced text is handed out in pieces.
_MAX_FORCED = 256


class Engine(Protocol):
    def masker(self) -> Callable[[bytes], Mask]:
        """One generation's function from a legal text to the tokens that may follow it."""


class GuidanceEngine:
    def __init__(self, vocabulary: Vocabulary, lark: str):
        self._grammar = GuidanceGrammar(vocabulary, lark)

    def masker(self) -> Callable[[bytes], Mask]:
        cursor = self._grammar.cursor()
        fed, starts = b"", list[int]()

        def mask(text: bytes) -> Mask:
            # Most masks are cached, so the cursor catches up only when one is not.
            nonlocal fed
            while not text.startswith(fed):
                cursor.pop(1)
                fed = fed[: starts.pop()]
            cursor.push(text[len(fed) :])
            starts.append(len(fed))
            fed = text
            return cursor.mask()

        return mask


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
        self.masks: Cache[Position, Mask] = Cache(256)
        self.costs: Cache[Position, _Costs] = Cache(16)
        self.worst: Cache[Position, float] = Cache(4096)
        self.forced: Cache[Position, bytes] = Cache(1024)
        self._name = name
        if self.routes.best(machine.start).text is None:
            raise FormatError(f"no text that this vocabulary can spell matches the {name}")

    def matcher(self) -> TextMatcher:
        return TextMatcher(self)

    def parse(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        path = [self.machine.start, *self.machine.walk(self.machine.start, data)]
        if len(path) <= len(data):
            at = len(data[: len(path) - 1].decode(errors="ignore"))
            raise ValueError(f"the {self._name} does not allow {text[at]!r} at position {at}")
        if not self.machine.accepts(path[-1]):
            raise ValueError(f"the text ends before it matches the {self._name}")
        return text


class TextMatcher:
    """See `Matcher` for the methods."""

    def __init__(self, format: TextFormat):
        self._format = format
        self._machine = format.machine
        self._masker = format.engine.masker()
        self._text = bytearray()
        self._path = [format.machine.start]  # The position before each byte, and after the last.
        self._starts: list[int] = []

    def push(self, data: bytes, token: int | None = None) -> bool:
        path = self._machine.walk(self._path[-1], data)
        if len(path) < len(data):
            return False
        self._starts.append(len(self._text))
        self._text += data
        self._path += path
        return True

    def pop(self, count: int) -> None:
        if count:
            start = self._starts[-count]
            del self._starts[-count:], self._text[start:], self._path[start + 1 :]

    def accepts(self, data: bytes) -> bool:
        return len(self._machine.walk(self._path[-1], data)) == len(data)

    def complete(self) -> bool:
        return self._machine.accepts(self._path[-1])

    def mask(self) -> Mask:
        return self._format.masks.fetch(self._path[-1], self._compute_mask)

    def forced(self) -> bytes:
        return self._format.forced.fetch(self._path[-1], self._compute_forced)

    def ending(self) -> bytes | None:
        return self._format.routes.best(self._path[-1]).text

    def fitting(self, room: int) -> Mask | None:
        if not self._format.routes.gaps and self._machine.reach <= room:
            return None
        if self._format.worst.fetch(self._path[-1], lambda: self._costs().worst) <= room:
            return None
        mask = self.mask()
        return mask.minus(mask.allowed()[self._costs().each > room])

    def escape(self, span: int) -> bytes | None:
        *earlier, position = self._path[-span - 1 :]
        if not earlier:
            return None
        # A repetition is free if it comes back to where it was, or nests ever deeper.
        lengths = [
            len(self._machine.ending(sample) or b"")
            for sample in (earlier[0], earlier[len(earlier) // 2], position)
        ]
        free = position in earlier or lengths[0] < lengths[1] < lengths[2]
        return self.ending() if free else None

    def _compute_mask(self) -> Mask:
        mask = self._masker(bytes(self._text))
        if not self._format.routes.gaps:
            return mask
        tokens = mask.allowed()
        return mask.minus(tokens[self._format.routes.costs(self._path[-1], tokens) == math.inf])

    def _costs(self) -> _Costs:
        def compute() -> _Costs:
            each = self._format.routes.costs(self._path[-1], self.mask().allowed())
            return _Costs(each, float(each.max(initial=0)))

        return self._format.costs.fetch(self._path[-1], compute)

    def _compute_forced(self) -> bytes:
        position, forced = self._path[-1], bytearray()
        while len(forced) < _MAX_FORCED and not self._machine.accepts(position):
            moves = ((byte, self._machine.step(position, byte)) for byte in range(256))
            legal = list(islice(((b, target) for b, target in moves if target is not None), 2))
            if len(legal) != 1:
                break
            byte, position = legal[0]
            forced.append(byte)
        return bytes(forced)
