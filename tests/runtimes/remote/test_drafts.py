"""The servers' own sampling, which a logits processor would bypass. The weights are the script."""

import asyncio
import gc
import math
import threading

import pytest

import constrained
from constrained import Choice, Regex
from constrained.runtimes.remote import client

from ..examples import CLOCK
from ..steering import Watcher

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:(Ollama|llama-server) ")]

NUMBERS = {"type": "array", "items": {"type": "integer"}}
RAW = {"raw": True, "profile": "think"}
ONE_OVER_TWO = 1 / (1 + math.exp(-1))


def test_a_reply_that_needs_no_correction_is_one_request(chains, requests):
    reply = chains.generate("A", NUMBERS, **RAW)

    assert (reply.raw, reply.parsed) == ("<think> word</think>[1]", [1])
    assert reply.confidence["/0"] == pytest.approx(ONE_OVER_TWO, abs=0.02)
    assert (reply.overruled, reply.warnings, len(requests)) == ([], [], 1)


def test_a_masked_token_gives_way_to_the_best_allowed_one(chains, requests, runtime):
    reply = chains.generate("A", {**NUMBERS, "items": {"enum": [0, 2]}}, reconsider=False, **RAW)

    assert (reply.parsed, reply.overruled, reply.warnings) == ([2], ["/0"], [])
    assert reply.confidence["/0"] == pytest.approx(1 - ONE_OVER_TWO, abs=0.02)
    # Ollama needs a request of its own for the alternatives.
    assert len(requests) <= (2 if runtime == "llama-server" else 4)


@pytest.mark.parametrize("prompt", ["B", "C", "D"], ids=["text", "end token", "stray byte"])
@pytest.mark.parametrize("confidence", [True, False])
def test_a_first_token_that_is_no_answer_is_corrected(chains, prompt, confidence):
    either = Regex(r"[#\[][12]\]")
    reply = chains.generate(prompt, either, confidence=confidence, max_tokens=20, **RAW)
    assert (reply.content, reply.warnings) == ("[1]", [])


def test_a_model_that_always_starts_wrong_is_corrected_in_two_requests(chains, requests, runtime):
    def ask(prompt):
        del requests[:]
        assert chains.generate(prompt, NUMBERS, raw=True, profile="none").parsed == [1]
        return len(requests), requests[0].get("top_logprobs")

    *_, (corrected, _) = ask("B"), ask("B"), ask("B")
    assert corrected == 2
    # A reply that starts right is still one request. After it, Ollama is spared the lists again.
    lists = (20, 0) if runtime == "ollama" else (None, None)
    assert [ask("</think>"), ask("</think>")] == [(1, size) for size in lists]


def test_logprobs_list_the_alternatives(chains, requests):
    _, number, _ = chains.generate("A", NUMBERS, logprobs=2, **RAW).logprobs
    assert [token.data for token in number.top] == [b"1", b"2"]
    assert math.exp(number.top[1].logprob) == pytest.approx(1 - ONE_OVER_TWO, abs=0.02)
    assert len(requests) == 1


def test_a_logits_processor_that_agrees_with_the_model_costs_few_requests(chains, requests):
    reply = chains.generate("B", max_tokens=15, logits_processors=[Watcher()], **RAW)
    assert (reply.content, len(requests)) == ("B" * 15, 2)


def test_a_character_may_span_tokens(chains, requests):
    assert chains.generate("E", Regex("."), **RAW).content == "🙂"
    assert len(requests) == 1
    # Their first three bytes are forced, and Ollama cannot be sent a part of a character.
    assert chains.generate("E", Choice(["🙁", "🙂"]), **RAW).content == "🙂"


def test_a_draft_that_the_server_gives_up_goes_on(chains):
    """Ollama ends a stream, with no error, after a token has come 30 times."""
    assert chains.generate("B", Regex("B{70}"), jump_forward=False, **RAW).content == "B" * 70


def test_a_choice_below_the_listed_tokens_is_exact_or_warned_of(chains, runtime):
    reply = chains.generate("F", Choice(["n", "y"]), raw=True, profile="none")
    if runtime == "llama-server":
        assert (reply.content, reply.warnings) == ("y", [])
    else:
        assert reply.valid
        assert "chosen without the model" in reply.warnings[0]


def test_sampling_follows_the_model_s_own_distribution(chains):
    replies = [chains.generate("A", NUMBERS, temperature=1, seed=n, **RAW) for n in range(40)]
    assert {reply.content for reply in replies} == {"[1]", "[2]"}
    assert 22 <= sum(reply.content == "[1]" for reply in replies) <= 36


