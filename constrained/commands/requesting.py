"""The flags of a request, which `generate`, `batch`, `extract` and `eval` share."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ..errors import FormatError, OptionError
from ..files import identify, read_json, read_text
from ..formats.matcher import KeyOrder
from ..formats.schema import read_format
from ..formats.types import Choice, Grammar, Regex
from ..options import OPTION_NAMES, Settings
from ..runtimes.protocol import MODES
from .common import FILE, MODEL_FLAGS, model_options, open_model, stacked

if TYPE_CHECKING:
    from ..model import Model

# The demo model can ramble for minutes before its context ends.
_DEMO_MAX_TOKENS = 256
_SPEED_FLAGS = ("threads", "gpu_layers")


class _Limit(click.ParamType):  # type: ignore[type-arg]
    """Reads a whole number, several with commas between them, or `off`."""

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


def _off_switch(name: str, description: str) -> Any:
    """Returns the flag `--no-NAME`, whose value is False if it is given and None if it is not."""
    return click.option(
        f"--no-{name.replace('_', '-')}",
        name,
        is_flag=True,
        callback=lambda _, __, given: False if given else None,
        help=description,
    )


_format_options = stacked(
    click.option("--schema", type=FILE, help="Answer under this JSON Schema."),
    click.option("--json", "any_json", is_flag=True, help="Answer with any object. The default."),
    click.option("--regex", metavar="PATTERN", help="Answer with a whole match of this pattern."),
    click.option("--choice", multiple=True, help="Answer with one of these. Repeat for each."),
    click.option("--grammar", type=FILE, help="Answer under this Lark or GBNF grammar."),
    click.option("--text", is_flag=True, help="Constrain nothing; only split off the thought."),
)
_prompt_options = stacked(
    click.option("--system", help="A system message."),
    click.option("--image", "images", type=FILE, multiple=True, help="An image. Repeatable."),
    _off_switch("split_images", "On MLX, read each image as one tile, which is quicker."),
    click.option("--think/--no-think", default=None, help="Set the template's thinking switch."),
    _off_switch("describe", "Do not tell the model the format."),
    _off_switch("whole_words", "Let a quote start or end inside a word."),
    click.option("--prefill", metavar="TEXT", help="The start of the reply, markers included."),
    click.option(
        "--template-options", type=_Json(), metavar="JSON", help="The chat template's variables."
    ),
)
_own_prompt_options = stacked(
    click.option("--tools", type=FILE, help="A JSON list of tools that the model may call."),
    click.option("--tool-choice", metavar="auto|required|none|NAME", help="Default: auto."),
    _off_switch("parallel_tool_calls", "Allow one call at most."),
    click.option("--source", metavar="TEXT", help="The text that quotes are copied from."),
    click.option("--source-file", type=FILE, help="The same, from a file."),
    click.option(
        "--raw", is_flag=True, default=None, help="PROMPT is already rendered; use no template."
    ),
)
_engine_options = stacked(
    click.option("--mode", type=click.Choice(MODES), help="Default: single-pass."),
    click.option("--max-tokens", type=int, metavar="N", help="Budget for thought and answer."),
    click.option("--think-budget", type=int, metavar="N", help="Most tokens of thought."),
    click.option("--wrap-up", metavar="TEXT", help="Ends a thought that the budget cuts."),
    click.option(
        "--retries", type=int, metavar="N", help="Ask again this often if a validator refuses."
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="End the reply by then."),
    click.option("--separators", nargs=2, metavar="COMMA COLON", help="A fixed JSON layout."),
    click.option(
        "--key-order",
        type=click.Choice(get_args(KeyOrder)),
        help="Of an object. Default: required.",
    ),
    click.option(
        "--strict", is_flag=True, default=None, help="Refuse a schema that is not wholly enforced."
    ),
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
    _off_switch("reconsider", "Keep a value that the mask bent; do not decide it again."),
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


task_request_options = stacked(model_options, _prompt_options, _engine_options, _sampling_options)
"""The flags that also apply where the library writes the prompt, as in `extract`."""
request_options = stacked(_format_options, _own_prompt_options, task_request_options)


@dataclass(frozen=True)
class Job:
    """A job holds what the flags ask for: a model, a format and the options of each request."""

    model: str
    loading: dict[str, Any]
    request: dict[str, Any]
    """The keywords for `Model.generate`. Only those whose flags were given are here."""
    format: Any = None
    has_format: bool = False
    """Whether a flag chose `format`. If none did, it is the default."""
    system: str | None = None

    def open(self) -> Model:
        return open_model(self.model, **self.loading)

    def identity(self) -> dict[str, Any]:
        """Returns all that can change an answer, as JSON values. A file counts by its contents."""
        loading = {
            name: identify(value) if name in ("projector", "profile") else value
            for name, value in self.loading.items()
            if value is not None and name not in _SPEED_FLAGS
        }
        images = [identify(path) for path in self.request.get("images", ())]
        is_text = self.format is None or isinstance(self.format, Regex | Choice | Grammar)
        format = repr(self.format) if is_text else read_format(self.format).load()[0]
        options = sorted((loading | self.request | {"images": images}).items())
        model = identify(self.model)
        return {
            "model": model,
            "format": [format, self.has_format],
            "system": self.system,
            **dict(options),
        }

    def messages(self, given: Any) -> Any:
        """Returns a prompt or a list of messages, after the system message if there is one."""
        if self.system is None:
            return given
        turns = given if isinstance(given, list) else [{"role": "user", "content": given}]
        return [{"role": "system", "content": self.system}, *turns]


def read_flags(values: dict[str, Any]) -> Job:
    """Turns the flags' values into a job. What cannot work raises, before any download."""
    formats = [values.pop(n) for n in ("schema", "any_json", "regex", "choice", "grammar", "text")]
    format, system = _format(*formats), values.pop("system")
    if system is not None and values["raw"]:
        raise click.UsageError("--system needs the chat template, which --raw skips")
    return replace(read_job(values), format=format, has_format=any(formats), system=system)


def read_job(values: dict[str, Any]) -> Job:
    """Returns a job with no format yet, from the flags of the model and of a request's options."""
    model = values.pop("model")
    loading = {name: values.pop(name) for name in MODEL_FLAGS}
    if values.pop("split_images") is False:
        loading["split_images"] = False
    request = _request(values)
    if model is None:
        model = "demo-vision" if "images" in request else "demo"
    if model in ("demo", "demo-vision", "demo-vision-500m"):
        request.setdefault("max_tokens", _DEMO_MAX_TOKENS)
    return Job(model, loading, request)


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
        return read_format(schema).load()[0]  # It is read once, as it may be a pipe.
    if regex is not None:
        return Regex(regex)
    if choice:
        return Choice(choice)
    if grammar:
        return Grammar(read_text(grammar, FormatError))
    return None if text else "json"


def _request(values: dict[str, Any]) -> dict[str, Any]:
    request = {name: value for name, value in values.items() if value not in (None, ())}
    for name in ("max_whitespace", "max_digits"):
        if request.get(name) == "off":
            request[name] = None
    if "source_file" in request:
        if "source" in request:
            raise click.UsageError("give one of --source and --source-file")
        request["source"] = read_text(request.pop("source_file"), OptionError)
    if "tools" in request:
        request["tools"] = read_json(request["tools"], OptionError)
    Settings.of({name: request[name] for name in request.keys() & OPTION_NAMES})
    return request
