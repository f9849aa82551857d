"""Values that SmolLM2-135M writes illegally by a wide margin, with nothing steering it."""

import pytest

import constrained
from tests.engine.support import record
from tests.runtimes.ggufs import ONE_THREAD

from .test_answers import DATE, QUOTE, STRING

pytestmark = pytest.mark.weights


@pytest.fixture(scope="module")
def ask():
    def ask(prompt, field, schema, **options):
        reply = model.generate(prompt, record(**{field: schema}), max_tokens=64, **options)
        return reply.parsed[field]

    with constrained.load(context=512, **ONE_THREAD) as model:
        yield ask


@pytest.mark.parametrize(
    "sentence", ['I renamed "total" to "sum" today.', 'The sign said "no entry" in red.']
)
def test_quotation_marks_are_escaped(ask, sentence):
    assert ask(f"Copy this sentence exactly: {sentence}", "sentence", STRING) == sentence


@pytest.mark.parametrize(
    ("written", "meanings"),
    [("03/04/2025", {"2025-03-04", "2025-04-03"}), ("28.12.2018", {"2018-12-28"})],
)
def test_a_date_is_one_that_the_text_can_mean(ask, written, meanings):
    assert ask(f"Extract the due date. Payment is due on {written}.", "due", DATE) in meanings


def test_a_quote_is_the_whole_date(ask):
    text = "Book it for Friday December 28th, 2018."
    assert "December 28th, 2018" in ask(f"Extract the date. {text}", "date", QUOTE, source=text)
