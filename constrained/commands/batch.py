"""`constrained batch`: a file of requests in, a file of results out, and safe to run again."""

from __future__ import annotations

import json
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import OptionError
from ..files import identify, read_json_lines
from ..model.requests import Request
from ..server.anthropic import read_messages
from ..server.chat import ChatWriter
from ..server.completions import CompletionWriter
from ..server.fields import Ask, Body
from ..server.messages import MessageWriter
from ..server.reading import read_chat, read_completion, read_response
from ..server.responses import ResponseWriter
from .common import FILE, check_distinct
from .requesting import Job, read_flags, request_options
from .results import Key, Layout, Result, fingerprint, key_of, open_results
from .running import answer_all, exit_on_errors

if TYPE_CHECKING:
    from ..model import Model

LAYOUT = Layout("a batch", "custom_id", 2, b'{"id": "batch_req_', keeps_other_ids=True)

_ENDPOINTS: dict[str, Any] = {
    "/v1/chat/completions": (read_chat, ChatWriter),
    "/v1/responses": (read_response, ResponseWriter),
    "/v1/completions": (read_completion, CompletionWriter),
    "/v1/messages": (read_messages, MessageWriter),
}
_LONGEST_ID = 400
_ID_FIELDS = ("custom_id", "id")
_MESSAGE_FIELDS = ("prompt", "messages")
# The server refuses these, as a client must not name its files. A batch is the user's own.
_LOCAL_OPTIONS = ("images", "raw")
_CHAT_FIELDS = Request.__annotations__.keys() - {*_MESSAGE_FIELDS, *_LOCAL_OPTIONS} | {
    "response_format",
    "regex",
    "choice",
    "grammar",
    "n",
    "max_completion_tokens",
    "reasoning_effort",
    "chat_template_kwargs",
    "repetition_penalty",
    "logprobs",
    "top_logprobs",
    "logit_bias",
    "constrained",
}
_KNOWN_FIELDS = {*_ID_FIELDS, *_MESSAGE_FIELDS, *_LOCAL_OPTIONS, *_CHAT_FIELDS}


@dataclass(frozen=True)
class _Line:
    id: Any
    """The line's own id, or `line-N` where it has none that can be used."""
    fingerprint: str
    request: str | OptionError
    """The request as JSON text, or why the line has none."""


@click.command("batch", short_help="Answer each line of a JSONL file.")
@click.argument("requests", metavar="IN.jsonl", type=FILE)
@click.option("--output", "-o", metavar="OUT.jsonl", type=FILE, required=True)
@request_options
def command(requests: Path, output: Path, **values: Any) -> None:
    """Answer each line of IN.jsonl, and append the results to OUT.jsonl as they come.

    A line is {"id": ..., "prompt" or "messages": ...}, or one of OpenAI's Batch API. A line is
    skipped if OUT.jsonl already answers that same request. Either file may be - or a pipe. The
    exit status is 1 if some line has an error.
    """
    job = read_flags(values)
    check_distinct([requests], [output])

    @contextmanager
    def start() -> Iterator[Callable[[_Line], Result]]:
        with job.open() as model:
            yield partial(_result, model, job)

    with open_results(output, LAYOUT) as results:
        answer_all(_lines(requests, fingerprint(job.identity())), results, start, "line")
        if not len(results):
            warnings.warn(f"{requests} has no requests", stacklevel=1)
        exit_on_errors(results, "lines")


def _lines(path: Path, flags: str) -> Iterator[tuple[Key, _Line]]:
    seen: set[Key] = set()
    for number, request in read_json_lines(path):
        try:
            if isinstance(request, str):
                raise ValueError(request)
            line = _read_line(request, f"line-{number}", flags)
            if (id := key_of(line.id, None)) in seen:
                raise ValueError(f"an earlier line has its id, {line.id!r}")
            seen.add(id)
        except (ValueError, RecursionError) as cause:
            error = OptionError(f"line {number} cannot be read: {cause}")
            line = _Line(f"line-{number}", fingerprint(str(error)), error)
        yield key_of(line.id, line.fingerprint), line


def _read_line(request: Body, default_id: str, flags: str) -> _Line:
    id = request.get("custom_id", request.get("id", default_id))
    if isinstance(id, dict | list) and len(json.dumps(id)) > _LONGEST_ID:
        raise ValueError("its id is too large")
    request = _without_unknown_fields(request)
    images = [identify(name) for name in _image_names(request)]
    return _Line(id, fingerprint(flags, request, images), json.dumps(request))


def _without_unknown_fields(request: Body) -> Body:
    """People keep notes of their own on a line, so a field that we do not know is no error."""
    if "body" in request:
        return request
    for name in request.keys() - _KNOWN_FIELDS:
        warnings.warn(f"the field {name!r} is no option, and is ignored", stacklevel=1)
    return {name: value for name, value in request.items() if name in _KNOWN_FIELDS}


def _image_names(request: Body) -> Iterator[str]:
    """Yields the strings that may name an image file, whose contents are part of the request."""
    waiting: list[tuple[str, Any]] = [("", request)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(name, item) for item in value]
        elif isinstance(value, str) and name in ("image", "images", "image_url", "url", "path"):
            yield value


def _result(model: Model, job: Job, line: _Line) -> Result:
    result = {"id": f"batch_req_{uuid.uuid4().hex}", "custom_id": line.id}
    result |= {"response": None, "error": None}
    try:
        if isinstance(line.request, OptionError):
            raise line.request
        body = _answer(model, job, json.loads(line.request))
        result["response"] = {"status_code": 200, "request_id": body["id"], "body": body}
    except Exception as error:  # Whatever one line causes, the others go on.
        result["error"] = {"code": type(error).__name__, "message": str(error)}
    return result | {"version": LAYOUT.version, "fingerprint": line.fingerprint}


def _answer(model: Model, job: Job, request: Body) -> Body:
    if "body" in request:
        url = request.get("url", "/v1/chat/completions")
        if not isinstance(url, str) or url not in _ENDPOINTS:
            raise OptionError(f"url must be one of {', '.join(_ENDPOINTS)}")
        read, writer = _ENDPOINTS[url]
        ask, has_format = read(request["body"]), job.has_format
    else:
        ask, writer = _read_short_form(job, request), ChatWriter
        has_format = request.get("response_format") is None
    format = job.format if ask.format is None and has_format else ask.format
    ask = replace(ask, format=format, options=job.request | ask.options)
    replies = [
        reply
        for choice in range(ask.count)
        for reply in model.generate_many(
            [ask.input_of(choice)], ask.format, **ask.options_of(choice)
        )
    ]
    body: Body = writer(job.model, ask).whole(replies)
    return body


def _read_short_form(job: Job, request: Body) -> Ask:
    """Reads a line that has a prompt or messages, and beside them any fields of a chat request."""
    if ("prompt" in request) == ("messages" in request):
        raise OptionError('a line needs one of "prompt", "messages" and "body"')
    fields = {name: value for name, value in request.items() if name in _CHAT_FIELDS}
    ask = read_chat({**fields, "messages": [{"role": "user", "content": ""}]})
    local = {name: request[name] for name in _LOCAL_OPTIONS if name in request}
    messages = job.messages(request.get("prompt", request.get("messages")))
    return replace(ask, messages=messages, options=ask.options | local)
