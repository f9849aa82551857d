"""The 27 cases: what each shows, asks and expects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from typing import Literal

from .errors import SuiteError
from .geometry import ORDERS, SPACES, Dialect
from .images import COLOURS, INVOICE_HEADER, PAGE_SIZE, SCENE_SIZE
from .schemas import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    SENTENCE,
    WORDS,
    Schema,
    choice,
    numbers,
    outline,
    record,
    several,
)

Task = Literal["locate", "scene", "invoice", "multi", "finetext"]

ANCHOR_LABEL = "__IMAGE__"
SOUGHT_SHAPE = "TUNDRA"
QUICK = ("bbox_contract", "bbox_contract_anchored_1img", "scene_single", "document_single")

_LIST_KEYS = {"invoice": "line_items", "multi": "images", "finetext": "codes"}


@dataclass(frozen=True)
class Case:
    name: str
    summary: str
    task: Task
    images: tuple[str, ...]
    """Boxes are always sought in the first."""
    instructions: str
    schema: Schema
    dialect: Dialect | None = None
    """The convention that the prompt dictates, where the answer has no place to declare one."""

    @property
    def list_key(self) -> str:
        """The key of the answer's main list."""
        return _LIST_KEYS.get(self.task, "objects")

    @property
    def prompt(self) -> str:
        shape = outline(self.schema)
        return f"{self.instructions}\n\nAnswer with one JSON object and nothing else:\n{shape}"


_ONE, _THREE = ("scene",), ("scene", "invoice", "chart")
_CORNERS = ("x1", "y1", "x2", "y2")
_XYXY = numbers(*_CORNERS)

# No prompt asks for the size that the model sees after its own resizing: it cannot know that,
# and a question without an answer makes reasoning models loop.
_ANY_FRAME = (
    "ref_size is the [width, height] that your pixel coordinates assume; "
    "a rough size will do, as long as every box uses it"
)
_SPACE_RULES = {
    "free": (
        'Use the coordinates that suit you, and name them in bbox_type: "real" for pixels, '
        f'"norm1" for 0 to 1, or "norm1000" for 0 to 1000. With "real", {_ANY_FRAME}.'
    ),
    "norm1000": (
        "Use norm1000 coordinates: x runs from 0 at the left edge to 1000 at the right, and y "
        "from 0 at the top to 1000 at the bottom, whatever the proportions of the image."
    ),
    "real": f"Use real pixel coordinates, counted from the top left corner. {_ANY_FRAME}.",
    "norm1": "Use norm1 coordinates.",
}
_ANCHOR_RULE = (
    f'Start the list with an entry labelled "{ANCHOR_LABEL}" whose box covers the whole image, '
    "in the same coordinates as the others."
)
_ORDER_RULE = 'Say in coord_order whether a box is "xyxy" (left first) or "yxyx" (top first).'
_KEY_RULE = 'You may write "box_2d" in place of "bbox_2d".'


def _locate(
    name: str,
    images: tuple[str, ...],
    space: str,
    keys: tuple[str, ...] = (),
    *,
    anchor: bool = False,
    top_level: bool = False,
    any_order: bool = False,
    questions: bool = False,
    verb: str = "Find",
) -> Case:
    """Box every shape of the scene: in an array under one of `keys`, or else in named fields."""
    any_order = bool(keys) and (any_order or space == "free")
    declaration = {"bbox_type": choice(SPACES, None if space == "free" else space)}
    if keys:
        declaration["coord_order"] = choice(ORDERS, None if any_order else "xyxy")
    if space in ("free", "real"):
        declaration["ref_size"] = numbers("width", "height")

    array = numbers("a", "b", "c", "d") if any_order else _XYXY
    places = [{key: array} for key in keys] or [dict.fromkeys(_CORNERS, NUMBER)]
    entries = [record(label=WORDS, **({} if top_level else declaration), **p) for p in places]
    members = dict(declaration) if top_level else {}
    members["objects"] = several({"anyOf": entries} if len(entries) > 1 else entries[0])

    where = "the image" if images == _ONE else "the first image"
    rules = [
        f"{verb} every coloured shape in {where}.",
        "Give the label printed above it, and its box.",
    ]
    if questions:
        rules.insert(0, "Count the bars in the chart, and read the invoice's number.")
        asked = {"bar_count": INTEGER, "invoice_number": WORDS}
        members = asked | members
    elif images == _THREE:
        rules.append("Ignore the other two images.")
    rules.append(_SPACE_RULES[space])
    extras = {_ORDER_RULE: any_order, _KEY_RULE: len(keys) > 1, _ANCHOR_RULE: anchor}
    rules += [rule for rule, applies in extras.items() if applies]

    traits = [f"{space} space", "/".join(keys) or "named corners"]
    notable = {"declared once": top_level, "anchor": anchor, "questions first": questions}
    traits += [trait for trait, applies in notable.items() if applies]
    return Case(name, ", ".join(traits), "locate", images, " ".join(rules), record(**members))


