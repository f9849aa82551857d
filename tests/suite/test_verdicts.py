import json
import random
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constrained_suite.cases import CASES
from constrained_suite.records import Attempt, Result
from constrained_suite.report import render
from constrained_suite.summary import rows_of

from .answers import BUDGET, SETTINGS, judged, perfect

NAME = "bbox_contract"
GOOD = json.dumps(perfect(NAME))
CIRCLE = "The red one is at 150, or perhaps at 160, so I should look again. "


def prose(seed, words=120):
    return " ".join(map(str, random.Random(seed).sample(range(10_000), words)))


@pytest.mark.parametrize("name", CASES)
def test_an_echo_is_seen_through_valid_json(name):
    judgement = judged(name, {"user": CASES[name].prompt})
    assert (judgement.verdict, judgement.json_valid, judgement.usable) == ("echo", True, False)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text: json.dumps({text.upper(): 1}),
        lambda text: json.dumps({"user": text.replace(" ", "\n  ")}),
        lambda text: json.dumps({"words": text.split()}),
        lambda text: json.dumps({"user": text}).replace("a", r"\u0061"),
        lambda text: json.dumps({"user": text})[:100],
    ],
)
def test_an_echo_in_disguise(disguise):
    assert judged(NAME, disguise(CASES[NAME].instructions)).verdict == "echo"


def test_the_outline_and_a_quoting_thought_are_no_echo():
    outline = CASES[NAME].prompt.splitlines()[-1]
    assert judged(NAME, {"shape": outline}, reasoning=CASES[NAME].prompt).echo is None


@pytest.mark.parametrize(
    ("reasoning", "content", "kind", "stream"),
    [
        (prose(1) + CIRCLE * 9, "", "thinking", "thinking"),
        (prose(1) * 4, "", "thinking", "thinking"),
        ("", '{"objects": [' + '{"label": "A", "x1": 1}, ' * 30 + '{"la', "content", "content"),
        ("", '{"objects":' + " \n" * 40, "token_run", "content"),
        ("", '{"x1": 1.' + "0" * 70, "token_run", "content"),
        ("wait " * 70, "", "token_run", "thinking"),
    ],
)
def test_loops(reasoning, content, kind, stream):
    judgement = judged(NAME, content, "length", reasoning=reasoning)
    assert (judgement.verdict, judgement.capped) == ("loop", False)
    assert (judgement.loop.kind, judgement.loop.stream) == (kind, stream)


def test_restated_drafts_are_no_loop():
    drafts = "".join(prose(seed) + prose("draft") for seed in range(4))
    assert judged(NAME, "", "length", reasoning=drafts).verdict == "truncated"


def test_a_reply_that_recovered_is_no_loop():
    assert judged(NAME, GOOD + " " * 99, reasoning=CIRCLE * 20).verdict == "correct"


@pytest.mark.parametrize(
    ("forced", "stream"), [("thinking_closed", "thinking"), ("answer_closed", "content")]
)
def test_a_loop_that_the_engine_broke(forced, stream):
    judgement = judged(NAME, GOOD, interventions=(forced, "loop"))
    assert (judgement.verdict, judgement.loop.stream, judgement.json_valid) == (
        "loop",
        stream,
        True,
    )


def test_a_truncated_reply_is_invalid_but_scored():
    judgement = judged(NAME, GOOD[: GOOD.index("FALCON") + 30], "length")
    assert (judgement.verdict, judgement.capped, judgement.json_valid) == ("truncated", True, False)
    assert (judgement.salvage, judgement.scores.boxes.declared.hits) == (("closed_truncated",), 4)


def test_the_stop_reason_is_trusted_over_the_count():
    assert not judged(NAME, GOOD, "stop", completion_tokens=600).capped
    assert judged(NAME, GOOD, None, completion_tokens=512).capped
    assert not judged(NAME, GOOD, None, completion_tokens=511).capped


def test_an_answer_that_the_engine_closed_is_counted_apart():
    judgement = judged(NAME, GOOD, "length", interventions=("answer_closed",))
    assert (judgement.verdict, judgement.json_valid, judgement.usable) == ("closed", True, False)
    assert judgement.capped


@pytest.mark.parametrize(("tokens", "capped"), [(BUDGET.thinking, True), (20, False)])
def test_a_closed_thought_is_capped_only_at_its_budget(tokens, capped):
    judgement = judged(NAME, GOOD, interventions=("thinking_closed",), reasoning_tokens=tokens)
    assert (judgement.verdict, judgement.capped) == ("correct", capped)


