"""Turning the steps of a reply into stream events."""

from __future__ import annotations

import codecs
import string
from copy import copy
from functools import partial
from os.path import commonprefix

from ..formats.calls.streaming import CallStream
from ..reply import Event
from .setup import Setup
from .steps import Step
from .tape import Tape
from .terminators import find_overlap, without_terminator
from .verdict import final_parts, read_calls


class Stream:
    """Hands out each piece of a reply once. The pieces add up to the reply's fields."""

    def __init__(self) -> None:
        self._thought = self._content = Tape(bytearray())
        self._calls = CallStream()

    def __copy__(self) -> Stream:
        twin = Stream()
        twin._thought, twin._content, twin._calls = self._thought, self._content, copy(self._calls)
        return twin

    def drain(self, setup: Setup, step: Step, *, final: bool) -> list[Event]:
        """Return the events for what is new at `step`. Only a `final` drain holds nothing back.

        `step` may be earlier than the cursor's, to keep back text that may yet be rewritten.
        """
        is_over = final or bool(step.ended)
        if is_over:
            step = without_terminator(setup, step)
        reasoning, content = step.thought.text, step.content
        if final:
            reasoning = reasoning.plus(setup.scanner.flush(step.scan).reasoning)
            content = content.plus(final_parts(setup, step)[1][content.size :])
        end = content.size if is_over or step.preface else self._settled_size(setup, step)
        # Whitespace around the thought is dropped, so it waits until more of the thought follows.
        thought_end = reasoning.size
        while thought_end and reasoning.buffer[thought_end - 1 : thought_end].isspace():
            thought_end -= 1
        is_first = not self._thought.size
        thought, self._thought = _unsent(self._thought, reasoning, thought_end, final or end > 0)
        text, self._content = _unsent(self._content, content, end, final)
        events = []
        if thought := thought.lstrip(string.whitespace) if is_first else thought:
            events.append(Event("reasoning", thought))
        if text:
            json_size = self._content.size if setup.format and setup.format.is_json else 0
            events.append(Event("content", text, _json=(self._content.buffer, json_size)))
        if setup.calls and step.seed and step.scan.phase == "tool":
            read, deltas = partial(read_calls, setup, step), setup.settings.tool_call_deltas
            events += self._calls.drain(
                setup.calls,
                step.matcher,
                read,
                step.seed,
                is_over=final and step.may_end,
                deltas=deltas,
            )
        return events

    def _settled_size(self, setup: Setup, step: Step) -> int:
        """Return how much of the answer cannot turn out to be a stop string or a terminator."""
        text, sent = step.text, self._content
        overlap = find_overlap(setup, step) if step.terminator is None else None
        size = overlap.text.size if overlap else text.size
        if not setup.stops:
            return size
        # What was sent starts no stop string, so each offset is ruled out only once.
        start = sent.size if sent.buffer is text.buffer else 0
        return min(size, min(text.partial_matches(setup.stops, start), default=size))


def _unsent(sent: Tape, text: Tape, end: int, final: bool) -> tuple[str, Tape]:
    """Return the characters of `text`, up to byte `end`, that have not been streamed yet.

    `sent` is what has been streamed, and its new value is returned too. An unfinished character is
    kept back unless `final`. After a rollback, the result starts where the two texts differ.
    """
    start = sent.size
    if sent.buffer is not text.buffer:
        start = len(commonprefix([sent.text(), text.text()[:end]]))  # noqa: RUF071
        while 0 < start < end and 0x80 <= text.buffer[start] < 0xC0:
            start -= 1
    if start >= end:
        return "", sent
    characters, size = codecs.utf_8_decode(text.buffer[start:end], "replace", final)
    return characters, Tape(text.buffer, start + size)
