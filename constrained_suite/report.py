"""`report.html`: one file with no script, which loads nothing."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined

from .boxes import read_prediction
from .cases import CASES, SOUGHT_SHAPE
from .geometry import Box, Dialect
from .images import picture
from .parsing import parse
from .summary import SummaryRow, summarise
from .text import printable
from .values import items, member, word

REPORT = "report.html"

_MOST_BOXES = 50


def render(rows: Sequence[SummaryRow]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    source = (resources.files(__package__) / "report.html.jinja").read_text("utf-8")
    names = dict.fromkeys(name for row in rows for name in CASES[row.result.case].images)
    page = environment.from_string(source).render(
        settings=rows[0].result.settings.describe(),
        figures=summarise(rows).values(),
        pictures=[picture(name) for name in names],
        sections=[_section(row) for row in rows],
    )
    return printable(page)


def _section(row: SummaryRow) -> dict[str, Any]:
    case = CASES[row.result.case]
    first, *others = map(picture, case.images)
    return {
        "case": case,
        "result": row.result,
        "judgement": row.judgement,
        "cells": row.cells(),
        "picture": first,
        "others": others,
        "boxes": [(layer, label, _visible(box, first.size)) for layer, label, box in _boxes(row)],
    }


def _boxes(row: SummaryRow) -> Iterator[tuple[str, str, Box]]:
    """Each box to draw, with its layer and label. Those that the scorer passed over show too."""
    case, score = CASES[row.result.case], row.judgement.scores.boxes
    if score is None:
        return
    image = picture(case.images[0])
    sought = [SOUGHT_SHAPE] if case.task == "multi" else image.boxes
    yield from (("truth", label, image.boxes[label]) for label in sought)
    answer = parse(row.result.reply.content, case.list_key).answer
    for entry in items(member(answer, case.list_key))[:_MOST_BOXES]:
        if prediction := read_prediction(entry, answer, case.dialect):
            box = (prediction.dialect or Dialect("real")).to_pixels(prediction.numbers, image.size)
            if box not in score.declared.boxes.values():
                yield "unscored", word(member(entry, "label") or member(entry, "name"))[:24], box
    if score.best_fit.hits > score.declared.hits:
        yield from (("fit", label, box) for label, box in score.best_fit.boxes.items())
    yield from (("declared", label, box) for label, box in score.declared.boxes.items())


def _visible(box: Box, size: tuple[int, int]) -> Box:
    """Upright and within the image, so that an inverted or stray box still shows."""
    (x1, x2), (y1, y2) = (
        sorted(round(min(max(edge, 0), size[axis])) for edge in box[axis::2]) for axis in (0, 1)
    )
    return Box(x1, y1, x2, y2)
