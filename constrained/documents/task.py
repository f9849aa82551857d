"""What to find in each document, and asking a model for it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.schema import read_format
from ..formats.schema.document import escape
from ..reply import Reply
from ..tasks.fields import Field, read_fields
from ..tasks.labels import read_labels
from .errors import InputError
from .inputs import Document
from .records import Record, new_record

if TYPE_CHECKING:
    from ..model import Model

MAX_SCANNED_PAGES = 20


@dataclass(frozen=True)
class Task:
    """Either a `format` to fill in, or `labels` to choose from, as `Model` takes them."""

    format: Any = None
    labels: Any = None
    multiple: bool = False
    instruction: str | None = None
    examples: Sequence[tuple[str, Any]] = ()

    @cached_property
    def label_names(self) -> list[str]:
        return [] if self.labels is None else [label.name for label in read_labels(self.labels)]

    @cached_property
    def columns(self) -> dict[str, tuple[tuple[str, ...], Field]]:
        """The path and field of each column of a table of answers, by its dotted name."""
        if self.labels is not None:
            return {"label": ((), Field())}
        leaves = read_fields(self.format).leaves()
        return {".".join(path) or "value": (path, field) for path, field in leaves}

    def field_name(self, pointer: str) -> str:
        """Returns the dotted name of the value at a JSON pointer."""
        steps = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])
        return ".".join(steps) or ("value" if self.labels is None else "label")

    def identity(self) -> list[Any]:
        """Returns all of this task that can change an answer, as JSON values."""
        schema = None if self.format is None else read_format(self.format).load()[0]
        # A class can have validators, which its schema does not show.
        name = getattr(self.format, "__qualname__", None)
        return [schema, name, self.labels, self.multiple, self.instruction, self.examples]

    def check(self, model: Model) -> None:
        """Raises now for a format or an example that would make every document fail."""
        self._ask(model, [], {})

    def read(self, model: Model, document: Document, options: Mapping[str, Any]) -> Record:
        """Returns the record of `document`. If that fails, the record holds the error."""
        record = new_record(document)
        try:
            if document.error is not None:
                raise document.error
            if pictures := _pictures(model, document, record):
                options = {**options, "images": [*options.get("images", ()), *pictures]}
            (reply,) = self._ask(model, [document.text], options)
        except Exception as error:  # Whatever one document causes, the others go on.
            return record | {"error": {"code": type(error).__name__, "message": str(error)}}
        record |= self._describe(reply)
        if pictures:  # A value that the text lacks may well be in a picture.
            record["sources"] = {key: span for key, span in record["sources"].items() if span}
        return record

    def _ask(self, model: Model, texts: list[str], options: Mapping[str, Any]) -> list[Reply]:
        options = {**options, "instruction": self.instruction, "examples": self.examples}
        if self.labels is None:
            return model.extract_many(texts, self.format, **options)
        return model.classify_many(texts, self.labels, multiple=self.multiple, **options)

    def _describe(self, reply: Reply) -> Record:
        confidence = reply.confidence
        if self.multiple:  # That a label does not apply can be as unsure as that it does.
            chances = reply.probabilities.items()
            confidence = {f"/{escape(name)}": max(p, 1 - p) for name, p in chances}
        return {
            "answer": self._answer(reply),
            "error": reply.error and {"code": "InvalidReplyError", "message": reply.error},
            "confidence": confidence,
            "sources": reply.sources,
            "probabilities": reply.probabilities,
            "overruled": reply.overruled,
            "reconsidered": reply.reconsidered,
            "disputed": reply.disputed,
            "interventions": reply.interventions,
            "warnings": reply.warnings,
            "reasoning": reply.reasoning,
            "usage": vars(reply.usage),
        }

    def _answer(self, reply: Reply) -> Any:
        if self.labels is not None and not self.multiple:
            return str(reply.parsed) if reply.valid else None
        try:
            return json.loads(reply.content)
        except ValueError:
            return None


def load_pictures(file: Path, scanned_pages: Sequence[int]) -> list[Any]:
    """Returns an image file, or the scanned pages of a PDF file, as PIL images."""
    if scanned_pages:
        from .pdf import draw_pages

        return draw_pages(file, scanned_pages)
    from ..model.images import read_image

    first = read_image(file)
    if file.suffix.lower() not in (".tif", ".tiff"):
        return [first]
    from PIL import Image, ImageSequence

    with Image.open(file) as scan:  # A scanner puts all of its pages into one TIFF file.
        if getattr(scan, "n_frames", 1) > MAX_SCANNED_PAGES:
            raise InputError(f"{file} has more than the limit of {MAX_SCANNED_PAGES} pages")
        return [read_image(page.copy()) for page in ImageSequence.Iterator(scan)]


def _pictures(model: Model, document: Document, record: Record) -> list[Any]:
    """Returns the pictures to show the model. Pages that it cannot be shown go in `record`."""
    pages = document.scanned_pages
    if document.picture_file is None:
        return []
    if model.has_vision and len(pages) <= MAX_SCANNED_PAGES:
        return load_pictures(document.picture_file, pages)
    if document.text:
        record["unread_pages"] = list(pages)
        return []
    if model.has_vision:
        limit = f"the limit is {MAX_SCANNED_PAGES}"
        raise InputError(f"{document.name} has {len(pages)} scanned pages, and {limit}")
    kind = "a scan, and has no text" if pages else "an image"
    raise InputError(f"{document.name} is {kind}; only a vision model can read it")
