"""What the published chat templates write for a call, against the mask and the parser."""

import json
import re
import warnings

import numpy as np
import pytest

from constrained import GenerationError, Processor, Profile
from constrained.profiles.calls import opened_by
from constrained.profiles.templates import ChatTemplate
from tests.engine.support import ids_of

from .support import TOOLS, VOCABULARY

UNBOUND = {"MiniMax-M3", "llama.cpp/MiniMax-M3", "llama.cpp/meetkai-functionary-medium-v3.2"}
"""docs/tools.md lists these."""
UNESCAPED = {"llama.cpp/LFM2.5-8B-A1B", "llama.cpp/LFM2.5-VL"}
"""These put a string between quotes without escaping it, which no parser could undo."""
FIRST = (
    "weather",
    {"days": 3, "city": '  São "Paulo"\n\t<b> it\'s\\ ', "exact": True, "code": "BR"},
)
SECOND = ("route", {"stops": [{"km": 1.5, "name": "東京"}, {"name": "2", "km": -2}]})
THIRD = ("weather", {"unit": "kelvin", "city": "12"})
INVALID = [
    ("weather", {"city": "Oslo", "unit": "rankine"}),
    ("weather", {"city": "Oslo", "days": 15}),
    ("weather", {"city": "Oslo", "code": "no"}),
    ("weather", {"days": 3}),
    ("route", {"stops": [{"name": "Oslo"}]}),
]


def rendered(template, calls):
    """The turn that makes `calls`, or None if the template does not write them."""
    kimi = "<|tool_call_begin|>" in template.text
    made = [
        {
            "id": f"functions.{name}:{at}" if kimi else f"abcdefgh{at}",
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for at, (name, arguments) in enumerate(calls)
    ]
    for content in ("", None):
        turn = {
            "role": "assistant",
            "content": content,
            "reasoning_content": "",
            "tool_calls": made,
        }
        turn["tool_plan"] = "Ask."  # Command A's template fails without a thought.
        options = {"tools": TOOLS, "add_generation_prompt": False}
        text = template.attempt([{"role": "user", "content": "QUESTION"}, turn], options) or ""
        text = text.rpartition("QUESTION")[2]
        if all(name in text for name, _ in calls):
            return text
    return None


def written(template, profile, calls):
    """The same turn from its tool opener on."""
    if text := rendered(template, calls):
        openers = (opener.replace("{name}", calls[0][0]) for opener in profile.tool_openers)
        return text[min(text.index(opener) for opener in openers if opener in text) :]
    return None


def turns(callers, calls):
    """The name, profile and turn of each bound template, but once for those that are alike."""
    found = {}
    for name, (template, profile) in callers.items():
        skipped = name in UNBOUND or (name in UNESCAPED and FIRST in calls)
        if not skipped and (text := written(template, profile, calls)):
            found.setdefault((repr(profile), text), (name, profile, text))
    return found.values()


def begin(profile, text):
    """A processor where a call may come, and the ids of `text`."""
    prompt = "".join(profile.closings[:1]) if not profile.headers else ""
    processor = Processor(VOCABULARY, "json", profile=profile, prompt=prompt, tools=TOOLS)
    # The tags at the end of the turn are tokens of their own.
    last_tags = re.search(r"(?:<[^<>]*>\s*)*\Z", text)
    pieces = [text[: last_tags.start()], *re.split("(?<=>)(?=<)", last_tags[0])]
    return processor, [token for piece in pieces for token in ids_of(VOCABULARY, piece)]


def follow(profile, text, count):
    """The calls that the masks let through, up to where the last may end."""
    (processor, wanted), ids = begin(profile, text), []
    for token in wanted:
        scores = processor(ids, np.zeros(len(VOCABULARY), dtype=np.float32))
        if np.isfinite(scores[0]) and len(calls := processor.reply().tool_calls) == count:
            return calls
        if not np.isfinite(scores[token]):
            raise GenerationError(f"masked after {VOCABULARY.decode(ids)!r}")
        ids.append(token)
    return processor.reply([*ids, 0]).tool_calls


@pytest.fixture(scope="module")
def callers(chat_templates):
    templates = {name: ChatTemplate(source) for name, source in chat_templates.items()}
    writing = {name: it for name, it in templates.items() if rendered(it, [THIRD])}
    return {name: (it, Profile.from_template(it.text)) for name, it in writing.items()}


def test_every_template_that_writes_a_call_is_bound_or_listed(callers):
    def is_bound(profile):
        return any(opened_by(opener, profile.call_syntaxes) for opener in profile.tool_openers)

    assert {name for name, (_, profile) in callers.items() if not is_bound(profile)} == UNBOUND
    from_llama_cpp = sum(name.startswith("llama.cpp/") for name in callers)
    assert (len(callers) - from_llama_cpp, from_llama_cpp) == (42, 68)


@pytest.mark.parametrize("calls", [[FIRST], [SECOND], [("now", {})], [THIRD, SECOND]])
def test_valid_calls_pass_untouched_and_parse_back(callers, calls):
    wrong = {}
    for name, profile, text in turns(callers, calls):
        try:
            got = follow(profile, text, len(calls))
        except GenerationError as error:
            wrong[name] = str(error)
            continue
        if [(it.name, it.arguments, it.valid) for it in got] != [(*call, True) for call in calls]:
            wrong[name] = got
    assert not wrong, json.dumps(wrong, indent=1, default=repr)


@pytest.mark.parametrize("call", INVALID)
def test_an_invalid_call_is_masked(callers, call):
    for _, profile, text in turns(callers, [call]):
        with pytest.raises(GenerationError, match="masked after"):
            follow(profile, text, 1)


def test_each_call_streams_once_and_before_the_next_is_whole(callers):
    for name, profile, text in turns(callers, [FIRST, THIRD]):
        (processor, ids), streamed = begin(profile, text), []
        made = [FIRST, THIRD] if "kelvin" in text else [FIRST]
        for end in range(len(ids) + 1):
            may_end = 0 in processor.mask(ids[:end])
            is_last = may_end and len(processor.reply().tool_calls) == len(made)
            streamed += [(end, event.call) for event in processor.drain(is_last) if event.call]
            if is_last:
                break
        assert [(call.name, call.arguments) for _, call in streamed] == made, name
        assert b"kelvin" not in VOCABULARY.decode(ids[: streamed[0][0]]), name


def test_a_syntax_that_cannot_be_bound_warns(callers):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Processor(VOCABULARY, None, profile=callers["MiniMax-M3"][1], tools=TOOLS)
    assert "cannot be constrained" in str(caught[0].message)
