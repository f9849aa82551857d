"""A terminator stays out of the answer, also where the format could hold it."""

import numpy as np
import pytest

from constrained import Processor, Regex

from .support import ids_of, toy, write

VOCABULARY = toy("</", "response", ".</", "Paris")
OPTIONS = {"profile": "granite-3.3", "prompt": "<response>"}
# They accept all of the terminator, a part of it, and all of it without being complete after it.
PATTERNS = [r"\S+", r"[^>]+", r"\S{1,9}", r"\S+\.", r"[\s\S]*"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_answer_and_its_stream_end_before_the_terminator(pattern):
    processor = Processor(VOCABULARY, Regex(pattern), **OPTIONS)
    ids, streamed = [*ids_of(VOCABULARY, "Paris.</response>"), 0], ""
    for end, token in enumerate(ids):
        assert token in processor.mask(ids[:end])
        streamed += "".join(event.text for event in processor.drain())
    unseen = processor.reply()
    reply = processor.reply(ids)
    streamed += "".join(event.text for event in processor.drain(final=True))
    assert (reply.parsed, unseen.parsed, streamed) == ("Paris.", "Paris.", "Paris.")
    assert (reply.raw, reply.finish_reason) == ("Paris.</response>", "stop")


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [(r"\S+", "a</response>b"), (r"\S+", "a<"), (r"\w+</response>", "a</response>")],
)
def test_text_that_only_looks_like_a_terminator_stays(pattern, answer):
    assert write(VOCABULARY, Regex(pattern), answer, **OPTIONS).parsed == answer


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("cap", range(3, 8))
def test_a_terminator_that_the_cap_cuts_short_is_dropped_too(pattern, cap):
    reply = write(VOCABULARY, Regex(pattern), "Paris.</response>", max_tokens=cap, **OPTIONS)
    assert reply.parsed == "Paris."


def test_a_stream_holds_back_only_what_may_be_a_stop_string():
    stop = "a" * 999 + "b"
    processor = Processor(VOCABULARY, None, stop=[stop, "xy"])
    ids, sizes = np.array(ids_of(VOCABULARY, "a" * 1100 + "x" + stop)), [0]
    for end in range(len(ids) + 1):
        processor.observe(ids[:end])
        sizes.append(sizes[-1] + sum(len(event.text) for event in processor.drain()))
    assert (sizes[1000], sizes[1101], sizes[1102], sizes[-1]) == (0, 101, 1100, 1101)
    assert processor.reply().content == "a" * 1100 + "x"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_model_that_keeps_starting_terminators_still_ends_valid_and_streams_it(pattern):
    liked = [VOCABULARY.tokens.index(it) for it in (b"<", b"</", b"response", b">", b".</", b".")]
    for seed in range(25):
        random, ids, streamed = np.random.default_rng(seed), [], ""
        options = {"max_tokens": 4 + seed % 9, "confidence": True, **OPTIONS}
        processor = Processor(VOCABULARY, Regex(pattern), **options)
        while not processor.finished:
            scores = random.normal(size=len(VOCABULARY))
            scores[[0, *liked]] += 4
            ids.append(int(processor(ids, scores).argmax()))
            processor.observe(ids)
            streamed += "".join(event.text for event in processor.drain(processor.finished))
        assert processor.reply().parsed == streamed, VOCABULARY.decode(ids)
