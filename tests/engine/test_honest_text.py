"""Answers that look wrong to a careless guard, and tokens that could slip past one."""

import json

import pytest

from constrained import FormatError, Processor

from .support import BYTES, INTEGER, after, ids_of, toy, write

ROW = {"item": "Widget, small", "price": 1.5, "in stock": True}


@pytest.mark.parametrize(
    "value",
    [[ROW] * 20, [False] * 120, [0] * 300, [[0] * 20] * 20, "Intro" + " ." * 70 + " 5", "-" * 120],
    ids=["rows", "labels", "zeros", "matrix", "leaders", "rule"],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_honest_repetition_is_left_alone(value, indent):
    text = json.dumps({"data": value}, indent=indent)
    reply = write(toy(" .", " 0,", " false,"), "json", text)
    assert (reply.content, reply.interventions) == (text, [])


def test_a_token_that_straddles_the_start_must_leave_an_ending_that_fits():
    vocabulary = toy(' [{"')
    long = {"type": "string", "minLength": 2000}
    item = {"type": "object", "properties": {"text": long}, "additionalProperties": False}
    format, options = {"type": "array", "items": item}, {"profile": "think", "prompt": "</think>"}
    assert b' [{"' not in after(vocabulary, format, "", max_tokens=128, **options)
    assert b' [{"' in after(vocabulary, format, "", max_tokens=4000, **options)


def test_a_stream_goes_on_from_where_a_rewound_text_differs():
    processor = Processor(BYTES, "json")

    def drained(text):
        processor.observe(ids_of(BYTES, text))
        return "".join(event.text for event in processor.drain())

    assert drained("") == ""
    assert drained('{"a": "caé') == '{"a": "caé'
    assert drained('{"a": "c') == ""
    assert drained('{"a": "caè!') == "è!"
    assert drained("") == ""
    assert drained('{"a"') == '{"a"'


def test_a_function_stands_for_its_parameters_and_bare_fields_are_refused():
    function = {"name": "count", "parameters": INTEGER}
    for format in (function, {"type": "function", "function": function}):
        assert after(BYTES, format, '{"') == {b"n"}
    with pytest.raises(FormatError, match="wrap its fields"):
        Processor(BYTES, INTEGER["properties"])
