"""What keeps the constraint from making an answer worse, under scripted scores."""

import dataclasses
import datetime
import json
import math
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from constrained import FAMILIES, Choice, OptionError, Processor, Profile, Regex, describe
from constrained.options import WRAP_UP

from .support import BYTES, INTEGER, after, ids_of, prefer, record, run, token, write


class Line(BaseModel):
    price: float = Field(ge=0, description="In euros")


class Invoice(BaseModel):
    day: datetime.date
    status: Literal["paid", "open"] | None = None
    lines: list[Line]


class Tree(BaseModel):
    children: list["Tree"]


def test_a_description_has_a_line_for_each_field():
    assert describe(Invoice).splitlines() == [
        "Give your answer as a JSON object with these fields:",
        "- day (string, YYYY-MM-DD)",
        '- status (one of "paid", "open" or null, optional)',
        "- lines (list of object)",
        "  - price (number, at least 0): In euros",
        "Leave out an optional field that has no value.",
    ]
    assert describe(Tree).endswith("the same fields as above")
    assert '"yes", "no"' in describe(Choice(["yes", "no"]))
    assert describe(None) == ""


@pytest.mark.parametrize(
    ("more", "is_told"),
    [
        ({}, True),
        ({"additionalProperties": False}, False),
        ({"additionalProperties": {"type": "string"}}, False),
        ({"patternProperties": {"^x": {}}}, False),
        ({"required": ["a", "b"]}, False),
    ],
)
def test_a_model_is_told_to_add_no_keys_that_a_schema_only_tolerates(more, is_told):
    schema = {"type": "object", "properties": {"a": {}}, "required": ["a"], **more}
    assert describe(schema).endswith("Add no other fields.") == is_told


@dataclasses.dataclass
class Point:
    n: int


class Row(TypedDict):
    n: int


class Closed(BaseModel):
    n: int


class Open(Closed):
    model_config = ConfigDict(extra="allow")


@pytest.mark.parametrize(
    "format", [Point, Row, Closed, Open, {**INTEGER, "additionalProperties": True}]
)
def test_a_type_that_would_drop_a_key_is_closed(format):
    keeps_keys = format is Open or isinstance(format, dict)
    assert (b"," in after(BYTES, format, '{"n": 1')) == keeps_keys


def test_whitespace_is_no_refuge_from_the_mask():
    assert prefer(BYTES, INTEGER, "`", "\n", " ", "}", "7").raw == '{"n": 7\n}'


def test_a_model_may_still_choose_its_layout():
    indented = '{\n  "n": 1\n}'
    assert write(BYTES, INTEGER, indented).content == indented


def test_a_cut_thought_ends_its_sentence_and_wraps_up():
    reply = write(
        BYTES, INTEGER, "<think>" + "It is 1.5 or so. " * 30, profile="think", think_budget=200
    )
    assert reply.reasoning.endswith(f"or so.\n\n{WRAP_UP}")
    assert 175 <= reply.usage.reasoning_tokens <= 200
    assert reply.interventions[0] == "thinking_closed"


@pytest.mark.parametrize(("options", "size"), [({"wrap_up": ""}, 200), ({}, 40)])
def test_the_cut_is_bare_on_request_or_where_room_is_short(options, size):
    script = "<think>" + "abcdefg" * 40
    reply = write(BYTES, INTEGER, script, profile="think", think_budget=size, **options)
    assert reply.reasoning == script[7 : 7 + size]


def test_a_wrap_up_cannot_close_the_thought():
    with pytest.raises(OptionError, match="wrap_up"):
        Processor(BYTES, INTEGER, profile="think", wrap_up="Done.</think>")


def test_a_small_answer_leaves_the_cap_to_the_thought():
    def thought(format):
        script = "<think>" + "abcdefg" * 60
        return write(BYTES, format, script, profile="think", max_tokens=300).usage.reasoning_tokens

    assert thought(INTEGER) > 250 > 150 > thought(record(text={"type": "string"}))


@pytest.mark.parametrize("format", [Choice(["yes", "no"]), Regex("yes|no")])
def test_a_short_text_answer_leaves_as_much_to_the_thought_as_an_enum(format):
    def thought(format):
        script = "<think>" + "abcdefg" * 60
        return write(BYTES, format, script, profile="think", max_tokens=120).usage.reasoning_tokens

    assert thought(format) >= thought({"enum": ["yes", "no"]}) > 80 > thought(Regex("[a-z]+"))


