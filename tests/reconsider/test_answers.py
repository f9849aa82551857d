import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constrained import Choice
from tests.engine.support import record

from .writer import Writer, ask

STRING, NUMBER, INTEGER = ({"type": name} for name in ("string", "number", "integer"))
DATE, QUOTE = ({"type": "string", "format": name} for name in ("date", "quote"))
NULLABLE = {"type": ["string", "null"]}


def optional(required=(), **properties):
    return {**record(**properties), "required": list(required)}


BENT = {
    "bare quotes": (
        '{"v": "I renamed "total" to "sum" today."}',
        STRING,
        'I renamed "total" to "sum" today.',
    ),
    "a bare quote before a comma": ('{"v": "Say "hi", then go"}', STRING, 'Say "hi", then go'),
    "bare quotes and a trailing comma": ('{"v": "a "b" c",}', STRING, 'a "b" c'),
    "a bare line break": ('{"v": "Dear Ann,\nhello"}', STRING, "Dear Ann,\nhello"),
    "a bare backslash": ('{"v": "The folder C:\\data"}', STRING, "The folder C:\\data"),
    "a path": ('{"v": "C:\\Users\\tom\\notes"}', STRING, "C:\\Users\\tom\\notes"),
    "a label that spells no value": ('{"v": "Unknown"}', {"enum": ["Up", "unknown"]}, "unknown"),
    "two points": ('{"v": 1.249.50}', NUMBER, 1249.5),
    "a decimal comma": ('{"v": 2.499,00}', NUMBER, 2499),
    "a thousands comma": ('{"v": 12,500}', INTEGER, 12500),
    "a quoted amount": ('{"v": "$1,249.50"}', NUMBER, 1249.5),
    "an amount that gave way to null": ('{"v": "$5"}', {"type": ["integer", "null"]}, 5),
    "a leading zero": ('{"v": 007}', INTEGER, 7),
    "a date in words": ('{"v": "March 4, 2025"}', DATE, "2025-03-04"),
    "a date that has one reading": ('{"v": "28/12/2018"}', DATE, "2018-12-28"),
    "Python's None": ('{"v": None}', NULLABLE, None),
    "null in quotes": ('{"v": "null"}', NULLABLE, None),
    "no date": ('{"v": "N/A"}', {"anyOf": [DATE, {"type": "null"}]}, None),
}


@pytest.mark.parametrize(("text", "schema", "right"), BENT.values(), ids=BENT)
def test_a_bent_value_becomes_what_was_meant(model, text, schema, right):
    assert ask(model, text, record(v=schema), reconsider=False).parsed != {"v": right}
    reply = ask(model, text, record(v=schema))
    assert reply.parsed == {"v": right}
    assert (reply.reconsidered, reply.overruled) == (["/v"], ["/v"])
    events = list(ask(model, text, record(v=schema), stream=True, confidence=False))
    assert "".join(event.text for event in events) == reply.content == reply.raw


STRINGS = {"type": "array", "items": STRING}
WELL_MASKED = [
    ('["a", null, "b"]', '["a", "b"]', STRINGS),
    ('["a", // one\n "b"]', '["a", "b"]', STRINGS),
    ('["a" (one), "b"]', '["a", "b"]', STRINGS),
    ('["Ann", "Bob"]', '"Ann, Bob"', STRING),
    ("12 Main St, Ulm", '"12 Main St, Ulm"', STRING),
    ('"1.2 million"', "1200000", NUMBER),
    ('"$5k"', "5000", NUMBER),
    ('"Q3 is not stated"', "null", {"type": ["number", "null"]}),
    ('"Room 12"', '"Room"', {**STRING, "maxLength": 4}),
    ("33.333", "33", INTEGER),
]


@pytest.mark.parametrize(("meant", "legal", "schema"), WELL_MASKED)
def test_a_value_that_the_mask_got_right_is_kept(model, meant, legal, schema):
    texts = {f'{{"v": {meant}}}': 0.7, f'{{"v": {legal}}}': 0.3}
    assert ask(model, texts, record(v=schema)).parsed == {"v": json.loads(legal)}


@pytest.mark.parametrize("likelier", ["2025-03-04", "2025-04-03"])
def test_the_model_chooses_between_two_dates(model, likelier):
    texts = {'{"v": "03/04/2025"}': 1, f'{{"v": "{likelier}"}}': 0.01}
    assert ask(model, texts, record(v=DATE)).parsed == {"v": likelier}


def test_a_fraction_gives_way_to_the_likeliest_whole_integer(model):
    texts = {'{"mg": 0.5}': 0.7, '{"mg": 500}': 0.2, '{"mg": 50}': 0.1}
    assert ask(model, texts, record(mg=INTEGER), reconsider=False).parsed == {"mg": 0}
    assert ask(model, texts, record(mg=INTEGER)).parsed == {"mg": 500}


def test_a_label_that_differs_in_case_is_taken_and_not_flagged(model):
    texts, labels = {"No, it is not.": 0.9, "yes": 0.02, "no": 0.01}, Choice(["yes", "no"])
    assert ask(model, texts, labels, reconsider=False).parsed == "yes"
    reply = ask(model, texts, labels)
    assert (reply.parsed, reply.reconsidered, reply.overruled) == ("no", [""], [])


