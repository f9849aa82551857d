import json
import re

import pytest

from constrained import Profile

from .support import BYTES, INTEGER, after, prefer, record, toy, write

PAIR = record(a={"type": "integer"}, b={"type": "array", "minItems": 2})
OPEN = {"profile": "think", "prompt": "<think>"}


@pytest.mark.parametrize("limit", [0, 1, 2, 22])
@pytest.mark.parametrize("favourite", [" ", "\n", "  \n  "])
def test_a_model_that_loves_whitespace_still_finishes(limit, favourite):
    vocabulary = toy("  \n  ")
    reply = prefer(vocabulary, PAIR, favourite, " ", "]", ",", "0", max_whitespace=limit)
    assert reply.parsed == {"a": 0, "b": [0, 0]}
    assert max(map(len, re.findall(r"\s*", reply.raw))) == limit


def test_the_limit_is_22_by_default():
    assert b" " in after(BYTES, INTEGER, "{" + " " * 21)
    assert after(BYTES, INTEGER, "{" + " " * 22) == {b'"'}


def test_a_run_is_counted_across_tokens_and_inside_them():
    vocabulary = toy("  ", ' "', ":   ", ":  ")
    assert after(vocabulary, INTEGER, "{ ", max_whitespace=2) == {
        b" ",
        b"\n",
        b"\r",
        b"\t",
        b'"',
        b' "',
    }
    colons = after(vocabulary, INTEGER, '{"n"', max_whitespace=2)
    assert b":  " in colons
    assert b":   " not in colons


def test_the_run_after_the_closing_counts():
    vocabulary = toy(">  ", ">   ", " {")
    closers = after(vocabulary, INTEGER, "</think", max_whitespace=2, **OPEN)
    assert b">  " in closers
    assert b">   " not in closers
    assert b" {" in after(vocabulary, INTEGER, "</think> ", max_whitespace=2, **OPEN)
    assert after(vocabulary, INTEGER, "</think>  ", max_whitespace=2, **OPEN) == {b"{"}


def test_strings_are_left_alone():
    text = json.dumps({"s": " " * 50})
    assert write(BYTES, record(s={"type": "string"}), text, max_whitespace=2).content == text


def test_no_one_layout_is_imposed():
    assert {b'"', b' "'} <= after(toy(' "'), "json", '{"k":')


def test_the_limit_can_be_lifted():
    assert b" " in after(BYTES, INTEGER, "{" + " " * 60, max_whitespace=None)


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": "), (" , ", " : "), (",\n", ":\t")])
@pytest.mark.parametrize("cap", [None, 27, 30])
def test_separators_fix_the_layout(separators, cap):
    reply = prefer(BYTES, PAIR, " ", "\n", "]", ",", "7", separators=separators, max_tokens=cap)
    assert reply.raw == json.dumps(reply.parsed, separators=separators)


def test_a_forced_header_keeps_to_the_limit():
    profile = Profile(closings=["</think>"], continuation="\n</think>\n\n")
    assert "</think>\n\n" in write(BYTES, INTEGER, "hm", profile=profile).raw
    assert "</think>{" in write(BYTES, INTEGER, "hm", profile=profile, max_whitespace=0).raw


def test_padding_before_the_answer_cannot_eat_a_small_cap():
    assert prefer(BYTES, INTEGER, "\t", max_tokens=32).raw.startswith("\t" * 8 + "{")


def test_a_headers_own_space_leads_on_under_any_limit():
    vocabulary, options = toy(" to"), {"profile": "glimmer", "prompt": "<|start|>assistant"}
    reply = write(vocabulary, INTEGER, ' to=user<|message|>{"n":1}', max_whitespace=0, **options)
    assert reply.raw == ' to=user<|message|>{"n":1}'
