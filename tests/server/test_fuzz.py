"""No body gets a 500. Each is a valid request in which up to three values have been replaced.

`CONSTRAINED_FUZZ_BODIES=10000` runs it in full.
"""

import copy
import json
import os
from collections import Counter

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import constrained
from constrained.model.requests import Request
from tests.runtimes.ggufs import ONE_THREAD, variant
from tests.runtimes.templates import RENAMES, THINK

from .payloads import validated
from .support import CHAT, CITY, COMPLETIONS, MESSAGES, RESPONSES, WEATHER, serving

COUNT = f"{MESSAGES}/count_tokens"
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
TEXT = {"type": "text", "text": "Hi"}
FLAT_TOOL = {"type": "function", **WEATHER}
SCHEMA = {"type": "array", "items": {"enum": [1, "a"]}, "maxItems": 2, "uniqueItems": True}
CHAT_HISTORY = [
    {"role": "system", "content": [TEXT]},
    {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "a", "content": "-3"},
    {"role": "assistant", "content": "Cold.", "reasoning_content": "Hm."},
    {"role": "user", "content": "Hi"},
]
ITEMS = [
    {"role": "developer", "content": [{"type": "input_text", "text": "Hi"}]},
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
    {"type": "function_call", "call_id": "a", "namespace": "n", **FUNCTION},
    {"type": "function_call_output", "call_id": "a", "output": "-3"},
    {"type": "web_search_call"},
]
CALL_BLOCK = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}}
BLOCKS = [
    {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "Hi"}}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, CALL_BLOCK]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [TEXT]}]},
]
ANTHROPIC_TOOLS = {
    "messages": BLOCKS,
    "system": [TEXT],
    "tools": [{"name": "weather", "input_schema": CITY}],
    "tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True},
}
VALID = [
    (CHAT, {"messages": CHAT_HISTORY, "n": 2, "logprobs": True, "top_logprobs": 2, "stop": ["a"]}),
    (
        CHAT,
        {
            "messages": CHAT_HISTORY,
            "tools": [{"type": "function", "function": WEATHER}],
            "tool_choice": {"type": "function", "function": {"name": "weather"}},
            "max_tokens": 40,
            "stream_options": {"include_usage": True},
        },
    ),
    (
        CHAT,
        {
            "messages": CHAT_HISTORY[-1:],
            "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
            "reasoning_effort": "low",
            "chat_template_kwargs": {"a": 1},
            "constrained": {"source": "a 1", "separators": [",", ":"], "max_digits": [1, 2, 3]},
        },
    ),
    (COMPLETIONS, {"prompt": ["Hi", "a"], "echo": True, "choice": ["a", "b"], "seed": 1}),
    (COMPLETIONS, {"prompt": "Hi", "logprobs": 1, "temperature": 1, "regex": "[ab]+"}),
    (COMPLETIONS, {"prompt": "Hi", "grammar": 'root ::= "a"+', "top_p": 0.5}),
    (
        RESPONSES,
        {
            "input": ITEMS,
            "tools": [FLAT_TOOL, {"type": "namespace", "name": "n", "tools": [FLAT_TOOL]}],
            "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FLAT_TOOL]},
        },
    ),
    (
        RESPONSES,
        {
            "input": "Hi",
            "instructions": "Hi",
            "text": {"format": {"type": "json_schema", "schema": CITY}},
            "reasoning": {"effort": "none"},
            "include": ["message.output_text.logprobs"],
        },
    ),
    (MESSAGES, {**ANTHROPIC_TOOLS, "max_tokens": 40}),
    (
        MESSAGES,
        {
            "messages": [*BLOCKS[:1], {"role": "assistant", "content": "["}],
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
            "stop_sequences": ["a"],
        },
    ),
    (MESSAGES, {"messages": BLOCKS, "thinking": {"type": "enabled", "budget_tokens": 2}}),
    (COUNT, {**ANTHROPIC_TOOLS, "max_tokens": 40}),
]
TIGHT_CALL = {
    **ANTHROPIC_TOOLS,
    "tools": [{"name": "weather", "input_schema": {**CITY, "required": ["ú\U00061d4cËák"]}}],
    "max_tokens": 40,
}
"""The cap leaves no opener for this call, and the mask once let an invalid token in."""


def places(node):
    """Yield `(container, key)` for each value inside `node`."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


SEEN = [(key, parent[key]) for _, body in VALID for parent, key in places(body)]
NAMES = sorted({*(key for key, _ in SEEN if isinstance(key, str)), *Request.__annotations__})
ODD = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e308, 1e-320, 2**31, 2**63, 10**400, "1e999"),
    *("", " ", "\ud800", "\0", "é", "<think>", "<|im_end|>", "data:", "(", "{", "[" * 2000),
    *(
        [],
        {},
        [[]],
        [None],
        [{}],
        {"type": []},
        {"$ref": "#"},
        "two-pass",
        "think",
        "item_reference",
    ),
]
VALUES = st.sampled_from(ODD) | st.sampled_from([value for _, value in SEEN]) | st.text(max_size=5)


@st.composite
def requests(draw):
    path, valid = draw(st.sampled_from(VALID))
    body = json.loads(json.dumps({"max_tokens": 12, "stream": draw(st.booleans()), **valid}))
    for change in draw(st.lists(st.sampled_from(["replace", "add", "option", "drop"]), max_size=3)):
        parent, key = draw(st.sampled_from(list(places(body))))
        if change == "drop":
            del parent[key]
            continue
        if change == "option":
            parent, key = body, draw(st.sampled_from(sorted(Request.__annotations__)))
        elif change == "add" and isinstance(parent, dict):
            key = draw(st.sampled_from(NAMES))
        parent[key] = copy.deepcopy(draw(VALUES))
    return path, json.dumps(body).replace('"1e999"', "1e999")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_body_gets_a_500_and_each_payload_has_its_type():
    statuses, faults = Counter(), []

    @settings(
        max_examples=int(os.environ.get("CONSTRAINED_FUZZ_BODIES", 250)), phases=[Phase.generate]
    )
    @given(requests())
    @example((MESSAGES, json.dumps(TIGHT_CALL)))
    def send(request):
        path, body = request
        response = http.post(path, content=body)
        statuses[response.status_code] += 1
        try:
            assert response.status_code in (200, 400)
            assert "log says why" not in response.text  # A stream fails after its status.
            assert path == COUNT or validated(response)
        except (AssertionError, ValueError) as error:
            faults.append(body)
            print(f"{path} {body}\n    {error!r:.500}", flush=True)

    path = variant(tiny=True, rename=RENAMES, template=THINK)
    with constrained.load(path, context=160, **ONE_THREAD) as model, serving(model) as http:
        for route, body in VALID:
            response = http.post(route, json={"max_tokens": 12, **body})
            assert response.status_code == 200, response.text
        send()
    print(dict(statuses))
    assert not faults
    assert statuses[200] > statuses.total() / 10  # Most of the server is past its refusals.
