"""Deciding whether a text fits the context, and in which parts to read it if it does not."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ..tasks.parts import split_text

PART_NOTE = (
    "The text is only one part of a longer one. Give only what this part itself states, and null "
    "for all that it does not state."
)

_ANSWER_TOKENS = 2_048
_LEAST_PART_TOKENS = 32
_MOST_CHARACTERS_A_TOKEN = 16


class Plan(NamedTuple):
    """How one text is read."""

    spans: list[tuple[int, int]]
    """The start and end of each part. A text that fits is one part."""
    room: float = math.inf
    """The tokens that a prompt has for a part and its examples together."""

    @property
    def is_whole(self) -> bool:
        return len(self.spans) == 1


def plan_reading(
    text: str,
    count_tokens: Callable[[str], int],
    empty_prompt_tokens: Callable[[bool], int],
    context: int,
    max_tokens: int | None,
    has_examples: bool,
) -> Plan:
    """Returns the parts of `text` whose prompts each leave room for an answer.

    `empty_prompt_tokens` measures a prompt with no text and no examples. Its argument says whether
    that is the prompt for a whole text, or the longer one for a part.
    """
    whole = [(0, len(text))]
    if len(text.encode(errors="replace")) <= context // 8:
        return Plan(whole)  # Most texts are this short, and cost no measuring.
    room = _room(context - empty_prompt_tokens(True), max_tokens)
    if len(text) <= _MOST_CHARACTERS_A_TOKEN * room and count_tokens(text) <= room:
        return Plan(whole, room)
    room = _room(context - empty_prompt_tokens(False), max_tokens)
    if room < _LEAST_PART_TOKENS:
        return Plan(whole)  # If the request cannot work, it raises the error that says why.
    return Plan(split_text(text, count_tokens, room * 2 // 3 if has_examples else room), room)


def _room(free: int, max_tokens: int | None) -> int:
    """Returns what is left of `free` tokens, once some are kept for the thought and the answer."""
    return free - (min(max_tokens, free // 2) if max_tokens else min(_ANSWER_TOKENS, free // 3))
