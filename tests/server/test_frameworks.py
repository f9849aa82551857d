"""Frameworks get a typed object or a call from the running server, with their default settings.

Those that send a schema run on random weights. Those that only describe it in the prompt get a
scripted model, since no format is there to help.
"""

import socket

import pytest

from .support import HI, Pet, call_text

pytestmark = pytest.mark.slow

OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # DSPy reads this too.
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # LiteLLM then reads no .env file.
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "127.0.0.1",
}
CAT = Pet(kind="cat", tame=True)


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch, tmp_path, url):
    """Turn off tracing and downloads, and fail if a framework looks up another host anyway."""
    server = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "secret"}
    # LiteLLM sets the last itself, and this undoes that afterwards.
    caches = dict.fromkeys(("DSPY_CACHEDIR", "TIKTOKEN_CACHE_DIR"), str(tmp_path))
    for name, value in (OFFLINE | server | caches).items():
        monkeypatch.setenv(name, value)
    others, look_up = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise OSError(f"this test may not reach {host}")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert not others


def test_openai_agents():
    from agents import Agent, Runner

    result = Runner.run_sync(Agent(name="Vet", output_type=Pet), "Hi")
    assert isinstance(result.final_output, Pet)


def test_openai_agents_run_a_tool(http, runtime, monkeypatch):
    from agents import Agent, Runner, WebSearchTool, function_tool

    @function_tool
    def weather(city: str) -> str:
        runtime.text = b"Cold."
        return f"-3 in {city}"

    monkeypatch.setenv("OPENAI_BASE_URL", f"{http.base_url}/v1")
    runtime.text = call_text("weather", city="Oslo").encode()
    result = Runner.run_sync(Agent(name="Guide", tools=[weather, WebSearchTool()]), "Hi")
    assert (result.final_output, "-3 in Oslo" in runtime.prompt.text) == ("Cold.", True)


def test_litellm(url):
    import litellm

    completion = litellm.completion("openai/m", HI, api_base=url, response_format=Pet)
    assert Pet.model_validate_json(completion.choices[0].message.content)


def test_llama_index_on_text_completions(http, runtime):
    # Its structured_predict passes tool_choice to a text completion, which the SDK refuses.
    from llama_index.core.program import LLMTextCompletionProgram
    from llama_index.llms.openai_like import OpenAILike

    runtime.text = CAT.model_dump_json().encode()
    llm = OpenAILike(model="m", api_base=f"{http.base_url}/v1")
    task = {"output_cls": Pet, "prompt_template_str": "Name a pet."}
    assert LLMTextCompletionProgram.from_defaults(llm=llm, **task)() == CAT
    assert "<|im_start|>" not in runtime.prompt.text


def test_llama_index_on_calls(url):
    from llama_index.core import PromptTemplate
    from llama_index.llms.openai_like import OpenAILike

    llm = OpenAILike(model="m", api_base=url, is_chat_model=True, is_function_calling_model=True)
    assert isinstance(llm.structured_predict(Pet, PromptTemplate("Name a pet.")), Pet)


def test_dspy(http, runtime):
    import dspy

    class Adopt(dspy.Signature):
        wish: str = dspy.InputField()
        pet: Pet = dspy.OutputField()

    # This is no answer in DSPy's own notation, so it asks a second time, with a JSON format.
    runtime.text = f'{{"pet": {CAT.model_dump_json()}}}'.encode()
    with dspy.context(lm=dspy.LM("openai/m", api_base=f"{http.base_url}/v1", api_key="unused")):
        assert dspy.Predict(Adopt)(wish="A cat").pet == CAT


def test_instructor():
    import instructor
    from openai import OpenAI

    with OpenAI() as client:
        pet = instructor.from_openai(client).create(
            model="m", messages=HI, response_model=Pet, parallel_tool_calls=False
        )
    assert isinstance(pet, Pet)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_pydantic_ai(api):
    from pydantic_ai import Agent

    brief = {"extra_body": {"think_budget": 4}}
    agent = Agent(f"{api}:m", output_type=Pet, model_settings=brief)
    assert isinstance(agent.run_sync("Hi").output, Pet)


def test_langchain(url):
    from langchain_core.exceptions import ContextOverflowError
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="m", base_url=url, extra_body={"think_budget": 4})
    assert isinstance(chat.with_structured_output(Pet).invoke("Hi"), Pet)
    with pytest.raises(ContextOverflowError):
        chat.invoke("word " * 3000)
