"""The commands: run, list and compare."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from . import runner, terminal
from .cases import CASES, QUICK, Case, select
from .choices import Choices
from .errors import SuiteError
from .report import REPORT, render
from .store import RESULTS, SUPERSEDED, Store, read_run, write_whole
from .summary import SummaryRow, rows_of, summarise


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="constrained")
def group() -> None:
    """Learn whether a model gives usable JSON about images, and whether binding is at fault."""


def _share(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise click.BadParameter("give a share, such as 0.9 or 90%")
    return share


def _temperature(context: click.Context, option: click.Parameter, value: float) -> float:
    if not 0 <= value < math.inf:
        raise click.BadParameter("give a number of at least 0")
    return value


@group.command()
@click.option(
    "--model",
    "-m",
    help="A GGUF file, an MLX folder or a hub name; with --url, the server's name for a model. "
    "[default: the vision demo, or the server's only model]",
)
@click.option(
    "--projector",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The vision projector (mmproj) of a GGUF model.",
)
@click.option("--profile", help="The model's family, or a profile file.  [default: detected]")
@click.option("--threads", type=click.IntRange(1), help="CPU threads for llama.cpp.")
@click.option("--one-tile", is_flag=True, help="Stop an MLX model from splitting each image.")
@click.option("--url", help="An OpenAI-compatible server or Ollama, in place of a local model.")
@click.option(
    "--api",
    type=click.Choice(["openai", "ollama"]),
    help="The server's protocol.  [default: detected]",
)
@click.option("--api-key", envvar="CONSTRAINED_API_KEY", show_envvar=True, help="A bearer token.")
@click.option(
    "--timeout", type=click.IntRange(1, 86_400), default=1800, help="Seconds for a server's reply."
)
@click.option("--cases", metavar="A,B", help="Only these cases.")
@click.option("--quick", is_flag=True, help=f"Only {len(QUICK)} cases, for a first look.")
@click.option("--think/--no-think", default=None, help="Set the template's thinking switch.")
@click.option(
    "--mode",
    type=click.Choice(["single-pass", "two-pass"]),
    default="single-pass",
    help="Think and answer in one pass, or in two.",
)
@click.option(
    "--format",
    type=click.Choice(["schema", "json"]),
    default="schema",
    help="Hold the answer to each case's schema, or only to being a JSON object.",
)
@click.option(
    "--binding",
    type=click.Choice(["deferred", "immediate", "none"]),
    default="deferred",
    help="Bind the format after the thought, from the first token, or never.",
)
@click.option(
    "--context",
    type=click.IntRange(2),
    help="Tokens of prompt and reply.  [default: 16384; demo: 4096]",
)
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    help="For thought and answer together.  [default: 8192; --no-think: 2200; demo: 512]",
)
@click.option(
    "--climb",
    type=click.IntRange(0, 8),
    default=0,
    help="Ask a capped case up to this many more times, doubling context and tokens each time.",
)
@click.option("--temperature", type=float, default=0.0, callback=_temperature)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="suite-results",
    help=f"The folder for {RESULTS} and {REPORT}. A run resumes from what it holds.",
)
@click.option("--force", is_flag=True, help="Ask again even where a result is stored.")
@click.option(
    "--fail-under",
    metavar="SHARE",
    callback=_share,
    help="Exit with 1 if --metric is below this threshold, such as 0.9 or 90%.",
)
@click.option(
    "--metric",
    type=click.Choice(["valid", "shape", "usable", "hits", "fields"]),
    default="valid",
    help="The figure that --fail-under judges.",
)
def run(
    cases: str | None,
    quick: bool,
    climb: int,
    out: Path,
    force: bool,
    fail_under: float | None,
    metric: str,
    **choices: Any,
) -> None:
    """Ask a model the cases, and write its results and a report.

    With no options, this runs all cases on a small demo model, which is downloaded once.
    """
    chosen = _chosen(cases, quick)
    target, settings = Choices(**choices).open()
    with closing(target):
        store = Store(out, settings)
        if store.stale:
            terminal.note(
                f"{len(store.stale)} of the results in {out} are for other settings. "
                f"They are not reused, and move to {SUPERSEDED}."
            )
        if (kept := sum(case.name in store.results for case in chosen)) and not force:
            terminal.note(f"Resuming: {kept} of {len(chosen)} cases already have a result.")
        try:
            with terminal.showing_progress() as progress:
                runner.run(
                    target, chosen, settings, store, climb=climb, force=force, progress=progress
                )
        finally:
            if store.results:
                store.save()
                write_whole(out / REPORT, render(rows_of(store.in_order())))

    rows = rows_of(store.results[case.name] for case in chosen)
    terminal.show_run(rows)
    terminal.note(f"Wrote {out / RESULTS} and {out / REPORT}")
    if errors := [row.result.reply.error for row in rows if row.result.reply.error]:
        raise SuiteError(f"{len(errors)} of {len(rows)} requests failed; the first: {errors[0]}")
    if fail_under is not None:
        _hold_to(fail_under, metric, rows)


def _chosen(cases: str | None, quick: bool) -> list[Case]:
    if cases is None:
        return select(QUICK if quick else list(CASES))
    if quick:
        raise click.UsageError("give --cases or --quick, not both")
    return select(cases.replace(",", " ").split())


def _hold_to(threshold: float, metric: str, rows: Sequence[SummaryRow]) -> None:
    figure = summarise(rows)[metric]
    if figure.share is None:
        raise SuiteError(f"none of the chosen cases measures --metric {metric}")
    if figure.share < threshold:
        raise SuiteError(f"{figure.label}: {figure.text} is under the threshold of {threshold:g}")


@group.command("list")
def list_cases() -> None:
    """Name the cases."""
    terminal.show_cases()


@group.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
def compare(before: Path, after: Path) -> None:
    """Show what changed between two runs, each given as its folder or its results.jsonl."""
    terminal.show_comparison(rows_of(read_run(before)), rows_of(read_run(after)))
