"""Repairing a JSON Lines file, one row at a time."""

from __future__ import annotations

import codecs
import io
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from ..errors import OptionError
from ..files import encoding_of, replacing
from .findings import Finding, FindingKind
from .splitting import ProfileLike
from .turns import Repairer

_LONGEST_LINE = 2**27
_LINES_KEPT = 5
_ARCHIVES = (b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")


@dataclass
class RepairReport:
    """What a pass over a file found: for each kind, how many lines have it, and the first few."""

    rows: int = 0
    changed: int = 0
    counts: Counter[FindingKind] = field(default_factory=Counter)
    first_lines: dict[FindingKind, list[int]] = field(default_factory=dict)

    @property
    def needs_attention(self) -> bool:
        """Whether something was found that repair does not put right."""
        return not all(kind.repairable for kind in self.counts)

    def add(self, line: int, findings: list[Finding]) -> None:
        self.rows += 1
        for kind in {finding.kind for finding in findings}:
            self.counts[kind] += 1
            if self.counts[kind] <= _LINES_KEPT:
                self.first_lines.setdefault(kind, []).append(line)


def repair_file(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str] | IO[bytes] | None,
    profile: ProfileLike,
    *,
    reasoning_field: str | None = None,
    progress: bool = False,
    on_finding: Callable[[int, Finding], None] | None = None,
) -> RepairReport:
    """Apply `repair` to each row of a JSON Lines file, in constant memory.

    A line that cannot be read is copied as it is.

    Args:
        source: The file to read.
        destination: A path, a binary file, or None to write nothing. A path is written whole or not
            at all, and may be `source` itself.
        profile: The family that wrote it: a name, a `Profile`, or the path of a profile file.
        reasoning_field: The field to put the thought in. By default it goes before the answer.
        progress: Whether to show a progress bar.
        on_finding: A function that gets each finding, with the number of its line.

    Returns:
        The number of rows, how many changed, and the count of each kind of finding.

    Raises:
        OptionError: `reasoning_field` is not a known field.
        ProfileError: The profile has no thought.

    Example:
        ```python
        report = constrained.repair_file("chats.jsonl", "repaired.jsonl", "think")
        print(report.changed, report.needs_attention)
        ```
    """
    repairer, report = Repairer(profile, reasoning_field), RepairReport()
    with _writer(destination) as output, _lines(Path(source), progress) as lines:
        for number, line in lines:
            try:
                repaired, findings = _repair_line(line, repairer)
            except OptionError as error:
                repaired, findings = None, [Finding(FindingKind.UNREADABLE, str(error))]
            report.add(number, findings)
            report.changed += repaired is not None
            if on_finding:
                for finding in findings:
                    on_finding(number, finding)
            if output:
                output.write((repaired or line.encode(errors="surrogateescape")) + b"\n")
    return report


@dataclass(frozen=True)
class _Number:
    """A number as it was spelled, which a float would round."""

    text: str


def _repair_line(line: str, repairer: Repairer) -> tuple[bytes | None, list[Finding]]:
    """The line's new bytes, or None if it stays as it is."""
    try:
        line.encode()
        row = json.loads(
            line,
            parse_int=_Number,
            parse_float=_Number,
            parse_constant=_Number,
            object_pairs_hook=_object,
        )
        repaired, findings = repairer.row(row)
        # Half of a surrogate pair has no UTF-8, and goes back to being a JSON escape.
        data = None if repaired == row else _dump(repaired).encode(errors="backslashreplace")
    except UnicodeEncodeError:
        raise OptionError("it is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise OptionError(f"it is not JSON: {error.msg} (column {error.colno})") from None
    except RecursionError:
        raise OptionError("it nests too deeply") from None
    return data, findings


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise OptionError(f"an object has the key {key!r} more than once")
    return value


def _dump(value: Any) -> str:
    if isinstance(value, _Number):
        return value.text
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dump(key)}: {_dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@contextmanager
def _lines(path: Path, progress: bool) -> Iterator[Iterator[tuple[int, str]]]:
    """The lines that are not blank, with their numbers."""

    def numbered() -> Iterator[tuple[int, str]]:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise OptionError(f"line {number} of {path} passes {_LONGEST_LINE:,} characters")
            bar.update(file.tell() - bar.n if size else len(line))
            # Files that were joined have a BOM where each began.
            if line := line.lstrip("\ufeff").strip(" \t\n"):
                yield number, line

    try:
        file = path.open("rb")
    except OSError as cause:
        raise OptionError(f"cannot read {path}: {cause.strerror}") from cause
    head, size = file.peek(4), os.fstat(file.fileno()).st_size
    hidden = None if progress else True  # With None, tqdm shows a bar on a terminal only.
    with (
        io.TextIOWrapper(file, encoding_of(head), errors="surrogateescape") as text,
        tqdm(total=size or None, unit="B", unit_scale=True, leave=False, disable=hidden) as bar,
    ):
        _check_layout(path, head)
        try:
            yield numbered()
        except UnicodeDecodeError as cause:
            raise OptionError(f"{path} is not valid {cause.encoding}; save it as UTF-8") from cause


def _check_layout(path: Path, head: bytes) -> None:
    if head.startswith(_ARCHIVES):
        raise OptionError(f"{path} is compressed or Parquet; convert it to JSON Lines first")
    if b"".join(head.removeprefix(codecs.BOM_UTF8).split()).startswith(b'[{"') and (
        path.suffix.lower() == ".json" or head.split(maxsplit=1)[0].endswith(b"[")
    ):
        raise OptionError(f"{path} is one JSON array; make JSON Lines of it with: jq -c '.[]'")


@contextmanager
def _writer(destination: str | os.PathLike[str] | IO[bytes] | None) -> Iterator[IO[bytes] | None]:
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    path = Path(destination).resolve()  # A link keeps pointing at the repaired file.
    if os.fspath(destination).endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
        raise OptionError(f"cannot write {destination}: it is not a regular file")
    with replacing(path) as scratch:
        try:
            file = scratch.open("wb")
        except OSError as cause:
            raise OptionError(f"cannot write {destination}: {cause.strerror}") from cause
        with file:
            if path.exists():
                shutil.copymode(path, scratch)
            yield file
