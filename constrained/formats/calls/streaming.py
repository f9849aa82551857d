"""Streaming calls: each whole call once, and if asked for, its arguments while they are written."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Iterator

from ...reply import Event, ToolCall, ToolCallDelta
from ..matcher import Matcher
from .arguments import load_json
from .format import CallFormat
from .matcher import CallMatcher

# A number or a word is whole only once something follows it.
_OUTSIDE_STRING = re.compile(r'\s*([\[\]{},:"]|[^\s\[\]{},:"]+(?=[\s\]},]))')
_INSIDE_STRING = re.compile(
    r'"|(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})+'
)
_PUNCTUATION = {",": ", ", ":": ": ", **{mark: mark for mark in '[]{}"'}}


class CallStream:
    """Remembers what has been streamed of one reply's calls."""

    def __init__(self) -> None:
        self._sent: list[ToolCall] = []
        self._whole = 0
        self._writers: dict[int, _ArgumentWriter] = {}

    def __copy__(self) -> CallStream:
        """Return a copy that can go on streaming without changing this one."""
        twin = CallStream()
        twin._sent, twin._whole, twin._writers = self._sent, self._whole, dict(self._writers)
        return twin

    def drain(
        self,
        format: CallFormat,
        matcher: Matcher | None,
        read: Callable[[], list[ToolCall]],
        seed: uuid.UUID,
        *,
        is_over: bool,
        deltas: bool,
    ) -> list[Event]:
        """Return the stream events for the tool calls that are new since the last drain.

        Each finished call gives a `tool_call` event. With `deltas`, new pieces of its arguments
        give `tool_call_delta` events before that. `read` returns the calls so far, and `is_over`
        says that no more text will come.
        """
        bound = matcher if isinstance(matcher, CallMatcher) else None
        finished = self._newly_whole(bound.count_whole() if bound else 0, read, is_over)
        events = [(index, Event("tool_call", call=call)) for index, call in finished]
        if deltas:
            if bound is None:  # An unbound call cannot be read until it is over.
                pieces = [_as_one_delta(index, call) for index, call in finished]
            else:
                pieces = list(self._deltas(format, bound, seed, is_over))
            events[:0] = [(it.index, Event("tool_call_delta", delta=it)) for it in pieces]
        return [event for _, event in sorted(events, key=lambda entry: entry[0])]

    def _newly_whole(
        self, whole: int, read: Callable[[], list[ToolCall]], is_over: bool
    ) -> list[tuple[int, ToolCall]]:
        """Return the finished calls that have not been streamed yet or have changed since, each
        with its index, and remember them as sent.

        The first `whole` calls count as finished, or all of them if `is_over`.
        """
        known, self._whole = self._whole, whole
        if whole == known and not is_over:
            return []
        sent = [(call.name, call.arguments) for call in self._sent]
        self._sent = read()[: None if is_over else whole]
        return [
            (index, call)
            for index, call in enumerate(self._sent)
            if sent[index : index + 1] != [(call.name, call.arguments)]
        ]

    def _deltas(
        self, format: CallFormat, matcher: CallMatcher, seed: uuid.UUID, is_over: bool
    ) -> Iterator[ToolCallDelta]:
        """Yield a delta for each call that is new, or whose JSON arguments have grown since they
        were last streamed.

        If a rollback has changed a call, it is streamed again from its start.
        """
        calls = [(it.name, it.json) for it in matcher.calls()] if is_over else matcher.settled()
        for index, (name, data) in enumerate(calls):
            text, known = data.decode(errors="ignore"), self._writers.get(index)
            writer = known if known and known.may_lead_to(name, text) else _ArgumentWriter(name)
            more, self._writers[index] = writer.after(text)
            if more or writer is not known:
                yield ToolCallDelta(index, format.id_of(name, index, seed), name, more)


class _ArgumentWriter:
    """Rewrites the growing JSON of one call in the spelling that `ToolCall.to_openai` gives it."""

    def __init__(self, name: str, consumed: str = "", in_string: bool = False):
        self._name, self._consumed, self._in_string = name, consumed, in_string

    def may_lead_to(self, name: str, text: str) -> bool:
        """Return whether a call to the tool `name`, with the JSON arguments `text`, agrees with
        what this writer has already streamed.
        """
        size = min(len(text), len(self._consumed))
        return name == self._name and text.startswith(self._consumed[:size])

    def after(self, text: str) -> tuple[str, _ArgumentWriter]:
        """Return the part of the JSON arguments `text` that has not been streamed yet, formatted as
        `json.dumps` would, and a writer that stands after it.

        An unfinished number, word or escape is held back.
        """
        pieces, at, in_string = [], len(self._consumed), self._in_string
        while match := (_INSIDE_STRING if in_string else _OUTSIDE_STRING).match(text, at):
            at, piece = match.end(), match[0] if in_string else match[1]
            if piece == '"':
                in_string = not in_string
            elif in_string:
                piece = _respelled(f'"{piece}"')[1:-1]
            else:
                piece = _PUNCTUATION.get(piece) or _respelled(piece)
            pieces.append(piece)
        writer = _ArgumentWriter(self._name, text[:at], in_string) if pieces else self
        return "".join(pieces), writer


def _respelled(scalar: str) -> str:
    """Return a JSON scalar as `json.dumps` writes it, or unchanged if Python cannot hold it."""
    try:
        return json.dumps(load_json(scalar), ensure_ascii=False)
    except ValueError:
        return scalar


def _as_one_delta(index: int, call: ToolCall) -> ToolCallDelta:
    """Return a delta that holds all arguments of a finished `call`."""
    function = call.to_openai()["function"]
    return ToolCallDelta(index, call.id, function["name"], function["arguments"])
