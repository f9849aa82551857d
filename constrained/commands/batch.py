"""`constrained batch`: a file of requests in, a file of results out, and safe to run again."""

from __future__ import annotations

import asyncio
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from tqdm import tqdm

from ..errors import ConstrainedError, OptionError
from ..files import encoding_of
from ..server.chat import ChatWriter
from ..server.reading import Ask, Body, read_chat, read_response
from ..server.responses import ResponseWriter
from .requesting import FILE, Job, read_flags, request_options

if TYPE_CHECKING:
    from ..model import Model

VERSION = 1
_AT_ONCE = 16
_ENDPOINTS: dict[str, Any] = {
    "/v1/chat/completions": (read_chat, ChatWriter),
    "/v1/responses": (read_response, ResponseWriter),
}


@dataclass(frozen=True)
class _Line:
    id: Any
    """The line's own, or `line-N` where it has none that can be used."""
    request: Body | OptionError


@click.command("batch", short_help="Answer each line of a JSONL file.")
@click.argument("requests", metavar="IN.jsonl", type=FILE)
@click.option("--output", "-o", metavar="OUT.jsonl", type=FILE, required=True)
@request_options
def command(requests: Path, output: Path, **values: Any) -> None:
    """Answer each line of IN.jsonl, and append the results to OUT.jsonl as they come.

    A line is {"id": ..., "prompt" or "messages": ...}, or one of OpenAI's Batch API. Lines that
    OUT.jsonl already answers are skipped. The exit status is 1 if some line has an error.
    """
    job = read_flags(values)
    if output.exists() and output.samefile(requests):
        raise click.UsageError("the output must not be the input")
    total = sum(1 for _ in _lines(requests))
    with output.open("a+b", buffering=0) as file:
        failed = _resume(file, output)
        left = sum(_key(line.id) not in failed for line in _lines(requests))
        if left:
            todo = (line for line in _lines(requests) if _key(line.id) not in failed)
            with job.open() as model, tqdm(total=total, initial=total - left, unit="line") as bar:
                asyncio.run(_answer_all(model, job, todo, file, failed, bar))
    if errors := sum(failed.values()):
        raise click.ClickException(f"{errors:,} of {total:,} lines have an error in {output}")


async def _answer_all(
    model: Model, job: Job, todo: Iterator[_Line], file: BinaryIO, failed: dict[str, bool], bar: Any
) -> None:
    async def work() -> None:
        for line in todo:
            result = {"id": f"batch_req_{uuid.uuid4().hex}", "custom_id": line.id}
            result |= {"response": None, "error": None, "version": VERSION}
            try:
                body = await _answer(model, job, line.request)
                result["response"] = {"status_code": 200, "request_id": body["id"], "body": body}
            except ConstrainedError as error:
                result["error"] = {"code": type(error).__name__, "message": str(error)}
            file.write(f"{json.dumps(result)}\n".encode())
            failed[_key(line.id)] = result["error"] is not None
            bar.update()

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))


async def _answer(model: Model, job: Job, request: Body | OptionError) -> Body:
    if isinstance(request, OptionError):
        raise request
    if "body" in request:
        url = request.get("url", "/v1/chat/completions")
        if not isinstance(url, str) or url not in _ENDPOINTS:
            raise OptionError(f"url must be one of {', '.join(_ENDPOINTS)}")
        read, writer = _ENDPOINTS[url]
        ask = read(request["body"])
        format = job.format if ask.format is None and job.has_format else ask.format
        ask = replace(ask, format=format, options=job.request | ask.options)
    elif ("prompt" in request) == ("messages" in request):
        raise OptionError('a line needs one of "prompt", "messages" and "body"')
    else:
        messages = job.messages(request.get("prompt", request.get("messages")))
        ask, writer = Ask(messages, job.format, job.request), ChatWriter
    replies = await asyncio.gather(
        *(model.agenerate(ask.messages, ask.format, **ask.options_of(n)) for n in range(ask.count))
    )
    body: Body = writer(job.source, ask).whole(replies)
    return body


def _lines(path: Path) -> Iterator[_Line]:
    with path.open("rb") as file:
        encoding = encoding_of(file.read(2))
    seen = set()
    with path.open(encoding=encoding, errors="surrogateescape") as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            id: Any = f"line-{number}"
            try:
                request = json.loads(line.encode())
                if not isinstance(request, dict):
                    raise ValueError("it is no JSON object")
                own = request.get("custom_id", request.get("id", id))
                if _key(own) in seen:
                    raise ValueError(f"an earlier line has its id, {own!r}")
                seen.add(_key(own))
                yield _Line(own, request)
            except (ValueError, RecursionError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
                yield _Line(id, OptionError(f"line {number} cannot be read: {reason}"))


def _resume(file: BinaryIO, path: Path) -> dict[str, bool]:
    """By id, whether each result in `file` is an error. A last line that was cut is removed."""
    failed, size = {}, 0
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    result = json.loads(line)
                    failed[_key(result["custom_id"])] = result["error"] is not None
                    if result.get("version", VERSION) != VERSION:
                        raise OptionError(f"{path} was written by a later version")
            except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
                start = b'{"id": "batch_req_'
                if line.endswith(b"\n") or not start.startswith(line[: len(start)]):
                    problem = f"line {number} of {path} is no result of a batch"
                    raise OptionError(f"{problem}; choose another output") from None
                file.truncate(size)
                break
            size += len(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")
    return failed


def _key(id: Any) -> str:
    return json.dumps(id, sort_keys=True)
