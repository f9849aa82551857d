import asyncio

import pytest
from pydantic import BaseModel, field_validator

from constrained import OptionError, Profile

from .support import Speaker


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def is_even(cls, n):
        if n % 2:
            raise ValueError(f"{n} is odd")
        return n


def learner():
    """Return a speaker that answers 1, then 3, then 4, as it is told of each error."""
    return Speaker(lambda prompt: f'{{"n": {(1, 3, 4)[prompt.count("is odd")]}}}')


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.generate("Pick", Even, retries=5),
        lambda model: model.generate_many(["Pick"], Even, retries=5)[0],
        lambda model: asyncio.run(model.agenerate("Pick", Even, retries=5)),
        lambda model: model.extract("Pick", Even, retries=5),
    ],
)
def test_the_model_is_asked_again_with_each_error(ask):
    speaker = learner()
    reply = ask(speaker.model)
    assert reply.parsed == Even(n=4)
    assert '[assistant]{"n": 1}' in speaker.prompts[-1]
    assert [warning[-8:] for warning in reply.warnings] == ["1 is odd", "3 is odd"]
    assert reply.usage.prompt_tokens == sum(map(len, speaker.prompts))


@pytest.mark.parametrize(("retries", "error"), [(0, "1 is odd"), (1, "3 is odd")])
def test_the_last_attempt_says_why_it_is_not_valid(retries, error):
    speaker = learner()
    assert error in speaker.model.generate("Pick", Even, retries=retries).error
    assert len(speaker.prompts) == retries + 1


@pytest.mark.parametrize("retries", [2, 3])
def test_a_stream_gives_only_the_last_attempt(retries):
    *events, done = learner().model.stream("Pick", Even, retries=retries)
    assert "".join(event.text for event in events) == done.reply.content == '{"n": 4}'
    assert {event.kind for event in events} == {"content"}


def test_an_answer_that_was_cut_is_not_asked_for_again():
    speaker = Speaker('{"n": 123456}')
    reply = speaker.model.generate("Pick", Even, retries=3, max_tokens=9, close_answer=False)
    assert (reply.valid, len(speaker.prompts)) == (False, 1)


def test_a_full_context_leaves_the_refused_reply():
    speaker = Speaker('{"n": 1}', context=120)
    reply = speaker.model.generate("Pick", Even, retries=3, describe=False)
    assert "1 is odd" in reply.error
    assert "could not ask again" in reply.warnings[-1]


def test_a_timeout_covers_all_attempts():
    reply = learner().model.generate("Pick", Even, retries=3, timeout=1e-6, prefill='{"n": 1}')
    assert reply.warnings == ["could not ask again: the timeout has passed"]


@pytest.mark.filterwarnings("ignore:.*cannot be (constrained|enforced)")
def test_a_refused_call_is_asked_for_again():
    def replies(prompt):
        pattern = "a+" if "Not run" in prompt else "(("
        return f'<call>{{"name": "f", "arguments": {{"p": "{pattern}"}}}}'

    schema = {"type": "object", "properties": {"p": {"type": "string", "format": "regex"}}}
    model = Speaker(replies, profile=Profile(tool_openers=["<call>"], tool_syntax="json")).model
    reply = model.generate("Go", tools=[{"name": "f", "parameters": schema}], retries=1)
    assert [(call.arguments, call.valid) for call in reply.tool_calls] == [({"p": "a+"}, True)]


@pytest.mark.parametrize(
    "options", [{"retries": -1}, {"retries": True}, {"retries": 101}, {"retries": 1, "raw": True}]
)
def test_retries_that_cannot_work_are_refused(options):
    with pytest.raises(OptionError, match="retries"):
        learner().model.generate("Pick", Even, **options)
