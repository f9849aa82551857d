"""`constrained eval`: how often a model is right on your own labelled texts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ..documents.comparing import with_verdict
from ..documents.evaluation import Evaluation, OtherRun, as_text
from ..documents.inputs import Document
from ..documents.labelled import read_labelled
from ..documents.records import DEFAULT_THRESHOLD, Record, with_doubts
from ..documents.report import write_report
from ..files import is_stream
from .common import FILE, check_distinct
from .running import exit_on_errors
from .tasking import (
    check_writable,
    open_records,
    read_all,
    read_task,
    task_files,
    task_options,
)

_VERDICT = ("expected", "correct", "mistakes", "against")


@click.command("eval", short_help="Measure how often the answers are right.")
@click.argument("labelled", type=FILE)
@click.option(
    "--output", "-o", metavar="RESULTS.jsonl", type=FILE, help="Keep the results, and resume."
)
@click.option(
    "--against", metavar="OTHER.jsonl", type=FILE, help="Compare with another run's results."
)
@click.option(
    "--precision",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.95,
    show_default=True,
    metavar="X",
    help="Find the threshold above which this share of records is right.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="X",
    help="Also test a threshold that was found on other texts.",
)
@task_options
def command(
    labelled: Path,
    output: Path | None,
    against: Path | None,
    precision: float,
    threshold: float | None,
    column: str | None,
    report: Path | None,
    **values: Any,
) -> None:
    """Answer each text of LABELLED, and compare the answers with the right ones.

    LABELLED is JSON Lines of {"text": ..., "answer": ...}, or a CSV file with those columns. The
    exit status is 1 if some record has an error, but not for a wrong answer.
    """
    if output and output.suffix.lower() == ".csv":
        raise click.UsageError("the results of eval are JSON Lines; name the output RESULTS.jsonl")
    check_distinct([labelled, against, *task_files(values)], [output, report])
    check_writable(output, report)
    task, job = read_task(values)
    other = OtherRun(against) if against else None
    answers = []

    def documents() -> Iterator[Document]:
        for case in read_labelled(labelled, task, column):
            answers.append(case.answer)
            yield case.document

    def judged(record: Record, expected: Any) -> Record:
        # The verdict is not reused, so that a corrected label costs no new run of the model.
        record = {key: value for key, value in record.items() if key not in _VERDICT}
        record = with_verdict(record, expected, task)
        return other.with_verdict(record, task) if other else record

    with open_records(output) as results:
        read_all(documents(), task, job, results, DEFAULT_THRESHOLD)
        results.rewrite(judged(*each) for each in zip(results, answers, strict=True))
        evaluation = Evaluation(task, results)
        sections = list(evaluation.sections(precision, threshold, against))
        choices = threshold, evaluation.threshold_for(precision), DEFAULT_THRESHOLD
        used = next(each for each in choices if each is not None)
        results.rewrite(with_doubts(record, used, task.field_name) for record in results)
        if report:
            write_report(report, results, task, f"Evaluation of {labelled}", sections)
        click.echo(as_text(sections), err=output is not None and is_stream(output))
        exit_on_errors(results, "records")
