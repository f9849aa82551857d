"""Anthropic's Messages protocol, through its SDK, on a scripted model."""

import json

import anthropic
import pytest

from .payloads import validated
from .support import CITY, HI, MESSAGES, call_text, post

TOOL = {"name": "weather", "input_schema": CITY, "cache_control": {"type": "ephemeral"}}
THINKING = {"type": "enabled", "budget_tokens": 100}
REQUEST = {"model": "m", "max_tokens": 1000}


@pytest.fixture(scope="module")
def sdk(_scripted_server):
    with anthropic.Anthropic(base_url=str(_scripted_server[1].base_url), api_key="unused") as sdk:
        yield sdk


@pytest.mark.parametrize("stream", [False, True])
def test_a_thought_and_a_call_come_as_blocks_and_go_back_in(sdk, http, runtime, stream):
    def ask(messages):
        request = {**REQUEST, "system": "Be brief.", "tools": [TOOL], "thinking": THINKING}
        if not stream:
            return sdk.messages.create(messages=messages, **request)
        with sdk.messages.stream(messages=messages, **request) as events:
            return events.get_final_message()

    runtime.text = f"Hm.</think>{call_text('weather', city='Oslo')}".encode()
    validated(post(http, MESSAGES, tools=[TOOL], thinking=THINKING, stream=stream))
    first = ask(HI)
    thought, call = first.content
    assert (thought.thinking, call.name, call.input) == ("Hm.", "weather", {"city": "Oslo"})
    assert (first.stop_reason, first.usage.input_tokens) == ("tool_use", 1)

    runtime.text = b"</think>Cold."
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "-3", "is_error": True}
    later = [result, {"type": "text", "text": "And?"}]
    turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": later}]
    second = ask([*HI, *turns])
    assert (second.content[0].text, second.stop_reason) == ("Cold.", "end_turn")
    places = [runtime.prompt.text.index(text) for text in ("Be brief.", "Hm.", "Error: ", "And?")]
    assert places == sorted(places)


def test_the_model_thinks_only_if_it_is_asked_to(http, runtime):
    post(http, MESSAGES)
    assert runtime.prompt.text.endswith("</think>\n\n")
    runtime.text = b"abcdefghij" * 3
    thought, *_ = validated(post(http, MESSAGES, thinking=THINKING | {"budget_tokens": 12}))[
        "content"
    ]
    assert (thought["type"], "abcdefghij" * 2 in thought["thinking"]) == ("thinking", False)


def test_a_format_a_prefill_and_a_stop_sequence(http, runtime):
    runtime.text = b' "Oslo"}'
    messages = [*HI, {"role": "assistant", "content": '{"city":'}]
    output = {"format": {"type": "json_schema", "schema": CITY}}
    message = validated(post(http, MESSAGES, messages=messages, output_config=output))
    assert (message["content"][0]["text"], message["constrained"]["valid"]) == (' "Oslo"}', True)
    events = validated(post(http, MESSAGES, messages=messages, output_config=output, stream=True))
    assert "".join(e["delta"].get("text", "") for e in events if "delta" in e) == ' "Oslo"}'

    runtime.text = b"one, two; three"
    message = validated(post(http, MESSAGES, stop_sequences=[";", "!"]))
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", ";")
    assert validated(post(http, MESSAGES, max_tokens=3))["stop_reason"] == "max_tokens"


def test_a_server_tool_is_skipped_and_a_choice_is_kept(http, runtime):
    runtime.text = "\n".join(call_text("weather", city=it) for it in "AB").encode()
    tools = [{"type": "web_search_20250305", "name": "web_search"}, TOOL]
    choice = {"type": "any", "disable_parallel_tool_use": True}
    message = validated(post(http, MESSAGES, tools=tools, tool_choice=choice))
    assert [block["input"] for block in message["content"]] == [{"city": "A"}]
    assert "web_search_20250305" in json.dumps(message["constrained"]["warnings"])


def test_errors_have_its_form(sdk, http):
    image = {"type": "image", "source": {"type": "url", "url": "cat.png"}}
    with pytest.raises(anthropic.BadRequestError, match="a base64 image") as raised:
        sdk.messages.create(messages=[{"role": "user", "content": [image]}], **REQUEST)
    assert raised.value.body["error"]["type"] == "invalid_request_error"
    assert validated(http.post(f"{MESSAGES}/batches"))["error"]["type"] == "not_found_error"
    assert [model.id for model in sdk.models.list()] == ["m"]


@pytest.mark.slow
def test_the_key_may_be_an_x_api_key_and_tokens_can_be_counted(url):
    def count(key, text):
        with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=key) as sdk:
            messages = [{"role": "user", "content": text}]
            return sdk.messages.count_tokens(model="m", messages=messages).input_tokens

    assert count("secret", "a b c d") == count("secret", "a") + 3
    with pytest.raises(anthropic.AuthenticationError):
        count("guess", "a")
