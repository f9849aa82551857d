"""The flags of a task, and the run over many documents, which `extract` and `eval` share."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from ..documents.inputs import Document
from ..documents.labelled import with_examples
from ..documents.records import VERSION, Record, with_doubts
from ..documents.task import Task
from ..errors import FormatError
from ..files import is_stream, open_stream, read_json
from ..formats.schema import compile_schema, read_format
from ..tasks.labels import read_labels
from .common import FILE, stacked
from .requesting import Job, read_job, task_request_options
from .results import Layout, ResultsFile, fingerprint, key_of, open_results
from .running import answer_all

LAYOUT = Layout("extract or eval", "input", VERSION, b'{"version": ')

task_options = stacked(
    click.option("--schema", type=FILE, help="Fill in this JSON Schema."),
    click.option(
        "--type", "kind", metavar="MODULE:CLASS", help="Fill in this Pydantic model or dataclass."
    ),
    click.option(
        "--labels", type=FILE, help="Choose from a JSON list of labels, or an object of meanings."
    ),
    click.option("--multiple", is_flag=True, help="With --labels, let any number of them apply."),
    click.option("--instruction", help="What the texts are, or what to look for in them."),
    click.option("--examples", type=FILE, help="Texts with right answers, as JSON Lines or CSV."),
    click.option("--column", metavar="NAME", help="A table's column of texts. Default: text."),
    click.option("--report", type=FILE, metavar="FILE.html", help="Write a page to check them by."),
    task_request_options,
)


def read_task(values: dict[str, Any]) -> tuple[Task, Job]:
    """Turns the flags into a task and a job. What cannot work raises, before any download."""
    schema, kind, labels = (values.pop(name) for name in ("schema", "kind", "labels"))
    multiple, examples = values.pop("multiple"), values.pop("examples")
    if [schema, kind, labels].count(None) != 2:
        raise click.UsageError("give one of --schema, --type and --labels")
    if multiple and not labels:
        raise click.UsageError("--multiple goes with --labels")
    # A task has no system message, since one would replace the instructions of some templates.
    instruction = "\n\n".join(filter(None, (values.pop("system"), values.pop("instruction"))))
    job = read_job(values)
    if labels:
        task = Task(labels=_read_labels(labels), multiple=multiple, instruction=instruction)
    else:
        format = read_format(schema).load()[0] if schema else _import_type(kind)
        compile_schema(read_format(format), strict="strict" in job.request)
        task = Task(format, instruction=instruction)
    return (with_examples(task, examples) if examples else task), job


def task_files(values: dict[str, Any]) -> list[Path]:
    """Returns the files that the flags of a task name."""
    return [values[name] for name in ("schema", "labels", "examples") if values[name]]


def _read_labels(path: Path) -> Any:
    labels = read_json(path, FormatError)
    try:
        read_labels(labels)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error
    return labels


def _import_type(name: str) -> Any:
    """Imports `file.py:Class`, or `module:Class` from the current folder or a package."""
    module, _, attributes = name.rpartition(":")
    if not (module and attributes):
        raise click.UsageError(f"--type takes MODULE:CLASS, such as models:Invoice, not {name!r}")
    folder = Path(module).parent if module.endswith(".py") else Path()
    sys.path.insert(0, str(folder.resolve()))
    try:
        found: Any = import_module(Path(module).stem if module.endswith(".py") else module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except Exception as error:  # The user's module may raise anything.
        raise FormatError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    return found


def check_writable(output: Path | None, report: Path | None) -> None:
    """Refuses an output that cannot be written, before hours go into what it would hold."""
    for path in filter(None, (output, report)):
        if is_stream(path) and (path == report or path.suffix.lower() == ".csv"):
            raise click.UsageError(f"{path} is no file; only JSON Lines can go to a pipe")
        if not path.parent.is_dir():
            raise click.UsageError(f"cannot write {path}: there is no folder {path.parent}")


@contextmanager
def open_records(path: Path | None) -> Iterator[ResultsFile]:
    """Opens the file of a run's records. For a pipe or no file, it opens a scratch file."""
    if path is not None and not is_stream(path):
        with open_results(path, LAYOUT) as results:
            yield results
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        open_results(Path(folder, "records.jsonl"), LAYOUT) as results,
    ):
        try:
            yield results
        finally:
            if path is not None:
                with open_stream(path) as stream:
                    results.copy_to(stream)


def read_all(
    documents: Iterable[Document], task: Task, job: Job, results: ResultsFile, threshold: float
) -> None:
    """Gives each document a record in `results`, unless it has one from an earlier run."""
    flags = fingerprint(job.identity(), task.identity())

    def stamped(document: Document) -> tuple[Any, tuple[Document, str]]:
        stamp = fingerprint(flags, document.identity())
        return key_of(document.name, stamp), (document, stamp)

    @contextmanager
    def start() -> Iterator[Callable[[tuple[Document, str]], Record]]:
        with job.open() as model:
            task.check(model)

            def read(request: tuple[Document, str]) -> Record:
                record = task.read(model, request[0], job.request) | {"fingerprint": request[1]}
                return with_doubts(record, threshold, task.field_name)

            yield read

    answer_all(map(stamped, documents), results, start, "text")
