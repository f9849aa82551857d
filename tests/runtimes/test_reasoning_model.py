"""SmolLM3, which takes 11 GB to prepare and minutes to run. Set CONSTRAINED_REASONING=1."""

import datetime
import os

import pytest
from pydantic import BaseModel

import constrained

pytestmark = pytest.mark.skipif(
    not os.environ.get("CONSTRAINED_REASONING"), reason="CONSTRAINED_REASONING is not set"
)


@pytest.fixture(scope="module")
def model():
    with constrained.load("demo-reasoning") as model:
        yield model


def test_it_thinks_and_then_answers_rightly(model):
    class Answer(BaseModel):
        pencils: int

    question = "Tom has 3 boxes of 12 pencils and gives away 7. How many are left?"
    reply = model.generate(question, Answer, think=True, max_tokens=150)
    assert ("36" in reply.reasoning, reply.parsed.pencils) == (True, 29)


def test_a_bent_date_is_overruled(model):
    class Invoice(BaseModel):
        due: datetime.date

    request = "Copy the date exactly as it is written: the invoice is due on 03/04/2025."
    reply = model.generate(request, Invoice, think=False, describe=False, max_tokens=32)
    assert reply.overruled == ["/due"], reply.content
