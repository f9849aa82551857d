"""The routes, and the limits that keep one request from holding up the others."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial

from pydantic_core import from_json

from ..extras import requiring
from ..files import encoding_of
from ..model import Model
from .access import Access
from .anthropic import read_messages
from .chat import ChatWriter
from .completions import CompletionWriter
from .exchange import Exchange, json_response
from .failures import Failure, as_failure
from .fields import Ask
from .messages import MessageWriter
from .preparing import Workers
from .reading import read_chat, read_completion, read_response
from .responses import ItemStore, ResponseWriter
from .writing import Writer

with requiring("serve"):
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.middleware import Middleware
    from starlette.middleware.cors import CORSMiddleware
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.routing import Route
    from starlette.types import Receive, Scope, Send

MOST_BODY_BYTES = 16 * 2**20
MOST_REQUESTS = 64
"""This counts the running and the waiting requests, and each of a request's `n` choices."""
MOST_COMPILE_SECONDS = 10
BUSY_SECONDS = 1
"""`/health` says `busy` once a single step has kept all requests waiting for this long."""
STALLED_SECONDS = 30
"""After this long, it says `stalled`, with a 503."""


def create_app(
    model: Model, name: str, api_key: str | None = None, *, origins: Collection[str] = ()
) -> Starlette:
    """Build an ASGI application that serves a model.

    Args:
        model: The model. The caller closes it once the server has stopped.
        name: The model's name in responses.
        api_key: The key that every route but `/health` asks for, or None for no key.
        origins: The origins of the web pages that may use the server. `"*"` allows all.

    Returns:
        The application.

    Raises:
        OptionError: One of `origins` is not an origin.

    Example:
        ```python
        uvicorn.run(create_app(constrained.load(), "demo", origins=["http://localhost:3000"]))
        ```
    """
    server, store = _Server(model, name, Access(api_key, origins)), ItemStore()
    protocols: dict[str, tuple[Callable[[object], Ask], Callable[[str, Ask], Writer]]] = {
        "/v1/chat/completions": (read_chat, ChatWriter),
        "/v1/completions": (read_completion, CompletionWriter),
        "/v1/responses": (
            partial(read_response, recall=store.get),
            partial(ResponseWriter, store=store),
        ),
        "/v1/messages": (read_messages, MessageWriter),
    }
    routes = [
        Route("/health", server.health),
        Route("/v1/models", server.models),
        Route("/v1/messages/count_tokens", server.count_tokens, methods=["POST"]),
        *(
            Route(path, _Endpoint(server, *how), methods=["POST"])
            for path, how in protocols.items()
        ),
    ]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=server.access.origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        allow_private_network=True,
    )
    refused = (HTTPException, Failure)
    return Starlette(
        routes=routes, middleware=[cors], exception_handlers=dict.fromkeys(refused, _refusal)
    )


class _Server:
    """What the requests of one application share, and the routes that generate nothing."""

    def __init__(self, model: Model, name: str, access: Access):
        self.name, self.access = name, access
        self.workers = Workers(model, MOST_REQUESTS)
        self.model = model
        self._load = 0
        self._started = int(time.time())

    async def health(self, request: Request) -> Response:
        self.access.check(request, needs_key=False)
        seconds, status = self.model.busy_seconds, "ok"
        if self.model.closed:
            status = "closed"
        elif seconds >= BUSY_SECONDS:
            status = "stalled" if seconds >= STALLED_SECONDS else "busy"
        body = {"status": status, "requests": self._load, "step_seconds": round(seconds, 3)}
        return json_response(body, 200 if status in ("ok", "busy") else 503)

    async def models(self, request: Request) -> Response:
        """List the model, with the fields of both OpenAI's and Anthropic's lists."""
        self.access.check(request, needs_key=True)
        entry = {
            "id": self.name,
            "object": "model",
            "created": self._started,
            "owned_by": "constrained",
            "type": "model",
            "display_name": self.name,
            "created_at": datetime.fromtimestamp(self._started, timezone.utc).isoformat(),
            "lifecycle": "active",
            "max_input_tokens": self.model.context,
        }
        return json_response({"object": "list", "data": [entry], "has_more": False})

    async def count_tokens(self, request: Request) -> Response:
        try:
            ask = await self.read(request, read_messages)
            with self.admitted(ask):
                (prepared,) = await self.workers.prepare(ask, MOST_COMPILE_SECONDS)
        except Exception as error:
            return _refusal(request, error)
        return json_response({"input_tokens": prepared.prompt_tokens})

    async def read(self, request: Request, reader: Callable[[object], Ask]) -> Ask:
        """Check who is asking, and read the body with the `reader` of the route's protocol."""
        self.access.check(request, needs_key=True)
        data = await _body(request)
        ask = await asyncio.to_thread(lambda: reader(_parsed(data)))
        return replace(ask, options={**ask.options, "tool_call_deltas": ask.stream})

    @contextmanager
    def admitted(self, ask: Ask) -> Iterator[None]:
        """Count `ask` toward the server's load, or refuse it if the server is full."""
        if self._load + ask.count > MOST_REQUESTS:
            raise Failure(429, f"the server already has {MOST_REQUESTS} requests; try later")
        self._load += ask.count
        self.workers.requests += 1
        try:
            yield
        finally:
            self._load -= ask.count
            self.workers.requests -= 1


