import json
from itertools import product

import pytest
from pydantic import BaseModel

from constrained import Quote

from .support import Speaker


class Trip(BaseModel):
    start: str | None = None
    goal: Quote | None = None
    seats: int | None = None
    mood: str | None = None


TOWNS = ("Oslo", "Rome", "New York", "Lima", "Bern", "San Jose", "Kyiv", "Doha", "Baku", "Riga")
EXAMPLES = [
    example
    for n, (start, goal) in enumerate(zip(TOWNS * 2, TOWNS[3:] + TOWNS[::-1], strict=False))
    for example in (
        (f"Fly from {start} to {goal} please", {"start": start, "goal": goal, "mood": "calm"}),
        (f"Book {n + 2} seats to {goal} on flight 70{n}", {"goal": goal, "seats": n + 2}),
        (f"We leave from {start} and {goal} is lovely", {"start": start}),
    )
]


@pytest.fixture(scope="module")
def extract():
    speaker = Speaker("")

    def extract(text, answer, format=Trip, examples=EXAMPLES, **options):
        speaker.replies = lambda _: json.dumps(answer)
        return speaker.model.extract(text, format, examples=examples, **options)

    return extract


@pytest.mark.parametrize(
    ("written", "changed"),
    [
        ({"start": "Graz", "goal": "La Paz"}, []),
        ({"start": "Graz"}, ["/goal"]),
        ({"start": "La Paz", "goal": "Graz"}, ["/goal", "/start"]),
        ({"start": "Austria", "goal": "to La Paz"}, ["/goal", "/start"]),
        ({"start": "Graz", "goal": "La Paz", "seats": 1}, ["/seats"]),
    ],
)
def test_the_examples_correct_a_record(extract, written, changed):
    reply = extract("Fly from Graz to La Paz please", written)
    assert reply.parsed == Trip(start="Graz", goal="La Paz")
    assert Trip.model_validate_json(reply.content) == reply.parsed
    assert sorted(reply.reconsidered) == changed
    assert reply.sources == {"/start": (9, 13), "/goal": (17, 23)}
    assert json.loads(reply.raw) == written


def test_a_value_that_is_not_called_for_is_removed(extract):
    reply = extract("We leave from Graz and Nice is lovely", {"start": "Graz", "goal": "Nice"})
    assert (reply.parsed, reply.reconsidered) == (Trip(start="Graz"), ["/goal"])


def test_a_field_that_is_no_span_is_left_alone(extract):
    assert extract("We leave from Graz", {"start": "Graz", "mood": "glad"}).parsed.mood == "glad"


def test_a_missing_number_is_doubted_and_not_guessed(extract):
    reply = extract("Book 4 seats to Graz on flight 712", {"goal": "Graz"})
    assert (reply.parsed.seats, reply.confidence["/seats"] < 0.5) == (None, True)


def test_a_correction_that_the_format_refuses_is_not_made(extract):
    schema = {"properties": {"start": {"enum": list(TOWNS)}}}
    reply = extract("Fly from Graz to Nice please", {"start": "Oslo"}, schema)
    assert reply.valid
    assert reply.parsed.get("start") != "Graz"


def test_fields_of_inner_objects_are_corrected_too(extract):
    examples = [(text, {"trip": answer}) for text, answer in EXAMPLES]
    reply = extract("Fly from Graz to Nice please", {}, {"type": "object"}, examples)
    assert reply.parsed == {"trip": {"start": "Graz", "goal": "Nice"}}


def test_few_examples_correct_nothing(extract):
    assert extract("Fly from Graz to Nice please", {}, examples=EXAMPLES[:12]).parsed == Trip()


def test_a_tagger_with_a_poor_record_corrects_nothing(extract):
    towns = list(product(TOWNS, TOWNS[:5]))
    noise = [(f"{a} or {b}", {"goal": (a, b)[n * n % 7 % 2]}) for n, (a, b) in enumerate(towns)]
    for goal in ("Graz", "Nice"):
        assert extract("Graz or Nice", {"goal": goal}, examples=noise).reconsidered == []


def test_an_example_does_not_teach_the_tagger_its_own_answer(extract):
    text = "Fly from Graz to Nice please"
    examples = [*EXAMPLES, *[(text, {"start": "Nice", "goal": "Graz"})] * 3]
    assert extract(text, {}, examples=examples).parsed == Trip(start="Graz", goal="Nice")


def test_a_text_with_no_words_is_left_alone(extract):
    assert extract(" ", {}).parsed == Trip()


def test_reconsider_turns_it_off(extract):
    assert extract("Fly from Graz to Nice please", {}, reconsider=False).parsed == Trip()


@pytest.mark.parametrize(
    ("text", "share", "goal"),
    [("From Oslo", 0.4, None), ("From Oslo", 0.9, "Oslo"), ("Oslo to Oslo", 0.4, "Oslo")],
)
def test_a_doubtful_echo_of_another_field_is_removed(text, share, goal):
    goals = {"Oslo": share, "A": (1 - share) / 2, "B": (1 - share) / 2}
    speaker = Speaker({json.dumps({"start": "Oslo", "goal": it}): p for it, p in goals.items()})
    assert speaker.model.extract(text, Trip).parsed == Trip(start="Oslo", goal=goal)
