"""The flags that choose a model, and other small things that the commands share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from tqdm import tqdm

if TYPE_CHECKING:
    from ..model import Model

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
_SERVER_OPTIONS = "constrained.server_options"


def say(kind: str, message: str) -> None:
    """Prints an error or a warning to standard error, as one line above any progress bar."""
    lines = (line.strip() for line in message.splitlines())
    tqdm.write(f"{kind}: {' '.join(filter(None, lines))}", sys.stderr, nolock=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Returns one decorator that adds several options, in the order given."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _keep_for_server(context: click.Context, option: click.Parameter, value: object) -> None:
    """Keeps a value out of the command's arguments, which a command may write to a file."""
    context.meta.setdefault(_SERVER_OPTIONS, {})[option.name] = value


model_options = stacked(
    click.option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .gguf file, a model's folder, a hub name, a llama-server's URL or ollama://NAME. "
        "Default: a small demo model.",
    ),
    click.option(
        "--runtime",
        type=click.Choice(["llamacpp", "mlx", "transformers"]),
        help="Default: an installed one that reads the model.",
    ),
    click.option("--projector", metavar="FILE", help="The mmproj file of a GGUF vision model."),
    click.option(
        "--context",
        type=click.IntRange(min=1),
        metavar="N",
        help="Most tokens of prompt and reply together.",
    ),
    click.option(
        "--profile",
        metavar="NAME|FILE",
        help="The model's markers, if not those detected from its template.",
    ),
    click.option(
        "--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads, for GGUF models."
    ),
    click.option(
        "--gpu-layers",
        type=click.IntRange(min=0),
        metavar="N",
        help="For a GGUF model that does not fit the GPU. Default: all.",
    ),
    click.option(
        "--model-api-key",
        "api_key",
        metavar="KEY",
        callback=_keep_for_server,
        expose_value=False,
        help="The key of the model's server. Default: $CONSTRAINED_MODEL_API_KEY.",
    ),
    click.option(
        "--read-timeout",
        type=float,
        metavar="SECONDS",
        callback=_keep_for_server,
        expose_value=False,
        help="How long the model's server may be silent. Default: 600.",
    ),
)
MODEL_FLAGS = ("runtime", "projector", "context", "profile", "threads", "gpu_layers")
"""The names of the flags in `model_options`, other than `--model`."""


def open_model(
    model: str | None,
    projector: str | None,
    context: int | None,
    profile: str | None,
    threads: int | None,
    gpu_layers: int | None = None,
    **options: Any,
) -> Model:
    """Loads the model that the values of `model_options` describe. `options` go to its runtime."""
    from ..model import load

    options |= runtime_options(threads, gpu_layers)
    return load(model, projector=projector, context=context, profile=profile, **options)


def runtime_options(threads: int | None, gpu_layers: int | None) -> dict[str, Any]:
    """Returns the flags that were given, under the names that the runtime has for them."""
    named = {"n_threads": threads, "n_gpu_layers": gpu_layers}
    if context := click.get_current_context(silent=True):
        named |= context.meta.get(_SERVER_OPTIONS, {})
    return {name: value for name, value in named.items() if value is not None}


def check_distinct(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuses an output that would overwrite an input or another output."""
    taken = [path for path in inputs if path and path.is_file()]
    for output in filter(None, outputs):
        for other in taken:
            exist = output.is_file() and other.is_file()
            if output.samefile(other) if exist else output.resolve() == other.resolve():
                raise click.UsageError(
                    f"the output must not be the input, or be used twice: {output}"
                )
        taken.append(output)