def test_an_enum_is_judged_whole(model):
    texts = {'{"v": "very good"}': 0.6, '{"v": "good"}': 0.4}
    schema = record(v={"enum": ["very bad", "good"]})
    assert ask(model, texts, schema, reconsider=False).parsed == {"v": "very bad"}
    assert ask(model, texts, schema).parsed == {"v": "good"}


@pytest.mark.parametrize("absent", "abc")
def test_an_optional_field_with_no_value_is_left_out(model, absent):
    right = {name: 7 for name in "abc" if name != absent}
    meant = {name: right.get(name) for name in "abc"}
    bent = {name: right.get(name, 0) for name in "abc"}
    texts = {json.dumps(meant): 1, json.dumps(bent): 1e-3, json.dumps(right): 1e-3}
    reply = ask(model, texts, optional(a=INTEGER, b=INTEGER, c=INTEGER))
    assert (reply.parsed, reply.reconsidered, reply.overruled) == (right, [f"/{absent}"], [])


def test_null_that_the_mask_put_in_quotes_is_left_out(model):
    texts = {'{"v": null}': 0.9, '{"v": "null"}': 0.1}
    assert ask(model, texts, optional(v=STRING)).parsed == {}


def test_a_required_field_with_no_value_stays_flagged(model):
    reply = ask(model, '{"v": null}', record(v=INTEGER))
    assert (reply.valid, reply.reconsidered, reply.overruled) == (True, [], ["/v"])


def test_two_bent_values_in_a_row(model):
    texts = {'{"a": 1.249.50, "b": 1}': 1, '{"a": 1249.5, "b": null}': 1e-3}
    reply = ask(model, texts, optional(a=NUMBER, b=INTEGER))
    assert (reply.parsed, reply.reconsidered) == ({"a": 1249.5}, ["/a", "/b"])


def test_a_value_that_is_the_whole_answer(model):
    assert ask(model, "1.249.50", NUMBER).parsed == 1249.5


@pytest.mark.parametrize(
    ("meant", "source", "span"),
    [
        ("2018-12-28", "Book it for Friday December 28th, 2018.", "December 28th, 2018"),
        ("the Supplier pays", "Here the Suplier pays all costs.", "the Suplier pays"),
        ("new york", "Fly to New York, or the new one.", "New York"),
    ],
)
def test_a_quote_becomes_the_span_that_means_the_same(model, meant, source, span):
    reply = ask(model, json.dumps({"v": meant}), record(v=QUOTE), source=source)
    assert span in reply.parsed["v"]
    assert reply.parsed["v"] in source


def test_a_quote_that_the_source_lacks_is_left_out(model):
    texts = {'{"v": "United States"}': 0.9, '{"v": null}': 0.1}
    assert ask(model, texts, optional(v=QUOTE), source="A table in Ulm, please.").parsed == {}


@pytest.mark.parametrize(
    ("schema", "options"),
    [("json", {}), (record(v=STRING), {}), (record(v=NULLABLE), {"source": "It printed null."})],
)
def test_null_in_quotes_stays_where_it_may_be_meant(model, schema, options):
    assert ask(model, '{"v": "null"}', schema, **options).parsed == {"v": "null"}


def test_a_legal_value_is_kept_where_only_the_mark_after_it_was_masked(model):
    reply = ask(model, '{"v": "unknown", "w": 1}', optional(v=STRING))
    assert (reply.parsed, reply.reconsidered) == ({"v": "unknown"}, [])


def test_nothing_more_is_evaluated_where_nothing_is_bent(model):
    text, calls = '{"a": [1, 2], "b": "x"}', []
    for reconsider in (False, True):
        writer = Writer(model, text)
        options = {"think": False, "reconsider": reconsider, "logits_processors": [writer]}
        assert model.generate("Go.", "json", **options).content == text
        calls.append(writer.calls)
    assert calls[0] == calls[1]


def test_free_text_streams_as_it_is_written(model):
    words = "one two three four five six seven eight nine ten"
    events = ask(model, json.dumps({"v": words}), record(v=STRING), stream=True)
    assert {" four", " five", " six"} <= {event.text for event in events}


VALUES = [
    "1.249.50",
    "null",
    '"a "b" c"',
    '"03/04/2025"',
    "0.5",
    '"x"',
    "7",
    "[1, None]",
    '""',
    "{}",
]
SCHEMAS = [STRING, NUMBER, INTEGER, DATE, NULLABLE, {"type": "array", "items": INTEGER}]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(VALUES), st.sampled_from(SCHEMAS)), min_size=1, max_size=3),
    st.integers(12, 60),
    st.sampled_from([None, (",", ":")]),
)
def test_any_reply_is_valid_within_its_cap_and_equals_its_stream(model, fields, cap, separators):
    schema = optional(**{f"f{at}": it for at, (_, it) in enumerate(fields)})
    text = "{" + ", ".join(f'"f{at}": {it}' for at, (it, _) in enumerate(fields)) + "}"
    *events, done = ask(model, text, schema, stream=True, max_tokens=cap, separators=separators)
    assert done.reply.valid
    assert done.reply.usage.completion_tokens <= cap
    assert "".join(event.text for event in events) == done.reply.content
