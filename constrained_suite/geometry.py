"""Boxes, and the conventions in which models write them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

Size = tuple[float, float]
Numbers = tuple[float, float, float, float]

SPACES = ("real", "norm1", "norm1000")
ORDERS = ("xyxy", "yxyx")


class Box(NamedTuple):
    """A rectangle in an image's own pixels."""

    x1: float
    y1: float
    x2: float
    y2: float

    @property
    def area(self) -> float:
        """Zero for a box that is empty or inverted."""
        return max(self.x2 - self.x1, 0) * max(self.y2 - self.y1, 0)

    def hits(self, truth: Box) -> bool:
        """Whether this is a proper box whose centre lies inside `truth`."""
        x, y = (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2
        return self.area > 0 and truth.x1 <= x <= truth.x2 and truth.y1 <= y <= truth.y2

    def iou(self, truth: Box) -> float:
        shared = Box(*map(max, self[:2], truth[:2]), *map(min, self[2:], truth[2:])).area
        return shared / (self.area + truth.area - shared) if shared else 0.0


@dataclass(frozen=True)
class Dialect:
    """What four numbers mean. A `real` one without a `ref_size` is in the image's own pixels."""

    space: str
    order: str = "xyxy"
    ref_size: Size | None = None

    def __str__(self) -> str:
        frame = " {:.0f}×{:.0f}".format(*self.ref_size) if self.ref_size else ""
        return f"{self.space}{frame} {self.order}"

    def frame(self, size: Size) -> Size:
        """The coordinates of the far corner of an image of this size."""
        return {"norm1": (1, 1), "norm1000": (1000, 1000)}.get(self.space, self.ref_size or size)

    def to_pixels(self, numbers: Numbers, size: Size) -> Box:
        x1, y1, x2, y2 = in_xy_order(numbers, self.order)
        width, height = self.frame(size)
        across, down = size[0] / width, size[1] / height
        return Box(x1 * across, y1 * down, x2 * across, y2 * down)


DIALECTS = tuple(Dialect(space, order) for order in ORDERS for space in SPACES)


def in_xy_order(numbers: Numbers, order: str) -> Numbers:
    a, b, c, d = numbers
    return (b, a, d, c) if order == "yxyx" else numbers
