import ast
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import constrained
from constrained import BudgetError, Choice, Grammar, Processor, Regex
from tests.engine.support import BYTES, prefer, write

from .driving import MIXED
from .test_grammar import ARITHMETIC, JSON

FORMATS = {
    "indexed": (Regex(r"[a-z]+@[a-z]+\.org"), re.compile(r"[a-z]+@[a-z]+\.org").fullmatch),
    "large": (Regex(r"[^\n]{1,900}\n!"), re.compile(r"[^\n]{1,900}\n!").fullmatch),
    "choice": (Choice(["no", "not sure", "語"]), {"no", "not sure", "語"}.__contains__),
    "lark": (Grammar(ARITHMETIC), ast.parse),
    "gbnf": (Grammar(JSON), lambda text: isinstance(json.loads(text), dict)),
}


def random_reply(format, cap, seed):
    processor, rng, ids = Processor(MIXED, format, max_tokens=cap), np.random.default_rng(seed), []
    while not MIXED.eos_ids.intersection(ids):
        scores = rng.random(len(MIXED), dtype=np.float32)
        scores[list(MIXED.eos_ids)] = -1
        ids.append(int(processor(ids, scores).argmax()))
    assert len(ids) <= cap
    return processor.reply(ids)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("cap", [9, 16, 48])
def test_a_random_model_answers_within_the_cap(name, cap):
    format, check = FORMATS[name]
    for seed in range(5):
        reply = random_reply(format, cap, seed)
        assert reply.valid
        assert reply.parsed == reply.content
        assert check(reply.content)


@pytest.mark.parametrize("name", FORMATS)
def test_threads_that_share_a_format_get_the_same_replies(name):
    def content(seed):
        return random_reply(FORMATS[name][0], 30, seed).content

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(content, range(100, 108)))
    assert together == [content(seed) for seed in range(100, 108)]


def test_the_format_binds_after_the_thought():
    script = "It is (1+2).</think>\n(1+2)*3"
    reply = write(BYTES, Grammar(ARITHMETIC), script, profile="think", prompt="<think>")
    assert (reply.reasoning, reply.content) == ("It is (1+2).", "(1+2)*3")


@pytest.mark.parametrize(("format", "token"), [(Regex("a+!"), "a"), (Grammar(ARITHMETIC), "(")])
def test_a_loop_is_closed_with_no_cap(format, token):
    reply = prefer(BYTES, format, token)
    assert reply.valid
    assert "loop" in reply.interventions


def test_a_required_repetition_is_no_loop():
    reply = prefer(BYTES, Regex("a{700}"), "a")
    assert (reply.content, list(reply.interventions)) == ("a" * 700, [])


def test_a_cap_that_no_match_fits_is_refused():
    with pytest.raises(BudgetError):
        Processor(BYTES, Regex(r"\d{10}"), max_tokens=10)


@pytest.mark.weights
def test_real_weights():
    pytest.importorskip("llama_cpp")
    with constrained.load(n_threads=1) as model:
        for format, check in FORMATS.values():
            reply = model.generate("Who are you?", format, max_tokens=14, temperature=0)
            assert reply.valid
            assert check(reply.content)