def _locating_cases() -> Iterator[Case]:
    usual, either = ("bbox_2d",), ("bbox_2d", "box_2d")
    for space, anchor, layout in product(("pin", "free"), ("anc", "noanc"), ("named", "pos")):
        yield _locate(
            f"bboxm_{space}_{anchor}_{layout}",
            _ONE,
            "norm1000" if space == "pin" else "free",
            either if layout == "pos" else (),
            anchor=anchor == "anc",
            any_order=True,
            # This alone tells bboxm_pin_anc_named from bbox_contract_anchored_1img, so the pair
            # shows how far a neutral edit moves a score.
            verb="Locate",
        )
    yield _locate("bbox_contract", _ONE, "free", usual, top_level=True)
    yield _locate("bbox_contract_multi", _THREE, "free", usual, top_level=True)
    yield _locate("bbox_contract_reasoning", _THREE, "free", usual, top_level=True, questions=True)
    yield _locate("bbox_contract_pinned", _THREE, "norm1000", usual, top_level=True)
    yield _locate("bbox_contract_perobject", _THREE, "norm1000", usual)
    yield _locate("bbox_contract_anchored", _THREE, "norm1000", anchor=True)
    yield _locate("bbox_contract_anchored_1img", _ONE, "norm1000", anchor=True)
    yield _locate("bbox_contract_box2d_1img", _ONE, "norm1000", ("box_2d",), anchor=True)
    yield _locate("bbox_contract_positional_1img", _ONE, "norm1000", either, anchor=True)
    yield _locate("bbox_contract_real_1img", _ONE, "real", anchor=True)
    yield _locate("bbox_contract_adv_real", _THREE, "real", anchor=True)
    yield _locate("bbox_contract_adv_norm1", _THREE, "norm1", anchor=True)


def _scene(name: str, space: str, *, anchor: bool = False) -> Case:
    rules = [
        "This image is {} by {} pixels. Count its coloured shapes.".format(*SCENE_SIZE),
        "For each, give the label printed above it, its kind, its colour, its box and your "
        "confidence from 0 to 1.",
        "List any other text that you can read.",
        "Give boxes in pixels." if space == "real" else _SPACE_RULES[space],
    ]
    if anchor:
        rules += [_ANCHOR_RULE, "Estimate each box once, and do not revise it."]
    shape = record(
        label=WORDS,
        legible=BOOLEAN,
        kind=choice(("rectangle", "ellipse", "other")),
        colour=choice(sorted([*COLOURS, "black", "brown", "grey", "pink", "white"])),
        bbox=_XYXY,
        confidence=NUMBER,
    )
    # An anchor is no shape, and has no kind or colour to give.
    entry = {"anyOf": [shape, record(label=choice([ANCHOR_LABEL]), bbox=_XYXY)]}
    schema = record(
        width=INTEGER,
        height=INTEGER,
        count=INTEGER,
        objects=several(entry if anchor else shape),
        other_text=several(WORDS),
        notes=SENTENCE,
    )
    summary = f"labels, colours and boxes of the scene, {space} space" + ", anchor" * anchor
    return Case(name, summary, "scene", _ONE, " ".join(rules), schema, Dialect(space))


def _invoice(name: str) -> Case:
    instructions = (
        "This invoice is {} by {} pixels. Copy its header, each line item, its total and its "
        "footer, and list every reference code on it. For each line item, give its unit price "
        "and the box around its name, in pixels."
    ).format(*PAGE_SIZE)
    item = record(
        name=WORDS,
        quantity=INTEGER,
        price=NUMBER,
        bbox=_XYXY,
    )
    schema = record(
        **dict.fromkeys(INVOICE_HEADER, WORDS),
        line_items=several(item),
        total=NUMBER,
        footer=SENTENCE,
        reference_codes=several(WORDS),
    )
    summary = "header, line items and total of the invoice"
    return Case(name, summary, "invoice", ("invoice",), instructions, schema, Dialect("real"))


def _multi(name: str, *, anchor: bool = False) -> Case:
    width, height = SCENE_SIZE
    instructions = (
        "Describe each of these three images, numbered 1 to 3. List every number printed on a "
        "chart among its texts. Then answer four questions. "
        f"q1: which image, by number, holds the code {INVOICE_HEADER['invoice_number']}? "
        "q2: which bar of the chart is the tallest, and what is its value? "
        "q3: which word appears in all three images? "
        f"q4: what is the box of the shape labelled {SOUGHT_SHAPE}, in the pixels of image 1, "
        f"which is {width} by {height}?"
    )
    answers = {
        "q1": INTEGER,
        "q2": record(category=WORDS, value=NUMBER),
        "q3": WORDS,
        "q4": _XYXY,
    }
    if anchor:
        instructions += " As anchor, give the box of the whole of image 1, measured like q4."
        answers = {"anchor": _XYXY} | answers
    image = record(
        index=INTEGER,
        type=WORDS,
        summary=SENTENCE,
        texts=several(WORDS, 30),
        key_objects=several(WORDS),
    )
    schema = record(images=several(image, 3), answers=record(**answers))
    summary = "four questions across three images" + ", anchor" * anchor
    return Case(name, summary, "multi", _THREE, instructions, schema, Dialect("real"))


def _fine_text(name: str) -> Case:
    instructions = (
        "This page holds codes in ever smaller print. Copy every code that you can read, exactly "
        "as printed and from the top down. Leave out those that you cannot read."
    )
    schema = record(codes=several(WORDS, 30))
    return Case(name, "20 codes, from 22 to 7 px", "finetext", ("finetext",), instructions, schema)


CASES = {
    case.name: case
    for case in (
        *_locating_cases(),
        _scene("scene_single", "real"),
        _scene("scene_single_pinned", "norm1000"),
        _scene("scene_single_anchored", "norm1000", anchor=True),
        _invoice("document_single"),
        _multi("multi_3img"),
        _multi("multi_3img_anchored", anchor=True),
        _fine_text("finetext"),
    )
}


def select(names: Sequence[str]) -> list[Case]:
    """The named cases, each once. An unknown name is an error."""
    for name in names:
        if name not in CASES:
            close = get_close_matches(name, CASES, 1)
            hint = f"did you mean {close[0]}? " if close else ""
            raise SuiteError(f"unknown case {name!r}; {hint}`constrained-suite list` names them")
    if not names:
        raise SuiteError("no case was named; `constrained-suite list` names them")
    return [CASES[name] for name in dict.fromkeys(names)]
