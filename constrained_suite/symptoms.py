"""Loops and echoes: the two signs of a grammar bound too early that valid JSON can hide."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from .parsing import unescaped

ECHO_LENGTH = 60
LOOP_WINDOW = 400
LOOP_LOOKBACK = 16_384
RUN_REPEATS = 64
RUN_UNIT = 16

Stream = Literal["thinking", "content"]


@dataclass(frozen=True)
class Loop:
    """`period` and `snippet` are None where only the engine, which broke it early, saw it."""

    kind: Literal["thinking", "content", "token_run"]
    stream: Stream
    period: int | None = None
    snippet: str | None = None


def find_loop(text: str, stream: Stream) -> Loop | None:
    """The loop that `text` ends in. Copies must be adjacent: a restated draft is no loop."""
    text = text[-LOOP_LOOKBACK:]
    if len(text) - len(text.rstrip()) >= RUN_REPEATS:
        return Loop("token_run", stream, 1, text[-RUN_REPEATS:])
    text = text.rstrip()
    for period in range(1, RUN_UNIT + 1):
        if text.endswith(text[-period:] * RUN_REPEATS) and text:
            return Loop("token_run", stream, period, text[-period:])
    for period in range(1, (len(text) - LOOP_WINDOW) // 2 + 1):
        # The last window, and two periods before it, are one block repeated.
        if text.endswith(text[-LOOP_WINDOW - 2 * period : -period]):
            return Loop(stream, stream, period, text[-period:][:160])
    return None


def find_echo(content: str, instructions: str) -> str | None:
    """The first long run of the instructions' words in `content`, however it is punctuated."""
    answer, prompt = _words(unescaped(content)), _words(instructions)
    for start in range(len(prompt) - ECHO_LENGTH + 1):
        if (run := prompt[start : start + ECHO_LENGTH]) in answer:
            return run
    return None


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
