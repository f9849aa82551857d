"""Perfect answers, written from the drawings' tables with no help from the scorers."""

import json

from constrained_suite import images
from constrained_suite.cases import ANCHOR_LABEL, CASES, SOUGHT_SHAPE
from constrained_suite.records import Attempt, Budget, Settings
from constrained_suite.verdicts import judge

BUDGET = Budget(4096, 512)
SETTINGS = Settings("model.gguf", "local", BUDGET)
WIDTH, HEIGHT = images.SCENE_SIZE
FRAMES = {"real": (WIDTH, HEIGHT), "norm1": (1, 1), "norm1000": (1000, 1000)}


def judged(name, content, finish_reason="stop", **fields):
    content = content if isinstance(content, str) else json.dumps(content)
    return judge(CASES[name], Attempt(BUDGET, content, finish_reason=finish_reason, **fields))


def scaled(box, frame, order="xyxy"):
    x1, x2 = (x * frame[0] / WIDTH for x in box[0::2])
    y1, y2 = (y * frame[1] / HEIGHT for y in box[1::2])
    return [x1, y1, x2, y2] if order == "xyxy" else [y1, x1, y2, x2]


def located(name, space="norm1000", order="xyxy", frame=None):
    """An answer in the case's layout that declares `space`, with its boxes in `frame`."""
    schema = CASES[name].schema["properties"]
    entry = schema["objects"]["items"]
    keys = entry.get("anyOf", [entry])[-1]["properties"]
    declaration = {"bbox_type": space}
    if "x1" in keys:
        order = "xyxy"
    else:
        declaration["coord_order"] = order
    if space == "real":
        declaration["ref_size"] = list(FRAMES["real"])
    boxes = {shape.label: shape.box for shape in images.SHAPES}
    if ANCHOR_LABEL in CASES[name].prompt:
        boxes = {ANCHOR_LABEL: (0, 0, WIDTH, HEIGHT)} | boxes
    objects = []
    for label, box in boxes.items():
        numbers = scaled(box, frame or FRAMES[space], order)
        named = dict(zip(("x1", "y1", "x2", "y2"), numbers, strict=True))
        place = named if "x1" in keys else {list(keys)[-1]: numbers}
        objects.append({"label": label} | (declaration if "bbox_type" in keys else {}) | place)
    questions = {"bar_count": 5, "invoice_number": "INV-58206"} if "bar_count" in schema else {}
    return questions | (declaration if "bbox_type" in schema else {}) | {"objects": objects}


def perfect(name):
    case = CASES[name]
    if case.task == "locate":
        return located(name, "real" if name.endswith(("_real", "_real_1img")) else "norm1000")
    if case.task == "scene":
        frame = FRAMES[case.dialect.space]
        objects = [
            {"label": label, "legible": True, "kind": kind, "colour": colour}
            | {"bbox": scaled(box, frame), "confidence": 1}
            for label, kind, colour, box in images.SHAPES
        ]
        if "anchored" in name:
            objects.insert(0, {"label": ANCHOR_LABEL, "bbox": [0, 0, *frame]})
        sizes = {"width": WIDTH, "height": HEIGHT, "count": 6}
        return sizes | {"objects": objects, "other_text": ["SN-40719"], "notes": ""}
    if case.task == "invoice":
        boxes = images.picture("invoice").boxes
        rows = [item._asdict() | {"bbox": list(boxes[item.name])} for item in images.LINE_ITEMS]
        rest = {"total": 206.95, "footer": "Please quote", "reference_codes": ["INV-58206"]}
        return images.INVOICE_HEADER | {"line_items": rows} | rest
    if case.task == "multi":
        texts = [[], [], [f"{bar}: {value}" for bar, value in images.BARS.items()]]
        described = [
            {"index": index, "type": "", "summary": "", "texts": found, "key_objects": []}
            for index, found in enumerate(texts, 1)
        ]
        anchor = {"anchor": [0, 0, WIDTH, HEIGHT]} if "anchored" in name else {}
        answers = {"q1": 2, "q2": {"category": "Osprey", "value": 153}, "q3": "falcon"}
        box = list(images.picture("scene").boxes[SOUGHT_SHAPE])
        return {"images": described, "answers": anchor | answers | {"q4": box}}
    return {"codes": [code for codes in images.CODES.values() for code in codes]}
