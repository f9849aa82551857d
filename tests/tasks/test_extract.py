import datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from constrained import FormatError, OptionError, Regex
from constrained.tasks import examples as indexing

from .support import Speaker


class Bill(BaseModel):
    total: Decimal
    due: datetime.date | None = None
    currency: str | None = "EUR"


ANSWER = '{"total": 5}'
MANY = [(f"{thing} costs {n}", {"total": n}) for n in range(9) for thing in ("Tea", "A bus ride")]


def prompt_for(text, format=Bill, context=100_000, **options):
    speaker = Speaker(ANSWER, context=context)
    speaker.model.extract(text, format, **options)
    return speaker.prompts[-1]


def test_the_instruction_and_the_format_come_before_the_text():
    speaker = Speaker(lambda prompt: f'{{"total": {prompt.split("Text: Pay ")[1][0]}}}')
    replies = speaker.model.extract_many(["Pay 5", "Pay 7"], Bill, instruction="This is a bill.")
    assert [reply.parsed for reply in replies] == [Bill(total=5), Bill(total=7)]
    head, text = speaker.prompts[0].split("Text: ")
    assert ("This is a bill." in head, "- total" in head) == (True, True)
    assert (text, speaker.prompts[1].startswith(head)) == ("Pay 5\n[assistant]", True)
    assert "- total" not in prompt_for("Pay 5", describe=False)


def test_a_few_examples_are_all_shown_in_one_order():
    heads = {prompt_for(text, examples=MANY[:6]).rsplit("Text: ", 1)[0] for text in ("Tea", "bus")}
    assert [head.count("[assistant]") for head in heads] == [6]


def test_of_many_examples_the_nearest_are_shown():
    shown = prompt_for("The bus ride was 5", examples=iter(MANY))
    assert (shown.count("A bus ride costs"), shown.count("Tea costs")) == (3, 0)


def test_an_example_is_never_shown_for_its_own_text():
    for examples in (MANY, MANY[:4]):
        assert prompt_for("Tea costs 1", examples=examples).count("Tea costs 1") == 1


def test_an_example_too_long_for_the_context_is_passed_over():
    examples = [("Tea " * 500, {"total": 1}), ("Tea costs 2", {"total": 2})]
    shown = prompt_for("Tea", examples=examples, context=1000)
    assert ("Tea Tea" in shown, "Tea costs 2" in shown) == (False, True)


@pytest.mark.parametrize(
    ("answer", "written"),
    [
        (Bill(total=1), '{"total": "1", "currency": "EUR"}'),
        ({"due": None, "total": 1}, '{"total": 1}'),
        ({"due": datetime.date(2025, 3, 4), "total": 1}, '{"total": 1, "due": "2025-03-04"}'),
        ({"total": 1, "currency": None}, '{"total": 1, "currency": null}'),
    ],
)
def test_an_example_is_written_as_the_model_should_write(answer, written):
    assert f"[assistant]{written}\n" in prompt_for("Pay 5", examples=[("Pay 1", answer)])


def test_a_text_format_takes_its_examples_as_text():
    speaker = Speaker("AB-12")
    reply = speaker.model.extract("Order AB-12", Regex(r"\w+-\d+"), examples=[("On C-3", "C-3")])
    assert (reply.parsed, "[assistant]C-3\n" in speaker.prompts[0]) == ("AB-12", True)


def test_examples_are_indexed_once_until_they_change(monkeypatch):
    built, build = [], indexing.ExampleIndex.__init__
    monkeypatch.setattr(
        indexing.ExampleIndex, "__init__", lambda *given: built.append(build(*given))
    )
    model, examples = Speaker(ANSWER).model, list(MANY)
    for text in ("Tea", "bus", "Tea"):
        model.extract(text, Bill, examples=list(examples))
    assert len(built) == 1
    examples[0] = ("Tea costs 0", {"total": 9})
    model.extract("Tea", Bill, examples=examples)
    assert len(built) == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"examples": [*MANY[:2], ("t", {"totl": 1})]}, OptionError, r"examples\[2\] does not fit"),
        ({"examples": [("t", object())]}, OptionError, r"examples\[0\] does not fit"),
        ({"examples": [(3, {"total": 1})]}, OptionError, "whose text is a string"),
        ({"examples": "bills.jsonl"}, OptionError, "list of"),
        ({"examples": iter(lambda: MANY[0], None)}, OptionError, "at most 20,000"),
        ({"format": None}, FormatError, "needs a format"),
        ({"source": "Another text"}, OptionError, "does not take source"),
    ],
)
def test_bad_input_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        prompt_for("Pay 5", **options)


def test_many_takes_a_list():
    model = Speaker(ANSWER).model
    assert model.extract_many([], Bill) == []
    with pytest.raises(OptionError, match="list of strings"):
        model.extract_many("Pay 5", Bill)


def test_a_longer_text_is_not_refused_for_a_quote_that_it_holds():
    schema = {"type": "string", "format": "quote", "minLength": 2}
    reply = Speaker('"Tea"', context=1000).model.extract("Tea " * 50, schema)
    assert (reply.parsed, reply.sources) == ("Tea", {"": (0, 3)})


def test_a_text_with_nothing_to_quote_fails_alone():
    model = Speaker('"Tea"').model
    replies = model.extract_many(["", "Tea", " "], {"type": "string", "format": "quote"})
    assert [reply.valid for reply in replies] == [False, True, False]
    assert "nothing that a required quote could copy" in replies[0].error


@pytest.mark.parametrize("text", ["Pay 5", "Pay 5. " * 5])
def test_a_context_with_no_room_for_the_description_still_gives_an_answer(text):
    with pytest.warns(UserWarning, match="no room"):
        reply = Speaker(ANSWER, context=180).model.extract(text, Bill)
    assert (reply.parsed.total, "no room" in reply.warnings[0]) == (5, True)
