import enum
import json
import re

import pytest

from constrained import FAMILIES, BudgetError, FormatError, OptionError

from .support import Speaker


def classify(replies, labels, text="A text", **options):
    return Speaker(replies).model.classify(text, labels, **options)


def test_the_reply_is_the_most_probable_label():
    reply = classify({"spam": 0.9, "ham": 0.1}, ["ham", "spam"])
    assert (reply.parsed, reply.content, reply.raw) == ("spam",) * 3
    assert (reply.finish_reason, reply.overruled, reply.interventions) == ("stop", [], [])
    assert list(reply.probabilities) == ["ham", "spam"]
    assert sum(reply.probabilities.values()) == pytest.approx(1)
    assert reply.confidence == {"": reply.probabilities["spam"]}
    assert reply.probabilities["spam"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("replies", "best"),
    [
        ({"card_lost": 0.3, "card_late": 0.3, "refund": 0.4}, "refund"),
        ({"card_lost_in_post": 0.7, "card_lost": 0.05, "refund": 0.25}, "refund"),
        ({"card": 0.2, "card_late": 0.8}, "card_late"),
        ({"card": 0.8, "card_late": 0.2}, "card"),
        ({"Refund.": 0.3, " refund": 0.1, "refund\n": 0.2, "card": 0.4}, "refund"),
        ({"I cannot say": 0.99, "card_late": 0.01}, "card_late"),
        ({"größe": 0.7, "card": 0.3}, "größe"),
    ],
)
def test_labels_are_scored_whole(replies, best):
    speaker = Speaker(replies, words=["card", "_l", "refund", "Refund", " refund"])
    labels = ["card", "card_lost", "card_late", "refund", "größe"]
    assert speaker.model.classify("A text", labels).parsed == best


def test_labels_that_differ_in_case_alone_stay_apart():
    assert classify({"us": 0.2, "US": 0.8}, ["us", "US"]).parsed == "US"
    assert classify({"Sales": 0.9, "it": 0.1}, ["IT", "it", "sales"]).parsed == "sales"


def test_the_label_takes_nothing_from_the_cap():
    assert classify("a long label", ["a long label", "another"], max_tokens=2).parsed != "another"


def test_every_label_is_shown_but_few_are_evaluated():
    labels = {f"topic_{n}": f"About matter {n}." for n in range(200)}
    speaker = Speaker({"topic_177": 0.6, "topic_178": 0.4}, words=["topic_"])
    assert speaker.model.classify("A text", labels).parsed == "topic_177"
    assert all(f"{name}: {meaning}" in speaker.prompts[0] for name, meaning in labels.items())
    assert speaker.passes == 6  # The prompt, "topic_", "1", "7", and the end of each of the two.


def test_many_texts_share_all_but_the_end_of_their_prompts():
    speaker = Speaker(lambda prompt: "odd" if "Text: one" in prompt else "even")
    replies = speaker.model.classify_many(["one", "two"] * 5, ["odd", "even"], instruction="Which?")
    assert [reply.parsed for reply in replies] == ["odd", "even"] * 5
    first, second = speaker.prompts[:2]
    assert "Which?" in first
    assert first.removesuffix("one\n[assistant]") == second.removesuffix("two\n[assistant]")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@pytest.mark.parametrize(
    ("labels", "written", "parsed"),
    [
        (Colour, "green", Colour.GREEN),
        (Level, "HIGH", Level.HIGH),
        ({Colour.RED: "Warm", Colour.GREEN: None}, "red", Colour.RED),
        (range(1, 11), "10", 10),
        ([True, False], "false", False),
        ({"b", "a"}, "b", "b"),
        (["only"], "another", "only"),
    ],
)
def test_parsed_is_the_callers_own_label(labels, written, parsed):
    reply = classify(written, labels, examples=[("Another text", parsed)])
    assert (reply.parsed, type(reply.parsed)) == (parsed, type(parsed))


@pytest.mark.parametrize("words", [(), ("<think>", "</think>"), (">yes", ">no")])
def test_it_may_think_first(words):
    thought = "<think>Let me see.</think>"
    replies = {thought + "no": 0.8, thought + "yes": 0.2}
    speaker = Speaker(replies, words=words, profile=FAMILIES["think"])
    reply = speaker.model.classify("A text", ["yes", "no"])
    assert (reply.reasoning, reply.parsed, reply.raw) == ("Let me see.", "no", thought + "no")
    plain = classify({"no": 0.8, "yes": 0.2}, ["yes", "no"])
    assert reply.probabilities == pytest.approx(plain.probabilities)


