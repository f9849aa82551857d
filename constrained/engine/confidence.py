"""Where to doubt an answer: what the model's own scores said of each of its scalars."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..formats.schema.document import escape
from ..masks import Mask, Scores

_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*"?|[\[\]{},:]|[^\s\[\]{},:"]+', re.DOTALL)
_STARTS_NO_VALUE = re.compile(rb"\s*[\[\]{},:]|\s*$")
_CONTINUES_NUMBER = re.compile(rb"[0-9.eE]")


class Vote(NamedTuple):
    """What the scores said of one token."""

    probability: float
    wanted: bytes | None
    """The model's first choice, if the mask removed it."""


class Ballot:
    """One step's scores, kept until its token is known."""

    def __init__(self, scores: Scores, mask: Mask, tokens: Sequence[bytes]):
        row = scores[: len(tokens)].astype(np.float32, copy=False)
        if not np.isfinite(row[first := int(row.argmax())]):
            row = np.nan_to_num(row, nan=-np.inf)
            first = int(row.argmax())
        self._wanted = None if first in mask else tokens[first]
        with np.errstate(over="ignore"):
            self._weights = np.exp(row - row[first])

    def vote(self, token: int) -> Vote:
        weight = self._weights[token] if 0 <= token < len(self._weights) else 0
        return Vote(float(weight / self._weights.sum()), self._wanted)


class Span(NamedTuple):
    """The bytes of the answer that one token wrote."""

    start: int
    end: int
    vote: Vote


def assess(
    answer: bytes, spans: Sequence[Span], *, is_json: bool
) -> tuple[dict[str, float], list[str]]:
    """Each scalar's confidence, and the pointers of those in which the model was overruled."""
    confidence, overruled, at = {}, [], 0
    for pointer, start, end in _scalars(answer) if is_json else [("", 0, len(answer))]:
        while at < len(spans) and spans[at].end <= start:
            at += 1
        stop = at
        while stop < len(spans) and spans[stop].start < end:
            stop += 1
        votes = [span.vote for span in spans[at:stop]]
        confidence[pointer] = math.prod((vote.probability for vote in votes), start=1.0)
        bent = any(vote.wanted is not None for vote in votes)
        # The model is also overruled where it may not start another value, or go on with this.
        if is_json and at and (before := spans[at - 1]).vote.wanted is not None:
            blank = not answer[before.start : start].strip()
            bent |= blank and not _STARTS_NO_VALUE.match(before.vote.wanted)
        if stop < len(spans) and (after := spans[stop]).start == end and after.vote.wanted:
            is_number = answer[end - 1 : end].isdigit()
            bent |= not is_json or (is_number and bool(_CONTINUES_NUMBER.match(after.vote.wanted)))
        if bent:
            overruled.append(pointer)
    return confidence, overruled


def _scalars(text: bytes) -> Iterator[tuple[str, int, int]]:
    """The pointer, start and end of each scalar in JSON `text`, which may be cut short."""
    path: list[int | bytes] = []  # An index, or a key as written; empty where a key is due.
    for lexeme in _LEXEME.finditer(text):
        match lexeme[0]:
            case b"{":
                path.append(b"")
            case b"[":
                path.append(0)
            case b"}" | b"]":
                path.pop()
            case b",":
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else b""
            case b":":
                pass
            case key if path[-1:] == [b""]:
                path[-1] = key
            case _:
                steps = (step if isinstance(step, int) else json.loads(step) for step in path)
                yield "".join(f"/{escape(step)}" for step in steps), *lexeme.span()
