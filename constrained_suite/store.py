"""`results.jsonl`: one line a case, rewritten whole as each case finishes."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .cases import CASES
from .errors import SuiteError
from .records import Result, Settings, fingerprint
from .verdicts import judge

VERSION = 1
RESULTS = "results.jsonl"
SUPERSEDED = "superseded.jsonl"

_LINE_START = b'{"version": '
_RESULT = TypeAdapter(Result)


class Store:
    """A folder's results for one choice of settings.

    Results for other settings move to `superseded.jsonl` once there is a new one to save, and
    come back if their settings do, so that a mistyped option costs no finished case.
    """

    def __init__(self, folder: Path, settings: Settings):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SuiteError(f"cannot make the folder {folder}: {error.strerror}") from error
        if not os.access(folder, os.W_OK):
            raise SuiteError(f"cannot write to the folder {folder}")
        self.folder = folder
        aside, current = (
            _read(path) if path.exists() else [] for path in (folder / SUPERSEDED, folder / RESULTS)
        )

        def applies(result: Result) -> bool:
            return result.fingerprint == fingerprint(CASES[result.case], settings)

        self.results = {result.case: result for result in aside + current if applies(result)}
        self.stale = [result for result in current if not applies(result)]
        self._aside = aside

    def add(self, result: Result) -> None:
        self.results[result.case] = result
        self.save()

    def save(self) -> None:
        if self.stale:
            latest = {result.fingerprint: result for result in self._aside + self.stale}
            write_whole(self.folder / SUPERSEDED, _lines(latest.values()))
            self.stale = []
        write_whole(self.folder / RESULTS, _lines(self.in_order()))

    def in_order(self) -> list[Result]:
        return [self.results[name] for name in CASES if name in self.results]


def read_run(path: Path) -> list[Result]:
    """The results of one run, from its folder or its file."""
    path = path / RESULTS if path.is_dir() else path
    results = _read(path)
    if not results:
        raise SuiteError(f"{path} holds no results")
    if len({result.settings for result in results}) > 1:
        raise SuiteError(f"{path} mixes the results of different settings; give each its own file")
    return list({result.case: result for result in results}.values())


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a kill leaves either the old file or the new."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        # A lone surrogate from a server has no UTF-8 form.
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _lines(results: Iterable[Result]) -> str:
    """The judgement is there for users' own tools. Reading ignores it, and judges afresh."""
    records = (
        {"version": VERSION, "case": r.case} | asdict(judge(CASES[r.case], r.reply)) | asdict(r)
        for r in results
    )
    return "".join(json.dumps(record) + "\n" for record in records)


def _read(path: Path) -> list[Result]:
    results = []
    try:
        data = path.read_bytes()
        # Bytes split only at real line ends, where text splits at U+2028 too.
        data = data.decode(json.detect_encoding(data)).encode()
    except OSError as error:
        raise SuiteError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise SuiteError(f"{path} is not UTF-8 text") from error
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            ours = _LINE_START.startswith(line[: len(_LINE_START)])
            if ours and not line.endswith((b"\n", b"\r")):
                warnings.warn(f"{path} ends in an unfinished line, which is left out", stacklevel=1)
                break
            raise SuiteError(f"{path}, line {number}, is not one whole JSON record") from error
        results.append(_result(record, f"{path}, line {number},"))
    return results


def _result(record: Any, where: str) -> Result:
    if not isinstance(record, dict) or "version" not in record:
        raise SuiteError(f"{where} is not a result of constrained-suite")
    if record["version"] != VERSION:
        raise SuiteError(f"{where} has version {record['version']!r}; this release reads {VERSION}")
    try:
        result = _RESULT.validate_python(record)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise SuiteError(f"{where} is damaged at {field}: {fault['msg']}") from error
    if result.case not in CASES:
        raise SuiteError(f"{where} names the unknown case {result.case!r}")
    return result
