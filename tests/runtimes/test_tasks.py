"""`extract` and `classify` on real runtimes."""

import datetime

import pytest
from pydantic import BaseModel

import constrained

from .ggufs import ONE_THREAD
from .templates import THINK


@pytest.mark.slow
def test_labels_score_the_same_alone_and_in_a_batch(tiny):
    model, texts = tiny(THINK), ["One text", "Another"]
    labels = ["card lost", "card late", "refund"]
    together = model.classify_many(texts, labels, think=False)
    for text, reply in zip(texts, together, strict=True):
        alone = model.classify(text, labels, think=False)
        assert reply.probabilities == pytest.approx(alone.probabilities, abs=0.05)
        assert sum(reply.probabilities.values()) == pytest.approx(1)
    thought = model.classify(texts[0], labels, think=True, think_budget=3)
    assert (thought.parsed in labels, thought.interventions) == (True, ["thinking_closed"])


@pytest.fixture(scope="module")
def model():
    with constrained.load(context=2048, **ONE_THREAD) as model:
        yield model


@pytest.mark.weights
def test_a_trained_model_chooses_a_label_past_the_64th(model):
    labels = [*(f"topic {n}" for n in range(70)), "weather"]
    reply = model.classify("The weather is rainy.", labels, examples=[("It is sunny.", "weather")])
    assert (reply.parsed, len(reply.probabilities)) == ("weather", 71)


@pytest.mark.weights
def test_a_trained_model_says_where_each_value_stands(model):
    class Bill(BaseModel):
        supplier: constrained.Quote
        total: float
        paid_on: datetime.date

    text = "Invoice from Acme Ltd. The total is 12.50 EUR."
    sources = model.extract(text, Bill, max_tokens=80).sources
    assert "Acme" in text[slice(*sources["/supplier"])]
    assert (text[slice(*sources["/total"])], sources["/paid_on"]) == ("12.50", None)
