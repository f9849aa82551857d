"""Turning a trail's bytes into text, whole or as a stream."""

from __future__ import annotations

import codecs
import string
from os.path import commonprefix

from ..reply import Event
from .trail import Trail


def final_parts(trail: Trail) -> tuple[bytes, bytes]:
    """The reasoning and the content, if the reply ends at the last step."""
    step = trail.steps[-1]
    rest = trail.request.scanner.flush(step.scan)
    unbound = trail.matcher is None and step.answer_end == len(trail.answer)
    answer = bytes(trail.answer[: step.answer_end]) + (rest.answer if unbound else b"")
    return (bytes(trail.reasoning) + rest.reasoning).strip(), answer


class _Channel:
    """Hands out a growing text in whole characters."""

    def __init__(self) -> None:
        self.sent = bytearray()
        self.rewound = False

    def news(self, text: bytearray, end: int, *, final: bool) -> str:
        """What `text[:end]` adds. After a rewind, that is all from where it differs."""
        start = len(self.sent)
        if self.rewound:
            if self.sent.startswith(text[:end]):
                return ""
            start = len(commonprefix([bytes(self.sent), bytes(text[:end])]))  # noqa: RUF071
            while start and 0x80 <= text[start] < 0xC0:
                start -= 1
        news, size = codecs.utf_8_decode(text[start:end], "replace", final)
        self.sent[start:], self.rewound = text[start : start + size], False
        return news


class Stream:
    """Hands out each piece of a trail's text once. The pieces add up to the final parts."""

    def __init__(self) -> None:
        self._thought, self._content = _Channel(), _Channel()
        self._calls_sent = 0

    def rewind(self) -> None:
        self._thought.rewound = self._content.rewound = True

    def drain(self, trail: Trail, *, final: bool) -> list[Event]:
        step, format = trail.steps[-1], trail.request.format
        reasoning, answer = trail.reasoning, trail.answer
        if final:
            reasoning = reasoning + trail.request.scanner.flush(step.scan).reasoning
            answer = bytearray(final_parts(trail)[1])
        end = len(answer) if final else step.answer_end - _partial_stop(trail)
        # Whitespace around the thought is dropped, so it waits until more of the thought follows.
        thought_end = len(reasoning)
        while thought_end and reasoning[thought_end - 1 : thought_end].isspace():
            thought_end -= 1
        is_first = not self._thought.sent or self._thought.sent.isspace()
        thought = self._thought.news(reasoning, thought_end, final=final or end > 0)
        content = self._content.news(answer, end, final=final)
        so_far = bytes(answer[:end]) if content and format is not None and format.is_json else b""
        events = [
            Event("reasoning", thought.lstrip(string.whitespace) if is_first else thought),
            Event("content", content, _json=so_far),
        ]
        events = [event for event in events if event.text]
        if step.call or (final and step.ended and step.scan.phase == "tool"):
            calls = trail.calls()[self._calls_sent :]
            self._calls_sent += len(calls)
            events += [Event("tool_call", call=call) for call in calls]
        return events


def _partial_stop(trail: Trail) -> int:
    """How many bytes at the end of the answer may be the start of a stop string."""
    if trail.steps[-1].ended:
        return 0
    starts = (stop[:size] for stop in trail.request.stops for size in range(1, len(stop)))
    return max(map(len, filter(trail.answer.endswith, starts)), default=0)
