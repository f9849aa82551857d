"""`timeout`, on a clock that only the model and the test move."""

import time

import pytest

from .examples import ADA, PARSED_ADA, Person
from .scripted import Scripted
from .templates import OPENED

THOUGHT = " ".join(map(str, range(40)))
REPLY = f"{THOUGHT}</think>{ADA}"


@pytest.fixture
def runtime(monkeypatch):
    scripted = Scripted(OPENED, REPLY)
    monkeypatch.setattr(time, "monotonic", lambda: scripted.now)
    return scripted


def is_whole(reply):
    return (reply.reasoning, reply.parsed, reply.interventions) == (THOUGHT, PARSED_ADA, [])


@pytest.mark.parametrize("batch", [1, 2, 3, 10])
def test_one_stall_does_not_cut_a_reply_that_has_time(runtime, batch):
    runtime.stalls = {batch: 200}
    assert is_whole(runtime.model.generate("Who?", Person, timeout=600))


def test_nor_does_a_reader_who_pauses_once(runtime):
    events = runtime.model.stream("Who?", Person, timeout=600)
    next(events)
    runtime.now += 200
    assert is_whole(list(events)[-1].reply)


@pytest.mark.parametrize("stalls", [{}, {1: 30}, {2: 30}, dict.fromkeys(range(0, 99, 4), 2)])
def test_the_deadline_is_kept_and_its_time_is_used(runtime, stalls):
    runtime.stalls = stalls
    reply = runtime.model.generate("Who?", Person, timeout=120)
    assert reply.valid
    assert "thinking_closed" in reply.interventions
    assert 60 < runtime.now <= 120


@pytest.mark.parametrize("room", [2, 1], ids=["past the batch", "past the context"])
def test_a_request_spends_no_time_in_the_queue(runtime, room):
    runtime.room = room
    replies = runtime.model.generate_many(["Who?"] * 12, Person, timeout=600)
    assert runtime.now > 600
    assert all(map(is_whole, replies))