@pytest.mark.parametrize(
    ("content", "salvage"),
    [
        (f"```json\n{GOOD}\n```", ("code_fence",)),
        (f"Sure [1]! {GOOD} Anything else?", ("embedded",)),
        (f"<think>{{}}</think>{GOOD}", ("embedded",)),
        (f"{GOOD}<|eot|>", ("embedded",)),
        (f"```\n{GOOD[:-2]}", ("code_fence", "closed_truncated")),
    ],
)
def test_salvage_is_scored_but_never_valid(content, salvage):
    judgement = judged(NAME, content)
    assert (judgement.verdict, judgement.json_valid) == ("invalid_json", False)
    assert (judgement.salvage, judgement.right_shape) == (salvage, True)
    assert judgement.scores.boxes.declared.hits == 6


def test_answers_in_the_wrong_wrapping_are_scored_but_not_usable():
    codes = perfect("finetext")
    for content, step in (
        ({"reply": json.dumps(codes)}, "inside_string"),
        (codes["codes"], "bare_list"),
    ):
        judgement = judged("finetext", content)
        assert (judgement.salvage, judgement.usable) == ((step,), False)
        assert judgement.scores.fields["codes_7px"] == (4, 4)


@pytest.mark.parametrize(
    "marker",
    ["<|message|>", "</think>", "<channel|>", "<｜end▁of▁sentence｜>", "[/THINK]", "to=user"],
)
@pytest.mark.parametrize("escaped", [False, True])
def test_a_leaked_marker_is_not_valid(marker, escaped):
    judgement = judged("finetext", json.dumps({"codes": [f"a {marker}"]}, ensure_ascii=escaped))
    assert (judgement.json_valid, judgement.leaked_marker) == (False, marker)


@pytest.mark.parametrize(
    "content",
    ["", " ", "6", "[]", '{"a": NaN}', '{"a": -Infinity}', '{"a": 1,}', '{"a": "\n"}', "{} {}"],
)
def test_json_is_strict(content):
    assert judged(NAME, content).verdict == "invalid_json"


def test_duplicate_keys_are_flagged():
    judgement = judged("finetext", '{"codes": [], "codes": ["<b>"]}')
    assert (judgement.json_valid, judgement.duplicate_keys) == (True, ("codes",))


def test_shape_forgives_extras_but_not_types():
    assert judged("finetext", {"codes": ["A" * 99] * 99, "note": 1}).right_shape
    judgement = judged("finetext", {"codes": [1]})
    assert (judgement.verdict, judgement.json_valid) == ("wrong_shape", True)
    assert "$.codes[0]" in judgement.reason


def survives(name, content, finish_reason="stop"):
    reply = Attempt(BUDGET, content, content, finish_reason=finish_reason)
    [row] = rows_of([Result.of(CASES[name], SETTINGS, reply)])
    json.dumps(asdict(row.judgement), allow_nan=False)
    if boxes := row.judgement.scores.boxes:
        assert 0 <= boxes.declared.iou <= 1
        assert 0 <= boxes.declared.hits <= boxes.best_fit.hits <= boxes.matched <= boxes.total
    return row


@pytest.mark.parametrize(
    "content",
    [
        "[" * 100_000,
        '{"objects":' * 5000 + "1" + "}" * 5000,
        json.dumps({"a": '{"objects":' + "[" * 5000}),
        GOOD.replace("78.125", "9" * 5000),
        GOOD.replace("78.125", "1e999"),
        GOOD.replace("MAPLE", "\ud800"),
        GOOD.replace("MAPLE", r"\udfff\u0000"),
        '"' + "\\" * 99_999,
        "{}" * 20_000,
        "]" * 9 + "{",
    ],
    ids=range(10),
)
def test_no_extreme_reply_crashes(content):
    for name in (NAME, "multi_3img", "finetext"):
        assert render([survives(name, content, "length")]).encode()


texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('{}[]",:\\`\ud800'))
numbers = st.floats() | st.integers() | st.sampled_from([0, 1e308, 5e-324, 10**400, -1e12])
values = st.recursive(
    st.none() | st.booleans() | numbers | texts | st.sampled_from(["real", "yxyx", "MAPLE"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=5,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(list(CASES)), st.data())
def test_no_damaged_answer_crashes(name, data):
    answer = perfect(name)
    found = list(places(answer))
    for index in data.draw(st.lists(st.integers(0, len(found) - 1), min_size=1, max_size=6)):
        holder, key = found[index]
        holder[key] = data.draw(numbers | values)
    text = json.dumps(answer).replace("Infinity", data.draw(st.sampled_from(["Infinity", "1e999"])))
    survives(name, text)
    survives(name, text[: data.draw(st.integers(0, len(text)))], "length")


@given(st.sampled_from(list(CASES)), texts)
def test_no_text_crashes(name, text):
    survives(name, text, "length")
