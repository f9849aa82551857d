import ast
import io
from collections import Counter
from pathlib import Path

import jsonschema
import pytest
from PIL import Image, ImageChops

import constrained
import constrained_suite
from constrained_suite import images
from constrained_suite.cases import CASES

from .answers import perfect


def test_there_are_27_different_requests():
    assert len({case.prompt for case in CASES.values()}) == len(CASES) == 27
    assert Counter(len(case.images) for case in CASES.values()) == {1: 18, 3: 9}


@pytest.mark.parametrize("name", CASES)
def test_the_schema_admits_the_perfect_answer(name):
    jsonschema.validate(perfect(name), CASES[name].schema)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_no_request_gives_an_answer_away(case):
    secrets = [shape.label for shape in images.SHAPES[:-1]] + [*images.BARS, images.SCENE_SERIAL]
    assert not [secret for secret in secrets if secret in f"{case.prompt}{case.schema}"]
    assert case.task != "locate" or "1920" not in case.prompt
    assert len(case.images) > 1 or "other two" not in case.prompt


@pytest.mark.parametrize("name", ["scene", "invoice", "chart", "finetext"])
def test_drawing_is_deterministic(name):
    assert images.picture.__wrapped__(name) == images.picture(name)


@pytest.mark.parametrize(("name", "slack"), [("scene", 0), ("invoice", 3)])
def test_the_truth_is_where_the_ink_is(name, slack):
    picture = images.picture(name)
    ink = ImageChops.invert(Image.open(io.BytesIO(picture.png)))
    assert picture.boxes
    for x1, y1, x2, y2 in picture.boxes.values():
        found = ink.crop((x1 - 8, y1 - 8, x2 + 8, y2 + 8)).getbbox()
        assert found == pytest.approx((8, 8, x2 - x1 + 8, y2 - y1 + 8), abs=slack)


def test_the_suite_uses_only_the_public_interface():
    used = set()
    for path in Path(constrained_suite.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.ImportFrom(module=str(module), names=names, level=0):
                    if module.partition(".")[0] == "constrained":
                        used |= {f"{module}.{alias.name}" for alias in names}
                case ast.Attribute(value=ast.Name(id="constrained"), attr=name):
                    used.add(f"constrained.{name}")
    assert "constrained.load" in used
    assert used <= {f"constrained.{name}" for name in constrained.__all__}
