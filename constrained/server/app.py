"""The routes, and the limits that keep one request from holding up the others."""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable, Iterable
from functools import partial

from ..errors import ConstrainedError, GenerationError, OptionError
from ..extras import requiring
from ..model import Model
from ..options import OPTION_NAMES
from ..processor import Processor
from ..reply import Reply
from .chat import ChatWriter
from .reading import Ask, Body, read_chat, read_response
from .responses import ResponseWriter

with requiring("serve"):
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.routing import Route
    from starlette.types import Receive, Scope, Send

MOST_BODY_BYTES = 16 * 2**20
MOST_REQUESTS = 64
"""Running and waiting together. Each of a request's `n` choices counts."""
MOST_COMPILE_SECONDS = 10

_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
_Writer = ChatWriter | ResponseWriter
_log = logging.getLogger("uvicorn.error")


def create_app(model: Model, name: str, api_key: str | None = None) -> Starlette:
    """An ASGI application that serves `model` under `name`."""
    server = _Server(model, name, api_key)
    routes = [
        Route("/health", server.health),
        Route("/v1/models", server.models),
        Route("/v1/chat/completions", _Endpoint(server, read_chat, ChatWriter), methods=["POST"]),
        Route("/v1/responses", _Endpoint(server, read_response, ResponseWriter), methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: lambda _, e: _refusal(e)})


class _Server:
    def __init__(self, model: Model, name: str, api_key: str | None):
        self.model, self.name = model, name
        self.load = 0
        self._api_key = api_key
        self._started = int(time.time())

    async def health(self, request: Request) -> Response:
        return _json({"status": "ok", "requests": self.load})

    async def models(self, request: Request) -> Response:
        self.authorize(request)
        entry = {"id": self.name, "object": "model", "created": self._started}
        return _json({"object": "list", "data": [{**entry, "owned_by": "constrained"}]})

    def authorize(self, request: Request) -> None:
        given = request.headers.get("authorization", "").encode("latin-1")
        if self._api_key and not secrets.compare_digest(given, f"Bearer {self._api_key}".encode()):
            raise HTTPException(401, "the API key is missing or wrong")


class _Endpoint:
    """Plain ASGI, as a stream's status waits for its first event, and a client may leave before."""

    def __init__(
        self, server: _Server, read: Callable[[object], Ask], writer: Callable[[str, Ask], _Writer]
    ):
        self._server, self._read, self._writer = server, read, writer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server, request = self._server, Request(scope, receive)
        server.authorize(request)
        try:
            ask = await asyncio.to_thread(self._read, await _body(request))
        except ClientDisconnect:
            return
        except ConstrainedError as error:
            raise HTTPException(400, str(error)) from error
        if server.load + ask.count > MOST_REQUESTS:
            raise HTTPException(429, f"the server already has {MOST_REQUESTS} requests; try later")
        server.load += ask.count
        exchange = _Exchange(server.model, ask, self._writer(server.name, ask), send)
        tasks = [asyncio.ensure_future(job) for job in (exchange.run(scope, receive), receive())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            server.load -= ask.count
            for task in tasks:
                task.cancel()


class _Exchange:
    def __init__(self, model: Model, ask: Ask, writer: _Writer, send: Send):
        self._model, self._ask, self._writer, self._send = model, ask, writer, send
        self._streaming = False
        self._sending = asyncio.Lock()

    async def run(self, scope: Scope, receive: Receive) -> None:
        choices: list[asyncio.Task[Reply]] = []
        try:
            await self._compile()
            choices += (asyncio.create_task(self._choice(at)) for at in range(self._ask.count))
            replies = await asyncio.gather(*choices)
            if self._streaming:
                await self._emit(self._writer.last(replies), more=False)
            else:
                await _json(self._writer.whole(replies))(scope, receive, self._send)
        except Exception as error:
            failure = _as_http(error)
            if self._streaming:
                await self._emit([{"type": "error", **_error(failure)}], more=False)
            else:
                await _refusal(failure)(scope, receive, self._send)
        finally:
            for choice in choices:
                choice.cancel()

    async def _compile(self) -> None:
        """Ahead of the model, which then finds the format in the cache."""
        ask, model = self._ask, self._model
        options = {name: value for name, value in ask.options.items() if name in OPTION_NAMES}
        profile = ask.options.get("profile", model.profile)
        build = partial(Processor, model.vocabulary, ask.format, profile=profile, **options)
        try:
            await asyncio.wait_for(asyncio.to_thread(build), MOST_COMPILE_SECONDS)
        except asyncio.TimeoutError:
            limit = f"the limit of {MOST_COMPILE_SECONDS} seconds"
            raise OptionError(f"compiling the format and tools passed {limit}") from None

    async def _choice(self, index: int) -> Reply:
        ask = self._ask
        events = self._model.astream(ask.messages, ask.format, **ask.options_of(index))
        try:
            while True:
                event = await anext(events)
                if ask.stream:
                    await self._emit(self._writer.piece(index, event))
                if event.reply is not None:
                    return event.reply
        finally:
            await events.aclose()

    async def _emit(self, messages: Iterable[Body | str], *, more: bool = True) -> None:
        body = "".join(map(_server_sent, messages)).encode()
        async with self._sending:
            if not self._streaming:
                self._streaming = True
                start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
                await self._send(start)
            await self._send({"type": "http.response.body", "body": body, "more_body": more})


async def _body(request: Request) -> object:
    data = bytearray()
    declared = int(request.headers.get("content-length", 0))
    async for chunk in request.stream():
        data += chunk
        if max(declared, len(data)) > MOST_BODY_BYTES:
            raise HTTPException(413, f"the body is over the limit of {MOST_BODY_BYTES:,} bytes")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"the body is not JSON: {error}") from error


def _server_sent(message: Body | str) -> str:
    if isinstance(message, str):
        return f"data: {message}\n\n"
    name = f"event: {message['type']}\n" if "type" in message else ""
    return f"{name}data: {json.dumps(message)}\n\n"


def _as_http(error: Exception) -> HTTPException:
    """Clients retry a 500, which is no use to a request that cannot work."""
    if isinstance(error, ConstrainedError) and not isinstance(error, GenerationError):
        return HTTPException(400, str(error))
    _log.error("a request failed", exc_info=error)
    return HTTPException(500, "the server failed; its log says why")


def _error(failure: HTTPException) -> Body:
    kind = "server_error" if failure.status_code >= 500 else "invalid_request_error"
    return {"error": {"message": failure.detail, "type": kind, "param": None, "code": None}}


def _refusal(failure: Exception) -> Response:
    assert isinstance(failure, HTTPException)
    return _json(_error(failure), failure.status_code)


def _json(body: Body, status: int = 200) -> Response:
    # As ASCII, since an error may quote a lone surrogate.
    return Response(json.dumps(body), status, media_type="application/json")
