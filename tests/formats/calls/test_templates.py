"""What the published chat templates write for a call, against the mask and the parser."""

import json
import warnings

import numpy as np
import pytest

from constrained import GenerationError, Processor, Profile
from constrained.profiles.calls import opened_by
from constrained.profiles.templates import ChatTemplate
from tests.engine.support import ids_of

from .support import TOOLS, VOCABULARY

UNBOUND = {"MiniMax-M3"}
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


def written(template, profile, calls):
    """The turn that makes `calls`, from its opener on. None if the template does not write them."""
    kimi = "<|tool_call_begin|>" in template.text
    made = [
        {
            "id": f"functions.{name}:{at}" if kimi else f"abcdefgh{at}",
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for at, (name, arguments) in enumerate(calls)
    ]
    turn = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": made}
    turn["tool_plan"] = "Ask."  # Command A's template fails without a thought.
    options = {"tools": TOOLS, "add_generation_prompt": False}
    text = template.attempt([{"role": "user", "content": "QUESTION"}, turn], options) or ""
    text = text.rpartition("QUESTION")[2]
    starts = [text.find(opener.replace("{name}", calls[0][0])) for opener in profile.tool_openers]
    starts = [start for start in starts if start >= 0]
    return text[min(starts) :] if starts and all(name in text for name, _ in calls) else None


def begin(profile, text):
    """A processor where a call may come, and the ids of `text`."""
    prompt = "".join(profile.closings[:1]) if not profile.headers else ""
    processor = Processor(VOCABULARY, "json", profile=profile, prompt=prompt, tools=TOOLS)
    # The tag that ends the turn is a token of its own.
    head, meeting, tail = text.rpartition("><")
    pieces = head + meeting[:1], meeting[1:] + tail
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
def callers(corpora):
    found = {}
    for path in sorted((corpora / "templates").glob("*.jinja")):
        template = ChatTemplate(path.read_text("utf-8"))
        profile = Profile.from_template(template.text)
        if written(template, profile, [THIRD]):
            found[path.stem] = template, profile
    return found


def test_nine_in_ten_templates_have_a_syntax(callers):
    def is_bound(profile):
        return any(opened_by(opener, profile.call_syntaxes) for opener in profile.tool_openers)

    assert {name for name, (_, profile) in callers.items() if not is_bound(profile)} == UNBOUND
    assert len(callers) == 41


@pytest.mark.parametrize("calls", [[FIRST], [SECOND], [("now", {})], [THIRD, SECOND]])
def test_valid_calls_pass_untouched_and_parse_back(callers, calls):
    wrong = {}
    for name, (template, profile) in callers.items():
        if name not in UNBOUND and (text := written(template, profile, calls)):
            try:
                got = follow(profile, text, len(calls))
            except GenerationError as error:
                wrong[name] = str(error)
                continue
            if [(call.name, call.arguments, call.valid) for call in got] != [
                (*call, True) for call in calls
            ]:
                wrong[name] = got
    assert not wrong, json.dumps(wrong, indent=1, default=repr)


@pytest.mark.parametrize("call", INVALID)
def test_an_invalid_call_is_masked(callers, call):
    for name, (template, profile) in callers.items():
        if name not in UNBOUND:
            with pytest.raises(GenerationError, match="masked after"):
                follow(profile, written(template, profile, [call]), 1)


def test_each_call_streams_once_and_before_the_next_is_whole(callers):
    for name, (template, profile) in callers.items():
        if name in UNBOUND or not (text := written(template, profile, [FIRST, THIRD])):
            continue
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
