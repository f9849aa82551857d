"""Turning a parse into calls: each one's name, its arguments as JSON, and where its values are."""

from __future__ import annotations

import json
import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from ..json.spans import json_spans
from ..matcher import ValueSpan
from .parsing import Parse
from .parts import Bare, Boundary, Constant, Emit, Json, Part


class _Piece(NamedTuple):
    """Some of the arguments' `json`, and the `part` that gave it for these bytes of the text."""

    json: bytes
    part: Part
    start: int
    end: int


@dataclass
class WrittenCall:
    """One call, as far as it has been written."""

    name: str
    start: int
    end: int | None = None
    """With `start`, the call's own text. Calls in one list or section all have the whole text."""
    is_whole: bool = False
    """Whether its arguments have ended."""
    pieces: list[_Piece] = field(default_factory=list)

    @property
    def json(self) -> bytes:
        """The arguments so far as JSON, whatever notation the model wrote them in."""
        return b"".join(piece.json for piece in self.pieces)

    def value_spans(self, index: int) -> Iterator[ValueSpan]:
        """Yield where each scalar of the arguments stands in the text that the model wrote.

        `index` is this call's place among the reply's calls, and is recorded in each span.
        """
        starts = [0, *accumulate(len(piece.json) for piece in self.pieces)]

        def locate(offset: int) -> tuple[_Piece, int]:
            """Return the piece that holds an offset of the JSON, and that offset in the text."""
            at = bisect_right(starts, offset) - 1
            piece = self.pieces[at]
            return piece, piece.start + (offset - starts[at] if type(piece.part) is Json else 0)

        for pointer, start, end, kind, member_start, _ in json_spans(self.json):
            piece, text_start = locate(start)
            text_end = text_start + end - start if type(piece.part) is Json else piece.end
            if kind == "string" and type(piece.part) is not Json:
                kind = "text" if type(piece.part) is Bare else "word"
            yield ValueSpan(pointer, text_start, text_end, kind, locate(member_start)[1], index)


def written_calls(parse: Parse, size: int) -> list[WrittenCall]:
    """Return the calls in one `parse` of a text of `size` bytes. The last may be unfinished."""
    entries, trail = [], parse.trail
    while trail is not None:
        trail, part, written, end = trail
        entries.append((part, written, end, True))
    entries.reverse()
    if parse.rest is not None and parse.written:
        entries.append((parse.rest.part, parse.written, size, False))
    calls: list[WrittenCall] = []
    call_start = 0
    for part, written, end, is_finished in entries:
        match part:
            case Boundary("call_start"):
                call_start = end
            case Boundary("arguments_start", name):
                calls.append(WrittenCall(name, call_start))
            case Boundary("arguments_end"):
                calls[-1].is_whole = True
            case Boundary("call_end"):
                calls[-1].end = end
            case Emit(text) | Constant(_, text):
                calls[-1].pieces.append(_Piece(text, part, end - len(written), end))
            case Json():
                calls[-1].pieces.append(_Piece(written, part, end - len(written), end))
            case Bare(start):
                text = start.as_json(written, final=is_finished).encode()
                text = text if is_finished else text[:-1]
                calls[-1].pieces.append(_Piece(text, part, end - len(written), end))
    return calls


def count_whole(parse: Parse) -> int:
    """Return how many calls in `parse` have all their arguments, without building them."""
    count, trail = 0, parse.trail
    while trail is not None:
        trail, part, _, _ = trail
        count += type(part) is Boundary and part.edge == "arguments_end"
    return count


def load_json(text: str | bytes) -> Any:
    """Return the value of JSON `text`. Raises `ValueError` for a number that Python cannot hold."""
    return json.loads(text, parse_float=_load_float)


def _load_float(literal: str) -> float | int:
    """Return a float, or an int for a whole number that a float would round to another."""
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"the number {literal[:20]} is too large")
    exact = Decimal(literal)
    is_rounded = abs(number) >= 2**53 and Decimal(repr(number)) != exact
    return int(exact) if is_rounded and exact == int(exact) else number
