"""`constrained check`: what a schema will and will not guarantee, with no model."""

from __future__ import annotations

import json
import textwrap
from collections import Counter
from pathlib import Path

import click

from ..formats.json import shortest
from ..formats.schema import compile_schema, read_format
from ..formats.schema.inventory import take_inventory


@click.command("check")
@click.argument("path", metavar="SCHEMA", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Fail if a keyword can only be checked afterwards.")
def command(path: Path, strict: bool) -> None:
    """Show what is enforced of a JSON Schema, and its shortest answer.

    SCHEMA is a file with a schema or an OpenAI response_format. No model is needed.
    """
    schema = compile_schema(read_format(path), strict=strict)
    answer = shortest(schema.root)
    enforced, ignored = take_inventory(schema)

    _section("Enforced during generation", _counts(enforced) or ["nothing but JSON's syntax"])
    _section("Checked only afterwards", [str(each) for each in schema.unenforced] or ["nothing"])
    if ignored:
        _section("Ignored, as they mean nothing here", _counts(ignored))
    try:
        schema.parse(answer)
    except ValueError as fault:
        _section("Shortest answer that can be generated", [answer, f"It is invalid: {fault}"])
    else:
        _section("Shortest valid answer", [answer])


def _counts(keywords: Counter[str]) -> list[str]:
    names = (name if count == 1 else f"{name} ({count})" for name, count in keywords.items())
    return textwrap.wrap(", ".join(names), 96, break_on_hyphens=False)


def _section(title: str, lines: list[str]) -> None:
    click.echo(f"{title}:")
    for line in lines:
        # A schema's names may hold characters that a terminal would act on.
        click.echo("  " + "".join(c if c.isprintable() else _escaped(c) for c in line))


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1]
