"""Repetition: loops, long numbers, repeated keys and items."""

import json
import math

import pytest

from constrained import Regex

from .support import BYTES, INTEGER, after, prefer, record, token, toy, write

OPEN = {"profile": "think", "prompt": "<think>"}
NUMBER = record(x={"type": "number"})
FIVE = tuple("abcde")


@pytest.mark.parametrize("cycle", [FIVE, "x", tuple("Wait, let me think about that again. ")])
def test_a_looping_thought_is_closed_and_kept(cycle):
    reply = write(BYTES, {"const": 1}, "So: ", then=cycle, **OPEN)
    assert reply.reasoning.startswith("So: " + "".join(cycle) * 3)
    assert (reply.parsed, reply.interventions) == (1, ["loop", "thinking_closed"])


def test_a_restated_draft_is_no_loop():
    draft = " ".join(f"step {n}" for n in range(80))
    thought = f"{draft} First check. {draft} And once more, to be sure. {draft}"
    reply = write(BYTES, INTEGER, thought + '</think>{"n":1}', **OPEN)
    assert (reply.reasoning, reply.interventions) == (thought, [])


def test_a_looping_string_is_closed_and_the_model_goes_on():
    schema = record(note={"type": "string"}, done={"const": True})
    reply = write(BYTES, schema, '{"note":"', then=FIVE)
    assert reply.parsed["note"].startswith("abcde" * 100)
    assert (reply.parsed["done"], reply.interventions) == (True, ["loop"])


def test_a_looping_array_is_closed():
    reply = write(BYTES, record(a={"type": "array"}), '{"a":[', then=tuple('{"k":"v"},'))
    assert reply.parsed["a"][:50] == [{"k": "v"}] * 50
    assert reply.interventions == ["loop"]


def test_a_looping_regex_is_ended():
    reply = prefer(BYTES, Regex("a+b"), "a")
    assert (reply.content, reply.interventions) == ("a" * 65 + "b", ["loop"])


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "array", "minItems": 600}, [0] * 600),
        ({"type": "array", "maxItems": 600}, [0] * 590),
        ({"type": "string", "minLength": 1000}, "x" * 1000),
        ({"type": "string", "maxLength": 1000}, "x" * 990),
        ({"type": "string", "pattern": "^x{1,300}$"}, "x" * 290),
        ({"const": "ab" * 600}, "ab" * 600),
    ],
)
def test_repetition_that_the_schema_requires_or_bounds_is_never_cut(schema, value):
    reply = write(BYTES, schema, json.dumps(value))
    assert (reply.parsed, reply.interventions) == (value, [])


@pytest.mark.parametrize(("opening", "closing"), [('{"a":', "}"), ("[", "]")])
def test_json_nests_deeply(opening, closing):
    text = '{"a":' + opening * 200 + "1" + closing * 200 + "}"
    reply = write(BYTES, "json", text)
    assert (reply.content, reply.valid, reply.interventions) == (text, True, [])


def test_endless_nesting_is_a_loop():
    reply = write(BYTES, "json", '{"a":', then="[", max_tokens=3000)
    assert reply.valid
    assert reply.interventions[0] == "loop"


def test_loop_detection_can_be_turned_off():
    reply = write(BYTES, {"type": "string"}, json.dumps("x" * 1000), break_loops=False)
    assert (len(reply.parsed), reply.interventions) == (1000, [])


@pytest.mark.parametrize(
    ("start", "caps", "number"),
    [
        ("1", 5, "10000"),
        ("-1.", (9, 4, 2), "-1.0000"),
        ("1e-1", (9, 4, 2), "1e-10"),
        ("1.", None, "1." + "0" * 40),
    ],
)
def test_digits_are_capped(start, caps, number):
    options = {} if caps is None else {"max_digits": caps}
    vocabulary = toy("00", "000")
    script = [token(vocabulary, character) for character in '{"x":' + start]
    reply = write(vocabulary, NUMBER, script, then="0", max_whitespace=0, **options)
    assert reply.content.startswith('{"x":' + number)
    assert not reply.content[len('{"x":' + number)].isdigit()
    assert reply.interventions == ["loop"]


def test_a_token_of_several_digits_cannot_pass_the_cap():
    digits = after(toy("00", "000"), NUMBER, '{"x":1', max_digits=3)
    assert b"00" in digits
    assert b"000" not in digits


def test_a_number_at_the_cap_is_no_loop_if_the_model_ends_it():
    assert write(BYTES, NUMBER, '{"x":1e+308}').interventions == []


def test_a_number_never_overflows():
    assert math.isfinite(write(BYTES, NUMBER, '{"x":1e', then="9").parsed["x"])


