"""Reading files as people really save them, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import ConstrainedError


def expand_home(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser`, but a typo such as ~models/a.gguf is left as a path that is not there."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def encoding_of(head: bytes) -> str:
    """The codec for a file that starts with `head`. PowerShell's `>` writes UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: Path, error: type[ConstrainedError], limit: int = 16 * 2**20) -> str:
    """The text of `path`, with no BOM and with LF line ends. Any failure is an `error`."""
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
    """The JSON value in `path`. Any failure is an `error`."""
    text = read_text(path, error, limit)
    try:
        return json.loads(text)
    except json.JSONDecodeError as cause:
        where = f"line {cause.lineno}, column {cause.colno}"
        raise error(f"{path} is not JSON: {cause.msg} at {where}") from cause
    except (RecursionError, ValueError) as cause:
        raise error(f"{path} nests too deeply, or holds a number too long, to be read") from cause


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
