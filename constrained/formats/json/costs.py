"""The tokens that an ending takes, where counting it whole would be too slow.

An array that still lacks many unique items has a long ending, which changes with every item that
the model writes. So those items are priced once, and a step counts only the item under way.
"""

from __future__ import annotations

import math
from itertools import accumulate
from os.path import commonprefix
from typing import NamedTuple

from ...caching import cached_property
from ...vocabulary import Vocabulary
from ..schema.shapes import Array
from .bounds import Bounds, TokenBounds
from .endings import Endings
from .frames import Frame, Syntax
from .shortest import shortest_of
from .states import AFTER, IN_BARE, OPENED, VALUE, InSeparator, JsonState

_MANY = 8
"""From this many lacking items on, the model gets no choice once they need all the room."""


class _Prices(NamedTuple):
    """What the fillers of one array cost, whichever of them an ending uses."""

    start: bytes
    """The bytes that all fillers start with. Tokens tend to join these to the comma before."""
    totals: list[float]
    """For each number of fillers, an upper bound on their tokens, without the first `start`."""


class EndingCosts:
    """Counts the tokens of endings. Each result is exact or an upper bound."""

    def __init__(self, syntax: Syntax, endings: Endings, bounds: Bounds, vocabulary: Vocabulary):
        self._syntax, self._endings, self._bounds = syntax, endings, bounds
        self._shortest, self._vocabulary = shortest_of(syntax), vocabulary
        self._prices: dict[Array, _Prices] = {}

    def of(self, state: JsonState) -> float:
        """Count the tokens of the ending of `state`. It is infinite if there is no ending."""
        frame = state.frame
        if frame.item is None:
            ending = self._endings.find(state)
            return math.inf if ending is None else self._vocabulary.count(ending)
        needs_margin = frame.is_crowded and state.mode >= IN_BARE
        return self._in_unique_array(state) + needs_margin * (len(str(len(frame.seen))) + 1)

    def after_any_token(self, frame: Frame, room: float) -> float:
        """Return a quick upper bound on the tokens of the ending after any one token.

        It counts bytes, and only counts the tokens of keys if that is not within `room`.
        """
        if not self._vocabulary.spells_every_byte:
            return math.inf
        if frame.item is None:
            size = self._bounds.after_any_token(frame)
            return size if size <= room else min(size, self._token_bounds.after_any_token(frame))
        if "bound" not in frame.memo:
            array, shape = self._open_array(frame)
            if array is None or shape is None:
                frame.memo["bound"] = self._bounds.after_any_token(frame)
            else:
                lacking = max(shape.min_items - array.count, 0) if shape.min_items > 1 else 0
                growth = self._bounds.growth(frame, array)
                frame.memo["bound"] = growth + self._rest(array, shape, lacking)
        bound: float = frame.memo["bound"]
        return bound

    def is_out_of_room(self, state: JsonState, room: float) -> bool:
        """Tell whether the open unique array is still many items short of `minItems`, and finishing
        it may take more than `room` tokens.

        The model then gets no choice, and only the ending may come.
        """
        array, shape = self._open_array(state.frame)
        if array is None or shape is None or (lacking := shape.min_items - array.count) < _MANY:
            return False
        return self._rest(array, shape, lacking) > room

    @cached_property
    def _token_bounds(self) -> TokenBounds:
        """The tighter bounds, which few schemas need."""
        return TokenBounds(self._bounds, self._vocabulary)

    def _in_unique_array(self, state: JsonState) -> float:
        """Return an upper bound on the tokens of the ending of a `state` inside a unique array.

        The rest of the current item is counted exactly. If several more items are needed to reach
        `minItems`, their cost comes from a table.
        """
        array, shape = self._open_array(state.frame)
        if array is None or shape is None or shape.min_items - array.count < 2:
            ending = self._endings.find(state)
            return math.inf if ending is None else self._vocabulary.count(ending)
        lacking = shape.min_items - array.count
        if state.frame is array and isinstance(state, InSeparator):
            lead = state.rest
        elif state.frame is array and state.mode in (AFTER, OPENED, VALUE):
            lead = self._syntax.comma * (state.mode == AFTER)
        elif parts := self._endings.split(state):
            lacking, lead = lacking - 1, parts[0] + self._syntax.comma
        else:
            return math.inf
        start = self._prices_of(shape).start
        return self._vocabulary.count(lead + start) + self._rest(array, shape, lacking)

    def _open_array(self, frame: Frame) -> tuple[Frame | None, Array | None]:
        """Return the frame and the shape of the outermost unique array around `frame`.

        Both are None if there is no such array, or if its ending cannot be priced from a table: it
        may still have several shapes, has `prefixItems`, or has too few fillers.
        """
        array = frame.unique_array()
        if array is None or any(len(level.alternatives) > 1 for level in array.outward()):
            return None, None
        shape = array.alternatives[0].shape
        assert isinstance(shape, Array)
        assert array.parent is not None
        self._endings.rests(array.parent)  # This tells whether later arrays have their fillers.
        is_filled = shape.min_items < 2 or self._shortest.fillers(shape)
        is_known = shape.unique and not shape.prefix and is_filled and self._shortest.is_exact
        return (array, shape) if is_known else (None, None)

    def _rest(self, array: Frame, shape: Array, lacking: int) -> float:
        """Return an upper bound on the tokens that add `lacking` filler items to the unique
        `array`, close it, and finish the answer.
        """
        assert array.parent is not None
        outside = (self._vocabulary.count(b"]" + it) for _, it in self._endings.rests(array.parent))
        fillers = self._prices_of(shape).totals[lacking] if lacking else 0
        return fillers + min(outside, default=math.inf)

    def _prices_of(self, shape: Array) -> _Prices:
        """Return a table of the most tokens that each number of filler items takes in a unique
        array of `shape`. It is cached.
        """
        if shape not in self._prices:
            count, comma = self._vocabulary.count, self._syntax.comma
            texts = list(self._shortest.fillers(shape).values())
            start = commonprefix(texts) or b""  # noqa: RUF071
            rests = [text[len(start) :] for text in texts]
            dearest = sorted((count(rest + comma + start) for rest in rests), reverse=True)
            totals = accumulate(dearest, initial=max(map(count, rests)))
            # `Vocabulary.count` takes a long text in pieces, and may lose two tokens at each seam.
            width = max(map(len, texts)) + len(comma)
            padded = [total + 2 * (n * width // 256) for n, total in enumerate(totals, 1)]
            self._prices[shape] = _Prices(start, [0, *padded])
        return self._prices[shape]
