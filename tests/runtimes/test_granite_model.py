"""Granite 3.3, which takes 9 GB to prepare and minutes to run. Set CONSTRAINED_REASONING=1."""

import enum

import pytest

import constrained

from .examples import user
from .ggufs import ONE_THREAD
from .test_reasoning_model import pytestmark  # noqa: F401

SYSTEM = {"role": "system", "content": "You work at a hardware store. Be brief."}


def stock(item: str) -> int:
    """How many of an item are in the warehouse."""


@pytest.fixture(scope="module")
def model():
    with constrained.load("demo-granite", context=1024, **ONE_THREAD) as model:
        yield model


def test_it_thinks_beside_a_system_message_and_answers_rightly(model):
    question = user("Tom has 3 boxes of 12 pencils and gives away 7. How many are left?")
    reply = model.generate([SYSTEM, *question], int, think=True, max_tokens=320)
    assert ("36" in reply.reasoning, reply.parsed, reply.warnings) == (True, 29, [])


def test_its_terminator_is_no_part_of_the_answer(model):
    messages = [SYSTEM, *user("What is the capital of France? Answer in one word.")]
    reply = model.generate(messages, constrained.Regex(r"\S+"), think=True, max_tokens=80)
    assert reply.parsed.rstrip(".") == "Paris", reply.raw


def test_it_calls_a_tool_beside_a_system_message(model):
    messages = [SYSTEM, *user("How many bolts are in the warehouse?")]
    reply = model.generate(messages, tools=[stock], max_tokens=40)
    calls = [(call.name, call.arguments["item"].rstrip("s")) for call in reply.tool_calls]
    assert calls == [("stock", "bolt")], reply.raw


def test_it_reads_a_second_system_message(model):
    class Colour(enum.Enum):
        RED, GREEN, BLUE = "red", "green", "blue"

    second = {"role": "system", "content": "The door of the store is green."}
    messages = [SYSTEM, second, *user("What colour is the door?")]
    assert model.generate(messages, Colour, max_tokens=8).parsed is Colour.GREEN
