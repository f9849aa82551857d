"""Checking what the server sends against the types of OpenAI's and Anthropic's SDKs."""

from functools import cache

from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from openai.types import Completion, ErrorObject
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from .support import CHAT, COMPLETIONS, MESSAGES, RESPONSES, events_in

_WHOLE = {CHAT: ChatCompletion, COMPLETIONS: Completion, RESPONSES: Response, MESSAGES: Message}
_STREAMED = {
    CHAT: ChatCompletionChunk,
    COMPLETIONS: Completion,
    RESPONSES: ResponseStreamEvent,
    MESSAGES: RawMessageStreamEvent,
}


def validated(response):
    """Return the body of `response`, or the list of its events, once each has the right type."""
    path = response.request.url.path
    if response.headers["content-type"] == "application/json":
        body = response.json()
        if response.is_success:
            _adapter(path, streamed=False).validate_python(body)
        else:
            _check_error(path, body)
        return body
    events = events_in(response.text)
    for event in events:
        if "error" in event:
            _check_error(path, event)
        elif path == COMPLETIONS:
            # The SDK has one type for a completion and its chunks, which have no reason yet.
            choices = [{**it, "finish_reason": "stop"} for it in event["choices"]]
            Completion.model_validate({**event, "choices": choices})
        else:
            _adapter(path, streamed=True).validate_python(event)
    return events


@cache
def _adapter(path, streamed):
    return TypeAdapter((_STREAMED if streamed else _WHOLE)[path])


def _check_error(path, body):
    if path.startswith(MESSAGES):
        ErrorResponse.model_validate(body)
    else:
        ErrorObject.model_validate(body["error"])