def test_a_template_that_shows_no_thought_still_gives_the_closing_its_lines():
    template = (
        "{% for m in messages %}{{ m.content }}\n{% endfor %}<|assistant|>\n"
        "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"
    )
    assert Profile.from_template(template).continuation == "\n</think>\n\n"


def test_confidence_is_the_product_of_the_unmasked_probabilities():
    text = '{"a/b": [12, "x"]}'
    wanted = [*ids_of(BYTES, text), 0]
    processor = Processor(BYTES, "json", confidence=True)
    for at, next_id in enumerate(wanted):
        scores = np.full(len(BYTES), -np.inf, dtype=np.float32)
        scores[[next_id, token(BYTES, "`")]] = math.log(0.8), math.log(0.2)
        processor(wanted[:at], scores)
    reply = processor.reply(wanted)
    assert reply.confidence == pytest.approx({"/a~1b/0": 0.8**2, "/a~1b/1": 0.8**3})
    assert reply.to_openai()["constrained"]["overruled"] == []


def test_a_bent_date_is_overruled_and_its_neighbour_is_not():
    wanted = '{"n": 5, "day": "03/04/2025"}'
    format = record(n={"type": "integer"}, day={"type": "string", "format": "date"})
    reply = run(
        Processor(BYTES, format, confidence=True),
        BYTES,
        lambda ids: ids_of(BYTES, wanted[len(ids) : len(ids) + 1] + '"}'),
    )
    assert (reply.valid, reply.overruled) == (True, ["/day"])


def test_a_number_that_was_cut_short_is_overruled():
    processor, text = Processor(BYTES, INTEGER, confidence=True), '{"n": 2.'
    reply = run(processor, BYTES, lambda ids: ids_of(BYTES, text[len(ids) : len(ids) + 1] + "}"))
    assert (reply.parsed, reply.overruled) == ({"n": 2}, ["/n"])


def test_a_processor_records_no_confidence_unless_asked():
    assert write(BYTES, Regex("a"), "a").confidence == {}
    assert list(write(BYTES, Regex("a"), "a", confidence=True).confidence) == [""]


@pytest.mark.parametrize(
    ("prefill", "rest"), [("<think>Hm", '.</think>{"n": 1}'), ('<think>Hm.</think>{"n"', ": 1}")]
)
def test_the_reply_includes_its_prefill(prefill, rest):
    reply = write(BYTES, INTEGER, rest, profile="think", prefill=prefill)
    assert (reply.reasoning, reply.parsed, reply.raw) == ("Hm.", {"n": 1}, prefill + rest)
    assert reply.usage.completion_tokens == len(rest) + 1


def test_a_prefill_that_breaks_the_format_is_refused():
    with pytest.raises(OptionError, match="prefill breaks the format"):
        Processor(BYTES, INTEGER, prefill='{"m"')


@pytest.mark.parametrize(
    ("prompt", "state"),
    [
        ("<|im_start|>assistant\n<think>\nSo far, 3 < 4", "reasoning"),
        ("<|im_start|>system\n<think> starts it.<|im_end|>\n<|im_start|>assistant\n", "undecided"),
        ("Write <think> first.\n", "undecided"),
    ],
)
def test_a_prompt_may_end_inside_a_thought(prompt, state):
    assert FAMILIES["think"].start_state(prompt) == state


def test_each_piece_of_content_has_the_value_so_far():
    processor, ids, events = Processor(BYTES, "json"), ids_of(BYTES, '{"a": ["xy"]}'), []
    for end in range(len(ids) + 1):
        processor.observe(ids[:end])
        events += processor.drain()
    values = [event.partial for event in events]
    assert json.loads(json.dumps(dataclasses.asdict(events[0])))["text"] == "{"
    assert {"a": ["x"]} in values
    assert (values[0], values[-1]) == ({}, {"a": ["xy"]})


@pytest.mark.parametrize(
    ("profile", "script"),
    [
        (
            "harmony",
            "<|channel|> analysis<|message|> Hm<|end|><|start|> assistant<|channel|> final",
        ),
        ("glimmer", " to=self<|message|>Hm<|eom|><|start|>assistant to=commentary"),
    ],
)
def test_the_headers_of_llm_jp_and_muse_spark(profile, script):
    script += '<|message|> {"n": 1}'
    reply = write(BYTES, INTEGER, script, profile=profile)
    assert (reply.raw, reply.reasoning, reply.parsed) == (script, "Hm", {"n": 1})
