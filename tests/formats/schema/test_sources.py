"""Reading formats, and parsing answers."""

import json

import pytest

from constrained import Regex
from constrained.errors import FormatError
from constrained.formats.schema import read_format
from tests.formats.schema.support import compiled

SCHEMA = {"type": "object", "properties": {"é": {"type": "integer"}}, "required": ["é"]}


@pytest.mark.parametrize(
    "format",
    [
        {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": SCHEMA}},
        {"type": "json_schema", "name": "n", "schema": SCHEMA},
        {"type": "json_object", "schema": SCHEMA},
        {"name": "n", "schema": SCHEMA},
    ],
)
def test_response_formats_are_unwrapped(format):
    assert read_format(format).key == read_format(SCHEMA).key


def test_json_is_any_object():
    assert read_format({"type": "json_object"}).key == read_format("json").key
    deep = '{"a":' * 500 + "[]" + "}" * 500
    assert compiled("json").parse(deep) == json.loads(deep)
    with pytest.raises(ValueError, match="not of type 'object'"):
        compiled("json").parse("[]")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "schema.json"
    text = "\n" + json.dumps(SCHEMA, indent=1, ensure_ascii=False) + "\n\n"
    path.write_text(text, encoding, newline="\r\n")
    assert read_format(path).key == read_format(SCHEMA).key


def test_the_key_tells_apart_what_generates_differently():
    schemas = [
        {"const": 1},
        {"const": True},
        *({"properties": dict.fromkeys(o, True)} for o in ("ab", "ba")),
    ]
    assert len({read_format(schema).key for schema in schemas}) == 4


def circular():
    schema = {}
    schema["items"] = schema
    return schema


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("schema.json", "pathlib.Path"),
        (42, "not a format"),
        (len, "not a format"),
        ({"type": "text"}, "None"),
        ({"type": "json_schema", "json_schema": {"name": "n"}}, "needs"),
        ({"type": "json_schema", "json_schema": {"schema": "{}"}}, "not a schema"),
        ({"enum": {1, 2}}, "cannot be written as JSON"),
        (circular(), r"\$ref"),
        (Regex, "not the class itself"),
    ],
)
def test_what_is_no_format_is_refused(format, message):
    with pytest.raises(FormatError, match=message):
        read_format(format)


@pytest.mark.parametrize(
    ("schema", "text", "message"),
    [
        (SCHEMA, '{"é": "1"}', r"at #/é \(type\)"),
        (SCHEMA, '{"é": 1', "not JSON"),
        (True, "NaN", "not JSON"),
        (True, "[" * 100_000, "too deeply"),
        ({"items": {"$ref": "#"}, "type": "array"}, "[" * 50 + "1" + "]" * 50, "#(/0){50} "),
        ({"pattern": "^a$"}, r'"a\n"', "does not match"),
        ({"pattern": r"^\d$"}, '"٣"', "does not match"),
        ({"format": "date"}, '"2023-02-29"', "not a valid date"),
        ({"multipleOf": 2}, "1e999", "multipleOf"),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"}, "1.0", "type"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_invalid_answer_is_explained(schema, text, message):
    with pytest.raises(ValueError, match=message):
        compiled(schema).parse(text)


def test_a_deep_answer_under_recursive_alternatives_is_checked():
    def operation(name):
        return {"properties": {"of": {"$ref": "#"}, "op": {"const": name}}, "required": ["op"]}

    schema = compiled({"type": "object", "oneOf": [operation("neg"), operation("abs")]})
    assert schema.parse('{"of":' * 500 + '{"op":"abs"}' + ',"op":"neg"}' * 500)["op"] == "neg"
    with pytest.raises(ValueError, match="breaks the schema"):
        schema.parse('{"of":' * 500 + '{"op":"sin"}' + ',"op":"neg"}' * 500)


def test_multiples_are_decimal():
    assert compiled({"multipleOf": 0.01}).parse("19.99") == 19.99
    assert compiled({"multipleOf": 0.05}).parse("111151131712111.15") == 111151131712111.16


def test_a_declared_draft_does_not_bring_back_stock_keywords():
    draft = "https://json-schema.org/draft/2020-12/schema"
    schema = compiled({"$schema": draft, "items": {"$ref": "#"}, "multipleOf": 0.01})
    assert schema.parse("[19.99]") == [19.99]
