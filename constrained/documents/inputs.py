"""Reading the files, folders and tables that `extract` is given, as one document at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import ConstrainedError
from ..files import identify, read_text
from .errors import InputError
from .tables import (
    CSV_SUFFIXES,
    JSON_LINES_SUFFIXES,
    MAX_CHARACTERS,
    TableRow,
    column_key,
    read_rows,
)

MAX_BYTES = 100 * 2**20
"""The largest PDF or image file."""

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")
_SAVE_AS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), '"CSV UTF-8"'),
    **dict.fromkeys((".docx", ".doc", ".odt", ".rtf", ".pages", ".pptx"), "PDF or text"),
    ".heic": "JPEG",
}
_HOUSEKEEPING = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__pycache__|__MACOSX", re.IGNORECASE
)


@dataclass(frozen=True)
class Document:
    """One text or picture to make a record of.

    Attributes:
        name: The file's path. For a row of a table, `#` and the row's id or number follow.
        text: The text, with LF line ends and without outer whitespace.
        picture_file: An image file, or a PDF file some of whose pages are scans.
        scanned_pages: The numbers of those pages, counted from 1.
        error: Why the document cannot be read, if it cannot.
    """

    name: str
    text: str = ""
    picture_file: Path | None = None
    scanned_pages: tuple[int, ...] = ()
    error: ConstrainedError | None = None

    def identity(self) -> list[Any]:
        """Returns what a model would be shown of this document, as JSON values."""
        return [self.text, self.picture_file and identify(self.picture_file), str(self.error)]


def read_inputs(
    paths: Sequence[Path], column: str | None, ignored: Collection[Path] = ()
) -> Iterator[Document]:
    """Yields the documents in `paths`. What cannot be read gives a document with an `error`.

    `column` names the column of a table that has the texts. The `ignored` files are passed over
    where a folder holds them. A mistyped path or `column` should leave the output alone, so it
    raises if the only input is missing, an empty folder, or a table that cannot be read.
    """
    skipped = {path.resolve() for path in ignored}
    if len(paths) == 1 and not (paths[0].exists() or paths[0] == Path("-")):
        raise InputError(f"there is no file or folder {paths[0]}")
    if all(path.is_dir() and not any(_walk(path, skipped)) for path in paths):
        raise InputError(f"there are no files in {paths[0]}")
    for given in paths:
        for path in _walk(given, skipped) if given.is_dir() else [given]:
            try:
                if path.suffix.lower() in (*CSV_SUFFIXES, *JSON_LINES_SUFFIXES):
                    yield from _read_table(path, column or "text")
                else:
                    yield read_file(path)
            except InputError as error:
                if list(paths) == [path]:
                    raise
                yield Document(str(path), error=error)


def read_file(path: Path) -> Document:
    """Returns the document in a text, PDF or image file."""
    name, suffix = str(path), path.suffix.lower()
    try:
        if suffix in _SAVE_AS:
            raise InputError(f"{path} is of a kind that is not read; save it as {_SAVE_AS[suffix]}")
        if suffix in (".pdf", *_IMAGE_SUFFIXES) and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
        if suffix in _IMAGE_SUFFIXES:
            return Document(name, picture_file=path)
        if suffix != ".pdf":
            text = read_text(Path("/dev/stdin") if name == "-" else path, InputError)
            return Document(name, _checked(text, name))
        from .pdf import read_pdf

        text, scans = read_pdf(path)
        text = _checked(text, name) if text or not scans else ""
        return Document(name, text, path if scans else None, scans)
    except OSError as cause:
        return Document(name, error=InputError(f"cannot read {path}: {cause.strerror}"))
    except ConstrainedError as error:
        return Document(name, error=error)


def read_row(path: Path, number: int, row: TableRow, column: str) -> Document:
    """Returns the document in the `number`th row of a table."""
    id = row.cells.get("id")
    name, place = f"{path}#{number if id in (None, '') else id}", f"line {row.line} of {path}"
    text = row.cells.get(column_key(column))
    try:
        if row.problem:
            raise InputError(f"{place} cannot be read: {row.problem}")
        if column_key(column) not in row.cells:
            raise InputError(f"{place} has no {column!r}; name the texts' field by --column")
        if not isinstance(text, str | None):
            raise InputError(f"the {column!r} in {place} is not a string")
        return Document(name, _checked(text or "", place))
    except InputError as error:
        return Document(name, error=error)


def _read_table(path: Path, column: str) -> Iterator[Document]:
    number = 0
    rows = read_rows(path, [column], is_csv=path.suffix.lower() in CSV_SUFFIXES)
    for number, row in enumerate(rows, 1):
        yield read_row(path, number, row, column)
    if not number:
        raise InputError(f"{path} has no rows")


def _checked(text: str, place: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{place} has more than the limit of {MAX_CHARACTERS:,} characters")
    if "\0" in text:
        raise InputError(f"{place} is not text in UTF-8: it holds a zero byte")
    if not text.strip():
        raise InputError(f"{place} has no text")
    return text.replace("\r\n", "\n").strip()


def _walk(folder: Path, skipped: Collection[Path]) -> Iterator[Path]:
    """Yields the files below `folder`, in the order in which a file manager lists them."""
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = _listed(folders)
        for path in (Path(parent, name) for name in _listed(files)):
            # To read a named pipe could take for ever. A broken link does get its error.
            if (path.is_file() or not path.exists()) and path.resolve() not in skipped:
                yield path
    yield from (Path(error.filename) for error in unreadable)


def _listed(names: Sequence[str]) -> list[str]:
    def by_numbers(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name

    return sorted((name for name in names if not _HOUSEKEEPING.fullmatch(name)), key=by_numbers)
