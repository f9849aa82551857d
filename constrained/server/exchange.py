"""Sending the response to one request: whole, as a stream with keep-alives, or as an error."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from ..extras import requiring
from ..model.batching import Prepared
from ..reply import Reply
from .failures import Failure
from .fields import Body
from .writing import Messages, Writer

with requiring("serve"):
    from starlette.responses import Response
    from starlette.types import Send

KEEP_ALIVE_SECONDS = 0.5
"""The longest that a stream stays silent."""

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # nginx would otherwise hold the events back.
]


class Exchange:
    """The response to one request that has been read."""

    def __init__(self, writer: Writer, send: Send):
        self.is_streaming = False
        """Whether the status has been sent, so that an error has to be an event."""
        self._writer, self._send = writer, send
        self._sending = asyncio.Lock()
        self._is_quiet = True

    async def whole(self, preparing: Awaitable[list[Prepared]]) -> Response:
        """Generate the replies, and return the response that holds them."""
        return json_response(self._writer.whole(await self._generate(await preparing)))

    async def stream(
        self, preparing: Awaitable[list[Prepared]], busy_seconds: Callable[[], float]
    ) -> None:
        """Generate the replies, and send each event as it comes.

        The status is sent once the request is known to work. It is sent sooner if that check is
        waiting for a long step of the model, whose length so far `busy_seconds` gives.
        """
        pulse = asyncio.create_task(self._keep_alive(busy_seconds))
        try:
            choices = await preparing
            await self._open(choices[0].prompt_tokens)
            replies = await self._generate(choices)
        finally:
            pulse.cancel()
        await self._emit(self._writer.last(replies), more=False)

    async def fail(self, failure: Failure) -> None:
        """End a stream that has begun with an error."""
        await self._emit(self._writer.failed(failure), more=False)

    async def _open(self, prompt_tokens: int) -> None:
        if not self.is_streaming:
            await self._emit(self._writer.first(prompt_tokens))

    async def _generate(self, choices: list[Prepared]) -> list[Reply]:
        tasks = [asyncio.create_task(self._follow(*each)) for each in enumerate(choices)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _follow(self, index: int, choice: Prepared) -> Reply:
        async with aclosing(choice.events) as events:
            while True:
                event = await anext(events)
                if self.is_streaming:
                    await self._emit(self._writer.piece(index, event))
                if event.reply is not None:
                    return event.reply

    async def _keep_alive(self, busy_seconds: Callable[[], float]) -> None:
        """Send a comment, which clients skip, whenever the stream has been silent for a while."""
        await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
        while True:
            self._is_quiet = True
            await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
            if self.is_streaming and self._is_quiet:
                await self._write(": keep-alive\n\n")
            elif busy_seconds() > KEEP_ALIVE_SECONDS / 2:
                await self._open(0)

    async def _emit(self, messages: Messages, *, more: bool = True) -> None:
        if text := "".join(map(_server_sent, messages)):
            self._is_quiet = False
            await self._write(text, more=more)

    async def _write(self, text: str, *, more: bool = True) -> None:
        async with self._sending:
            if not self.is_streaming:
                self.is_streaming = True
                start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
                await self._send(start)
            body = text.encode()
            await self._send({"type": "http.response.body", "body": body, "more_body": more})


def json_response(body: Body, status: int = 200) -> Response:
    """Return `body` as ASCII, since an error may quote a lone surrogate."""
    return Response(json.dumps(body), status, media_type="application/json")


def _server_sent(message: Body | str) -> str:
    if isinstance(message, str):
        return f"data: {message}\n\n"
    name = f"event: {message['type']}\n" if "type" in message else ""
    return f"{name}data: {json.dumps(message)}\n\n"
