"""The runtime protocol on a server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..protocol import Draft, Prompt, Sampling, Session
from .client import retrying
from .server import Server
from .session import ServerSession


class RemoteRuntime:
    """A model that `server` runs."""

    def __init__(self, server: Server):
        self.vocabulary = server.vocabulary
        self.template = server.template
        self.bos_token = server.bos_token
        self.eos_token = server.eos_token
        self.context = server.context
        self.parallel = server.parallel
        self.published_sampling = server.published_sampling
        self.image_part: Mapping[str, Any] | None = (
            {"type": "text", "text": server.image_marker} if server.has_vision else None
        )
        self._server = server

    def tokenize(self, text: str) -> list[int]:
        return retrying(lambda: self._server.tokenize(text))

    def start(self, prompt: Prompt, sampling: Sampling) -> ServerSession:
        return ServerSession(self._server, retrying(lambda: self._server.encode(prompt)), sampling)

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        # The server does the batching: while one session waits for a token, the others' drafts run.
        return [True] * len(queries)

    def close(self) -> None:
        self._server.close()
