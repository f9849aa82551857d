"""Real clients, with their default ways of asking for a typed object."""

from typing import Literal

import pytest
from openai import BadRequestError, OpenAI, pydantic_function_tool
from pydantic import BaseModel

HI = [{"role": "user", "content": "Hi"}]
# Random weights would think until the context ends.
BRIEF = {"think_budget": 4}


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    tame: bool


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


def test_instructor(client):
    import instructor

    pet = instructor.from_openai(client).create(
        model="m", messages=HI, response_model=Pet, extra_body=BRIEF, parallel_tool_calls=False
    )
    assert isinstance(pet, Pet)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_pydantic_ai(url, monkeypatch, api):
    from pydantic_ai import Agent

    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    agent = Agent(f"{api}:m", output_type=Pet, model_settings={"extra_body": BRIEF})
    assert isinstance(agent.run_sync("Hi").output, Pet)


def test_langchain(url):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="m", base_url=url, api_key="secret", extra_body=BRIEF)
    assert isinstance(chat.with_structured_output(Pet).invoke("Hi"), Pet)
