"""Turning a trail's bytes into text, whole or as a stream."""

from __future__ import annotations

import codecs

from ..reply import Event
from .trail import Trail


def final_parts(trail: Trail) -> tuple[bytes, bytes]:
    """The reasoning and the content, if the reply ends at the last step."""
    step = trail.steps[-1]
    rest = trail.request.scanner.flush(step.scan)
    unbound = trail.matcher is None and step.answer_end == len(trail.answer)
    answer = bytes(trail.answer[: step.answer_end]) + (rest.answer if unbound else b"")
    return (bytes(trail.reasoning) + rest.reasoning).strip(), answer


class Stream:
    """Hands out each piece of a trail's text once. The pieces add up to the final parts."""

    def __init__(self) -> None:
        self._sent = {"reasoning": 0, "content": 0}
        self._calls_sent = 0
        self._decoders = {
            kind: codecs.getincrementaldecoder("utf-8")("replace") for kind in self._sent
        }

    def drain(self, trail: Trail, *, final: bool) -> list[Event]:
        step = trail.steps[-1]
        reasoning, answer = trail.reasoning, trail.answer
        rest = b""
        if final:
            rest = trail.request.scanner.flush(step.scan).reasoning
            answer = bytearray(final_parts(trail)[1])
        # Whitespace around the thought is dropped, so it waits until more of the thought follows.
        thought = (reasoning[self._sent["reasoning"] :] + rest).rstrip()
        first = not self._sent["reasoning"]
        self._sent["reasoning"] += len(thought)
        end = len(answer) if final else step.answer_end - _partial_stop(trail)
        content = answer[self._sent["content"] : end]
        self._sent["content"] += len(content)
        thought_over = final or bool(content)
        is_json = trail.request.format is not None and trail.request.format.is_json
        so_far = bytes(answer[:end]) if is_json and content else b""
        events = [
            Event("reasoning", self._decode("reasoning", thought, first, thought_over)),
            Event("content", self._decode("content", content, False, final), _json=so_far),
        ]
        events = [event for event in events if event.text]
        if step.call or (final and step.ended and step.scan.phase == "tool"):
            calls = trail.calls()[self._calls_sent :]
            self._calls_sent += len(calls)
            events += [Event("tool_call", call=call) for call in calls]
        return events

    def _decode(self, kind: str, data: bytearray, strip: bool, final: bool) -> str:
        return self._decoders[kind].decode(data.lstrip() if strip else data, final)


def _partial_stop(trail: Trail) -> int:
    """How many bytes at the end of the answer may be the start of a stop string."""
    if trail.steps[-1].ended:
        return 0
    starts = (stop[:size] for stop in trail.request.stops for size in range(1, len(stop)))
    return max(map(len, filter(trail.answer.endswith, starts)), default=0)
