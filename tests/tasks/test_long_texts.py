"""Texts longer than the context, on a scripted model that reads each part by regular expression."""

import json
import re
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from constrained import BudgetError, Quote, Reply, Usage, Vocabulary
from constrained.formats.compile import compile_format
from constrained.options import Settings
from constrained.tasks.fields import read_fields, relax
from constrained.tasks.merging import Part, merge_answers
from constrained.tasks.parts import split_text
from tests.commands.support import Answering

CONTEXT = 1000
FILLER = "Nothing is said here. " * 5 + "\n\n"
BYTES = Vocabulary([b"<eos>", *(bytes([byte]) for byte in range(256))], eos_ids=[0])


class Item(BaseModel):
    name: Quote
    count: int | None = None


class Order(BaseModel):
    buyer: Quote
    total: Decimal
    items: list[Item]
    note: str | None = None


def read_order(message):
    text = message.rpartition("Text: ")[2]
    buyer, total = re.search(r"Buyer: (\w+)\.", text), re.search(r"Total: ([\d.]+)\.\s", text)
    items = [{"name": name} for name in re.findall(r"Item: (\w+)\.", text)]
    answer = {"buyer": buyer and buyer[1], "total": total and total[1], "items": items}
    return json.dumps(answer)


def extract(text, **options):
    runtime = Answering(read_order, CONTEXT)
    return runtime.model.extract(text, Order, **options), runtime.prompts


def merged(format, *parts):
    """Merges parts given as `(answer, sources)`, whose offsets are already the whole text's."""
    base = Reply("", "", "stop", Usage(1, 1, 0))
    replies = [replace(base, content=json.dumps(it), sources=sources) for it, sources in parts]
    compiled = compile_format(format, BYTES, Settings())
    return merge_answers([Part(reply, 0) for reply in replies], read_fields(format), compiled)


@given(st.text("ab .\n。", min_size=1, max_size=400), st.integers(32, 90))
def test_parts_fit_and_overlap_and_cover_the_text(text, limit):
    def count(part):
        return len(part.encode())

    spans = split_text(text, count, limit)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(count(text[start:end]) <= limit for start, end in spans)
    assert all(one[0] < two[0] < one[1] for one, two in pairwise(spans))


@pytest.mark.parametrize(
    ("unit", "ending"),
    [
        ("One. Two\nthree\n\n", "\n\n"),
        ("One,\ntwo. ", ". "),
        ("你好，世界。", "。"),
        ("word ", " "),
    ],
)
def test_parts_end_at_the_best_kind_of_break(unit, ending):
    text = unit * 100
    assert all(text[:end].endswith(ending) for _, end in split_text(text, len, 101))


def test_a_text_of_too_many_parts_is_refused():
    with pytest.raises(BudgetError, match="more than 1,000 parts"):
        split_text("word " * 100_000, len, 40)


@pytest.mark.slow
def test_a_long_text_gives_one_valid_reply():
    names = [f"thing{number}" for number in range(36)]
    body = "".join(f"Item: {name}. {FILLER}" for name in names)
    text = f"Buyer: Åsa. {body}Total: 1249.50. "
    assert len(text) > 4 * CONTEXT
    reply, prompts = extract(text)
    assert (reply.parsed.buyer, str(reply.parsed.total)) == ("Åsa", "1249.50")
    assert [item.name for item in reply.parsed.items] == names
    assert [text[slice(*reply.sources[f"/items/{at}/name"])] for at in range(36)] == names
    assert reply.confidence["/items/35/name"] > 0.99
    assert reply.usage.prompt_tokens == sum(len(prompt.encode()) for prompt in prompts)
    assert (reply.disputed, reply.interventions) == ({}, [])


def test_parts_that_disagree_are_named():
    reply, _ = extract(f"Buyer: Ann. Total: 5. {FILLER * 9}Buyer: Bob. {FILLER * 9}Buyer: Bob. ")
    assert (reply.parsed.buyer, reply.disputed) == ("Bob", {"/buyer": ["Ann"]})


def test_a_required_field_that_no_part_has_is_not_invented():
    reply, _ = extract(f"Buyer: Ann. {FILLER * 12}")
    assert reply.error == "no part of the text gives /total"
    assert json.loads(reply.content)["buyer"] == "Ann"


