"""An array of many unique items ends in time, and a step in it does little work."""

import json
import random

import pytest

from constrained.formats.json import frames
from tests.engine.support import record, write
from tests.formats.json.test_masks import compiled, pick, vocabulary_for

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
PERSON = record(id=INTEGER, name=TEXT)


def unique(items, least):
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": least}


@pytest.mark.parametrize("spare", [5, 4000])
@pytest.mark.parametrize(
    ("items", "values"),
    [
        (PERSON, [{"id": at, "name": "ab"} for at in range(5)]),
        pytest.param(
            PERSON, [{"id": at, "name": "ab"} for at in range(50)], marks=pytest.mark.slow
        ),
        pytest.param(TEXT, [f"ab{at}" for at in range(500)], marks=pytest.mark.slow),
    ],
    ids=["5 objects", "50 objects", "500 strings"],
)
def test_a_step_does_not_walk_the_lacking_items(items, values, spare, monkeypatch):
    vocabulary, answer = vocabulary_for("usual"), json.dumps({"all": values})
    tokens, made = len(vocabulary.spell(answer.encode())), []
    monkeypatch.setattr(frames, "charge", made.append)  # Each new frame calls it.
    schema = record(all=unique(items, len(values)))
    assert write(vocabulary, schema, answer, max_tokens=tokens + spare).content == answer
    assert len(made) / tokens < (40 if spare == 5 else 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "schema",
    [
        unique(TEXT, 40),
        unique(INTEGER, 40),
        unique({"type": "string", "maxLength": 1}, 12),
        record(a=unique(PERSON, 9), b=unique({"enum": [1, "a", None, True, [1]]}, 5)),
        unique({"type": "object"}, 9),
        unique({"type": "array", "items": {"type": "null"}}, 4),
        unique(unique(INTEGER, 2), 4),
        unique(record(a={"type": "boolean"}, b={"type": "boolean"}), 4),
        unique(record(tags=unique(TEXT, 3)), 3),
    ],
)
def test_a_token_that_is_said_to_fit_leaves_a_valid_ending_that_does(schema):
    vocabulary, chance = vocabulary_for("spanning"), random.Random(0)
    format = compiled(schema, vocabulary, {})
    shortest = format.shortest
    for start in (0, len(shortest) // 2, len(shortest) * 7 // 8):
        text = shortest[:start]
        matcher = format.matcher().after(text)
        for _ in range(8):
            format.parse((text + matcher.ending()).decode())
            if matcher.complete:
                break
            room = vocabulary.count(matcher.ending()) + chance.choice([0, 1, 3, 6, 70])
            allowed = (matcher.fitting(room) or matcher.mask()).allowed().tolist()
            telling = [
                i for i in allowed if len(data := vocabulary.tokens[i]) > 1 or data.isalnum()
            ]
            for token in chance.sample(telling, min(len(telling), 25)):
                ending = matcher.after(vocabulary.tokens[token]).ending()
                assert vocabulary.count(ending) <= room, (text, vocabulary.tokens[token], ending)
            piece = vocabulary.tokens[pick(matcher.mask(), vocabulary, chance)]
            matcher, text = matcher.after(piece), text + piece


@pytest.mark.parametrize(("items", "least"), [(TEXT, 60), (PERSON, 12)])
def test_a_model_that_runs_out_of_room_still_gives_enough_items(items, least):
    vocabulary, schema = vocabulary_for("usual"), unique(items, least)
    cap = compiled(schema, vocabulary, {}).shortest_tokens + 40
    value = "a long text"
    script = json.dumps(
        [value + str(n) if items is TEXT else {"id": n, "name": value} for n in range(least)]
    )
    reply = write(vocabulary, schema, script, max_tokens=cap)
    assert (len(reply.parsed), reply.interventions) == (least, ["answer_closed"])
    assert value in reply.content
