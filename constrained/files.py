"""Reading files as people really save them, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from .errors import ConstrainedError

_STANDARD_STREAM = Path("-")
_HASHED_AT_EACH_END = 16 * 2**20


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it leaves a typo such as ~models/a.gguf as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def encoding_of(head: bytes) -> str:
    """Returns the codec for a file that starts with `head`. PowerShell's `>` writes UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: Path, error: type[ConstrainedError], limit: int = 16 * 2**20) -> str:
    """Returns the text of `path` with no BOM and with LF line ends. Any failure raises `error`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from cause
    if len(data) > limit:
        raise error(f"{path} is larger than the limit of {limit:,} bytes")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 at byte {cause.start}; save it as UTF-8") from cause
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, error: type[ConstrainedError], limit: int = 16 * 2**20) -> Any:
    """Returns the JSON value in `path`. Any failure raises `error`."""
    text = read_text(path, error, limit)
    try:
        return json.loads(text)
    except json.JSONDecodeError as cause:
        where = f"line {cause.lineno}, column {cause.colno}"
        raise error(f"{path} is not JSON: {cause.msg} at {where}") from cause
    except (RecursionError, ValueError) as cause:
        raise error(f"{path} nests too deeply, or holds a number too long, to be read") from cause


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a file, a pipe or `-` to be read once. Bytes that are not UTF-8 become surrogates."""
    is_standard = path == _STANDARD_STREAM
    with open(0 if is_standard else path, "rb", closefd=not is_standard) as file:
        yield io.TextIOWrapper(file, encoding_of(file.peek(2)), "surrogateescape")


def read_json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Yields the number of each line that is not blank, with its object or why it has none."""
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                value = json.loads(line.encode())
                yield number, value if isinstance(value, dict) else "it is no JSON object"
            except UnicodeError:
                yield number, "it is not UTF-8"
            except json.JSONDecodeError as error:
                yield number, f"it is not JSON: {error.msg} at column {error.pos + 1}"
            except (ValueError, RecursionError):
                yield number, "it nests too deeply, or holds a number too long"


def identify(name: str | os.PathLike[str]) -> str:
    """Returns a hash of what a file or folder holds, or `name` itself if it names neither.

    Of a file as large as a model, only the size and the two ends are hashed.
    """
    digest = hashlib.sha256()
    try:
        path = expand_home(name)
        files = sorted(filter(Path.is_file, path.iterdir() if path.is_dir() else [path]))
        for each in files:
            with each.open("rb") as file:
                size = each.stat().st_size
                digest.update(b"%d:%b" % (size, file.read(_HASHED_AT_EACH_END)))
                file.seek(max(file.tell(), size - _HASHED_AT_EACH_END))
                digest.update(file.read())
    except (OSError, ValueError):
        return os.fspath(name)
    return digest.hexdigest() if files else os.fspath(name)


def is_stream(path: Path) -> bool:
    """Says whether an output is standard output, a pipe or a device, so cannot be read back."""
    return _is_standard_output(path) or (path.exists() and not path.is_file())


def open_stream(path: Path) -> BinaryIO:
    """Opens an output for which `is_stream` holds, without a buffer."""
    is_standard = _is_standard_output(path)
    return open(1 if is_standard else path, "wb", 0, closefd=not is_standard)


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return path == _STANDARD_STREAM or os.path.samestat(path.stat(), os.fstat(1))
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path that takes the place of `path` only if the block succeeds."""
    path = path.resolve() if path.is_symlink() else path
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
