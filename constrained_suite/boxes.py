"""Scoring boxes, under three readings that are kept apart: declared, best fit and anchor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .geometry import DIALECTS, ORDERS, SPACES, Box, Dialect, Numbers, Size, in_xy_order
from .values import member, numbers, word

_ARRAY_KEYS = ("bbox", "bbox_2d", "box_2d")
_SMALLEST_FRAME = 1e-3


@dataclass(frozen=True)
class Prediction:
    """Four numbers as the model wrote them. `dialect` is None without a valid declaration."""

    numbers: Numbers
    dialect: Dialect | None


@dataclass(frozen=True)
class Reading:
    """The boxes in pixels under one interpretation. `iou` counts a missing box as zero."""

    dialect: str
    hits: int
    iou: float
    boxes: dict[str, Box]


@dataclass(frozen=True)
class BoxScore:
    total: int
    matched: int
    """Boxes that came with a true label, wherever they lie."""
    degenerate: int
    """Boxes that are empty or inverted as declared."""
    declared: Reading
    best_fit: Reading
    """A diagnosis and no score, because it consults the truth."""
    anchor: Reading | None
    self_check: bool | None
    """Whether the boxes agree with the anchor, which a user can tell without the truth."""
    contract_followed: bool
    wrong_frame: bool


def read_prediction(entry: Any, answer: Any, dictated: Dialect | None) -> Prediction | None:
    """The box of one `entry` of `answer`. A declaration at the top level wins over its own."""
    named = numbers([member(entry, corner) for corner in Box._fields], 4)
    arrays = (numbers(member(entry, key), 4) for key in _ARRAY_KEYS)
    found = named or next(filter(None, arrays), None)
    if found is None:
        return None

    def declared(key: str) -> Any:
        return member(answer, key) or member(entry, key)

    a, b, c, d = found
    if dictated and not declared("bbox_type"):
        return Prediction((a, b, c, d), dictated)
    order = "xyxy" if named else word(declared("coord_order"))
    dialect = _dialect(word(declared("bbox_type")), order, numbers(declared("ref_size"), 2))
    return Prediction((a, b, c, d), dialect)


def _dialect(space: str, order: str, ref_size: list[float] | None) -> Dialect | None:
    if space not in SPACES or order not in ORDERS:
        return None
    if space != "real":
        return Dialect(space, order)
    if ref_size is None or min(ref_size) < _SMALLEST_FRAME:
        return None
    return Dialect(space, order, (ref_size[0], ref_size[1]))


def score_boxes(
    predictions: Mapping[str, Prediction],
    truth: Mapping[str, Box],
    size: Size,
    anchor: Prediction | None = None,
) -> BoxScore:
    """Score `predictions`, whose labels are all in `truth`."""

    def read(forced: Dialect | None = None) -> Reading:
        boxes, names = {}, set()
        for label, prediction in predictions.items():
            dialect = forced or prediction.dialect
            names.add(str(dialect or "undeclared"))
            if dialect:
                boxes[label] = dialect.to_pixels(prediction.numbers, size)
        hits = sum(box.hits(truth[label]) for label, box in boxes.items())
        iou = sum(box.iou(truth[label]) for label, box in boxes.items()) / len(truth)
        name = "mixed" if len(names) > 1 else next(iter(names), "none")
        return Reading(name, hits, round(iou, 4), boxes)

    declared = read()
    best = max(declared, *map(read, DIALECTS), key=lambda reading: (reading.hits, reading.iou))
    for order in ORDERS:
        # A fitted frame always gains a little IoU, so it must earn its place with hits.
        fitted = _fitted(predictions, truth, size, order)
        if fitted and (reading := read(fitted)).hits > best.hits:
            best = reading
    frame = _anchor_frame(anchor) if anchor else None
    return BoxScore(
        total=len(truth),
        matched=len(predictions),
        degenerate=sum(box.area == 0 for box in declared.boxes.values()),
        declared=declared,
        best_fit=best,
        anchor=read(frame) if frame else None,
        self_check=_agrees(predictions, frame, size) if frame and len(predictions) > 1 else None,
        contract_followed=declared.hits == len(truth),
        # Among so many readings a stray hit is likely, so the better one must be good in itself.
        wrong_frame=best.hits > declared.hits and best.hits >= len(truth) / 2 and best.iou >= 0.25,
    )


def _fitted(
    predictions: Mapping[str, Prediction], truth: Mapping[str, Box], size: Size, order: str
) -> Dialect | None:
    """The frame in which these would be the right boxes, as after a model's own resizing."""
    if len(predictions) < 3:
        return None
    given = [in_xy_order(prediction.numbers, order) for prediction in predictions.values()]
    frame = [
        size[axis]
        * sum(box[axis] + box[axis + 2] for box in given)
        / sum(truth[label][axis] + truth[label][axis + 2] for label in predictions)
        for axis in (0, 1)
    ]
    return _dialect("real", order, frame)


def _anchor_frame(anchor: Prediction) -> Dialect | None:
    """The space that a box around the whole image reveals. It cannot reveal the order."""
    order = anchor.dialect.order if anchor.dialect else "xyxy"
    corner = list(in_xy_order(anchor.numbers, order)[2:])
    if all(0 < side <= 1.5 for side in corner):
        return Dialect("norm1", order)
    if all(abs(side - 1000) <= 50 for side in corner):
        return Dialect("norm1000", order)
    return _dialect("real", order, corner)


def _agrees(predictions: Mapping[str, Prediction], frame: Dialect, size: Size) -> bool:
    """Whether the boxes lie within the anchor, and together have about its proportions."""
    boxes = [frame.to_pixels(prediction.numbers, size) for prediction in predictions.values()]
    xs = [x / size[0] for box in boxes for x in box[0::2]]
    ys = [y / size[1] for box in boxes for y in box[1::2]]
    width, height = max(xs) - min(xs), max(ys) - min(ys)
    within = min(xs + ys) >= 0 and max(xs + ys) <= 1.02
    return within and width > 0 and 0.8 <= height / width <= 1.25