def test_the_digit_cap_yields_to_the_schema():
    schema = {"type": "integer", "minimum": 10**8, "multipleOf": 7}
    assert write(BYTES, schema, "1", then="0", max_digits=3).valid


def test_the_digit_cap_can_be_turned_off():
    assert b"1" in after(BYTES, NUMBER, '{"x":' + "1" * 50, max_digits=None)


@pytest.mark.parametrize("repeat", ["a", r"\u0061"])
@pytest.mark.parametrize("format", ["json", {"properties": {"a": {"type": "integer"}}}])
def test_no_key_is_repeated_however_it_is_spelled(format, repeat):
    closers = after(toy('":'), format, f'{{"a":1,"{repeat}')
    assert b"b" in closers
    assert not {b'"', b'":'} & closers


def test_a_key_cannot_be_repeated_within_one_token():
    vocabulary = toy('"a"', ',"a":', '"b":1,"b"', '""', 'a"')
    assert b'"a"' not in after(vocabulary, "json", '{"a":1,')
    assert b',"a":' not in after(vocabulary, "json", '{"a":1')
    assert b'a"' not in after(vocabulary, "json", '{"a":1,"')
    assert b'""' not in after(vocabulary, "json", '{"":1,')
    assert b'"b":1,"b"' not in after(vocabulary, "json", "{")
    assert b'"a"' in after(vocabulary, "json", '{"a":{')


def test_an_object_with_very_many_keys_still_repeats_none():
    text = json.dumps({f"k{n}": n for n in range(200)})[:-1]
    assert b'"' not in after(BYTES, "json", text + ',"k7')
    assert b'"' in after(BYTES, "json", text + ',"k777')


def test_repeated_keys_can_be_allowed():
    assert b'"' in after(BYTES, "json", '{"a":1,"a', unique_keys=False)


def test_keys_that_run_out_leave_no_dead_end():
    schema = {"patternProperties": {"^(aa|ab)$": {}}, "additionalProperties": False}
    assert after(BYTES, schema, '{"aa":1,"a', max_whitespace=0) == {b"b"}
    assert after(BYTES, schema, '{"aa":1,"ab":""', max_whitespace=0) == {b"}"}


def test_unique_items_leave_no_dead_end():
    schema = {"type": "array", "uniqueItems": True, "items": {"enum": ["red", "rose", "blue"]}}
    assert after(BYTES, schema, '["red","r', max_whitespace=0) == {b"o"}
    assert after(BYTES, schema, '["red","rose","', max_whitespace=0) == {b"b"}
    assert after(BYTES, schema, '["red","rose","blue"', max_whitespace=0) == {b"]"}


@pytest.mark.parametrize(
    ("text", "repeats"),
    [
        ("[1,1.0", True),
        ("[1,true", False),
        ('[{"a":1,"b":2},{"b":2,"a":1', True),
        ("[[1],[1", True),
    ],
)
def test_items_are_equal_as_json_schema_defines_it(text, repeats):
    closers = after(BYTES, {"type": "array", "uniqueItems": True}, text)
    assert bool({b"]", b"}"} & closers) is not repeats


def test_a_used_item_does_not_speak_for_others_in_its_state():
    items = {"type": "string", "pattern": "^[ab]{1,2}$"}
    assert after(BYTES, {"uniqueItems": True, "items": items}, '["aa","a","a') == {b"b"}


def test_free_strings_are_unique_too():
    schema = {"type": "array", "uniqueItems": True, "items": {"type": "string"}}
    closers = after(toy('",', 'c"', 'd"'), schema, '["ab","abc","ab')
    assert {b"c", b'd"'} <= closers
    assert not {b'"', b'",', b'c"'} & closers


def test_every_unused_item_is_allowed():
    letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
    schema = {"type": "array", "uniqueItems": True, "items": {"enum": letters}}
    assert after(BYTES, schema, '["a","') == {letter.encode() for letter in letters[1:]}


def test_thought_after_empty_thought_is_a_loop():
    again = [*" to=self", "<|message|>", "<|eom|>", "<|start|>", *"assistant"]
    options = {"profile": "glimmer", "prompt": "<|start|>assistant"}
    reply = write(BYTES, {"const": 1}, "", then=again, **options)
    assert (reply.parsed, reply.interventions) == (1, ["loop", "thinking_closed"])


def test_a_token_cannot_end_the_only_item_and_ask_for_another():
    schema = {"type": "array", "uniqueItems": True, "items": {"const": "a"}}
    assert after(toy('",', '"]'), schema, '["a') == {b'"', b'"]'}
