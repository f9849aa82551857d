"""Turning a reply's bytes into text and calls, whole or as a stream."""

from __future__ import annotations

import codecs
import json
import string
from os.path import commonprefix

from ..formats.calls.deltas import JsonRespeller
from ..formats.calls.reading import END, settled_meaning
from ..reply import Event, ToolCall, ToolCallDelta
from ..tools import validated
from .setup import Setup
from .steps import Step
from .tape import Tape


def final_parts(setup: Setup, step: Step) -> tuple[bytes, bytes]:
    """The reasoning and the content, if the reply ends at `step`."""
    rest = setup.scanner.flush(step.scan)
    answer = step.content() + (rest.answer if step.matcher is None and step.stop is None else b"")
    return (step.reasoning.text() + rest.reasoning).strip(), answer


def calls_in(setup: Setup, step: Step) -> list[ToolCall]:
    """Those so far. A bound call is left out until its arguments are whole."""
    if setup.calls is None or step.seed is None:
        return []
    reading = min(step.call, key=lambda one: one.rest is not None) if step.call else None
    calls = setup.calls.read(reading, step.tool.text().decode(errors="replace"), step.seed)
    return [validated(call, setup.settings.tools) for call in calls]


class Stream:
    """Hands out each piece of a reply once. The pieces add up to the final parts."""

    def __init__(self) -> None:
        self._thought = self._content = Tape(bytearray())
        self._calls: list[ToolCall] = []
        self._whole_calls = 0
        self._arguments: dict[int, JsonRespeller] = {}

    def drain(self, setup: Setup, step: Step, *, final: bool) -> list[Event]:
        reasoning, answer = step.reasoning, step.answer
        if final:
            reasoning = reasoning.plus(setup.scanner.flush(step.scan).reasoning)
            answer = answer.plus(final_parts(setup, step)[1][answer.size :])
        end = answer.size if step.stop is None else step.stop
        end -= 0 if final or step.ended else _partial_stop(setup, answer)
        # Whitespace around the thought is dropped, so it waits until more of the thought follows.
        thought_end = reasoning.size
        while thought_end and reasoning.buffer[thought_end - 1 : thought_end].isspace():
            thought_end -= 1
        is_first = not self._thought.size
        thought, self._thought = _news(self._thought, reasoning, thought_end, final or end > 0)
        content, self._content = _news(self._content, answer, end, final)
        is_json = setup.format is not None and setup.format.is_json
        events = [
            Event("reasoning", thought.lstrip(string.whitespace) if is_first else thought),
            Event("content", content, _json=(self._content.buffer, self._content.size * is_json)),
        ]
        calls = self._new_calls(setup, step, final)
        if setup.settings.tool_call_deltas:
            calls = self._with_deltas(setup, step, calls)
        return [event for event in events if event.text] + calls

    def _with_deltas(self, setup: Setup, step: Step, finished: list[Event]) -> list[Event]:
        """Put the new pieces of each call before the event that says that it is whole."""
        if setup.calls is None or step.seed is None:
            return finished
        deltas = []
        readings = step.call or ()
        if finished and len(self._calls) > self._whole_calls:  # The reply is over.
            readings = tuple(reading for reading in readings if reading.rest is None)[:1]
        texts = settled_meaning(readings).split(END) if readings else []
        for index, text in enumerate(texts):
            if text:
                name, end = json.JSONDecoder().raw_decode(text, 1)
                is_whole = index < len(texts) - 1
                arguments = text[end + 1 : -1 if is_whole else None]
                known = self._arguments.get(index)
                if is_new := known is None or not arguments.startswith(known.consumed):
                    self._arguments[index] = JsonRespeller()
                if (more := self._arguments[index].advance(arguments)) or is_new:
                    id = setup.calls.id_of(name, index, step.seed)
                    deltas.append(ToolCallDelta(index, id, name, more))
        for index, call in enumerate(self._calls if finished and not step.call else ()):
            function = call.to_openai()["function"]
            deltas.append(ToolCallDelta(index, call.id, function["name"], function["arguments"]))
        events = []
        for event in finished:
            while deltas and event.call and deltas[0].id == event.call.id:
                events.append(Event("tool_call_delta", delta=deltas.pop(0)))
            events.append(event)
        return events + [Event("tool_call_delta", delta=delta) for delta in deltas]

    def _new_calls(self, setup: Setup, step: Step, final: bool) -> list[Event]:
        # While any reading has a call open, another argument may follow.
        whole = min((reading.calls for reading in step.call or ()), default=0)
        is_over = final and (step.ends_call if step.call else step.ended and step.tool.size)
        known, self._whole_calls = self._whole_calls, whole
        if whole == known and not is_over:
            return []
        sent, self._calls = self._calls, calls_in(setup, step)[: None if is_over else whole]
        meanings = [(call.name, call.arguments) for call in sent]
        return [
            Event("tool_call", call=call)
            for at, call in enumerate(self._calls)
            if meanings[at : at + 1] != [(call.name, call.arguments)]
        ]


def _news(sent: Tape, text: Tape, end: int, final: bool) -> tuple[str, Tape]:
    """The whole characters of `text` up to `end` that were not `sent`, and all that then were.

    After a rewind, that is all from where they differ.
    """
    start = sent.size
    if sent.buffer is not text.buffer:
        start = len(commonprefix([sent.text(), text.text()[:end]]))  # noqa: RUF071
        while 0 < start < end and 0x80 <= text.buffer[start] < 0xC0:
            start -= 1
    if start >= end:
        return "", sent
    news, size = codecs.utf_8_decode(text.buffer[start:end], "replace", final)
    return news, Tape(text.buffer, start + size)


def _partial_stop(setup: Setup, answer: Tape) -> int:
    """How many bytes at the end of the answer may be the start of a stop string."""
    starts = (stop[:size] for stop in setup.stops for size in range(1, len(stop)))
    return max((len(start) for start in starts if answer.text(-len(start)) == start), default=0)
