"""Tools in the forms that users have them in."""

import functools
import json
from typing import TypedDict

import pytest
from pydantic import BaseModel, field_validator

from constrained import OptionError
from constrained.tools import in_openai_form, read_tools, schema_of
from tests.engine.support import after, record, write
from tests.formats.calls.support import VOCABULARY
from tests.formats.calls.test_binding import HERMES


class Pair(BaseModel):
    size: int

    @field_validator("size")
    @classmethod
    def is_even(cls, size):
        if size % 2:
            raise ValueError("must be even")
        return size


class Tree(BaseModel):
    children: list["Tree"]


class Point(TypedDict):
    x: int


def function_of(tool):
    return in_openai_form(read_tools([tool])[0])["function"]


def call_of(tool, arguments):
    script = f"<tool_call>{json.dumps({'name': tool.__name__, 'arguments': arguments})}</tool_call>"
    return write(VOCABULARY, None, script, profile=HERMES, tools=[tool]).tool_calls[0]


def test_a_tool_of_another_type_is_bound_by_its_schema():
    tool = {"type": "custom", "name": "f", "input_schema": record(a={"type": "integer"})}
    start = '<tool_call>{"name": "f", "arguments": {"a": '
    assert b'"' not in after(VOCABULARY, None, start, profile=HERMES, tools=[tool])


def test_the_validators_of_a_model_judge_its_call():
    assert call_of(Pair, {"size": 2}).valid
    assert "must be even" in call_of(Pair, {"size": 3}).error


def test_a_function_is_not_run_to_judge_its_call():
    runs = []

    def pack(pair: Pair):
        runs.append(pair)

    assert call_of(pack, {"pair": {"size": 2}}).valid
    assert "must be even" in call_of(pack, {"pair": {"size": 3}}).error
    assert not runs


def test_wrapped_functions_are_tools_and_what_is_bound_stays_hidden():
    def search(index, query: str, key: str = ""):
        """Search."""

    assert function_of(functools.cache(search)) == function_of(search)
    bound = function_of(functools.partial(search, "books", key="secret"))
    assert (bound["name"], bound["description"]) == ("search", "Search.")
    assert bound["parameters"]["properties"] == {"query": {"type": "string"}}


def test_a_type_that_is_not_defined_is_named():
    def plot(point: "Missing"): ...  # noqa: F821

    with pytest.raises(OptionError, match=r"'plot'.*Missing"):
        read_tools([plot])


def test_a_template_is_shown_nested_types_in_place():
    def plot(point: "Point", pairs: list[Pair]): ...

    parameters = function_of(plot)["parameters"]
    assert parameters["properties"]["point"]["required"] == ["x"]
    assert parameters["properties"]["pairs"]["items"]["required"] == ["size"]
    assert "$defs" not in parameters


def test_a_recursive_model_shows_its_fields_and_keeps_its_reference():
    parameters = function_of(Tree)["parameters"]
    assert parameters["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}
    assert "Tree" in parameters["$defs"]


def test_references_that_multiply_stay_small():
    levels = {
        str(at): record(**{key: {"$ref": f"#/$defs/{at + 1}"} for key in "ab"}) for at in range(40)
    }
    tool = {"name": "f", "parameters": {"$defs": levels | {"40": {}}, "$ref": "#/$defs/0"}}
    assert len(json.dumps(in_openai_form(tool))) < 10 * len(json.dumps(tool))


SIZE = record(size={"type": "integer"})


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "Function", "function": {"name": "cut", "parameters": SIZE}},
        {"type": "tool", "function": {"name": "cut", "parameters": SIZE}},
        {"type": None, "name": "cut", "parameters": SIZE},
        {"type": "function", "function": {"name": "cut"}, "parameters": SIZE},
        {"function": {"name": "cut", "parameters": {}}, "input_schema": SIZE},
        {"name": "cut", "function": {"parameters": SIZE}},
        {"name": "cut", "schema": SIZE},
        {"type": "custom", "name": "cut", "input_schema": SIZE},
    ],
)
def test_a_schema_is_used_wherever_it_stands(tool):
    function = {"name": "cut", "description": "", "parameters": SIZE}
    assert in_openai_form(read_tools([tool])[0]) == {"type": "function", "function": function}
    assert schema_of(tool) == SIZE


def holding_itself():
    tool = {"name": "cut"}
    tool.update(a=tool, b=tool)
    return tool


@pytest.mark.parametrize(
    ("tool", "says"),
    [
        ({"name": "cut", "args_schema": SIZE}, "'args_schema', which is not read"),
        ({"function": {"name": "cut", "params": SIZE}}, "'params', which is not read"),
        ({"name": "cut", "takes": SIZE}, "'takes', which is not read"),
        ({"name": "cut", **SIZE}, "'properties', which is not read"),
        ({"name": "cut", "parameters": SIZE, "schema": record()}, "two different schemas"),
        ({"name": "\ud800"}, "lone surrogate"),
        ({"name": "cut", "x": json.loads("[" * 600 + "]" * 600)}, "nests past the limit"),
        (holding_itself(), "nests past the limit"),
    ],
)
def test_a_definition_that_cannot_be_used_whole_is_refused(tool, says):
    with pytest.raises(OptionError, match=says) as caught:
        read_tools([tool])
    assert str(caught.value).isascii()


def test_the_schema_of_a_result_is_not_taken_for_the_arguments():
    assert schema_of({"name": "now", "outputSchema": SIZE}) == {"type": "object", "properties": {}}
