"""The options that commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from ..model import Model

F = TypeVar("F", bound=Callable[..., Any])


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that adds several options, in the order given."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


model_options = stacked(
    click.option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .gguf file, a model's folder or a hub name. Default: a small demo model.",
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
)
MODEL_FLAGS = ("runtime", "projector", "context", "profile", "threads", "gpu_layers")
"""Those of `model_options` beside the model itself."""


def open_model(
    model: str | None,
    projector: str | None,
    context: int | None,
    profile: str | None,
    threads: int | None,
    gpu_layers: int | None = None,
    **options: Any,
) -> Model:
    """Load the model that the values of `model_options` describe. `options` go to its runtime."""
    from ..model import load

    options |= runtime_options(threads, gpu_layers)
    return load(model, projector=projector, context=context, profile=profile, **options)


def runtime_options(threads: int | None, gpu_layers: int | None) -> dict[str, Any]:
    """The flags that were given, under the runtime's names."""
    named = {"n_threads": threads, "n_gpu_layers": gpu_layers}
    return {name: value for name, value in named.items() if value is not None}
