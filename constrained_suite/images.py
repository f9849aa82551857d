"""The four pictures, drawn from the tables that the scorers take as the truth."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from .geometry import Box


class Shape(NamedTuple):
    label: str
    kind: str
    colour: str
    box: Box


class LineItem(NamedTuple):
    name: str
    quantity: int
    price: float


COLOURS = {
    "red": "#d62828",
    "blue": "#1d5fd1",
    "green": "#1f9d45",
    "yellow": "#f5d311",
    "purple": "#8034b8",
    "orange": "#f77f00",
}

SCENE_SIZE = (1920, 1080)
SCENE_SERIAL = "SN-40719"
# Together they have the image's own proportions, which the anchor's self-check relies on.
SHAPES = (
    Shape("HARBOR", "rectangle", "red", Box(150, 130, 490, 390)),
    Shape("MAPLE", "ellipse", "blue", Box(800, 100, 1090, 400)),
    Shape("COMET", "rectangle", "green", Box(1430, 160, 1770, 380)),
    Shape("WALNUT", "ellipse", "yellow", Box(190, 660, 560, 920)),
    Shape("FALCON", "rectangle", "purple", Box(860, 620, 1080, 980)),
    Shape("TUNDRA", "ellipse", "orange", Box(1390, 670, 1720, 960)),
)

PAGE_SIZE = (1568, 1568)
INVOICE_HEADER = {
    "supplier": "Falcon Workshop Supply",
    "invoice_number": "INV-58206",
    "date": "2025-03-14",
    "customer": "Northgate Joinery",
}
LINE_ITEMS = (
    LineItem("Brass hinge", 12, 3.40),
    LineItem("Oak dowel pack", 5, 7.25),
    LineItem("Wood glue", 3, 11.90),
    LineItem("Sanding belt", 8, 4.65),
    LineItem("Corner clamp", 2, 28.50),
)
INVOICE_TOTAL = round(sum(item.quantity * item.price for item in LINE_ITEMS), 2)

CHART_SIZE = (1280, 960)
BARS = {"Heron": 64, "Falcon": 112, "Plover": 47, "Osprey": 153, "Swift": 89}
SHARED_WORD = "Falcon"


def _code(seed: str) -> str:
    alphabet = "ACDEFHJKLNPRTUXY3469"  # No two of these look alike.
    letters = "".join(alphabet[b % len(alphabet)] for b in hashlib.sha256(seed.encode()).digest())
    return f"{letters[:4]}-{letters[4:8]}-{letters[8:11]}"


CODES = {size: tuple(_code(f"{size}/{n}") for n in range(4)) for size in (22, 16, 12, 9, 7)}


@dataclass(frozen=True)
class Picture:
    """A drawn image. `boxes` holds the place of all that a model may be asked to locate."""

    name: str
    size: tuple[int, int]
    boxes: dict[str, Box]
    png: bytes
    digest: str
    """Of the pixels, which another release of Pillow or FreeType may draw differently."""


class _Canvas:
    def __init__(self, size: tuple[int, int]):
        self.image = Image.new("RGB", size, "white")
        self.draw = ImageDraw.Draw(self.image)
        self.boxes: dict[str, Box] = {}

    def write(self, x: float, y: float, text: str, size: int, anchor: str = "ls") -> Box:
        # Pillow's own font, since the machine's fonts would change the images.
        font = ImageFont.load_default(size)
        self.draw.text((x, y), text, "black", font, anchor)
        return Box(*self.draw.textbbox((x, y), text, font, anchor))


def _scene() -> _Canvas:
    canvas = _Canvas(SCENE_SIZE)
    for label, kind, colour, box in SHAPES:
        outline = canvas.draw.rectangle if kind == "rectangle" else canvas.draw.ellipse
        outline((box.x1, box.y1, box.x2 - 1, box.y2 - 1), COLOURS[colour])
        canvas.write((box.x1 + box.x2) / 2, box.y1 - 14, label, 20, "ms")
        canvas.boxes[label] = box
    canvas.write(1900, 1062, SCENE_SERIAL, 14, "rs")
    return canvas


def _invoice() -> _Canvas:
    canvas = _Canvas(PAGE_SIZE)
    supplier, number, date, customer = INVOICE_HEADER.values()
    canvas.write(120, 170, supplier, 48)
    for row, line in enumerate((f"Invoice {number}", f"Date: {date}", f"Customer: {customer}")):
        canvas.write(120, 270 + 50 * row, line, 28)

    def write_row(y: int, name: str, quantity: str, price: str) -> Box:
        canvas.write(1040, y, quantity, 22, "rs")
        canvas.write(1448, y, price, 22, "rs")
        canvas.draw.line((120, y + 36, 1448, y + 36), "#999999")
        return canvas.write(120, y, name, 22)

    write_row(520, "Item", "Quantity", "Unit price")
    for row, (name, quantity, price) in enumerate(LINE_ITEMS):
        canvas.boxes[name] = write_row(610 + 90 * row, name, str(quantity), f"{price:.2f}")
    canvas.write(1448, 1110, f"Total: {INVOICE_TOTAL:.2f}", 32, "rs")
    canvas.write(120, 1470, f"Please quote {number} with your payment.", 17)
    return canvas


def _chart() -> _Canvas:
    canvas = _Canvas(CHART_SIZE)
    canvas.write(640, 90, "Birds counted in May", 36, "ms")
    for column, (name, value) in enumerate(BARS.items()):
        middle, top = 220 + 210 * column, 840 - 4 * value
        canvas.draw.rectangle((middle - 70, top, middle + 70, 840), "#4a78a8")
        canvas.write(middle, top - 12, str(value), 19, "ms")
        canvas.write(middle, 880, name, 22, "ms")
    canvas.draw.line((100, 840, 1180, 840), "black", 2)
    return canvas


def _fine_text() -> _Canvas:
    canvas = _Canvas(PAGE_SIZE)
    for band, (size, codes) in enumerate(CODES.items()):
        for place, code in enumerate(codes):
            x, y = 220 + 720 * (place % 2), 170 + 290 * band + 110 * (place // 2)
            # The font is proportional, so each character gets a cell of its own.
            for cell, character in enumerate(code):
                canvas.write(x + round(0.72 * size) * cell, y, character, size, "ms")
    return canvas


_DRAWINGS: dict[str, Callable[[], _Canvas]] = {
    "scene": _scene,
    "invoice": _invoice,
    "chart": _chart,
    "finetext": _fine_text,
}


@cache
def picture(name: str) -> Picture:
    canvas = _DRAWINGS[name]()
    png = io.BytesIO()
    canvas.image.save(png, "PNG")
    digest = hashlib.sha256(canvas.image.tobytes()).hexdigest()[:16]
    return Picture(name, canvas.image.size, canvas.boxes, png.getvalue(), digest)