class _Endpoint:
    """A route that generates. It is plain ASGI, so that it can tell when its client leaves."""

    def __init__(
        self, server: _Server, reader: Callable[[object], Ask], writer: Callable[[str, Ask], Writer]
    ):
        self._server, self._reader, self._writer = server, reader, writer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server, request = self._server, Request(scope, receive)
        exchange = None
        try:
            ask = await server.read(request, self._reader)
            exchange = Exchange(self._writer(server.name, ask), send)
            with server.admitted(ask):
                response = await self._answer(ask, exchange, receive)
        except (Exception, asyncio.CancelledError) as error:
            # An ASGI server cancels the requests that outlast its time to shut down.
            shutdown = Failure(503, "the server is shutting down")
            failure = as_failure(error) if isinstance(error, Exception) else shutdown
            if exchange is not None and exchange.is_streaming:
                with suppress(asyncio.TimeoutError):  # The client may have stopped reading.
                    await asyncio.wait_for(exchange.fail(failure), 1)
                return
            response = _refusal(request, failure)
        if response is not None:
            await response(scope, receive, send)

    async def _answer(self, ask: Ask, exchange: Exchange, receive: Receive) -> Response | None:
        """Return the response, or None if it was streamed or the client has left."""

        async def answer() -> Response | None:
            preparing = self._server.workers.prepare(ask, MOST_COMPILE_SECONDS)
            if not ask.stream:
                return await exchange.whole(preparing)
            await exchange.stream(preparing, lambda: self._server.model.busy_seconds)
            return None

        answering, leaving = asyncio.create_task(answer()), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            return answering.result() if answering.done() else None
        finally:
            answering.cancel()
            leaving.cancel()


async def _body(request: Request) -> bytes:
    data = bytearray()
    declared = int(request.headers.get("content-length", 0))
    try:
        async for chunk in request.stream():
            data += chunk
            if max(declared, len(data)) > MOST_BODY_BYTES:
                raise Failure(413, f"the body is over the limit of {MOST_BODY_BYTES:,} bytes")
    except ClientDisconnect:
        raise Failure(400, "the client left before it had sent the body") from None
    return bytes(data)


def _parsed(data: bytes) -> object:
    """Parse JSON. This parser refuses NaN, lone surrogates, and nesting past 200 levels."""
    try:
        return from_json(data.decode(encoding_of(data)), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        reason = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        reason = reason.replace("unexpected end of hex escape", "it holds a lone surrogate")
        raise Failure(400, f"the body cannot be read as JSON: {reason}") from None


def _refusal(request: Request, error: Exception) -> Response:
    """Return `error` in the form of the protocol that the client speaks."""
    path = request.scope["path"]
    if isinstance(error, HTTPException):
        error = Failure(error.status_code, f"{error.detail}: {request.method} {path}")
    failure = as_failure(error)
    is_anthropic = "/v1/messages" in path or "anthropic-version" in request.headers
    return json_response((MessageWriter if is_anthropic else Writer).error(failure), failure.status)
