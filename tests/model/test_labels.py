"""Choices, their descriptions and plain Python types, as formats of `generate`."""

import datetime
import enum
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from constrained import Choice, FormatError, describe
from tests.runtimes.scripted import Scripted

LABELS = [f"label_{number}" for number in range(70)]
MEANINGS = {"refund": "Wants money back", "other": "Anything else"}
ONE_OF = [{"const": label, "description": text} for label, text in MEANINGS.items()]
EACH = "{% for m in messages %}{{ m.content }}|{% endfor %}"


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Priority(enum.IntEnum):
    LOW = 1
    HIGH = 2


def field(schema):
    return {"type": "object", "properties": {"label": schema}, "required": ["label"]}


@pytest.mark.parametrize(
    "format",
    [
        Choice(LABELS),
        Choice(dict.fromkeys(LABELS, "A label")),
        {"enum": LABELS},
        field({"enum": LABELS}),
        field({"type": "string", "oneOf": [{"const": label} for label in LABELS]}),
        enum.Enum("Label", {label: label for label in LABELS}),
        list[Literal[tuple(LABELS)]],
    ],
)
def test_every_choice_is_shown_in_front_of_the_text(format):
    runtime = Scripted(EACH)
    runtime.model.stream("THE TEXT", format)
    shared, _, rest = runtime.prompt.text.partition("THE TEXT")
    assert ([label for label in LABELS if f'"{label}"' not in shared], rest) == ([], "|")


def test_the_choices_stand_in_front_of_worked_examples():
    runtime = Scripted(EACH)
    turns = [("user", "One"), ("assistant", "label_3"), ("user", "Two")]
    runtime.model.stream([{"role": r, "content": text} for r, text in turns], Choice(LABELS))
    assert runtime.prompt.text == f"{describe(Choice(LABELS))}\n\nOne|label_3|Two|"


@pytest.mark.parametrize(
    "format",
    [
        Choice(MEANINGS),
        {"oneOf": ONE_OF},
        field({"type": "string", "oneOf": ONE_OF}),
        field({"anyOf": [*ONE_OF, {"type": "null"}]}),
        field({"type": "array", "items": {"oneOf": ONE_OF}}),
        field({"oneOf": [{"const": label, "title": text} for label, text in MEANINGS.items()]}),
    ],
)
def test_each_description_stands_beside_its_choice(format):
    lines = describe(format).splitlines()
    for label, text in MEANINGS.items():
        (line,) = (line for line in lines if text in line)
        assert [other for other in MEANINGS if f'"{other}"' in line] == [label]


@pytest.mark.parametrize(
    ("format", "told"),
    [
        (int, "an integer"),
        (bool, "true or false"),
        ({"type": ["number", "null"], "minimum": 0}, "a number or null, at least 0"),
        (datetime.date, "text in double quotes, YYYY-MM-DD"),
        (Colour, 'one of "red", "green", in double quotes'),
        (list[int], "a JSON list of integer"),
    ],
)
def test_a_bare_value_is_asked_for_in_words_that_invite_no_object(format, told):
    assert describe(format) == f"Give your answer as {told}, with no other text."


def test_a_numbered_enum_is_described_by_its_names():
    assert describe(Priority).splitlines()[1:] == ["1 means: LOW", "2 means: HIGH"]


def test_a_long_list_that_many_fields_share_is_shown_once():
    label = enum.Enum("Label", {label: label for label in LABELS})

    class Route(BaseModel):
        start: label
        end: label

    assert describe(Route).count("label_69") == 1
    assert "- end (one of the same values as start)" in describe(Route)


def test_choices_that_the_context_cannot_hold_are_abridged_with_a_warning():
    runtime, choice = Scripted(EACH, "label_999"), Choice([f"label_{n}" for n in range(1_000)])
    runtime.context = 100  # It holds 64 characters for each of its tokens.
    with pytest.warns(UserWarning, match="too large to describe whole"):
        reply = runtime.model.generate("Which?", choice)
    assert "one of 1,000 fixed values, such as" in runtime.prompt.text
    assert (reply.parsed, len(reply.warnings)) == ("label_999", 1)


@pytest.mark.parametrize(
    ("format", "written", "parsed"),
    [
        (Colour, '"green"', Colour.GREEN),
        (Priority, "2", Priority.HIGH),
        (int, "-12", -12),
        (bool, "false", False),
        (float, "2", 2.0),
        (str, '"a\\"b"', 'a"b'),
        (Decimal, "1.5", Decimal("1.5")),
        (datetime.date, '"2024-02-29"', datetime.date(2024, 2, 29)),
        (Literal["a", "b"], '"b"', "b"),
        (list[Colour], '["red"]', [Colour.RED]),
        (list, "[1]", [1]),
        (int | None, "null", None),
        (Choice(Colour), "red", "red"),
    ],
)
def test_a_plain_type_is_a_format(format, written, parsed):
    reply = Scripted(EACH, written).model.generate("Say it", format)
    assert (reply.parsed, type(reply.parsed)) == (parsed, type(parsed))


def test_what_cannot_be_a_format_says_why():
    with pytest.raises(FormatError, match="Scripted has no JSON Schema"):
        describe(Scripted)
    with pytest.raises(FormatError, match="description must be a string"):
        Choice({"yes": 1})