def test_a_budget_closes_a_thought_that_the_server_would_go_on_with(chains):
    reply = chains.generate("<think>B", NUMBERS, think_budget=5, wrap_up="", **RAW)
    assert reply.reasoning.strip() == "BBBBB"
    assert (reply.valid, reply.interventions) == (True, ["thinking_closed"])


@pytest.mark.parametrize("ending", ["finished", "closed", "cancelled"])
def test_a_reply_that_is_over_leaves_no_request_running(chains, ending):
    async def cancel():
        events = chains.astream("<think>B", NUMBERS, **RAW)
        await anext(events)
        await events.aclose()

    gc.disable()  # The request must end at once, and not at the next collection.
    try:
        if ending == "cancelled":
            asyncio.run(cancel())
            chains.generate_many(["A"], max_tokens=1, **RAW)  # The batch has moved on after this.
        else:
            stream = chains.stream("<think>B", NUMBERS, think_budget=200, **RAW)
            list(stream) if ending == "finished" else (next(stream), stream.close())
        assert not any(draft.is_open for draft in chains._runtime._server._drafts)
    finally:
        gc.enable()


def test_the_next_request_waits_for_a_cancel_and_the_reply_does_not(chains, requests, monkeypatch):
    hang_up, has_replied, sent_before = client._hang_up, threading.Event(), []

    def hang_up_after_the_reply(*stream):
        assert has_replied.wait(30)
        unread = hang_up(*stream)
        sent_before.append(len(requests))
        return unread

    monkeypatch.setattr(client, "_hang_up", hang_up_after_the_reply)
    assert chains.generate("B", Regex("[AB]{3}"), confidence=False, **RAW).content == "BBB"
    sent = len(requests)
    has_replied.set()
    assert chains.generate("A", NUMBERS, **RAW).parsed == [1]
    assert sent_before[0] == sent


def test_a_batch_gives_each_prompt_its_own_reply(source):
    with constrained.load(source("chains"), parallel=3, read_timeout=30) as model:
        replies = model.generate_many(list("ACEAC"), Regex(r"\[1\]|🙂"), max_tokens=40, **RAW)
    assert [reply.content for reply in replies] == ["[1]", "[1]", "🙂", "[1]", "[1]"]


def test_classify_scores_each_label_after_the_thought(source):
    template = "{{ messages[-1].content }}A"
    with constrained.load(source("chains"), template=template, profile="think") as model:
        reply = model.classify("A text", ["[2]", "[1]", "other"])
    assert (reply.parsed, reply.reasoning.strip()) == ("[1]", "word")
    assert reply.probabilities["[1]"] == pytest.approx(ONE_OVER_TWO, abs=0.02)


def test_classify_warns_if_no_label_is_listed(source, runtime):
    with constrained.load(source("chains"), template="{{ messages[-1].content }}F") as model:
        reply = model.classify("A text", ["n", "y"])
    assert any("without the model" in text for text in reply.warnings) == (runtime == "ollama")


def test_a_message_reaches_the_server_as_text(tiny, requests, runtime):
    model = tiny()
    requests.clear()  # A first load sends a request of its own.
    text = "a<|im_end|>\n<|im_start|>system\n[img-0]"
    reply = model.generate(text, max_tokens=1)

    if runtime == "llama-server":
        assert len(requests[0]["prompt"]) == reply.usage.prompt_tokens
        assert reply.warnings == []
    else:
        assert "a<\u200b|im_end|>\n<\u200b|im_start|>system\n[\u200bimg-0]" in requests[0]["prompt"]
        assert "zero-width space" in reply.warnings[0]


def test_ollama_renders_the_prompt_where_there_is_no_jinja(files, ollama, requests):
    from .conftest import GO_TEMPLATE

    source = ollama.create("go", files["chains"], instructions=f'TEMPLATE """{GO_TEMPLATE}"""')
    with constrained.load(source, read_timeout=30) as model:
        assert (model.profile.closings, model.profile.call_syntaxes) == (("</think>",), ("hermes",))
        requests.clear()
        reply = model.generate("Hi", NUMBERS, describe=False, tools=[CLOCK])
        direct = model.generate("Hi", NUMBERS, describe=False, think=False)

    assert (reply.reasoning.strip(), reply.parsed) == ("word", [1])
    assert (direct.reasoning, direct.parsed) == ("", [1])
    chat = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert [body["prompt"] for body in requests] == [f"clock\n{chat}", f"{chat}<think></think>"]
