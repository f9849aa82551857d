"""What is refused or left to the final validation, and how the user is told."""

import copy
import socket
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator

from constrained.errors import SchemaError
from constrained.formats.schema import limits
from constrained.formats.schema.building import reachable
from constrained.formats.schema.wellformed import TESTS, fault
from tests.formats.schema.support import compiled, holds, is_valid


def at_x(schema):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"]}


def chain(count, link):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": {**definitions, str(count): {"type": "null"}}}


def nested(depth):
    return reduce(lambda inner, _: at_x(inner), range(depth), {"type": "null"})


X = "/properties/x"
REFUSED = [
    (at_x({"type": "strng"}), X, "type", "malformed"),
    (at_x({"minLength": -1}), X, "minLength", "malformed"),
    (at_x({"maximum": float("inf")}), X, "maximum", "malformed"),
    (at_x({"required": True}), X, "required", "malformed"),
    (at_x({"pattern": "("}), X, "pattern", "malformed"),
    (at_x({"type": "null", "patternProperties": {"[": {}}}), X, "patternProperties", "malformed"),
    (at_x("string"), "", "properties", "malformed"),
    ({"$defs": {"a/b": {"anyOf": []}}}, "/$defs/a~1b", "anyOf", "malformed"),
    (at_x({"type": "string", "minLength": 3, "maxLength": 2}), X, "maxLength", "unsatisfiable"),
    (at_x({"type": "integer", "enum": ["a"], "title": "X"}), X, "enum", "unsatisfiable"),
    (at_x({"$ref": "#"}), X, "$ref", "unsatisfiable"),
    (False, "", "", "unsatisfiable"),
    (at_x({"$ref": "#/$defs/missing"}), X, "$ref", "names no schema"),
    (at_x({"$ref": "#/required"}), X, "$ref", "names no schema"),
    (at_x({"$ref": "other.json"}), X, "$ref", "remote"),
    ({"$ref": "#"}, "", "$ref", "cyclic"),
    (at_x({"not": {"$ref": "#/properties/x"}}), f"{X}/not", "$ref", "cyclic"),
    ({"oneOf": [{"type": "null"}, {"$ref": "#"}]}, "/oneOf/1", "$ref", "cyclic"),
    (at_x({"minItems": limits.MAX_MINIMUM + 1}), X, "minItems", "limit"),
]


@pytest.mark.parametrize(("source", "pointer", "keyword", "problem"), REFUSED)
def test_a_refusal_names_the_place_and_a_remedy(source, pointer, keyword, problem):
    with pytest.raises(SchemaError, match=problem) as caught:
        compiled(source)
    assert (caught.value.pointer, caught.value.keyword) == (pointer, keyword)
    assert caught.value.remedy


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(SchemaError, match="never fetched"):
            compiled({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"})
        with pytest.raises(BlockingIOError):
            server.accept()


PAST_A_LIMIT = {
    "size": lambda: {"description": "a" * limits.MAX_CHARACTERS},
    "nesting": lambda: nested(limits.MAX_NESTING + 1),
    "nesting past Python's": lambda: nested(5000),
    "a deep constant": lambda: {"const": reduce(lambda inner, _: [inner], range(700), [])},
    "references to one value": lambda: chain(2000, lambda ref: {"allOf": [ref]}),
    "references into members": lambda: chain(2000, lambda ref: {"items": ref}),
    "properties": lambda: {"properties": {str(n): {} for n in range(limits.MAX_PROPERTIES + 1)}},
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_is_refused(name):
    with pytest.raises(SchemaError, match="limit"):
        compiled(PAST_A_LIMIT[name]())


def test_what_is_shared_is_not_multiplied():
    for link in (lambda ref: {"allOf": [ref, ref]}, lambda ref: {"prefixItems": [ref, ref]}):
        schema = compiled(chain(40, link), strict=True)
        assert len(reachable(schema.root)) < 100
        assert is_valid(schema, None)


ECHO = r"^(.)\1$"
PAIRS = {f"a{n}": [f"b{n}"] for n in range(30)}
UNENFORCED = [
    ({"pattern": ECHO}, X, "pattern", "aa", "ab"),
    ({"not": {"pattern": ECHO}}, f"{X}/not", "pattern", "ab", "aa"),
    ({"format": "regex"}, X, "format", "a+", "("),
    ({"format": "idn-hostname"}, X, "format", "bücher.example", "-a"),
    ({"patternProperties": {ECHO: False}}, X, "patternProperties", {"ab": 1}, {"aa": 1}),
    ({"contains": {"const": 1}}, X, "contains", [2, 1], [2]),
    ({"not": {"multipleOf": 2}}, X, "not", 3, 4),
    ({"not": {"uniqueItems": True}}, X, "not", [1, 1], [1, 2]),
    ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, X, "oneOf", 1.5, 1),
    ({"dependentRequired": PAIRS}, X, "dependentRequired", {"a29": 1, "b29": 1}, {"a29": 1}),
]


@pytest.mark.parametrize(("source", "pointer", "keyword", "valid", "invalid"), UNENFORCED)
def test_an_unenforceable_keyword_is_reported_once(source, pointer, keyword, valid, invalid):
    schema = compiled(at_x(source))
    assert [(each.pointer, each.keyword) for each in schema.unenforced] == [(pointer, keyword)]
    assert holds(schema.root, {"x": valid})
    assert is_valid(schema, {"x": valid})
    assert not is_valid(schema, {"x": invalid})
    with pytest.raises(SchemaError) as caught:
        compiled(at_x(source), strict=True)
    assert caught.value.args == schema.unenforced[0].args


def test_a_keyword_that_cannot_apply_is_not_reported():
    hard = {"type": "string", "pattern": ECHO}
    source = {"type": "null", "pattern": ECHO, "properties": {"a": hard}, "$defs": {"a": hard}}
    assert compiled(source).unenforced == []


def test_malformed_annotations_do_no_harm():
    assert compiled({"type": "null", "title": 1, "examples": {}, "id": 3, "$schema": 4}).root.shapes


def test_the_callers_schema_is_neither_changed_nor_kept():
    source = {"$schema": "http://json-schema.org/draft-03/schema#", "divisibleBy": 2}
    before = copy.deepcopy(source)
    schema = compiled(source)
    assert source == before
    source["divisibleBy"] = 3
    assert is_valid(schema, 2)


atoms = st.sampled_from([None, True, -1, 0, 1, 1.0, 1.5, "a", "null", {}])
values = (
    atoms
    | st.lists(atoms, max_size=2, unique_by=repr)
    | st.fixed_dictionaries({"a": atoms | st.lists(atoms, max_size=1)})
)
METASCHEMAS = [d(d.META_SCHEMA) for d in (Draft202012Validator, Draft7Validator, Draft4Validator)]


@settings(max_examples=1000)
@given(st.sampled_from(sorted(TESTS)), values)
def test_the_cheap_check_agrees_with_the_metaschemas(keyword, value):
    if not TESTS[keyword](value):
        assert "infinity" not in fault(keyword, value)  # That is said only if they find no fault.
        return
    source = {"minimum": 0, "maximum": 0, keyword: value}
    knowing = [m for m in METASCHEMAS[1:] if keyword in m.schema["properties"]]
    assert any(metaschema.is_valid(source) for metaschema in (METASCHEMAS[0], *knowing))
