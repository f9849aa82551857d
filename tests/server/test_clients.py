"""OpenAI's and Anthropic's SDKs get typed objects from a model with random weights."""

import anthropic
import pytest
from openai import BadRequestError, OpenAI, pydantic_function_tool

from .support import HI, Pet

# Random weights would think until the context ends.
BRIEF = {"think_budget": 4}


@pytest.fixture
def client(url):
    with OpenAI(base_url=url, api_key="secret") as client:
        yield client


def test_parse(client):
    request = {"model": "m", "messages": HI, "response_format": Pet, "extra_body": BRIEF}
    completion = client.chat.completions.parse(**request, n=2)
    assert [type(choice.message.parsed) for choice in completion.choices] == [Pet, Pet]
    message = completion.choices[0].message
    assert message.reasoning_content
    assert list(message.constrained["confidence"]) == ["/kind", "/tame"]
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as s:
        streamed = s.get_final_completion()
    assert isinstance(streamed.choices[0].message.parsed, Pet)
    assert streamed.usage.completion_tokens_details.reasoning_tokens == 4
    assert [model.id for model in client.models.list()] == ["m"]


def test_a_streamed_call_goes_back_into_the_history(client):
    request = {"model": "m", "tools": [pydantic_function_tool(Pet)], "extra_body": BRIEF}
    forced = {"tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(messages=HI, **request, **forced) as stream:
        message = stream.get_final_completion().choices[0].message
    (call,) = message.tool_calls
    assert isinstance(call.function.parsed_arguments, Pet)
    history = [*HI, message, {"role": "tool", "tool_call_id": call.id, "content": "ok"}]
    answer = client.chat.completions.parse(
        messages=history, response_format=Pet, tool_choice="none", **request
    )
    assert isinstance(answer.choices[0].message.parsed, Pet)


def test_responses(client):
    request = {"model": "m", "input": "Hi", "text_format": Pet, "extra_body": BRIEF}
    response = client.responses.parse(**request)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert isinstance(response.output_parsed, Pet)
    with client.responses.stream(**request) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Pet)
    again = client.responses.parse(**request | {"input": [*HI, *response.output, *HI]})
    assert again.usage.input_tokens > response.usage.input_tokens
    with pytest.raises(BadRequestError, match="previous_response_id"):
        client.responses.create(model="m", input="Hi", previous_response_id=response.id)


def test_anthropics_sdk_with_its_defaults(url):
    request = {"model": "m", "max_tokens": 1024, "messages": HI}
    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="secret") as sdk:
        assert isinstance(sdk.messages.parse(**request, output_format=Pet).parsed_output, Pet)
        tools = [{"name": "adopt", "input_schema": Pet.model_json_schema()}]
        choice = {"type": "tool", "name": "adopt"}
        with sdk.messages.stream(**request, tools=tools, tool_choice=choice) as stream:
            assert Pet.model_validate(stream.get_final_message().content[0].input)
