"""What each local runtime promises on plain, sliding-window and hybrid models.

Scores are compared with those that the model gives from an empty cache. They are compared as
numbers, because the best token of random weights may be a near tie.
"""

import asyncio
import threading
from importlib import import_module
from random import Random

import numpy as np
import pytest

import constrained
from constrained import Regex
from constrained.profiles.templates import Segment
from constrained.runtimes.protocol import Prompt, Sampling

from . import architectures
from .examples import user

pytestmark = pytest.mark.slow

LIBRARIES = {"llamacpp": "llama_cpp", "mlx": "mlx_lm", "transformers": "torch"}
PREAMBLE = " ".join(f"Rule {number} is short." for number in range(40))
DIGITS = Regex(r"\d{6}")


@pytest.fixture(
    scope="module",
    params=[(name, kind) for name in LIBRARIES for kind in ("plain", "windowed", "hybrid")],
    ids="-".join,
)
def loaded(request, tmp_path_factory):
    """The name of a runtime, and a model that it has loaded."""
    name, kind = request.param
    pytest.importorskip(LIBRARIES[name])
    path = architectures.write(name, kind, tmp_path_factory.mktemp(kind))
    with constrained.load(path, runtime=name, context=1024, n_threads=1) as model:
        yield name, model


@pytest.fixture
def model(loaded):
    forget(loaded[1]._runtime)
    return loaded[1]


@pytest.fixture
def runtime(model):
    return model._runtime


@pytest.fixture
def assert_cold(runtime):
    """Asserts that scores are what an empty cache gives, once the test's sessions have ended."""
    claims = []
    yield lambda scores, history: claims.append((scores, list(history)))
    assert claims
    for scores, history in claims:
        forget(runtime)
        expected = start(runtime, "?").scores(history)
        assert np.abs(scores - expected).max() < 0.03 * expected.std()


@pytest.fixture
def evaluated(loaded, monkeypatch):
    """The number of tokens in each pass of a model."""
    counts = []
    if loaded[0] == "llamacpp":
        owner, name, size = import_module("llama_cpp"), "llama_decode", lambda a: a[1].n_tokens
    else:
        module, kind = (
            ("context", "Context") if loaded[0] == "mlx" else ("cache", "TransformersCache")
        )
        owner = getattr(import_module(f"constrained.runtimes.{loaded[0]}.{module}"), kind)
        name, size = "_forward", lambda arguments: len(arguments[1])
    run = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: counts.append(size(a)) or run(*a))
    return counts


def start(runtime, text, **sampling):
    return runtime.start(Prompt([Segment(text, False)]), Sampling(**sampling))


def forget(runtime):
    """Replace what the cache holds with a history that no test shares."""
    start(runtime, "?").scores([9])


def decode(session, tokens):
    """Score each token in turn, as a generation does, and return the history."""
    history = list(session.prompt_ids)
    for token in tokens:
        session.scores(history)
        history.append(token)
    return history


def test_sessions_may_go_back_and_branch_in_any_order(runtime, assert_cold):
    random = Random(0)
    sessions = [start(runtime, PREAMBLE + ending) for ending in ("", "", " And one more.")]
    histories = [list(session.prompt_ids) for session in sessions]
    for _ in range(16):
        at = random.randrange(len(sessions))
        history = random.choice([histories[at], histories[at], *histories])
        kept = max(len(history) - random.choice([0, 0, 1, 2, 9, 50]), 1)
        histories[at] = history[:kept] + random.sample(
            range(100, 999), random.choice([0, 1, 3, 70])
        )
        assert_cold(sessions[at].scores(histories[at]), histories[at])


def test_going_back_does_not_evaluate_the_prompt_again(runtime, evaluated, assert_cold):
    session = start(runtime, PREAMBLE)
    history = decode(session, range(100, 200))
    costs = []
    for token in (7, 8, 9):
        evaluated.clear()
        scores = session.scores([*history[:-12], token])
        costs.append(sum(evaluated))
        assert_cold(scores, [*history[:-12], token])
    assert costs[0] <= 64
    assert costs[1:] == [1, 1]


def test_sessions_of_one_prompt_evaluate_it_once(runtime, evaluated, assert_cold):
    sessions = [start(runtime, PREAMBLE) for _ in range(12)]
    waiting = [(each, [*each.prompt_ids, 100 + at, 7]) for at, each in enumerate(sessions)]
    found = []
    while waiting:
        answers = list(zip(waiting, runtime.evaluate(waiting), strict=True))
        found += [(each.scores(history), history) for (each, history), ready in answers if ready]
        waiting = [query for query, ready in answers if not ready]
    assert sum(evaluated) <= len(sessions[0].prompt_ids) + 6 * len(sessions)
    for scores, history in found[::4]:
        assert_cold(scores, history)


def test_the_same_history_gets_the_same_scores_whatever_was_done_to_them(runtime):
    session = start(runtime, "Hello", logits_processors=[lambda _, scores: scores + 1])
    first = session.scores(session.prompt_ids)
    expected = first.copy()
    first[:] = 0
    assert np.allclose(session.scores(session.prompt_ids), expected, atol=1e-3)


def test_each_turn_of_a_chat_evaluates_only_what_is_new(model, evaluated, assert_cold):
    messages, seen = user(PREAMBLE), []

    def watch(ids, scores):
        seen.append((np.array(scores.tolist()).reshape(-1), ids.reshape(-1).tolist()))
        return scores

    for turn in range(3):
        evaluated.clear()
        reply = model.generate(messages, DIGITS, describe=False, logits_processors=[watch])
        assert reply.valid
        assert not turn or sum(evaluated) < 60 < reply.usage.prompt_tokens / 4
        assert_cold(*seen[-1])
        # A client seldom sends back the very tokens of a reply, which had a thought too.
        messages += [{"role": "assistant", "content": "Done."}, *user("Once more.")]


def test_a_request_works_after_the_batch_has_been_idle(model):
    messages = user(PREAMBLE)
    for _ in range(3):
        reply = asyncio.run(model.agenerate(messages, DIGITS, describe=False))
        assert reply.valid
        for thread in threading.enumerate():
            if thread.name == "constrained-batch":
                thread.join(10)
        messages += [{"role": "assistant", "content": reply.content}, *user("Once more.")]
    assert model.generate(messages, DIGITS, describe=False).valid


@pytest.mark.parametrize("lengths", [(970, 600), (600, 600, 600), (400, 990, 400)])
def test_requests_that_overfill_the_cache_all_finish(runtime, assert_cold, lengths):
    """Each joins while the ones before it are running, and shares 380 tokens with them."""
    random = Random(1)
    shared = random.choices(range(100, 999), k=380)
    coming = [shared + random.choices(range(100, 999), k=n - len(shared)) for n in lengths]
    running, finished = [], []
    for step in range(200):
        if coming and step % 5 == 0:
            history = coming.pop(0)
            running.append((start(runtime, "?"), history, len(history) + 20))
        ready = runtime.evaluate([row[:2] for row in running]) if running else []
        for row, is_ready in zip(list(running), ready, strict=True):
            session, history, end = row
            if is_ready and len(history) < end:
                session.scores(history)
                history.append(100 + step)
            elif is_ready:
                finished.append((session.scores(history), history))
                running.remove(row)
    assert len(finished) == len(lengths)
    for scores, history in finished:
        assert_cold(scores, history)
