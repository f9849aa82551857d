"""The axes, through the engine and llama.cpp's real sampler, on a tiny model that is steered."""

import json

import pytest

pytest.importorskip("llama_cpp")

import constrained
from constrained_suite.local import describe_build
from tests.runtimes import ggufs
from tests.runtimes.steering import Script

from .answers import perfect

ANSWER = json.dumps(perfect("finetext"))
THOUGHT = "Twenty codes."
REASONED = f"<think>{THOUGHT}</think>{ANSWER}"


@pytest.fixture
def run(suite, stored, monkeypatch):
    """Runs one case on a model that wants to write one of `texts`, and gives its record."""
    model, projector = ggufs.tiny_vision()
    generate = constrained.Model.generate

    def steered(texts, *options):
        def scripted(self, *arguments, **request):
            script = Script(self.vocabulary, *texts)
            return generate(self, *arguments, logits_processors=[script], **request)

        monkeypatch.setattr(constrained.Model, "generate", scripted)
        target = ["--model", model, "--projector", projector, "--profile", "think", "--threads", 1]
        suite("run", *target, "--cases", "finetext", "--out", "out", *options)
        [record] = stored()
        return record

    return steered


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
@pytest.mark.parametrize("format", ["json", "schema"])
def test_deferred_binding_leaves_the_thought_free(run, mode, format):
    record = run([REASONED], "--mode", mode, "--format", format, "--context", 1024)
    assert (record["verdict"], record["reply"]["reasoning"]) == ("correct", THOUGHT)
    assert record["reply"]["raw"].startswith("<think>")


def test_immediate_binding_allows_no_thought(run):
    record = run([REASONED, '{"codes": []}'], "--binding", "immediate")
    assert (record["json_valid"], record["reply"]["reasoning"]) == (True, "")
    assert record["reply"]["raw"] == '{"codes": []}'


def test_no_binding_only_splits(run):
    record = run([f"<think>{THOUGHT}</think>Sure: {ANSWER}"], "--binding", "none")
    assert (record["verdict"], record["salvage"]) == ("invalid_json", ["embedded"])
    assert (record["reply"]["reasoning"], record["reply"]["interventions"]) == (THOUGHT, [])


@pytest.mark.slow
def test_the_ladder_cures_an_overflow_and_a_closed_answer(run):
    record = run([ANSWER], "--context", 64, "--max-tokens", 32, "--climb", 5)
    assert record["earlier"][0]["overflow"]
    assert record["earlier"][-1]["interventions"] == ["answer_closed"]
    assert (record["verdict"], record["capped"]) == ("correct", False)


@pytest.mark.slow
@pytest.mark.parametrize("budget", ["--max-tokens 80", "--max-tokens 179 --context 180"])
def test_a_thought_cut_by_its_budget_or_the_context_is_capped(run, budget):
    record = run([f"<think>{ANSWER}", '{"codes": []}'], *budget.split())
    assert record["reply"]["interventions"] == ["thinking_closed"]
    assert record["capped"]


@pytest.mark.slow
@pytest.mark.parametrize(("start", "stream"), [("<think>", "thinking"), ('{"a": "', "content")])
def test_a_loop_that_the_engine_breaks_is_placed(run, start, stream):
    record = run([start + "look again, " * 120], "--format", "json", "--max-tokens", 340)
    assert "loop" in record["reply"]["interventions"]
    assert (record["verdict"], record["loop"]["stream"]) == ("loop", stream)


@pytest.mark.parametrize(
    ("model", "said"),
    [(lambda: "missing.gguf", "missing.gguf"), (lambda: ggufs.tiny_vision()[0], "projector")],
)
def test_a_model_that_cannot_be_used(suite, model, said):
    run = suite("run", "--model", model(), "--quick")
    assert run.status == 1
    assert run.err.splitlines()[-1].startswith("Error: ")
    assert said in run.err.splitlines()[-1]


def test_replaced_weights_change_the_build(tmp_path):
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(b"one")
    before = describe_build(weights), describe_build(tmp_path)
    assert before == (describe_build(weights), describe_build(tmp_path))
    weights.write_bytes(b"other")
    assert not set(before) & {describe_build(weights), describe_build(tmp_path)}
