"""Python types: wholly enforced, and whatever is generated validates as the type."""

import dataclasses
import datetime
import enum
import json
import typing
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field, create_model

from constrained.errors import FormatError
from tests.formats.schema.support import compiled, holds
from tests.formats.schema.walks import random_reply


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    full_name: str = Field(alias="fullName", max_length=5)


class Tree(BaseModel, extra="forbid"):
    children: list["Tree"] = Field(default=[], max_length=2)


class Point(typing.NamedTuple):
    x: int
    y: float = 0


class Folder(typing.TypedDict, total=False):
    name: Annotated[str, Field(max_length=3)]
    inner: "Folder | None"


@dataclasses.dataclass
class Drive:
    folders: list[Folder]
    size: int = 0


@dataclasses.dataclass
class Tally:
    total: int = dataclasses.field(init=False, default=0)


class Blob(BaseModel, val_json_bytes="hex", str_strip_whitespace=True, extra="forbid"):
    data: bytes
    name: str = Field(min_length=1)


def validated(kind):
    return Annotated[kind, pydantic.BeforeValidator(lambda value: value)]


def constrained(kind, **limits):
    return Annotated[kind, Field(**limits)]


FIELDS = {
    "Decimal": (Decimal, [12.5, "-12.50", 3]),
    "money": (constrained(Decimal, max_digits=5, decimal_places=2), [999.99, "0.5"]),
    "wide money": (constrained(Decimal, max_digits=30, decimal_places=10), ["1" * 20 + ".5"]),
    "digits": (constrained(Decimal, max_digits=3), [999, 9.99, "0.001"]),
    "places": (constrained(Decimal, decimal_places=1, gt=0), [0.1, "10.5"]),
    "fraction": (constrained(Decimal, max_digits=2, decimal_places=2), [0.25, "0.25"]),
    "bounded Decimal": (constrained(Decimal, ge=Decimal("0.1"), lt=10), [0.1, 9.99]),
    "set": (constrained(set[Colour], min_length=2), [["blue", "red"]]),
    "frozenset": (frozenset[int], [[2, 1]]),
    "tuple": (tuple[int, str, bool], [[1, "a", True]]),
    "long tuple": (tuple[Level, ...], [[1, 2, 2]]),
    "named tuple": (Point, [[1], [1, 2.5]]),
    "date": (datetime.date, ["2024-02-29"]),
    "time": (datetime.time, ["12:30:00Z"]),
    "datetime": (datetime.datetime, ["2024-02-29T12:30:00+01:00"]),
    "naive datetime": (pydantic.NaiveDatetime, ["2024-02-29T12:30:00"]),
    "timedelta": (datetime.timedelta, ["P3DT4H"]),
    "UUID": (uuid.UUID, [str(uuid.NAMESPACE_DNS)]),
    "UUID4": (pydantic.UUID4, ["0b9f3d1e-6c1a-4f6e-9a57-2f1d0c3b4a59"]),
    "HttpUrl": (pydantic.HttpUrl, ["https://a-b.example:8080/c?d=%20#e", "http://10.0.0.1"]),
    "AnyUrl": (pydantic.AnyUrl, ["ftp://user@example.org/a", "mailto:a@b.c", "file:///tmp/a"]),
    "address": (pydantic.IPvAnyAddress, ["::1", "10.0.0.1"]),
    "code": (constrained(str, pattern=r"^[A-Z]{2}\d+$", max_length=6), ["AB12"]),
    "number": (constrained(float, gt=0, le=1), [1, 0.001]),
    "multiple": (constrained(int, multiple_of=5, lt=0), [-5]),
    "tagged union": (constrained(Cat | Dog, discriminator="kind"), [{"kind": "cat", "lives": 9}]),
    "union": (Cat | Dog | None, [None, {"fullName": "Rex"}]),
    "recursion": (Tree, [{"children": [{"children": [{}]}]}]),
    "integer keys": (dict[int, bool], [{"-1": True}]),
    "bounded keys": (dict[constrained(int, ge=3, lt=12), bool], [{"11": True, "3": False}]),
    "bytes": (constrained(bytes, max_length=3), ["abc"]),
    "enum keys": (dict[Colour, Level], [{"red": 1}]),
    "integer enum keys": (dict[Level, None], [{"2": None}]),
    "date keys": (dict[datetime.date, int], [{"2024-01-01": 1}]),
    "pattern keys": (dict[constrained(str, pattern="^a+$"), int], [{"aa": 1}]),
    "Decimal keys": (dict[Decimal, int], [{"1.5": 1}]),
    "union keys": (dict[int | datetime.date, int], [{"1": 1, "2024-01-01": 2}]),
    "bound after a validator": (constrained(validated(int), gt=5, multiple_of=50), [50]),
    "bound on a union": (constrained(int | float, ge=3, lt=4), [3, 3.5]),
    "length of a union": (constrained(str | list[bool], min_length=3), ["abc", [True] * 3]),
    "stripped": (pydantic.constr(strip_whitespace=True, min_length=3), [" a c ", "abc"]),
    "configured": (Blob, [{"data": "0aFF", "name": " a"}]),
    "bounded date": (
        constrained(datetime.date, gt=datetime.date(2019, 12, 30), le=datetime.date(2020, 1, 9)),
        ["2019-12-31", "2020-01-09"],
    ),
    "set of anything": (set, [[1, "a", None]]),
    "field without init": (Tally, [{}]),
    "interface": (pydantic.IPvAnyInterface, ["::1/128", "10.0.0.1/8"]),
    "Fraction": (Fraction, ["-1/3", 0.5]),
    "complex": (complex, ["1.5-2j", "2j", "3"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FIELDS)
def test_a_field_allows_its_usual_values_and_generates_valid_ones(name):
    kind, usual = FIELDS[name]
    model = create_model("Model", value=(kind, ...), __config__={"extra": "forbid"})
    schema = compiled(model, strict=True)
    for value in usual:
        assert holds(schema.root, {"value": value}), value
        assert isinstance(schema.parse(json.dumps({"value": value})), model)
    for seed in range(6):
        reply = random_reply(model, seed, max_tokens=90, strict=True)
        assert reply.parsed == model.model_validate_json(reply.content)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stripped", " ab "),
        ("configured", {"data": "", "name": " "}),
        ("bounded date", "2019-12-30"),
        ("bounded date", "2020-01-10"),
        ("set of anything", [[]]),
        ("Fraction", "1/0"),
        ("field without init", {"total": 1}),
        ("length of a union", [True]),
    ],
)
def test_a_field_leaves_out_what_pydantic_would_refuse(name, value):
    model = create_model("Model", value=(FIELDS[name][0], ...))
    assert not holds(compiled(model, strict=True).root, {"value": value})


def test_the_standard_typed_dict_is_read_on_every_python():
    assert compiled(Folder).parse('{"inner": {"name": "a"}}') == {"inner": {"name": "a"}}
    assert not holds(compiled(Folder, strict=True).root, {"inner": {"name": "long"}})
    assert compiled(Drive).parse('{"folders": [{}]}') == Drive([{}], 0)


def test_a_generic_type_is_a_format():
    assert compiled(list[Cat]).parse('[{"lives": 1}]') == [Cat(lives=1)]


@pytest.mark.parametrize("error", [ValueError, KeyError])
def test_a_failing_validator_makes_an_invalid_reply(error):
    def refuse(value):
        raise error("no good")

    model = create_model("Picky", n=(Annotated[bool, pydantic.AfterValidator(refuse)], ...))
    with pytest.raises(ValueError, match="no good"):
        compiled(model).parse('{"n": true}')
    assert not random_reply(model, 0, max_tokens=30).valid


@pytest.mark.parametrize("kind", [typing.Callable[[], int], "Undefined"])
def test_a_type_with_no_schema_is_refused(kind):
    with pytest.raises(FormatError, match="Broken has no JSON Schema"):
        compiled(dataclasses.make_dataclass("Broken", [("field", kind)]))
