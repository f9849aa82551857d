"""What the writers of all protocols share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ..reply import Event, Reply, TokenLogprob
from .failures import Failure
from .fields import Ask, Body

Messages = Iterable[Body | str]
"""The data of some server-sent events. One that has a `type` is sent as an event of that name."""

_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class Writer(ABC):
    """Puts the replies to one request in a protocol's form.

    A reply is either written `whole`, or streamed: `first`, then a `piece` for each event, then
    `last` or `failed`. The defaults here are OpenAI's.
    """

    def __init__(self, model: str, ask: Ask):
        self._model, self._ask = model, ask

    @abstractmethod
    def whole(self, replies: Sequence[Reply]) -> Body:
        """Return the body of a response that is not streamed."""

    @abstractmethod
    def first(self, prompt_tokens: int) -> Messages:
        """Return what opens a stream. `prompt_tokens` is 0 if it is not known yet."""

    @abstractmethod
    def piece(self, index: int, event: Event) -> Messages:
        """Return what to send for an `event` of the reply at `index`."""

    @abstractmethod
    def last(self, replies: Sequence[Reply]) -> Messages:
        """Return what ends a stream whose replies are all whole."""

    def failed(self, failure: Failure) -> Messages:
        """Return what ends a stream that has failed."""
        return [{"type": "error", **self.error(failure)}]

    @staticmethod
    def error(failure: Failure) -> Body:
        """Return the body of a response that has failed."""
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        code = failure.code or _ERROR_CODES.get(failure.status)
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}

    def _details(self, reply: Reply) -> Body:
        """Return what no protocol has a field for. It is sent under the key `constrained`."""
        details: Body = reply.to_openai()["constrained"]
        return {**details, "warnings": [*self._ask.warnings, *reply.warnings]}

    @property
    def _wants_logprobs(self) -> bool:
        return self._ask.options.get("logprobs") is not None


def logprob_entries(tokens: Iterable[TokenLogprob]) -> list[Body]:
    """Return tokens and their alternatives in the form of chat completions and responses."""

    def entry(token: TokenLogprob) -> Body:
        return {"token": token.text, "bytes": list(token.data), "logprob": token.logprob}

    return [{**entry(token), "top_logprobs": list(map(entry, token.top))} for token in tokens]
