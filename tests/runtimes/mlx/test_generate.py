"""`generate` and `stream_generate`, through mlx-lm's real loops."""

import json

import pytest

pytest.importorskip("mlx_lm")

import mlx.core as mx
import mlx_lm
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.sample_utils import make_sampler

from constrained import Choice
from constrained.errors import BudgetError, OptionError
from constrained.mlx import generate, stream_generate

from .models import text_model
from .steering import ANSWER, END, PROMPT, SCHEMA, Watched, favour, script

pytestmark = pytest.mark.slow

MODES = pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"]


@pytest.fixture(params=["no draft", "always right", "always wrong"])
def drafting(request, thinker, stranger):
    if request.param == "no draft":
        return {}
    draft = thinker[0] if request.param == "always right" else stranger
    return {"draft_model": draft, "num_draft_tokens": 3}


@MODES
def test_the_thought_is_free_and_the_answer_bound(thinker, drafting, mode):
    steer = script(thinker[1], "hm, not JSON</think>", ANSWER)
    options = {"mode": mode, "logits_processors": [steer], **drafting}
    *events, done = stream_generate(*thinker, PROMPT, SCHEMA, **options)
    reply = done.reply
    assert (reply.reasoning, reply.parsed) == ("hm, not JSON", json.loads(ANSWER))
    assert (done.kind, reply.finish_reason, reply.interventions) == ("done", "stop", [])
    for kind in ("reasoning", "content"):
        assert "".join(e.text for e in events if e.kind == kind) == getattr(reply, kind)
    assert reply.usage.prompt_tokens == len(thinker[1].encode(PROMPT))
    assert reply.usage.completion_tokens == len(thinker[1].encode(reply.raw)) + 1


@MODES
@pytest.mark.parametrize("max_tokens", [24, 25, 26])
def test_a_draft_changes_nothing(thinker, stranger, mode, max_tokens):
    options = {"max_tokens": max_tokens, "mode": mode}
    plain = generate(*thinker, PROMPT, SCHEMA, **options)
    assert plain.valid
    assert "thinking_closed" in plain.interventions
    assert plain.usage.completion_tokens <= max_tokens
    for draft in (thinker[0], stranger):
        assert generate(*thinker, PROMPT, SCHEMA, draft_model=draft, **options) == plain


@MODES
@pytest.mark.parametrize("thought", ["a b", "a b c", "a b c d"])
def test_an_end_token_in_the_thought_closes_it(thinker, drafting, mode, thought):
    steer = script(thinker[1], thought, END)
    options = {"mode": mode, "logits_processors": [steer], "max_tokens": 90, **drafting}
    reply = generate(*thinker, PROMPT, Choice(["yes"]), **options)
    assert (reply.reasoning.strip(), reply.parsed) == (thought, "yes")
    assert reply.interventions == ["thinking_closed"]


@MODES
def test_only_the_target_can_close_the_thought(thinker, mode):
    model, tokenizer = thinker

    class Quitter(Watched):
        def __call__(self, inputs, **options):
            return favour(self.model(inputs, **options), END)

    options = {"max_tokens": 60, "think_budget": 12, "mode": mode}
    plain = generate(*thinker, PROMPT, SCHEMA, **options)
    assert generate(*thinker, PROMPT, SCHEMA, draft_model=Quitter(model), **options) == plain
    quitter = Quitter(model)
    plain = generate(quitter, tokenizer, PROMPT, SCHEMA, **options)
    assert plain.reasoning == ""
    assert generate(quitter, tokenizer, PROMPT, SCHEMA, draft_model=model, **options) == plain


def test_two_pass_puts_its_own_header_on_the_same_cache(tmp_path):
    model, tokenizer = mlx_lm.load(str(text_model(tmp_path, markers=HARMONY)))
    thought, prompt = "<|channel|>analysis<|message|>hm<|end|>", "Hi<|end|><|start|>assistant"
    replies = {}
    for mode in ("single-pass", "two-pass"):
        steer = script(tokenizer, thought, "<|start|>assistant<|channel|>final json<|message|>")
        watched, cache = Watched(model), make_prompt_cache(model)
        options = {"profile": "harmony", "logits_processors": [steer], "prompt_cache": cache}
        reply = generate(watched, tokenizer, prompt, Choice(["yes"]), mode=mode, **options)
        total = reply.usage.prompt_tokens + reply.usage.completion_tokens
        assert sum(watched.passes) == cache[0].offset == total
        replies[mode] = reply.raw
    assert "final json<|message|>" in replies["single-pass"]
    assert replies["two-pass"].startswith(f"{thought}<|start|>assistant<|channel|>final<|message|>")


def test_a_prompt_cache_gives_the_same_reply(thinker):
    model, tokenizer = thinker
    ids, cache = tokenizer.encode(PROMPT), make_prompt_cache(model)
    model(mx.array([ids[:6]]), cache=cache)
    cold = generate(*thinker, mx.array(ids), SCHEMA, max_tokens=40)
    assert generate(*thinker, ids[6:], SCHEMA, max_tokens=40, prompt_cache=cache).raw == cold.raw