@pytest.mark.slow
def test_examples_leave_room_for_each_part():
    examples = [
        (f"Buyer: Cy. Total: {n}. ", Order(buyer="Cy", total=n, items=[])) for n in range(9)
    ]
    runtime = Answering(read_order, 1500)
    text = f"Buyer: Ann. {FILLER * 20}Total: 5. "
    reply = runtime.model.extract(text, Order, examples=examples)
    assert (reply.parsed.buyer, reply.interventions) == ("Ann", [])
    assert "Buyer: Cy" in runtime.prompts[0]


def test_a_quote_with_a_least_length_does_not_hinder_the_measuring():
    quote = {"type": "string", "format": "quote", "minLength": 3}
    assert Answering(lambda _: '"Nothing"', CONTEXT).model.extract(FILLER * 2, quote).valid


def test_a_text_that_fits_is_read_whole():
    reply, prompts = extract(f"Buyer: Ann. {FILLER * 2}Total: 5. ")
    assert reply.valid
    assert len(prompts) == 1
    assert "one part" not in prompts[0]


def test_a_long_text_is_classified_by_all_of_its_parts():
    model = Answering(lambda message: "yes" if "Buyer" in message else "no", CONTEXT).model
    reply = model.classify(f"Buyer: Ann. {FILLER * 20}", ["yes", "no"])
    assert (reply.parsed, reply.disputed) == ("no", {"": ["yes"]})
    assert sum(reply.probabilities.values()) == pytest.approx(1)
    assert model.classify(f"{FILLER * 20}Buyer", ["sale"], multiple=True).parsed == ["sale"]


def test_a_value_in_the_text_beats_one_that_is_not():
    invented = {"total": 0}, {"/total": None}
    found = {"buyer": "Ann", "total": 5}, {"/total": (3, 4)}
    reply = merged(Order, invented, invented, found)
    assert (reply.parsed.total, reply.parsed.items) == (5, [])
    assert (reply.sources["/total"], reply.disputed) == ((3, 4), {"/total": [0]})


def test_a_respelled_value_beats_a_guess():
    base = Reply("", "", "stop", Usage(1, 1, 0))
    guess = replace(base, content='"guess"', confidence={"": 0.08})
    respelled = replace(base, content='"meant"', confidence={"": 1e-6}, reconsidered=[""])
    compiled = compile_format(str, BYTES, Settings())
    reply = merge_answers([Part(guess, 0), Part(respelled, 0)], read_fields(str), compiled)
    assert (reply.parsed, reply.reconsidered) == ("meant", [""])


def test_an_item_that_a_part_cut_is_no_double():
    cut = [{"name": "bolt"}], {"/0/name": (90, 94)}
    whole = [{"name": "bolt", "count": 3}], {"/0/name": (90, 94), "/0/count": (101, 102)}
    reply = merged(list[Item], cut, whole)
    assert (reply.parsed, reply.disputed) == ([Item(name="bolt", count=3)], {})


def test_what_one_part_repeats_is_kept_and_what_does_not_fit_is_disputed():
    parts = (["a", "a", "b"], {}), (["B", "c"], {})
    assert merged(list[str], *parts).parsed == ["a", "a", "b", "c"]
    reply = merged({"type": "array", "maxItems": 3}, *parts)
    assert (reply.parsed, reply.disputed) == (["a", "a", "b"], {"": ["c"]})


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: int


class Home(BaseModel):
    pet: Cat | Dog
    place: tuple[int, int]
    owner: Item
    guest: Item | None
    next_door: "Home | None" = None


def test_variants_and_tuples_are_not_mixed():
    cat = {"pet": {"kind": "cat", "lives": 9}, "place": [1, 2], "owner": {"name": "Ann"}}
    dog = {"pet": {"kind": "dog", "tricks": 1}, "place": [3, 4], "owner": {"count": 2}}
    reply = merged(Home, (cat, {}), (dog | {"guest": {"name": None}}, {}))
    assert reply.parsed == Home(**cat | {"owner": {"name": "Ann", "count": 2}, "guest": None})
    assert reply.disputed.keys() == {"/pet", "/place"}


@pytest.mark.parametrize(
    ("answer", "fits"),
    [
        ({}, True),
        ({"pet": None, "place": None, "owner": {"name": None}, "next_door": None}, True),
        ({"pet": {"kind": "cat"}}, False),
        ({"place": [1]}, False),
        ({"owner": {"name": 3}}, False),
        ({"unknown": 1}, False),
    ],
)
def test_a_part_may_leave_out_fields_but_keeps_their_types(answer, fits):
    assert jsonschema.Draft202012Validator(relax(Home)).is_valid(answer) == fits
    assert compile_format(relax(Home), BYTES, Settings())