def test_a_thought_that_never_closes_gives_no_label():
    speaker = Speaker("<think>" + "On and so forth. " * 9, profile=FAMILIES["think"])
    cut = speaker.model.classify("A text", ["yes", "no"], max_tokens=40)
    assert (cut.valid, cut.interventions) == (True, ["thinking_closed"])
    reply = speaker.model.classify("A text", ["yes", "no"], max_tokens=40, close_thinking=False)
    assert ("never closed" in reply.error, reply.probabilities) == (True, {})


def test_with_multiple_each_label_has_its_own_probability():
    def replies(prompt):
        share = {"red": 0.9, "green": 0.8, "blue": 0.1}[re.search(r'label "(\w+)"', prompt)[1]]
        return {"Yes": share, "No": 1 - share}

    examples = [("A field", ["green"]), ("A void", [])]
    reply = classify(replies, ["red", "blue", "green"], multiple=True, examples=examples)
    assert reply.parsed == json.loads(reply.content) == ["red", "green"]
    assert reply.probabilities["red"] > reply.probabilities["green"] > 0.5
    assert reply.probabilities["blue"] < 0.5


EXAMPLES = [
    (f"{start} {thing}", label)
    for label, start in {"buy": "please order some", "play": "turn up the"}.items()
    for thing in ("jazz", "apples", "rock", "soap", "blues", "tea")
]


def test_examples_decide_where_the_model_is_torn():
    torn, labels = {"buy": 0.4, "play": 0.6}, ["buy", "play"]
    assert classify(torn, labels, "please order some milk").parsed == "play"
    assert classify(torn, labels, "please order some milk", examples=EXAMPLES).parsed == "buy"


def test_examples_whose_words_predict_nothing_have_no_vote():
    noise = [(f"{a} {b}", "buy" if (a < "c") == (b < "z") else "play") for a in "ad" for b in "yz"]
    reply = classify({"buy": 0.4, "play": 0.6}, ["buy", "play"], "a y y", examples=noise)
    assert reply.probabilities["play"] == pytest.approx(0.6)


def test_among_many_labels_shared_words_offset_a_favourite():
    torn, labels = {"lost_card": 0.7, "exchange_rate": 0.3}, ["lost_card", "exchange_rate"]
    text = "What is the exchange rate?"
    assert classify(torn, labels, text).parsed == "lost_card"
    assert classify(torn, [*labels, *"abcdefgh"], text).parsed == "exchange_rate"


def test_an_example_has_no_say_about_its_own_text():
    torn, labels, text = {"buy": 0.5, "play": 0.5}, ["buy", "play"], "some more please"
    found = []
    for label in labels:
        speaker = Speaker(torn)
        examples = [*EXAMPLES, ("Some  more please", label)]
        found.append(speaker.model.classify(text, labels, examples=examples).probabilities)
        assert "Some  more" not in speaker.prompts[0]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        ("yes", {}, FormatError, "must be a list"),
        ([], {}, FormatError, "from 1 to"),
        (["a", ""], {}, FormatError, "one line with some text"),
        (["a", None], {}, FormatError, "a string or an integer"),
        (["1", 1], {}, FormatError, "read the same"),
        ({"a": 3}, {}, FormatError, "description of the label 'a'"),
        (["a"], {"examples": [("t", "a"), ("t", "b")]}, OptionError, r"examples\[1\] is 'b'"),
        (["a"], {"examples": [("t", ["a"])]}, OptionError, "not one of the labels"),
        (["a"], {"examples": ("t", "a")}, OptionError, r"examples\[0\] must be a \(text, answer"),
        (["a"], {"examples": {"t": "a"}}, OptionError, "list of"),
        (["a"], {"examples": [("\ud800", "a")]}, OptionError, "surrogate"),
        (["a"], {"instruction": 3}, OptionError, "instruction must be"),
        (["a"], {"multiple": "no"}, OptionError, "True or False"),
        (["a"], {"retries": -1}, OptionError, "retries must be"),
        (["a"], {"raw": True}, OptionError, "does not take raw"),
        (["ab"], {"prefill": "a"}, OptionError, "must not begin the answer"),
        (["a"], {"max_token": 3}, OptionError, "did you mean max_tokens"),
        (["a"], {"text": None}, OptionError, "must be a string"),
    ],
)
def test_bad_input_is_refused_by_name(labels, options, error, message):
    with pytest.raises(error, match=message):
        classify("a", labels, **options)


def test_labels_that_overflow_the_context_are_refused_and_not_hidden():
    with pytest.raises(BudgetError):
        Speaker("a", context=300).model.classify("A text", [f"label_{n}" for n in range(100)])
