"""OpenAI's three protocols on a scripted model, with each payload checked against its type."""

import json
import math

import pytest
from openai import OpenAI

from constrained.server import responses
from tests.runtimes.scripted import Scripted
from tests.runtimes.templates import THINK

from .payloads import validated
from .support import CHAT, COMPLETIONS, HI, RESPONSES, WEATHER, call_text, post, serving

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOOL = {"type": "function", "function": WEATHER}
FLAT_TOOL = {"type": "function", **WEATHER}
THOUGHT = b"<think>Hm.</think>"


@pytest.fixture
def sdk(http):
    return OpenAI(base_url=f"{http.base_url}/v1", api_key="unused", http_client=http)


def deltas(chunks):
    return [choice["delta"] for chunk in chunks for choice in chunk["choices"]]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"verbosity": "low", "store": True, "prompt_cache_retention": "24h"}),
        (CHAT, {"seed": -1, "top_k": -1, "max_tokens": -1, "stop": [], "tools": []}),
        (
            CHAT,
            {"seed": -7, "n": 2, "logprobs": False, "logit_bias": {}, "reasoning_effort": "max"},
        ),
        (CHAT, {"seed": 2**63 - 1, "n": 2, "prediction": {"type": "content", "content": "Hello"}}),
        (RESPONSES, {"text": {"verbosity": "low"}, "client_metadata": {"a": "b"}, "store": True}),
        (RESPONSES, {"truncation": "auto", "include": ["reasoning.encrypted_content"]}),
        (RESPONSES, {"reasoning": {"effort": "high", "summary": "auto"}, "max_tool_calls": 3}),
        (COMPLETIONS, {"best_of": 1, "suffix": "", "user": "me", "logprobs": False}),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_field_that_cannot_change_the_answer_is_served(http, path, fields, stream):
    response = post(http, path, **fields, stream=stream)
    assert response.status_code == 200, response.text
    assert '"warnings": []' in json.dumps(validated(response))


