"""`constrained generate`: one prompt in, one valid answer out."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import click

from ..errors import OptionError
from ..files import encoding_of
from ..reply import Event, Reply
from .requesting import read_flags, request_options

_UNSURE = 0.5
_MOST_DOUBTS = 8

_EXPLANATIONS = {
    "thinking_closed": "the thought was closed for the model",
    "answer_closed": "the answer was ended for the model, so it may be incomplete or hold filler",
    "loop": "the model was repeating itself",
}


class _Command(click.Command):
    """Also accepts `--choice yes no`, if the prompt comes first and so cannot be a choice."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or _is_option(args[0]):
            return super().parse_args(ctx, args)
        spelled: list[str] = []
        for word in args:
            if spelled[-2:-1] == ["--choice"] and not _is_option(word):
                spelled.append("--choice")
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


@click.command("generate", cls=_Command, short_help="Answer a prompt in a given format.")
@click.argument("prompt")
@request_options
@click.option("--reply", "whole", is_flag=True, help="Print the whole reply as a chat completion.")
def command(prompt: str, whole: bool, **values: Any) -> None:
    """Answer PROMPT in a given format. With - for PROMPT, read it from standard input.

    The answer goes to standard output, the thought to standard error. The exit status is 0 only
    for a valid answer or a tool call.
    """
    job = read_flags(values)
    messages = job.messages(_prompt(prompt, raw="raw" in job.request))
    with job.open() as model:
        reply = _show(model.stream(messages, job.format, **job.request), content=not whole)
    completion = reply.to_openai(job.model)
    if whole:
        _write(json.dumps(completion, ensure_ascii=False, indent=2) + "\n")
    elif reply.tool_calls:
        calls = completion["choices"][0]["message"]["tool_calls"]
        _write(json.dumps({"tool_calls": calls}, ensure_ascii=False) + "\n")
    for message in reply.warnings:
        warnings.warn(message, stacklevel=1)
    for name in reply.interventions:
        click.echo(f"note: {name}: {_EXPLANATIONS[name]}", err=True)
    if reply.valid and "" not in reply.confidence:  # Notes point at fields, and a text has none.
        _note_doubts(reply)
    if not (reply.valid or reply.tool_calls):
        raise click.ClickException(f"the reply is not valid: {reply.error}")


def _note_doubts(reply: Reply) -> None:
    doubts = {
        "overruled: the format removed the model's first choice in": reply.overruled,
        "sources: the source does not hold": [
            pointer for pointer, span in reply.sources.items() if span is None
        ],
        "confidence: the model was unsure of": [
            f"{pointer} ({chance:.0%})"
            for pointer, chance in reply.confidence.items()
            if chance < _UNSURE and pointer not in reply.overruled
        ],
    }
    for note, places in doubts.items():
        if places:
            shown = ", ".join(places[:_MOST_DOUBTS])
            more = f" and {len(places) - _MOST_DOUBTS} more" * (len(places) > _MOST_DOUBTS)
            click.echo(f"note: {note} {shown}{more}", err=True)


def _prompt(prompt: str, *, raw: bool) -> str:
    if prompt == "-":
        data = sys.stdin.buffer.read() if sys.stdin else b""
        try:
            prompt = data.decode(encoding_of(data)).replace("\r\n", "\n")
        except UnicodeDecodeError as cause:
            raise OptionError(f"standard input is not UTF-8 at byte {cause.start}") from cause
        prompt = prompt if raw else prompt.replace("\r", "\n").strip()
    if not prompt.strip():
        raise click.UsageError("the prompt is empty")
    return prompt


def _show(events: Iterable[Event], *, content: bool) -> Reply:
    """Prints the thought and, if `content`, the answer as they come, each ended by a newline."""
    open_line = None
    for event in events:
        if open_line and event.kind != open_line:
            _write("\n", err=open_line == "reasoning")
            open_line = None
        if event.reply is not None:
            return event.reply
        if event.kind == "reasoning" or (content and event.kind == "content"):
            _write(event.text, err=event.kind == "reasoning")
            open_line = event.kind
    raise AssertionError("a stream always ends with its reply")


def _write(text: str, *, err: bool = False) -> None:
    # As bytes, so that the answer is exact UTF-8 whatever the locale.
    click.echo(text.encode(errors="replace"), nl=False, err=err)
