"""Tables on standard output, and progress on standard error."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .cases import CASES, Case
from .errors import SuiteError
from .records import Budget
from .runner import Progress
from .summary import SummaryRow, summarise
from .text import printable


def note(message: str) -> None:
    _console(stderr=True).print(printable(message), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal, and a line for each case in a log."""
    console = _console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description:30}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )

    def track(cases: Sequence[Case], budget: Budget) -> Iterator[Case]:
        context = f" in a context of {budget.context}" if budget.context else ""
        console.print(f"{len(cases)} to ask, with up to {budget.max_tokens} tokens{context}")
        task = bar.add_task("", total=len(cases))
        for done, case in enumerate(cases):
            bar.update(task, description=case.name, completed=done)
            if bar.disable:
                console.print(f"[{done + 1}/{len(cases)}] {case.name}")
            yield case
        bar.remove_task(task)

    with bar:
        yield track


def show_cases() -> None:
    for case in CASES.values():
        images = "1 image: " if len(case.images) == 1 else f"{len(case.images)} images:"
        _console().print(f"{case.name:30} {images} {case.summary}", soft_wrap=True)


def show_run(rows: Sequence[SummaryRow]) -> None:
    cells = [row.cells() for row in rows]
    _table(list(cells[0]), (list(row.values()) for row in cells))
    _table(["summary", ""], ([figure.label, figure.text] for figure in summarise(rows).values()))


def show_comparison(before: Sequence[SummaryRow], after: Sequence[SummaryRow]) -> None:
    """Only the cases that both runs have are counted, so that the figures can be compared."""
    old, new = ({row.result.case: row for row in rows} for rows in (before, after))
    shared = [name for name in CASES if name in old and name in new]
    if not shared:
        raise SuiteError("the two runs have no case in common")
    if left_out := len(old.keys() ^ new.keys()):
        note(f"{left_out} of the cases are in one run only, and are left out.")
    asked = [[(run[n].result.prompt, run[n].result.images) for n in shared] for run in (old, new)]
    if asked[0] != asked[1]:
        note("The prompts or images differ between the runs.")

    was, now = (rows[0].result.settings.describe() for rows in (before, after))
    _changes("setting", ((name, was.get(name, "-"), now.get(name, "-")) for name in was | now))
    _changes("case", ((n, old[n].judgement.verdict, new[n].judgement.verdict) for n in shared))
    figures = (summarise([run[name] for name in shared]).values() for run in (old, new))
    lines = ([a.label, f"{a.text} → {b.text}"] for a, b in zip(*figures, strict=True))
    _table(["summary", "before → after"], lines)


def _changes(subject: str, values: Iterable[tuple[str, str, str]]) -> None:
    if changed := [[name, f"{was} → {now}"] for name, was, now in values if was != now]:
        _table([subject, "before → after"], changed)


def _table(headers: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    console = _console()

    def cell(text: str) -> Text:
        text = printable(text)
        return Text(text.replace("→", "->") if console.options.ascii_only else text)

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for header in headers:
        table.add_column(cell(header), overflow="fold")
    for line in lines:
        table.add_row(*map(cell, line))
    if not console.is_terminal:
        console.width = 200  # A log has no width, and a folded line cannot be searched.
    console.print(table, "")


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