@pytest.mark.parametrize(
    ("path", "fields", "says"),
    [
        (CHAT, {"logit_bias": {"1": 5}}, "logit_bias is not supported; give a format"),
        (CHAT, {"modalities": ["audio"]}, "modalities is not supported"),
        (CHAT, {"temprature": 1}, "did you mean temperature"),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "from 0 to 20"),
        (CHAT, {"retries": 9}, "from 0 to 8"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "send the whole history"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "'msg_1' names no"),
        (RESPONSES, {"tools": [FLAT_TOOL], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        (COMPLETIONS, {"suffix": "end"}, "suffix is not supported"),
        (COMPLETIONS, {"prompt": [1, 2]}, "prompt must be a string"),
        (COMPLETIONS, {"echo": True, "logprobs": 1}, "are not scored"),
    ],
)
def test_what_would_change_the_answer_and_cannot_be_honoured_is_refused(http, path, fields, says):
    response = post(http, path, **fields)
    assert response.status_code == 400
    assert says in validated(response)["error"]["message"]


def test_an_effort_that_the_template_refuses_gives_way_to_the_nearest():
    check = (
        "{% if reasoning_effort|default('high') != 'high' %}{{ raise_exception('no') }}{% endif %}"
    )
    runtime = Scripted(check + "Effort: {{ reasoning_effort }}." + THINK, "Hello")
    with serving(runtime.model) as http:
        for effort, shown in (("xhigh", "Effort: high."), ("low", "Effort: .")):
            (warning,) = post(http, CHAT, reasoning_effort=effort).json()["constrained"]["warnings"]
            assert f"reasoning_effort {effort!r}" in warning
            assert runtime.prompt.text.startswith(shown)


@pytest.mark.parametrize("stream", [False, True])
def test_a_hosted_tool_is_skipped_and_a_namespace_is_kept(http, runtime, stream):
    runtime.text = call_text("sky__weather", city="Oslo").encode()
    tools = [{"type": "web_search"}, {"type": "namespace", "name": "sky", "tools": [FLAT_TOOL]}]
    body = validated(post(http, RESPONSES, tools=tools, stream=stream))
    response = body[-1]["response"] if stream else body
    (call,) = response["output"]
    assert (call["namespace"], call["name"]) == ("sky", "weather")
    assert "'web_search' was skipped" in response["constrained"]["warnings"][0]
    assert "web_search" not in runtime.prompt.text


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_allowed_tools_are_the_only_ones_that_can_be_called(http, runtime, path):
    runtime.text = call_text("weather", city="Oslo").encode()
    clock = {"type": "function", "function": {"name": "clock"}}
    allowed = {"mode": "required", "tools": [clock]}
    choice = {"type": "allowed_tools", **({"allowed_tools": allowed} if path == CHAT else allowed)}
    body = validated(post(http, path, tools=[TOOL, clock], tool_choice=choice, max_tokens=80))
    assert '"name": "clock"' in json.dumps(body.get("choices") or body["output"])


def test_a_call_streams_in_pieces_with_its_id_once(http, runtime):
    cities = ["Oslo " * 110, "Rome"]
    runtime.text = THOUGHT + "\n".join(call_text("weather", city=it) for it in cities).encode()
    request = {"tools": [TOOL], "stream": True, "break_loops": False}
    chunks = deltas(validated(post(http, CHAT, **request)))
    pieces = [call for delta in chunks for call in delta.get("tool_calls", ())]
    assert len(pieces) > 100
    assert [piece["index"] for piece in pieces if "id" in piece] == [0, 1]
    assert sum("role" in delta for delta in chunks) == 1
    for index, city in enumerate(cities):
        text = "".join(it["function"]["arguments"] for it in pieces if it["index"] == index)
        assert json.loads(text) == {"city": city}

    events = validated(post(http, RESPONSES, **request))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    thought, *calls = events[-1]["response"]["output"]
    assert thought["content"][0]["text"] == "Hm."
    for call, city in zip(calls, cities, strict=True):
        own = [e["delta"] for e in events if e.get("item_id") == call["id"] and "delta" in e]
        assert json.loads("".join(own)) == json.loads(call["arguments"]) == {"city": city}
        assert (len(own) > 1, call["status"]) == (True, "completed")


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
@pytest.mark.parametrize("stream", [False, True])
def test_an_invalid_call_says_so(http, runtime, path, stream):
    runtime.text = call_text("search", pattern="((").encode()
    schema = {"type": "object", "properties": {"pattern": {"type": "string", "format": "regex"}}}
    tools = [{"type": "function", "name": "search", "parameters": schema}]
    body = validated(post(http, path, tools=tools, stream=stream))
    if stream:
        body = deltas(body)[-1] if path == CHAT else body[-1]["response"]
    (call,) = body["constrained"]["tool_calls"]
    assert (call["valid"], "regex" in call["error"]) == (False, True)
    assert (list(call["confidence"]), call["overruled"]) == (["/pattern"], [])
    assert "format" in body["constrained"]["warnings"][0]


def test_source_reconsider_and_retries_are_fields(http, runtime):
    def details(text, schema, **fields):
        runtime.text = text.encode()
        format = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
        return post(http, CHAT, response_format=format, **fields).json()["constrained"]

    quote = {"type": "string", "format": "quote"}
    assert details('{"a": "Oslo"}', quote, source="In Oslo.")["sources"] == {"/a": [3, 7]}
    bent = '{"a": "null"}', {"type": ["string", "null"]}
    assert details(*bent)["reconsidered"] == ["/a"]
    assert details(*bent, constrained={"reconsider": False})["reconsidered"] == []
    assert not details('{"a": "(("}', {"type": "string", "format": "regex"}, retries=1)["valid"]
    assert '{"a": "(("}' in runtime.prompt.text  # The second attempt is shown the first.


def test_an_item_reference_stands_for_an_earlier_item(http, runtime, monkeypatch):
    def ask_again(**fields):
        runtime.text = THOUGHT + b"The first answer"
        items = post(http, RESPONSES, **fields).json()["output"]
        references = [{"type": "item_reference", "id": item["id"]} for item in items]
        return post(http, RESPONSES, input=[*HI, *references, *HI]).status_code

    assert ask_again() == 200
    assert "Hm.\n</think>\n\nThe first answer" in runtime.prompt.text
    assert ask_again(store=False) == 400
    monkeypatch.setattr(responses, "MOST_STORED_BYTES", 100)
    assert ask_again() == 400


def test_logprobs_reach_the_sdk_whole_and_streamed(sdk, runtime):
    runtime.text = THOUGHT + "Hé".encode()
    # The scripted model scores its own byte 20, and the 256 other tokens 0.
    expected = pytest.approx(-math.log1p(256 * math.exp(-20)), abs=1e-6)
    request = {"model": "m", "messages": HI, "logprobs": True, "top_logprobs": 2}
    with sdk.chat.completions.stream(**request) as stream:
        completions = [stream.get_final_completion(), sdk.chat.completions.create(**request)]
    found = [completion.choices[0].logprobs.content for completion in completions]
    request = {"model": "m", "input": "Hi", "top_logprobs": 2}
    with sdk.responses.stream(**request, include=["message.output_text.logprobs"]) as stream:
        found.append(stream.get_final_response().output[1].content[0].logprobs)
    for tokens in found:
        assert bytes(byte for token in tokens for byte in token.bytes).decode() == "Hé"
        assert [other.logprob for other in tokens[0].top_logprobs] == [expected, pytest.approx(-20)]
        assert tokens[0].logprob == expected


@pytest.mark.parametrize("stream", [False, True])
def test_a_completion_continues_each_prompt_verbatim(http, runtime, stream):
    runtime.text = b" Paris\n"
    body = validated(post(http, COMPLETIONS, prompt=["A", "Bb"], n=2, echo=True, stream=stream))
    texts = [""] * 4
    for choice in (choice for chunk in (body if stream else [body]) for choice in chunk["choices"]):
        texts[choice["index"]] += choice["text"]
    assert texts == ["A Paris\n"] * 2 + ["Bb Paris\n"] * 2
    assert runtime.prompt.text == "Bb"


def test_a_completion_with_a_format_thinks_first_and_has_logprobs(http, runtime):
    runtime.text = b"Hm.</think>42"
    body = validated(post(http, COMPLETIONS, prompt="<think>", regex="[0-9]+", logprobs=1))
    (choice,) = body["choices"]
    assert (choice["reasoning_content"], choice["text"]) == ("Hm.", "42")
    scored = choice["logprobs"]
    assert (scored["tokens"], scored["text_offset"]) == (["4", "2"], [7, 8])
    assert scored["top_logprobs"][0] == {"4": scored["token_logprobs"][0]}
