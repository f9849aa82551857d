"""The report: one HTML file that loads nothing, with each text beside its record.

The page holds the records as JSON, and `report.js` draws only those that are scrolled to. It puts
every text into the page as a text node, and the page's policy lets no other script run.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from ..errors import ConstrainedError
from ..files import replacing
from ..formats.schema.document import escape
from .evaluation import Section
from .records import Record, confidences, least_confidence, needs_check, scalars, shown, value_at
from .task import Task, load_pictures

_MOST_PICTURES = 200
_MOST_PAGES = 4
_PICTURE_SIDE = 900
_LIKELIEST_LABELS = 4


def write_report(
    path: Path, records: Iterable[Record], task: Task, title: str, sections: Sequence[Section] = ()
) -> None:
    """Writes the page, a record at a time. The `sections` of an evaluation go at its top."""
    template, script, style = (
        (resources.files(__package__) / f"report.{suffix}").read_text("utf-8")
        for suffix in ("html.jinja", "js", "css")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(template).generate(
        title=title,
        sections=sections,
        cards=_cards(records, task),
        script=script,
        style=style,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        file.writelines(page)


def _cards(records: Iterable[Record], task: Task) -> Iterator[str]:
    """Yields what the page shows of each record, as JSON that cannot end its script element."""
    pictures_left = _MOST_PICTURES
    for record in records:
        rows = list(_rows(record, task))
        pictures = _thumbnails(record) if pictures_left > 0 else []
        pictures_left -= len(pictures)
        pointers = {row["pointer"] for row in rows}
        card = {
            "name": record["input"],
            "pieces": _pieces(
                record["text"], [record["sources"].get(it["pointer"]) for it in rows]
            ),
            "pictures": pictures,
            "rows": rows,
            "doubts": [it for it in record["doubts"] if it["pointer"] not in pointers],
            "error": record["error"] and record["error"]["message"],
            "check": needs_check(record),
            "confidence": least_confidence(record),
            "labels": _likeliest(record),
            "warnings": record.get("warnings", []),
            "reasoning": record.get("reasoning", ""),
            "correct": record.get("correct"),
            "against": record.get("against"),
        }
        yield json.dumps(card, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _rows(record: Record, task: Task) -> Iterator[dict[str, Any]]:
    """Yields a row for each value. A list has a row for each value in it, all of one colour."""
    answer, known = record["answer"], confidences(record)
    mistakes = {it["field"]: it["expected"] for it in record.get("mistakes", ())}
    columns: list[tuple[str, tuple[str, ...], Any]]
    if task.multiple:
        doubted = {it["field"] for it in record["doubts"]}
        names = [it for it in task.label_names if it in {*(answer or ()), *mistakes, *doubted}]
        columns = [(name, (name,), name in (answer or ())) for name in names]
    else:
        columns = [(name, it[0], value_at(answer, it[0])) for name, it in task.columns.items()]
    for colour, (name, path, value) in enumerate(columns if answer is not None or mistakes else ()):
        top = "".join(f"/{escape(step)}" for step in path)
        for at, (pointer, scalar) in enumerate(list(scalars(value, top)) or [(top, None)]):
            row = {
                "pointer": pointer,
                "field": task.field_name(pointer),
                "value": _text(scalar),
                "colour": colour,
                "confidence": known.get(pointer),
                "doubts": [it for it in record["doubts"] if it["pointer"] == pointer],
            }
            is_wrong = at == 0 and name in mistakes
            yield row | {"expected": _text(mistakes[name])} if is_wrong else row


def _text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else shown(value)


def _pieces(text: str, spans: Sequence[Sequence[int] | None]) -> list[tuple[str, list[int]]]:
    """Cuts `text` wherever a span starts or ends, and names the spans that cover each piece.

    This is done here because JavaScript counts an emoji as two characters.
    """
    changes: dict[int, set[int]] = {0: set(), len(text): set()}
    for at, span in enumerate(spans):
        for offset in span if span and span[0] < span[1] else ():
            changes.setdefault(offset, set()).add(at)
    pieces, covering = [], set[int]()
    for start, end in pairwise(sorted(changes)):
        covering ^= changes[start]
        pieces.append((text[start:end], sorted(covering)))
    return pieces


def _likeliest(record: Record) -> list[tuple[str, float]]:
    chances = sorted(record.get("probabilities", {}).items(), key=lambda it: -it[1])
    return [it for it in chances[:_LIKELIEST_LABELS] if it[1] >= 0.005]


def _thumbnails(record: Record) -> list[str]:
    if not (source := record["pictures"]):
        return []
    try:
        pictures = load_pictures(Path(source["file"]), source["pages"][:_MOST_PAGES])
    except (ConstrainedError, OSError, ImportError):
        return []  # The record's own error says so, or the file has gone since.
    urls = []
    for picture in pictures[:_MOST_PAGES]:
        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        picture.convert("RGB").save(data := io.BytesIO(), "JPEG", quality=70)
        urls.append(f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}")
    return urls
