"""Summing up judged records as a few small tables, which the terminal and the report both show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..files import read_json_lines
from ..tasks.examples import identity
from .comparing import Mistake, comparable, find_mistakes
from .errors import InputError
from .records import VERSION, Record, find_doubts, least_confidence, shown, value_at
from .statistics import pick_threshold, sign_test, thresholds, wilson_interval
from .task import Task

_MOST_CONFUSIONS = 10
_MOST_CASES = 10
_LONGEST_CELL = 70


class Section(NamedTuple):
    """A titled part of an evaluation: some sentences, a table whose first row is its header."""

    title: str
    notes: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    lists_cases: bool = False
    """Whether the table lists cases, which the report leaves out, as it shows each in full."""


class OtherRun:
    """The results of another run, to be compared with this one case by case."""

    def __init__(self, path: Path):
        self.path = path
        self._answers: defaultdict[str, list[tuple[Any, bool]]] = defaultdict(list)
        for line, record in read_json_lines(path):
            if isinstance(record, str) or not {"input", "text", "answer", "error"} <= record.keys():
                raise InputError(f"line {line} of {path} is no result of eval or extract")
            if record.get("version") != VERSION:
                raise InputError(f"{path} was written by a later version")
            self._answers[_case_key(record)].append((record["answer"], bool(record["error"])))

    def with_verdict(self, record: Record, task: Task) -> Record:
        """Returns `record` with the other run's answer, judged by this run's right answer."""
        if not (answers := self._answers.get(_case_key(record))):
            return record
        answer, failed = answers.pop(0)
        correct = not (failed or find_mistakes(answer, record["expected"], task))
        return record | {"against": {"answer": answer, "correct": correct}}


def _case_key(record: Record) -> str:
    return str(record["input"]) if record.get("pictures") else identity(str(record["text"]))


class Evaluation:
    """Counts what is right and wrong in records that have their verdicts."""

    def __init__(self, task: Task, records: Iterable[Record]):
        self._task = task
        self._total = self._right = self._errors = 0
        self._cases_of: Counter[str] = Counter()
        self._wrong_of: Counter[str] = Counter()
        self._kinds: Counter[tuple[str, str]] = Counter()
        self._confusions: Counter[tuple[str, str]] = Counter()
        self._passable: list[tuple[float, bool]] = []
        """The confidence and verdict of each record whose only possible doubt is `unsure`."""
        self._wrong_cases: list[list[str]] = []
        self._changes: Counter[tuple[bool, bool]] = Counter()
        self._changed_cases: list[list[str]] = []
        for record in records:
            self._add(record)

    def sections(
        self, precision: float, tested: float | None, other: Path | None
    ) -> Iterator[Section]:
        """Yields the findings.

        They name the threshold that reaches this `precision`, say how the `tested` one does, and
        compare this run with the one in the file `other`.
        """
        notes = [f"{self._right:,} of {self._total:,} records are right: {self._accuracy()}."]
        if self._errors:
            notes.append(f"{self._errors:,} have an error, and count as wrong.")
        yield Section(
            "Accuracy", notes, self._by_label() if self._is_one_label else self._by_field()
        )
        if self._confusions:
            first = "Right label" if self._is_one_label else "Field"
            commonest = self._confusions.most_common(_MOST_CONFUSIONS)
            rows = [[name, what, f"{count:,}"] for (name, what), count in commonest]
            yield Section("Commonest confusions", table=[[first, "Confusion", "Cases"], *rows])
        if self._wrong_cases:
            wrong = self._total - self._right
            more = f" (the first {_MOST_CASES} of {wrong:,}; -o and --report have them all)"
            table = [["Text", "Field", "Right", "Got"], *self._wrong_cases]
            yield Section("Wrong cases" + more * (wrong > _MOST_CASES), (), table, lists_cases=True)
        yield Section("Threshold", [*self._threshold(precision), *self._test(tested)])
        if other is not None:
            yield self._against(other)

    def threshold_for(self, precision: float) -> float | None:
        """Returns the confidence threshold that reaches this precision, if any does."""
        picked = pick_threshold(thresholds(self._passable), precision)
        return None if picked is None else picked.confidence

    @property
    def _is_one_label(self) -> bool:
        return self._task.labels is not None and not self._task.multiple

    def _add(self, record: Record) -> None:
        self._total += 1
        self._right += record["correct"]
        self._errors += bool(record["error"])
        if not (record["error"] or any(find_doubts(record, 0.0))):
            self._passable.append((least_confidence(record), record["correct"]))
        if self._is_one_label:
            self._cases_of[record["expected"]] += 1
        for mistake in record["mistakes"]:
            self._count(mistake, record)
        text = _cut(record["text"] or record["input"])
        if not record["correct"] and self._total - self._right <= _MOST_CASES:
            rows = [
                [it["field"], _cut(shown(it["expected"])), _cut(shown(it["got"]))]
                for it in record["mistakes"]
            ]
            rows = [["", "", _cut(record["error"]["message"])]] if record["error"] else rows
            self._wrong_cases += [["" if at else text, *row] for at, row in enumerate(rows)]
        if "against" in record:
            change = record["against"]["correct"], record["correct"]
            self._changes[change] += 1
            if change[0] != change[1] and self._changes[change] <= _MOST_CASES:
                answers = (_cut(shown(it["answer"])) for it in (record["against"], record))
                self._changed_cases.append(["fixed" if change[1] else "broken", text, *answers])

    def _count(self, mistake: Mistake, record: Record) -> None:
        name, right, got = mistake["field"], mistake["expected"], mistake["got"]
        if self._is_one_label:
            self._wrong_of[right] += 1
            self._kinds[got, "not called for"] += 1
            self._confusions[right, f"taken for {got}" if got else "no answer"] += 1
            return
        absent = False if self._task.multiple else None
        kind = "missing" if comparable(got) is absent else "wrong"
        kind = "not called for" if comparable(right) is absent else kind
        self._wrong_of[name] += 1
        self._kinds[name, kind] += 1
        self._confusions[name, self._confusion(mistake, kind, record["expected"])] += 1

    def _confusion(self, mistake: Mistake, kind: str, expected: Any) -> str:
        if self._task.multiple or kind == "missing":
            return kind
        field = self._task.columns[mistake["field"]][1]
        if kind == "wrong" and ("enum" in field.schema or "boolean" in field.types):
            return f"{shown(mistake['expected'])} taken for {shown(mistake['got'])}"
        for name, (path, _) in self._task.columns.items():
            if comparable(value_at(expected, path)) == comparable(mistake["got"]):
                return f"got the value of {name}"
        return kind

    def _accuracy(self) -> str:
        interval = _interval(wilson_interval(self._right, self._total))
        return f"{self._right / self._total:.1%} (95% interval: {interval})"

    def _by_label(self) -> list[list[str]]:
        rows = [["Label", "Right", "Share", "95% interval", "Wrongly given"]]
        for name in self._task.label_names:
            total, given = self._cases_of[name], self._kinds[name, "not called for"]
            if total or given:
                rows.append([name, *_share(total - self._wrong_of[name], total), f"{given:,}"])
        return rows

    def _by_field(self) -> list[list[str]]:
        kinds = ["missing", "not called for", *["wrong"] * (not self._task.multiple)]
        first = "Label" if self._task.multiple else "Field"
        rows = [[first, "Right", "Share", "95% interval", *map(str.capitalize, kinds)]]
        for name in self._task.label_names or self._task.columns:
            counts = (f"{self._kinds[name, kind]:,}" for kind in kinds)
            rows.append([name, *_share(self._total - self._wrong_of[name], self._total), *counts])
        return rows

    def _threshold(self, precision: float) -> list[str]:
        candidates, goal = thresholds(self._passable), f"{precision * 100:g}%"
        picked = pick_threshold(candidates, precision)
        if picked is None:
            notes = [f"No threshold reaches a precision of {goal}, so check every record."]
            if best := max(candidates, key=lambda it: (it.precision, it.passed), default=None):
                notes.append(
                    f"The best is {best.precision:.1%}, of the {best.passed:,} records that pass "
                    f"--threshold {best.confidence:g}."
                )
            return notes
        left = self._total - picked.passed
        return [
            f"For a precision of {goal}, give extract --threshold {picked.confidence:g}",
            f"Then {picked.passed:,} records pass without a doubt, and {picked.right:,} of those "
            f"are right ({picked.precision:.1%}). {left:,} of {self._total:,} are left to check "
            f"({left / self._total:.0%}).",
            f"On as many new records, expect a precision of {_interval(picked.next_interval)}.",
        ]

    def _test(self, threshold: float | None) -> list[str]:
        if threshold is None:
            return []
        passed = [is_right for confidence, is_right in self._passable if confidence >= threshold]
        share = f" ({sum(passed) / len(passed):.1%})" if passed else ""
        return [
            f"At the given --threshold {threshold:g}, {len(passed):,} of {self._total:,} records "
            f"pass, and {sum(passed):,} of those are right{share}."
        ]

    def _against(self, other: Path) -> Section:
        title, shared = f"Against {other}", self._changes.total()
        if not shared:
            return Section(title, ["That run has none of these texts."])
        fixed, broken, both = (
            self._changes[it] for it in [(False, True), (True, False), (True, True)]
        )
        chance = sign_test(fixed, broken)
        better = "this run is better" if fixed > broken else "this run is worse"
        notes = [
            f"Of the {shared:,} cases in both, that run has {both + broken:,} right, and this one "
            f"{both + fixed:,}. This one fixes {fixed:,} and breaks {broken:,}.",
            f"By the sign test, {better if chance < 0.05 else 'that may be chance'} "
            f"(p = {chance:.2g}).",
        ]
        header = [["Change", "Text", "That run", "This run"]] * bool(self._changed_cases)
        return Section(title, notes, header + sorted(self._changed_cases), lists_cases=True)


def as_text(sections: Iterable[Section]) -> str:
    """Returns the sections as plain text for a terminal."""
    blocks = []
    for title, notes, table, _ in sections:
        rows = [list(map(_printable, row)) for row in table]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        body = [*notes, *[""] * bool(notes and lines), *lines]
        blocks.append("\n".join([_printable(title), *(f"  {line}".rstrip() for line in body)]))
    return "\n\n".join(blocks)


def _printable(text: str) -> str:
    """A text may hold characters that a terminal would act on."""
    return "".join(each if each.isprintable() else "\ufffd" for each in text)


def _share(right: int, total: int) -> list[str]:
    if not total:
        return ["0/0", "", ""]
    return [
        f"{right:,}/{total:,}",
        f"{right / total:.0%}",
        _interval(wilson_interval(right, total)),
    ]


def _interval(bounds: tuple[float, float]) -> str:
    return f"{bounds[0]:.1%} to {bounds[1]:.1%}"


def _cut(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST_CELL].split())
    return line if len(line) <= _LONGEST_CELL else f"{line[: _LONGEST_CELL - 3]}..."