def test_stop_strings_sleep_in_the_thought(thinker, drafting):
    steer = script(thinker[1], "one. two.</think>three. four. five. six.")
    reply = generate(*thinker, PROMPT, stop=".", logits_processors=[steer], **drafting)
    assert (reply.reasoning, reply.content, reply.finish_reason) == ("one. two.", "three", "stop")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_and_logits_wider_than_the_vocabulary(tmp_path, dtype):
    loaded = mlx_lm.load(str(text_model(tmp_path, dtype=dtype, vocab_size=49216)))
    padding = [lambda _, logits: favour(logits, 49200)]
    options = {"logits_processors": padding, "max_tokens": 24, "profile": "think"}
    assert generate(*loaded, PROMPT, SCHEMA, temperature=0.8, seed=1, **options).valid


@pytest.mark.parametrize("score", [-mx.inf, mx.nan])
@pytest.mark.parametrize("temperature", [0, 0.5])
def test_a_row_with_no_finite_score_still_follows_the_format(thinker, score, temperature):
    ruin = [lambda _, logits: mx.full(logits.shape, score)]
    options = {"temperature": temperature, "seed": 0, "max_tokens": 30}
    assert generate(*thinker, PROMPT, SCHEMA, logits_processors=ruin, **options).valid


def test_a_seed_repeats_and_leaves_the_global_generator_alone(thinker):
    def sampled(seed):
        return generate(*thinker, PROMPT, temperature=1, seed=seed, max_tokens=6).raw

    mx.random.seed(5)
    expected = mx.random.uniform().item()
    mx.random.seed(5)
    assert sampled(1) == sampled(1) != sampled(2)
    assert mx.random.uniform().item() == expected


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"top_p": 0}, {"min_p": 1}])
def test_each_filter_can_leave_only_the_best_token(thinker, narrow):
    greedy = generate(*thinker, PROMPT, max_tokens=5)
    assert generate(*thinker, PROMPT, max_tokens=5, temperature=2, **narrow) == greedy


def test_the_hosts_own_options_pass_through(thinker, capsys):
    progress = []
    reply = generate(
        *thinker,
        PROMPT,
        SCHEMA,
        max_tokens=30,
        sampler=make_sampler(temp=0.7),
        prefill_step_size=4,
        prompt_progress_callback=lambda done, _: progress.append(done),
        verbose=True,
    )
    assert progress[:3] == [0, 4, 8]
    assert capsys.readouterr().out.endswith(f"{reply.content}\n")


def test_the_context_is_the_cap_when_none_is_given(tmp_path):
    loaded = mlx_lm.load(str(text_model(tmp_path, max_position_embeddings=50)))
    reply = generate(*loaded, PROMPT, SCHEMA, profile="think")
    assert reply.valid
    assert reply.usage.prompt_tokens + reply.usage.completion_tokens <= 50


def test_closing_a_stream_stops_the_model(thinker):
    watched, before = Watched(thinker[0]), mx.default_stream(mx.default_device())
    events = stream_generate(watched, thinker[1], PROMPT, SCHEMA)
    assert next(events).kind == "reasoning"
    events.close()
    assert len(watched.passes) <= 4
    assert mx.default_stream(mx.default_device()) == before


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        (PROMPT, {"mode": "twopass"}, OptionError, "mode must be"),
        (PROMPT, {"max_token": 5}, OptionError, "did you mean max_tokens"),
        (PROMPT, {"temp": 1}, OptionError, "did you mean temperature"),
        (PROMPT, {"temperature": -1}, OptionError, "temperature"),
        (PROMPT, {"sampler": make_sampler(), "seed": 1}, OptionError, "seed would do nothing"),
        (PROMPT, {"max_tokens": 3}, BudgetError, "max_tokens"),
        (PROMPT, {"draft_model": "a/name"}, OptionError, "draft_model must be a model from"),
        ("", {}, OptionError, "empty"),
        ([5, 10**7], {}, OptionError, "the id 10000000"),
        ([-100], {}, OptionError, "the id -100"),
        pytest.param("\ud83d", {}, OptionError, "surrogate", id="surrogate"),
        ([{"role": "user", "content": "Hi"}], {}, OptionError, "apply_chat_template"),
    ],
)
def test_a_bad_request_is_refused_at_the_call(thinker, prompt, options, error, message):
    with pytest.raises(error, match=message):
        stream_generate(*thinker, prompt, SCHEMA, **options)


@pytest.mark.parametrize("processor", [lambda *_: None, lambda _, logits: logits[:, :5]])
def test_a_processor_that_returns_no_logits_is_named(thinker, processor):
    with pytest.raises(OptionError, match="must return an MLX array"):
        generate(*thinker, PROMPT, SCHEMA, logits_processors=[processor])
