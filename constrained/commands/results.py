"""A JSON Lines file of results that a killed run goes on with.

Each result holds the fingerprint of the request that made it, and is reused only for a request
with that fingerprint. A result that no longer applies moves to a file beside the output, and
comes back if its request does. So a mistyped flag costs no finished work.
"""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from ..errors import OptionError
from ..files import is_stream, open_stream, replacing

Result = dict[str, Any]

# These come from the model or its host and not from the request, so another try may succeed.
_RETRIED_ERRORS = ("ModelError", "GenerationError", "MissingExtraError")


@dataclass(frozen=True)
class Layout:
    """How one command writes its results. Each has `version`, `fingerprint` and `error`."""

    command: str
    id_field: str
    version: int
    line_start: bytes
    """Every line starts with these bytes, by which a line that was cut short is recognised."""
    keeps_other_ids: bool = False
    """Whether a result stays in the file when the input no longer has its id."""


class Key(NamedTuple):
    """What identifies a request: its id as JSON text, and the hash of all that shapes its reply."""

    id: str
    fingerprint: str | None
    """The first version of `batch` stored none."""


class _Stored(NamedTuple):
    key: Key
    path: Path
    offset: int
    error_code: str | None


def fingerprint(*parts: Any) -> str:
    """Returns a hash of JSON values. The order of keys counts, as it does in a prompt."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def key_of(id: Any, fingerprint: str | None) -> Key:
    return Key(json.dumps(id, sort_keys=True), fingerprint)


@contextmanager
def open_results(path: Path, layout: Layout) -> Iterator[ResultsFile]:
    """Opens `path` for one run. While the run lasts, another run on that file is refused."""
    if is_stream(path):
        with open_stream(path) as stream:
            yield ResultsFile(path, layout, stream)
        return
    path = path.resolve() if path.is_symlink() else path
    path.open("ab").close()  # A folder that is missing is an error, but the lock would create it.
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OptionError(f"another run is writing {path}; wait for it to end") from None
    try:
        yield ResultsFile(path, layout)
    finally:
        with suppress(OSError):  # Windows cannot remove an open file.
            Path(lock.lock_file).unlink()
        lock.release()


class ResultsFile:
    """The results of one run, by the position of their requests in the input.

    Call `match` with the requests, then `tidy`, then `append` for each that is pending. Only the
    place of each result is kept in memory. A `stream` is only written to, and never resumes.
    """

    def __init__(self, path: Path, layout: Layout, stream: BinaryIO | None = None):
        self.path = path
        self.superseded_path = path.with_name(f"{path.stem}.superseded{path.suffix}")
        self._layout = layout
        self._stream = stream
        self._keys: Sequence[Key] = ()
        self._results: list[_Stored | None] = []
        self._others: list[_Stored] = []
        self._stale: list[_Stored] = []
        self._needs_rewrite = False

    def match(self, keys: Sequence[Key]) -> None:
        """Finds the stored result of each request, if it has one."""
        current, superseded = self._scan(self.path), self._scan(self.superseded_path)
        usable = [each for each in current + superseded if each.error_code not in _RETRIED_ERRORS]
        self._keys, self._results = keys, _assign(keys, usable)
        used, ids = set(self._results), {key.id for key in keys}
        unused = [each for each in current if each not in used]
        if self._layout.keeps_other_ids:
            self._others = [each for each in unused if each.key.id not in ids]
        dropped = {each.key for each in self._others + superseded}
        self._stale = [
            each
            for each in unused
            if each.key not in dropped and each.error_code not in _RETRIED_ERRORS
        ]
        self._needs_rewrite = len(unused) > len(self._others) or any(
            stored and (stored.path != self.path or stored.key.id != key.id)
            for key, stored in zip(keys, self._results, strict=True)
        )
        if unchecked := sum(1 for each in self._results if each and not each.key.fingerprint):
            warnings.warn(
                f"{unchecked:,} results in {self.path} are of version 1, which does not record its "
                "requests; they are matched by id alone, so delete any whose request has changed",
                stacklevel=1,
            )

    def tidy(self) -> None:
        """Leaves in the file only the results that apply, each under the id that it now has."""
        if self._stale:
            for result in self._read(self._stale):
                _append(self.superseded_path, _line(result))
            warnings.warn(
                f"{len(self._stale):,} results in {self.path} were made for other inputs or flags, "
                f"and have moved to {self.superseded_path}",
                stacklevel=1,
            )
        if self._needs_rewrite:
            self.rewrite(self)

    def is_pending(self, position: int) -> bool:
        return self._results[position] is None

    def append(self, position: int, result: Result) -> None:
        """Stores the result of the request at `position`. A write that falls short raises."""
        if self._stream is None:
            offset = _append(self.path, _line(result))
        else:
            offset = 0
            _write_whole(self._stream, _line(result))
        self._results[position] = self._describe(result, self.path, offset)

    def rewrite(self, results: Iterable[Result]) -> None:
        """Replaces the file by `results`, which are those of this file, changed and in order."""
        done = [position for position, stored in enumerate(self._results) if stored]
        written: list[_Stored] = []
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            for group in (self._read(self._others), results):
                for result in group:
                    written.append(self._describe(result, self.path, file.tell()))
                    file.write(_line(result))
        count = len(self._others)
        self._others = written[:count]
        for position, stored in zip(done, written[count:], strict=True):
            self._results[position] = stored

    def errors(self) -> Iterator[tuple[Any, str]]:
        """Yields the id and the message of each error. A stream cannot be read back for them."""
        for result in self if self.failed and self._stream is None else ():
            if result["error"]:
                yield result[self._layout.id_field], result["error"]["message"]

    def copy_to(self, stream: BinaryIO) -> None:
        for result in self:
            _write_whole(stream, _line(result))

    @property
    def pending(self) -> int:
        return self._results.count(None)

    @property
    def failed(self) -> int:
        return sum(1 for each in self._results if each and each.error_code is not None)

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[Result]:
        """Yields the results so far in the order of the input, each with its present id."""
        keys = (key for key, stored in zip(self._keys, self._results, strict=True) if stored)
        for key, result in zip(keys, self._read(filter(None, self._results)), strict=True):
            yield result | {self._layout.id_field: json.loads(key.id)}

    def _read(self, places: Iterable[_Stored]) -> Iterator[Result]:
        with ExitStack() as stack:
            files: dict[Path, BinaryIO] = {}
            for place in places:
                if place.path not in files:
                    files[place.path] = stack.enter_context(place.path.open("rb"))
                files[place.path].seek(place.offset)
                yield json.loads(files[place.path].readline())

    def _scan(self, path: Path) -> list[_Stored]:
        """Lists the results in `path`, and removes a last line that a kill has cut short."""
        if self._stream is not None or not path.exists():
            return []
        found, offset, start = [], 0, self._layout.line_start
        with path.open("rb+") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        found.append(self._describe(json.loads(line), path, offset))
                except (json.JSONDecodeError, UnicodeError, RecursionError, KeyError, TypeError):
                    if line.endswith(b"\n") or not start.startswith(line[: len(start)]):
                        problem = f"line {number} of {path} is no result of {self._layout.command}"
                        raise OptionError(f"{problem}; choose another output") from None
                    file.truncate(offset)
                    break
                offset += len(line)
                if not line.endswith(b"\n"):
                    file.write(b"\n")
        return found

    def _describe(self, result: Result, path: Path, offset: int) -> _Stored:
        key = key_of(result[self._layout.id_field], result.get("fingerprint"))
        if result.get("version", 1) > self._layout.version:
            raise OptionError(f"{path} was written by a later version")
        error = result["error"]
        return _Stored(key, path, offset, None if error is None else error["code"])


def _assign(keys: Sequence[Key], stored: Sequence[_Stored]) -> list[_Stored | None]:
    """Gives each request one result of its own: under its id, or else under another id."""
    by_key: defaultdict[Key, list[_Stored]] = defaultdict(list)
    for each in reversed(stored):
        by_key[each.key].append(each)
    assigned: list[_Stored | None] = []
    for key in keys:
        found = by_key.get(key) or by_key.get(Key(key.id, None))
        assigned.append(found.pop() if found else None)
    by_fingerprint: defaultdict[str | None, list[_Stored]] = defaultdict(list)
    for key, left in by_key.items():
        if left:
            by_fingerprint[key.fingerprint] += left
    for position, key in enumerate(keys):
        if assigned[position] is None and (found := by_fingerprint.get(key.fingerprint)):
            assigned[position] = found.pop()
    return assigned


def _line(result: Result) -> bytes:
    return f"{json.dumps(result)}\n".encode()


def _append(path: Path, line: bytes) -> int:
    """Adds `line` to a file whole or not at all, and returns where it starts."""
    with path.open("ab", buffering=0) as file:
        offset = file.seek(0, os.SEEK_END)
        try:
            _write_whole(file, line)
        except OSError as error:
            file.truncate(offset)
            raise OSError(error.errno, error.strerror, path) from error
    return offset


def _write_whole(file: BinaryIO, data: bytes) -> None:
    # On a full disk the first write is only short. It is the next one that fails.
    while data:
        data = data[file.write(data) :]
