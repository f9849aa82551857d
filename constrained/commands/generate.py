"""`constrained generate`: one prompt in, one valid answer out."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from ..errors import FormatError, OptionError
from ..files import encoding_of, read_json, read_text
from ..formats.schema import read_format
from ..formats.types import Choice, Grammar, Regex
from ..options import OPTION_NAMES, Settings
from ..reply import Event, Reply
from ..runtimes.protocol import MODES
from .common import model_options, open_model, stacked

# The demo model can ramble for minutes before its context ends.
_DEMO_MAX_TOKENS = 256
_UNSURE = 0.5
_MOST_DOUBTS = 8

_FILE = click.Path(dir_okay=False, path_type=Path)
_EXPLANATIONS = {
    "thinking_closed": "the thought was closed for the model",
    "answer_closed": "the answer was ended for the model, so it may be incomplete or hold filler",
    "loop": "the model was repeating itself",
}


class _Limit(click.ParamType):  # type: ignore[type-arg]
    """A number, several with commas between, or `off`."""

    name = "limit"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "off":
            return value
        try:
            numbers = tuple(int(part) for part in value.split(","))
        except ValueError:
            self.fail(f"{value!r} is neither a whole number nor 'off'", param, ctx)
        return numbers[0] if len(numbers) == 1 else numbers


class _Json(click.ParamType):  # type: ignore[type-arg]
    name = "JSON"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return json.loads(value)
        except ValueError as error:
            self.fail(f"it is not JSON: {error}", param, ctx)


class _Command(click.Command):
    """Takes `--choice yes no` too, where the prompt comes first and so cannot be one of them."""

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


def _off_switch(name: str, description: str) -> Any:
    flag = f"--no-{name.replace('_', '-')}"
    return click.option(
        flag, name, is_flag=True, callback=lambda _, __, off: not off, help=description
    )


_format_options = stacked(
    click.option("--schema", type=_FILE, help="Answer under this JSON Schema."),
    click.option("--json", "any_json", is_flag=True, help="Answer with any object. The default."),
    click.option("--regex", metavar="PATTERN", help="Answer with a whole match of this pattern."),
    click.option("--choice", multiple=True, help="Answer with one of these. Repeat for each."),
    click.option("--grammar", type=_FILE, help="Answer under this Lark or GBNF grammar."),
    click.option("--text", is_flag=True, help="Constrain nothing; only split off the thought."),
)
_prompt_options = stacked(
    click.option("--system", help="A system message."),
    click.option("--image", "images", type=_FILE, multiple=True, help="An image. Repeatable."),
    _off_switch("split_images", "On MLX, read each image as one tile, which is quicker."),
    click.option("--tools", type=_FILE, help="A JSON list of tools that the model may call."),
    click.option("--tool-choice", metavar="auto|required|none|NAME", help="Default: auto."),
    _off_switch("parallel_tool_calls", "Allow one call at most."),
    click.option("--think/--no-think", default=None, help="Set the template's thinking switch."),
    _off_switch("describe", "Do not tell the model the format."),
    click.option("--prefill", metavar="TEXT", help="The start of the reply, markers included."),
    click.option(
        "--template-options", type=_Json(), metavar="JSON", help="The chat template's variables."
    ),
    click.option("--raw", is_flag=True, help="PROMPT is already rendered; use no template."),
)
_engine_options = stacked(
    click.option("--mode", type=click.Choice(MODES), help="Default: single-pass."),
    click.option("--max-tokens", type=int, metavar="N", help="Budget for thought and answer."),
    click.option("--think-budget", type=int, metavar="N", help="Most tokens of thought."),
    click.option("--wrap-up", metavar="TEXT", help="Ends a thought that the budget cuts."),
    click.option("--timeout", type=float, metavar="SECONDS", help="End the reply by then."),
    click.option("--separators", nargs=2, metavar="COMMA COLON", help="A fixed JSON layout."),
    click.option("--strict", is_flag=True, help="Refuse a schema that is not wholly enforced."),
    click.option("--stop", multiple=True, help="End the answer at this text. Repeatable."),
    click.option(
        "--max-whitespace", type=_Limit(), metavar="N|off", help="Longest run. Default: 22."
    ),
    click.option(
        "--max-digits",
        type=_Limit(),
        metavar="N|N,N,N|off",
        help="In a number's integer, fraction and exponent. Default: 40,40,3.",
    ),
    _off_switch("close_thinking", "Never close a thought for the model."),
    _off_switch("close_answer", "Never steer the answer to end within the budget."),
    _off_switch("break_loops", "Let the model repeat itself."),
    _off_switch("unique_keys", "Let an object repeat a key."),
    _off_switch("confidence", "Do not record how sure the model was."),
    _off_switch("jump_forward", "Sample even the tokens that the format forces."),
)
_sampling_options = stacked(
    click.option("--temperature", type=float, metavar="X", help="Default: 0, which is greedy."),
    click.option("--top-k", type=int, metavar="N", help="Sample from the N likeliest tokens."),
    click.option("--top-p", type=float, metavar="X", help="Sample from this much probability."),
    click.option("--min-p", type=float, metavar="X", help="Drop tokens under X times the best."),
    click.option("--repeat-penalty", type=float, metavar="X", help="Default: 1, which is off."),
    click.option("--presence-penalty", type=float, metavar="X", help="For each token used."),
    click.option("--frequency-penalty", type=float, metavar="X", help="For each use of a token."),
    click.option("--seed", type=int, metavar="N", help="Make sampling repeatable."),
)


@click.command("generate", cls=_Command, short_help="Answer a prompt in a given format.")
@click.argument("prompt")
@_format_options
@model_options
@_prompt_options
@_engine_options
@_sampling_options
@click.option("--reply", "whole", is_flag=True, help="Print the whole reply as a chat completion.")
def command(prompt: str, system: str | None, whole: bool, **values: Any) -> None:
    """Answer PROMPT in a given format. With - for PROMPT, read it from standard input.

    The answer goes to standard output, the thought to standard error. The exit status is 0 only
    for a valid answer or a tool call.
    """
    format = _format(*map(values.pop, ("schema", "any_json", "regex", "choice", "grammar", "text")))
    source = values.pop("model")
    loading = {name: values.pop(name) for name in ("projector", "context", "profile", "threads")}
    if not values.pop("split_images"):
        loading["split_images"] = False
    request = _request(values)
    messages = _messages(prompt, system, raw=request["raw"])
    if source is None:
        source = "demo-vision" if request["images"] else "demo"
    if source in ("demo", "demo-vision"):
        request.setdefault("max_tokens", _DEMO_MAX_TOKENS)
    with open_model(source, **loading) as model:
        reply = _show(model.stream(messages, format, **request), content=not whole)
    completion = reply.to_openai(source)
    if whole:
        _write(json.dumps(completion, ensure_ascii=False, indent=2) + "\n")
    elif reply.tool_calls:
        calls = completion["choices"][0]["message"]["tool_calls"]
        _write(json.dumps({"tool_calls": calls}, ensure_ascii=False) + "\n")
    for name in reply.interventions:
        click.echo(f"note: {name}: {_EXPLANATIONS[name]}", err=True)
    _note_doubts(reply)
    if not (reply.valid or reply.tool_calls):
        raise click.ClickException(f"the reply is not valid: {reply.error}")


def _note_doubts(reply: Reply) -> None:
    doubts = {
        "overruled: the format removed the model's first choice in": reply.overruled,
        "confidence: the model was unsure of": [
            f"{pointer or 'the answer'} ({chance:.0%})"
            for pointer, chance in reply.confidence.items()
            if chance < _UNSURE and pointer not in reply.overruled
        ],
    }
    for note, places in doubts.items():
        if places:
            shown = ", ".join(place or "the answer" for place in places[:_MOST_DOUBTS])
            more = f" and {len(places) - _MOST_DOUBTS} more" * (len(places) > _MOST_DOUBTS)
            click.echo(f"note: {note} {shown}{more}", err=True)


def _format(
    schema: Path | None,
    any_json: bool,
    regex: str | None,
    choice: tuple[str, ...],
    grammar: Path | None,
    text: bool,
) -> Any:
    if sum(map(bool, (schema, any_json, regex is not None, choice, grammar, text))) > 1:
        raise click.UsageError("give one of --schema, --json, --regex, --choice, --grammar, --text")
    if schema:
        read_format(schema)  # Fails now, not after a download.
        return schema
    if regex is not None:
        return Regex(regex)
    if choice:
        return Choice(choice)
    if grammar:
        return Grammar(read_text(grammar, FormatError))
    return None if text else "json"


def _request(values: dict[str, Any]) -> dict[str, Any]:
    request = {name: value for name, value in values.items() if value is not None}
    for name in ("max_whitespace", "max_digits"):
        if request.get(name) == "off":
            request[name] = None
    if "tools" in request:
        request["tools"] = read_json(request["tools"], OptionError)
    Settings.of({name: request[name] for name in request.keys() & OPTION_NAMES})
    return request


def _messages(prompt: str, system: str | None, *, raw: bool) -> str | list[dict[str, str]]:
    if prompt == "-":
        data = sys.stdin.buffer.read() if sys.stdin else b""
        try:
            prompt = data.decode(encoding_of(data)).replace("\r\n", "\n")
        except UnicodeDecodeError as cause:
            raise OptionError(f"standard input is not UTF-8 at byte {cause.start}") from cause
        prompt = prompt if raw else prompt.replace("\r", "\n").strip()
    if not prompt.strip():
        raise click.UsageError("the prompt is empty")
    if system is None:
        return prompt
    if raw:
        raise click.UsageError("--system needs the chat template, which --raw skips")
    return [{"role": "system", "content": system}, {"role": "user", "content": prompt}]


def _show(events: Iterable[Event], *, content: bool) -> Reply:
    """Print the thought and, if `content`, the answer as they come, each ended by a newline."""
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
