import json

import pytest

from constrained.cli import main

SCHEMA = {
    "type": "object",
    "properties": {
        "tags": {
            "items": {"enum": ["a", "b"]},
            "type": "array",
            "minItems": 2,
            "uniqueItems": True,
        },
        "echo": {"type": "string", "pattern": r"^(.)\1$", "format": "colour", "maxlength": 2},
    },
    "required": ["tags"],
    "$defs": {"unused": {"multipleOf": 2}},
}


@pytest.fixture
def check(tmp_path, capsys):
    def run(schema, *options):
        path = tmp_path / "schema.json"
        path.write_text(schema if isinstance(schema, str) else json.dumps(schema))
        return main(["check", str(path), *options]), *capsys.readouterr()

    return run


def test_each_keyword_is_accounted_for(check):
    status, out, err = check(SCHEMA)
    lines = out.splitlines()
    assert (status, err) == (0, "")
    assert lines[1] == "  type (3), properties, required, items, minItems, uniqueItems, enum"
    assert lines[3].startswith("  schema at #/properties/echo (pattern): cannot be enforced")
    assert lines[5] == "  format colour, maxlength"
    assert lines[6:] == ["Shortest valid answer:", '  {"tags":["a","b"]}']


def test_an_invalid_shortest_answer_is_not_called_valid(check):
    status, out, _ = check(SCHEMA | {"required": ["echo"]})
    assert status == 0
    assert "Shortest valid" not in out
    assert "It is invalid" in out


def test_names_cannot_steer_the_terminal(check):
    assert "\x1b" not in check({"\x1b[2J": 1})[1]


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        (SCHEMA, ["--strict"], "#/properties/echo"),
        ("{", [], "not JSON"),
        ("[]", [], "holds no schema"),
        ({"const": "\ud800"}, [], "schema at #"),
    ],
)
def test_a_mistake_gets_one_line(check, schema, options, message):
    status, out, err = check(schema, *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
