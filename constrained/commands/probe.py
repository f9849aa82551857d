"""`constrained probe`."""

from __future__ import annotations

import json
from typing import Any

import click

from ..errors import ModelError
from .common import model_options, runtime_options


@click.command("probe")
@click.argument("source", metavar="[MODEL]", required=False)
@model_options
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--no-generate", is_flag=True, help="Read the template and tokenizer only.")
@click.option(
    "--max-tokens",
    type=click.IntRange(min=16),
    default=512,
    show_default=True,
    metavar="N",
    help="Most tokens of each trial reply.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Draw other trial replies."
)
def command(
    source: str | None,
    model: str | None,
    threads: int | None,
    gpu_layers: int | None,
    as_json: bool,
    no_generate: bool,
    **options: Any,
) -> None:
    """Report a model's markers and quantization, and whether it really thinks."""
    from ..probe import probe

    if source is not None and model is not None:
        raise click.UsageError("name the model once, with or without --model")
    options |= runtime_options(threads, gpu_layers)
    report = probe(model if source is None else source, generate=not no_generate, **options)
    click.echo(json.dumps(report.to_json(), indent=2) if as_json else str(report))
    if report.quantization and report.quantization.problems:
        raise ModelError(f"{report.model} would not load: {report.quantization.problems[0]}")
