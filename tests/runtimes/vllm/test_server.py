"""The scheduler in a real vLLM server, where VLLM_PYTHON names an interpreter with vLLM.

That interpreter must have this package installed too. The server has the flags of the first
command in docs/vllm.md, and runs once as it is and once with n-gram speculation.
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from benchmarks.vllm_serving import (
    MODEL,
    ask_at_once,
    body,
    is_valid,
    response_format,
    schemas,
    serving,
)
from constrained import Choice
from constrained.vllm import extra_args

from . import thinker

pytestmark = [pytest.mark.slow, pytest.mark.weights]

NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1}
DIRECT = {"chat_template_kwargs": {"enable_thinking": False}}
CITY = {"messages": [{"role": "user", "content": "The capital of France?"}], "max_tokens": 12}
CITY |= DIRECT
NOTE = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "stars": {"type": "integer", "maximum": 5}},
    "required": ["text", "stars"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": NOTE}}]


@pytest.fixture(
    scope="module", params=[["--speculative-config", json.dumps(NGRAM)], []], ids=["ngram", "plain"]
)
def client(request, tmp_path_factory):
    if "VLLM_PYTHON" not in os.environ:
        pytest.skip("VLLM_PYTHON does not name an interpreter that has vLLM")
    page = (Path(__file__).parents[3] / "docs" / "vllm.md").read_text("utf-8")
    command = re.search(r"^vllm serve \S+(.*?)```", page, re.MULTILINE | re.DOTALL)[1]
    flags = shlex.split(command.replace("\\\n", " "))
    folder = thinker.write(tmp_path_factory.mktemp("thinker"))
    with serving(os.environ["VLLM_PYTHON"], *flags, *request.param, model=folder) as client:
        yield client


def accepted_drafts(client):
    """The number of drafted tokens that the server has accepted, or None if it does not draft."""
    metric = r"^vllm:spec_decode_num_accepted_tokens_total\S* (\S+)"
    found = re.search(metric, client.get("/metrics").text, re.MULTILINE)
    return found and float(found[1])


def choices(client, *bodies):
    answers = ask_at_once(client, bodies)
    assert [answer.text for answer in answers if not answer.is_success] == []
    return [choice for answer in answers for choice in answer.json()["choices"]]


def test_a_plain_response_format_is_valid_at_a_tight_cap(client):
    work = schemas(6)
    bodies = [body(it, 30 + at) | response_format(it) | DIRECT for at, it in enumerate(work)]
    found = choices(client, *bodies)
    for schema, choice in zip(work, found, strict=True):
        assert is_valid(schema, choice["message"]["content"]), choice
        assert choice["finish_reason"] == "stop"
    assert "constrained: answer_closed" in [choice["stop_reason"] for choice in found]
    assert accepted_drafts(client) != 0


def test_the_thought_is_free_and_is_closed_in_time(client):
    request = body(NOTE, 48) | response_format(NOTE) | {"n": 2, "temperature": 0.7, "seed": 1}
    for choice in choices(
        client, request, request | {"vllm_xargs": extra_args(None, think_budget=4)}
    ):
        assert is_valid(NOTE, choice["message"]["content"]), choice
        assert choice["message"]["reasoning"].strip()
        assert "thinking_closed" in choice["stop_reason"]


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "note"}}])
def test_a_forced_call_is_whole_at_a_tight_cap(client, choice):
    [found] = choices(client, CITY | {"tools": TOOLS, "tool_choice": choice, "max_tokens": 36})
    [call] = found["message"]["tool_calls"]
    assert call["function"]["name"] == "note"
    assert is_valid(NOTE, call["function"]["arguments"])


def test_a_call_that_the_model_begins_is_bound(client):
    if accepted_drafts(client) is not None:
        pytest.skip("vLLM takes no logit_bias, which steers the model here, beside speculation")
    request = CITY | {"tools": TOOLS, "max_tokens": 36, "parallel_tool_calls": False}
    opener, brace = (
        client.post("/tokenize", json={"prompt": text}).json()["tokens"][0]
        for text in ("<tool_call>", "{")
    )
    calling, answering = choices(
        client,
        request | {"logit_bias": {opener: 100}},
        request | {"logit_bias": {brace: 100}} | response_format(NOTE),
    )
    assert is_valid(NOTE, calling["message"]["tool_calls"][0]["function"]["arguments"])
    assert is_valid(NOTE, answering["message"]["content"])


def test_each_other_way_to_ask_works(client):
    unique = {"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True, "minItems": 3}
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "Lyon"}}
    found = choices(
        client,
        CITY | response_format(unique),
        CITY | {"response_format": {"type": "json_object"}},
        CITY | {"structured_outputs": {"choice": ["Rome", "Oslo"]}},
        CITY | {"structured_outputs": {"regex": r"\d{3}"}},
        CITY | {"vllm_xargs": extra_args(Choice(["Bonn"]))},
        CITY | {"response_format": tag},
    )
    texts = [choice["message"]["content"].strip() for choice in found]
    assert is_valid(unique, texts[0])
    assert is_valid({"type": "object"}, texts[1])
    assert re.fullmatch(r"(Rome|Oslo) \d{3} Bonn Lyon", " ".join(texts[2:]))


def test_the_responses_api_is_constrained_too(client):
    text = {"format": {"type": "json_schema", "name": "it", "schema": NOTE}}
    request = {"model": MODEL, "input": "Rate Paris.", "max_output_tokens": 40, "text": text}
    output = client.post("/v1/responses", json=request).json()["output"]
    assert is_valid(NOTE, output[-1]["content"][0]["text"])


def test_a_request_that_cannot_work_gets_a_400_that_says_why(client):
    cases = {
        "colour": response_format({"type": "colour"}),
        "too small": response_format(NOTE) | {"max_tokens": 2},
        "think_budget": {"vllm_xargs": {"constrained": '{"think_budget": -1}'}},
        "profile must be": {"vllm_xargs": {"constrained": '{"profile": "a.json"}'}},
    }
    answers = ask_at_once(client, [CITY | case for case in cases.values()])
    for says, answer in zip(cases, answers, strict=True):
        assert (answer.status_code, says in answer.text) == (400, True), answer.text
    assert client.get("/health").is_success
