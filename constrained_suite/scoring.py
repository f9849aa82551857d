"""One scorer for each task: pure functions from an answer, of any shape, to its marks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import images
from .boxes import BoxScore, read_prediction, score_boxes
from .cases import ANCHOR_LABEL, SOUGHT_SHAPE, Case, Task
from .values import items, member, near, word


class Mark(NamedTuple):
    right: int
    total: int


@dataclass(frozen=True)
class Scores:
    boxes: BoxScore | None
    fields: dict[str, Mark] = field(default_factory=dict)


def score(case: Case, answer: Any) -> Scores:
    return _SCORERS[case.task](case, answer)


def _mark(checks: Iterable[bool]) -> Mark:
    results = list(checks)
    return Mark(sum(results), len(results))


def _by_label(entries: Any, key: str, labels: Iterable[str]) -> dict[str, Any]:
    """The entry for each label. Only the first counts, so guessing many times gains nothing."""
    first = {word(member(entry, key)): entry for entry in reversed(items(entries))}
    return {label: first.get(word(label)) for label in labels}


def _boxes(case: Case, answer: Any, entries: Mapping[str, Any], anchor: Any = None) -> BoxScore:
    picture = images.picture(case.images[0])
    read = {label: read_prediction(e, answer, case.dialect) for label, e in entries.items()}
    return score_boxes(
        {label: prediction for label, prediction in read.items() if prediction},
        {label: picture.boxes[label] for label in entries},
        picture.size,
        read_prediction(anchor, answer, case.dialect),
    )


def _shapes(answer: Any) -> tuple[dict[str, Any], Any]:
    """The entry for each shape of the scene, and the anchor's."""
    labels = [ANCHOR_LABEL, *(shape.label for shape in images.SHAPES)]
    entries = _by_label(member(answer, "objects"), "label", labels)
    anchor = entries.pop(ANCHOR_LABEL)
    return entries, anchor


def _locate(case: Case, answer: Any) -> Scores:
    return Scores(_boxes(case, answer, *_shapes(answer)))


def _scene(case: Case, answer: Any) -> Scores:
    entries, anchor = _shapes(answer)
    shapes = [(entries[shape.label], shape) for shape in images.SHAPES]
    other_text = map(word, items(member(answer, "other_text")))
    fields = {
        "count": _mark([near(member(answer, "count"), len(shapes))]),
        "labels": _mark(entry is not None for entry, _ in shapes),
        "kinds": _mark(word(member(entry, "kind")) == shape.kind for entry, shape in shapes),
        "colours": _mark(word(member(entry, "colour")) == shape.colour for entry, shape in shapes),
        "serial": _mark([word(images.SCENE_SERIAL) in other_text]),
    }
    return Scores(_boxes(case, answer, entries, anchor), fields)


def _invoice(case: Case, answer: Any) -> Scores:
    names = [item.name for item in images.LINE_ITEMS]
    entries = _by_label(member(answer, "line_items"), "name", names)
    rows = [(entries[item.name], item) for item in images.LINE_ITEMS]
    header = images.INVOICE_HEADER.items()
    fields = {
        "header": _mark(word(member(answer, key)) == word(truth) for key, truth in header),
        "items": _mark(entry is not None for entry, _ in rows),
        "quantities": _mark(near(member(entry, "quantity"), item.quantity) for entry, item in rows),
        "prices": _mark(near(member(entry, "price"), item.price, 0.005) for entry, item in rows),
        "total": _mark([near(member(answer, "total"), images.INVOICE_TOTAL, 0.005)]),
    }
    return Scores(_boxes(case, answer, entries), fields)


def _multi(case: Case, answer: Any) -> Scores:
    answers = member(answer, "answers")
    tallest, height = max(images.BARS.items(), key=lambda bar: bar[1])
    # Whole numbers from the chart's own entry, so that a width of 1530 is not the value 153.
    chart_numbers = {
        found
        for image in items(member(answer, "images"))
        if near(member(image, "index"), case.images.index("chart") + 1)
        for text in items(member(image, "texts"))
        for found in re.findall(r"\d+(?:\.\d+)?", word(text))
    }
    named = word(member(answers, "q2", "category")) == word(tallest)
    fields = {
        "q1": _mark([near(member(answers, "q1"), case.images.index("invoice") + 1)]),
        "q2": _mark([named, near(member(answers, "q2", "value"), height, 0.5)]),
        "q3": _mark([word(member(answers, "q3")) == word(images.SHARED_WORD)]),
        "bar_values": _mark(str(value) in chart_numbers for value in images.BARS.values()),
    }
    sought, anchor = ({"bbox": member(answers, key)} for key in ("q4", "anchor"))
    return Scores(_boxes(case, answer, {SOUGHT_SHAPE: sought}, anchor), fields)


def _fine_text(case: Case, answer: Any) -> Scores:
    given = set(map(word, items(member(answer, "codes"))))
    recall = {
        f"codes_{size}px": _mark(word(code) in given for code in codes)
        for size, codes in images.CODES.items()
    }
    return Scores(None, recall)


_SCORERS: dict[Task, Callable[[Case, Any], Scores]] = {
    "locate": _locate,
    "scene": _scene,
    "invoice": _invoice,
    "multi": _multi,
    "finetext": _fine_text,
}
