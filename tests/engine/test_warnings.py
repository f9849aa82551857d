"""Each warning about a request is also in its reply."""

import json

import pytest

from constrained import Profile
from tests.formats.calls.support import TOOLS
from tests.runtimes.scripted import Scripted

from .support import BYTES, INTEGER, write

UNENFORCED = {"type": "string", "format": "regex"}


def test_a_processor_lists_its_warnings_also_when_all_came_from_the_cache():
    profile = Profile(["</think>"], tool_openers=["<call>"], tool_syntax="json")
    for _ in range(2):
        with pytest.warns(UserWarning, match="regex|constrained|stop string") as caught:
            reply = write(BYTES, UNENFORCED, '</think>"a"', profile=profile, tools=TOOLS, stop="x")
        assert reply.warnings == [str(each.message) for each in caught]
        assert len(reply.warnings) == 3
        assert (
            json.loads(json.dumps(reply.to_openai()))["constrained"]["warnings"] == reply.warnings
        )
    assert write(BYTES, INTEGER, '{"n": 1}').warnings == []


def test_a_model_lists_those_of_its_prompt_too_and_none_of_another_request():
    model = Scripted("{{ messages[0].content }}", '"a"').model
    with pytest.warns(UserWarning, match="regex|think=") as caught:
        reply = model.generate("Hi", UNENFORCED, think=True, max_tokens=8)
    assert reply.warnings == [str(each.message) for each in caught]
    assert len(reply.warnings) == 2
    assert model.generate("Hi", {"type": "string"}, max_tokens=8).warnings == []
