"""Asking again, with the error, after a validator has refused an answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..errors import ConstrainedError, OptionError
from ..reply import Event, Reply
from ..runtimes.protocol import Session
from .loop import Job
from .messages import Message, as_list, read_turns, with_images
from .requests import Preparer

Start = Callable[[object, Mapping[str, Any]], Job]
"""A function that makes one attempt from its messages and its keywords."""

_MOST_RETRIES = 100
_INCOMPLETE = "the answer is incomplete"


def take_retries(options: dict[str, Any]) -> int:
    """Remove `retries` from the keywords of a request, check it, and return it."""
    retries = options.pop("retries", 0)
    if type(retries) is not int or not 0 <= retries <= _MOST_RETRIES:
        raise OptionError(
            f"retries must be a whole number from 0 to {_MOST_RETRIES}, not {retries!r}"
        )
    return retries


def with_retries(
    preparer: Preparer, messages: object, format: Any, request: Mapping[str, Any]
) -> Job:
    """Prepare a request, which asks again as often as its `retries` keyword allows."""
    options = dict(request)
    retries = take_retries(options)
    if not retries:
        return preparer.prepare(messages, format, options)
    if options.get("raw"):
        raise OptionError("retries adds messages to the chat, and raw=True has no chat")
    return Retrying(
        lambda chat, keywords: preparer.prepare(chat, format, keywords), messages, options, retries
    )


class Retrying:
    """A request that starts again while a validator refuses its answer, up to `retries` times.

    An attempt's events are held until it is known to be the last, so a stream never takes text
    back.
    """

    def __init__(self, start: Start, messages: object, request: Mapping[str, Any], retries: int):
        self._attempt = start(messages, request)
        self._start = start
        # Loose images join the last user message, which would soon be the error.
        self._messages = with_images(read_turns(messages), as_list(request.get("images")))
        self._request = {**request, "images": ()}
        self._retries = retries
        self._started = time.monotonic()
        self._held: list[Event] = []
        self._refused: list[Reply] = []

    @property
    def session(self) -> Session:
        return self._attempt.session

    @property
    def history(self) -> list[int]:
        return self._attempt.history

    def wait(self) -> None:
        self._attempt.wait()

    def skip(self) -> bool:
        return self._attempt.skip()

    def draft(self) -> list[int]:
        return self._attempt.draft()

    def sample(self) -> None:
        self._attempt.sample()

    def events(self) -> list[Event]:
        self._held += self._attempt.events()
        reply = self._held[-1].reply if self._held else None
        may_retry = len(self._refused) < self._retries
        if reply is None and may_retry:
            return []
        events, self._held = self._held, []
        if reply is None:
            return events
        if may_retry and (complaints := _complaints(reply)):
            try:
                self._ask_again(reply, complaints)
            except (ConstrainedError, TimeoutError) as error:
                reply = replace(reply, warnings=[*reply.warnings, f"could not ask again: {error}"])
            else:
                return []
        return [*events[:-1], replace(events[-1], reply=self._with_earlier_attempts(reply))]

    def _ask_again(self, reply: Reply, complaints: list[Message]) -> None:
        request = dict(self._request)
        if request.get("timeout") is not None:
            request["timeout"] -= time.monotonic() - self._started
            if request["timeout"] <= 0:
                raise TimeoutError("the timeout has passed")
        self._messages += [replace(reply, reasoning="").to_message(), *complaints]
        self._attempt = self._start(self._messages, request)
        self._refused.append(reply)

    def _with_earlier_attempts(self, reply: Reply) -> Reply:
        errors = (
            next((call.error for call in each.tool_calls if call.error), each.error)
            for each in self._refused
        )
        return replace(
            reply,
            usage=sum((each.usage for each in self._refused), reply.usage),
            warnings=[*(f"asked again, as {error}" for error in errors), *reply.warnings],
        )


def _complaints(reply: Reply) -> list[Message]:
    """Return the messages that tell the model what a validator refused, if one did."""
    if not all(call.valid for call in reply.tool_calls):
        return [
            {
                "role": "tool",
                "tool_call_id": call.id,
                "content": f"Not run: {call.error or 'another call was refused'}. Call it again.",
            }
            for call in reply.tool_calls
        ]
    if reply.tool_calls or not reply.content or not reply.error or _INCOMPLETE in reply.error:
        return []
    return [{"role": "user", "content": f"That is not valid: {reply.error}\nCorrect your answer."}]
