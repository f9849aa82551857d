"""`constrained extract`: documents in, a table out, and a page to check it by."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..documents.inputs import read_inputs
from ..documents.records import DEFAULT_THRESHOLD, needs_check, with_doubts
from ..documents.report import write_report
from ..documents.spreadsheet import write_csv
from ..files import is_stream
from .common import FILE, check_distinct, counted
from .running import exit_on_errors
from .tasking import (
    check_writable,
    open_records,
    read_all,
    read_task,
    task_files,
    task_options,
)


@click.command("extract", short_help="Turn documents into a table.")
@click.argument(
    "inputs",
    metavar="INPUT...",
    nargs=-1,
    required=True,
    type=click.Path(allow_dash=True, readable=False, path_type=Path),
)
@click.option("--output", "-o", metavar="OUT.csv|OUT.jsonl", type=FILE, required=True)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=DEFAULT_THRESHOLD,
    show_default=True,
    metavar="X",
    help="A value with less confidence is a doubt. eval finds the one for your data.",
)
@task_options
def command(
    inputs: tuple[Path, ...],
    output: Path,
    threshold: float,
    column: str | None,
    report: Path | None,
    **values: Any,
) -> None:
    """Make a record of each INPUT, and say which values to check.

    An INPUT is a text, PDF or image file, a folder of them, or a CSV or JSON Lines table with one
    text in each row. Run the command again after a kill, and it goes on. The exit status is 1 if
    some record has an error.
    """
    is_csv = output.suffix.lower() == ".csv"
    if not (is_csv or output.suffix.lower() in (".jsonl", ".ndjson") or is_stream(output)):
        raise click.UsageError(f"the output's name must end in .csv or .jsonl: {output}")
    own_files = task_files(values)
    check_distinct([*inputs, *own_files], [output, report])
    check_writable(output, report)
    task, job = read_task(values)
    # A CSV file lacks much of a record, so the whole records are kept beside it to resume from.
    records = output.with_name(f".{output.name}.jsonl") if is_csv else output
    with open_records(records) as results:
        ignored = [*own_files, output, results.superseded_path, *filter(None, [report])]
        read_all(read_inputs(inputs, column, ignored), task, job, results, threshold)
        results.rewrite(with_doubts(record, threshold, task.field_name) for record in results)
        if is_csv:
            write_csv(output, results, task)
        if report:
            more = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
            write_report(report, results, task, f"Records of {inputs[0]}{more}")
        counts = f"{counted(len(results), 'record')}, {sum(map(needs_check, results)):,} to check"
        click.echo(f"{counts}: {', '.join(map(str, filter(None, [output, report])))}", err=True)
        exit_on_errors(results, "records")
