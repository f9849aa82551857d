"""A call's arguments, streamed while they are written."""

import json

import numpy as np
import pytest

from constrained import Processor, Profile
from tests.engine.support import ids_of

from .support import TOOLS, VOCABULARY
from .test_binding import PROFILES


def check_deltas(events, calls):
    """Each call's deltas come before the call, and add up to its OpenAI form."""
    assert [event.call.id for event in events if event.call] == [call.id for call in calls]
    for index, call in enumerate(calls):
        own = [at for at, event in enumerate(events) if event.delta and event.delta.index == index]
        deltas = [events[at].delta for at in own]
        assert {(delta.id, delta.name) for delta in deltas} == {(call.id, call.name)}
        joined = "".join(delta.arguments for delta in deltas)
        assert joined == call.to_openai()["function"]["arguments"]
        assert any(event.call and event.call.id == call.id for event in events[own[-1] :])


def stream(profile, text):
    options = {"prompt": "</think>", "tools": TOOLS, "tool_call_deltas": True}
    processor = Processor(VOCABULARY, None, profile=profile, **options)
    ids, events = [*ids_of(VOCABULARY, text), 0], []
    for end in range(len(ids) + 1):
        processor.observe(ids[:end])
        events += processor.drain(processor.finished)
    return events, processor.reply().tool_calls


@pytest.mark.slow
@pytest.mark.parametrize("name", PROFILES)
def test_the_deltas_of_a_random_model_add_up_to_its_calls(name):
    lengths = np.array(list(map(len, VOCABULARY.tokens)))
    for seed, choice in enumerate(["required", "weather", "route"]):
        options = {"tool_choice": choice, "max_tokens": 280, "tool_call_deltas": True}
        profile, random = PROFILES[name], np.random.default_rng(seed)
        processor = Processor(VOCABULARY, None, profile=profile, prompt="", tools=TOOLS, **options)
        ids, events = [], []
        while not processor.finished:
            scores = (random.normal(size=len(VOCABULARY)) + (lengths > 1)).astype(np.float32)
            ids.append(int(processor(ids, scores).argmax()))
            processor.observe(ids)
            events += processor.drain(processor.finished)
        assert processor.reply().tool_calls
        check_deltas(events, processor.reply().tool_calls)


CITY = 'São "Paulo" 😀 </b> and on'
JSON_CITY = json.dumps(CITY)
LONG_CALLS = {
    "json": f'<tool_call>{{"name":"weather","arguments":{{ "days":3,"city":{JSON_CITY}}}}}'
    "</tool_call>",
    "tagged": "<tool_call><function=weather><parameter=days>\n3\n</parameter>"
    f"<parameter=city>\n{CITY}\n</parameter></function></tool_call>",
    "pythonic": f"<|tool_call_start|>[weather(days=3, city={CITY!a})]<|tool_call_end|>",
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_string_streams_a_character_at_a_time(name):
    events, calls = stream(PROFILES[name], LONG_CALLS[name])
    assert calls[0].arguments == {"days": 3, "city": CITY}
    check_deltas(events, calls)
    assert {"ã", "P", "😀", "d"} <= {event.delta.arguments for event in events if event.delta}


def test_a_call_in_an_unknown_syntax_comes_as_one_delta():
    profile = Profile(["</think>"], tool_openers=["<call>"], tool_syntax="json")
    with pytest.warns(UserWarning, match="cannot be constrained"):
        events, calls = stream(profile, '<call>{"name": "weather", "arguments": {"city": "A"}}')
    assert [event.kind for event in events] == ["tool_call_delta", "tool_call"]
    check_deltas(events, calls)
