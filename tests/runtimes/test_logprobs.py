"""The keyword `logprobs`, on each runtime and on scripted scores."""

import numpy as np
import pytest

from constrained import OptionError, Regex

from .scripted import Scripted
from .templates import OPENED, THINK


def spelled(tokens):
    return b"".join(token.data for token in tokens).decode()


def test_they_are_the_scores_before_the_mask_and_the_penalties(tiny):
    rows = []

    def keep(history, scores):
        rows.append(np.array(scores.tolist()).ravel())
        return scores

    options = {"logits_processors": [keep], "frequency_penalty": 2}
    reply = tiny().generate("Hi", Regex("<[ab]{6}>"), logprobs=3, **options)
    assert spelled(reply.logprobs) == reply.content
    for token, row in zip(reply.logprobs, rows, strict=False):
        expected = row - np.logaddexp.reduce(row)
        assert token.logprob == pytest.approx(expected[token.id], abs=1e-3)
        best = np.sort(expected)[::-1][:3]
        assert [other.logprob for other in token.top] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
@pytest.mark.parametrize(
    ("template", "text", "request_", "content"),
    [
        (OPENED, 'Hm.</think>\n\n{"a": "é"}', {"format": "json"}, '{"a": "é"}'),
        (THINK, "<think>Hm.</think> a <b", {}, "a <b"),
        (THINK, "a </thin", {}, "a </thin"),
        (THINK, "<thin ice", {}, "<thin ice"),
        (THINK, "one ST two STOP three", {"stop": "STOP"}, "one ST two "),
    ],
)
def test_they_spell_the_answer_alone(template, text, request_, content, mode):
    model = Scripted(template, text).model
    *events, done = model.stream("Hi", logprobs=0, mode=mode, **request_)
    assert spelled(done.reply.logprobs) == done.reply.content == content
    pieces = [event for event in events if event.kind == "content"]
    assert [spelled(piece.logprobs) for piece in pieces] == [piece.text for piece in pieces]


@pytest.mark.parametrize("value", [True, -1, 21, "2"])
def test_a_number_out_of_range_is_refused(value):
    with pytest.raises(OptionError, match="from 0 to 20"):
        Scripted(THINK).model.generate("Hi", logprobs=value)
