"""Each family's wire format through the public processor, with scripted replies."""

import re

import numpy as np
import pytest

from constrained import FAMILIES, Processor, Profile, Vocabulary, split
from constrained.profiles.samples import TAG

from . import templates

THINKING = [name for name, family in FAMILIES.items() if family.closings]
CALLING = [name for name, family in FAMILIES.items() if family.tool_openers]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "clock"}}]
ANSWER = '{"n":1}'
END = 256


class Host:
    """A sampler over bytes, where each of the family's tags may also be one control token."""

    def __init__(self, profile, tag_tokens, prompt="", **options):
        markers = [*profile.openers, *profile.closings, *profile.terminators, profile.continuation]
        found = TAG.findall(" ".join([*markers, *profile.tool_openers]))
        self.tags = sorted(set(found)) if tag_tokens else []
        tokens = [*(bytes([byte]) for byte in range(END)), b"", *map(str.encode, self.tags)]
        self.vocabulary = Vocabulary(tokens, [END], range(END, len(tokens)))
        self.processor = Processor(self.vocabulary, SCHEMA, profile=profile, **options)
        self.ids = self.encode(f"Hi{prompt}")

    def encode(self, text):
        pieces = re.findall("|".join([*map(re.escape, self.tags), "."]), text, re.DOTALL)
        return [
            token
            for piece in pieces
            for token in (
                [END + 1 + self.tags.index(piece)] if piece in self.tags else piece.encode()
            )
        ]

    def scores(self, favourite):
        scores = np.zeros(len(self.vocabulary), dtype=np.float32)
        scores[favourite] = 1
        return self.processor(np.array(self.ids), scores)

    def allows(self, token):
        return np.isfinite(self.scores(token)[token])

    def write(self, text):
        for token in self.encode(text):
            assert self.allows(token), self.vocabulary.decode([*self.ids, token])
            self.ids.append(token)

    def write_the_rest(self):
        """Close whatever is open, as far as the mask leaves a choice."""
        liking = np.zeros(len(self.vocabulary), dtype=np.float32)
        liking[list(b'0"<)]}')] = range(1, 7)
        liking[list(b" \t\r\n")] = -1
        while not self.allows(END):
            self.ids.append(int(self.processor(np.array(self.ids), liking.copy()).argmax()))

    def finish(self):
        assert self.allows(END)
        return self.processor.reply([*self.ids, END])


@pytest.fixture(params=[False, True], ids=["bytes", "tokens"])
def host(request):
    return lambda name, **options: Host(FAMILIES.get(name, name), request.param, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", THINKING)
@pytest.mark.parametrize("in_prompt", [True, False])
def test_the_thought_is_free_and_the_answer_is_bound(host, name, in_prompt):
    family = FAMILIES[name]
    for terminator in ("", *family.terminators):
        model = host(name, prompt=family.openers[0] * in_prompt)
        model.write(family.openers[0] * (not in_prompt) + "\nWell {" + family.continuation)
        assert not model.allows(ord("S"))
        assert not model.allows(END)
        model.write(ANSWER + terminator)
        reply = model.finish()
        assert (reply.reasoning.strip(), reply.content, reply.parsed) == (
            "Well {",
            ANSWER,
            {"n": 1},
        )
        assert split(reply.raw, name).content == ANSWER


@pytest.mark.slow
@pytest.mark.parametrize("name", THINKING)
def test_the_answer_may_follow_any_closing_or_none(host, name):
    for closing in ("", *FAMILIES[name].closings):
        model = host(name)
        assert not model.allows(ord("S"))
        model.write(closing + ANSWER)
        reply = model.finish()
        assert (reply.reasoning, reply.content, reply.valid) == ("", ANSWER, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", THINKING)
def test_a_thought_that_never_ends_is_closed_in_the_familys_own_way(host, name):
    family = FAMILIES[name]
    model = host(name, prompt=family.openers[0], think_budget=4, max_tokens=90)
    while model.ids[-1] != END:
        model.ids.append(int(model.scores([ord("x"), END]).argmax()))
    reply = model.processor.reply(model.ids)
    assert reply.valid
    assert "thinking_closed" in reply.interventions
    assert family.continuation.strip() in reply.raw


def call_header(family, opener):
    """A thought, if the family has one, and the start of a call."""
    ending = "".join(family.reasoning_ends[:1]) + family.message_start or family.continuation
    thought = family.openers[0] + " hm" + ending if family.closings else ""
    if opener.startswith(tuple(terminator[:18] for terminator in family.terminators)):
        thought += family.closings[0]
    return thought, opener.replace("{name}", "clock")


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLING)
def test_a_call_takes_the_answers_place_only_with_tools(host, name):
    for opener in FAMILIES[name].tool_openers:
        thought, call = call_header(FAMILIES[name], opener)
        model = host(name, tools=TOOLS, max_tokens=400)
        model.write(thought + call)
        model.write_the_rest()
        reply = model.finish()
        assert (reply.finish_reason, reply.content) == ("tool_calls", "")
        assert reply.tool_calls[0].raw.strip().startswith(call.strip())

        model = host(name)
        model.write(thought)
        with pytest.raises(AssertionError):
            model.write(call + " anything")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("think", '<tool_call>\n{"name": "clock", "arguments": {"zone": 1}}\n</tool_call>'),
        (
            "harmony",
            '<|channel|>commentary to=functions.clock <|constrain|>json<|message|>{"zone":1}',
        ),
        ("harmony", ' to=functions.clock<|channel|>commentary json<|message|>{"zone": 1}'),
        (
            "glimmer",
            ' to=clock<|message|><atem:function_calls>\n<atem:invoke name="clock">\n'
            '<atem:parameter name="zone">1</atem:parameter></atem:invoke></atem:function_calls>',
        ),
        (
            Profile(tool_openers='{"name": "{name}"', tool_syntax="json"),
            '{"name": "clock", "parameters": {"zone": 1}}',
        ),
    ],
)
def test_calls_come_back_parsed_and_an_answer_is_still_possible(host, name, call):
    model = host(name, tools=TOOLS)
    model.write(call)
    assert [(c.name, c.arguments) for c in model.finish().tool_calls] == [("clock", {"zone": 1})]
    model = host(name, tools=TOOLS)
    model.write(ANSWER)
    assert model.finish().parsed == {"n": 1}


def test_a_thought_may_mention_a_recipient(host):
    family, model = FAMILIES["harmony"], host("harmony", tools=TOOLS)
    model.write(f"{family.openers[0]}Send to=functions.clock? No.{family.continuation}{ANSWER}")
    assert model.finish().parsed == {"n": 1}


def test_an_optional_wrapper_is_not_content(host):
    model = host("ernie-4.5", prompt="<think>")
    model.write(f"hm\n</think>\n<response>\n{ANSWER}\n</response>")
    assert model.finish().content == ANSWER


def test_a_derived_profile_binds(host):
    template = templates.headed("<a><b>{}<stop>", "<c><b>{}<done><bye>", "<turn>", "<bye>")
    model = host(Profile.from_template(template), prompt="<turn>assistant")
    model.write("<a><b>hm<stop><turn>assistant<c><b>")
    assert not model.allows(ord("S"))
    model.write(ANSWER + "<done>")
    assert model.finish().content == ANSWER
