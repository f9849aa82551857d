"""`llamacpp.logits_processor` against each of llama-cpp-python's habits, on the real runtime."""

import gc
import weakref

import numpy as np
import pytest
from llama_cpp import Llama, LlamaGrammar, LogitsProcessorList
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from constrained import BudgetError, GenerationError, ModelError, OptionError, Regex
from constrained.llamacpp import logits_processor, vocabulary_of
from constrained.runtimes.llamacpp import requests as llama_requests

from .examples import ADA, CLOCK, PARSED_ADA, Person, user
from .ggufs import ONE_THREAD, variant
from .steering import Script, Watcher
from .templates import OPENED, RENAMES

PROMPT = "<|im_start|>assistant\n<think>\n"
WRITTEN = f"hm, {{no}}\n</think>\n\n{ADA}"


def open_llama(**options):
    path = variant(tiny=True, rename=RENAMES, template=OPENED)
    return Llama(str(path), verbose=False, **ONE_THREAD, **options)


@pytest.fixture(scope="module")
def llm():
    return open_llama()


@pytest.fixture
def script(llm):
    return Script(vocabulary_of(llm), WRITTEN)


def complete(llm, processors, prompt=PROMPT, **options):
    options = {"max_tokens": 64, "temperature": 0, **options}
    return llm.create_completion(prompt, logits_processor=processors, **options)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("chat", [False, True])
def test_every_entry_point_defers_alike(llm, script, chat, stream):
    processor = logits_processor(llm, Person)
    call = llm.create_chat_completion if chat else llm.create_completion
    result = call(
        user("Who?") if chat else PROMPT,
        logits_processor=[script, processor],
        max_tokens=64,
        stream=stream,
    )
    list(result)
    reply = processor.reply()
    assert processor.profile.name == "think"
    assert (reply.reasoning.strip(), reply.parsed) == ("hm, {no}", PARSED_ADA)
    assert (reply.finish_reason, reply.interventions) == ("stop", [])


@pytest.mark.parametrize("wrap", [lambda p: p, lambda p: [p], lambda p: LogitsProcessorList([p])])
def test_it_runs_bare_or_in_a_list(llm, wrap):
    processor = logits_processor(llm, Person, max_tokens=40)
    result = complete(llm, wrap(processor), max_tokens=40)
    reply = processor.reply()
    assert isinstance(reply.parsed, Person)
    assert result["choices"][0]["text"].endswith(reply.content)
    assert reply.usage.prompt_tokens == result["usage"]["prompt_tokens"]
    assert reply.usage.completion_tokens == result["usage"]["completion_tokens"] + 1 <= 40


def test_it_serves_the_next_request_even_if_that_extends_the_last(llm, script):
    processor = logits_processor(llm, Person)
    prompts = [
        PROMPT,
        PROMPT,
        f"{PROMPT}{WRITTEN}<|im_end|>{PROMPT}",
        f"{PROMPT}<think>",
        "<think>",
    ]
    for prompt in prompts:
        result = complete(llm, [script, processor], prompt)
        assert processor.reply().parsed == PARSED_ADA
        assert processor.reply().usage.prompt_tokens == result["usage"]["prompt_tokens"]


def test_a_reply_outlives_other_requests(llm, script):
    first, second = logits_processor(llm, Person), logits_processor(llm, "json", max_tokens=20)
    complete(llm, [script, first])
    complete(llm, second, "Something else entirely <think>")
    complete(llm, None, "And a third", max_tokens=3)
    assert first.reply().parsed == PARSED_ADA
    assert second.reply().valid


@pytest.mark.parametrize("cut", [1, 2, 9, 20])
def test_the_last_token_is_known_when_the_host_s_cap_cuts(llm, script, cut):
    processor = logits_processor(llm, Person)
    watcher = Watcher()
    complete(llm, [script, watcher, processor])
    written = watcher.histories[-1][len(watcher.histories[0]) :]

    complete(llm, [script, processor], max_tokens=cut)

    reply = processor.reply()
    assert reply.raw.encode() == vocabulary_of(llm).decode(written[:cut])
    assert (reply.usage.completion_tokens, reply.finish_reason) == (cut, "length")
    assert not reply.valid


def test_an_answer_that_the_last_token_completes_is_valid(llm, script):
    processor = logits_processor(llm, Person)
    tokens = complete(llm, [script, processor])["usage"]["completion_tokens"]
    complete(llm, [script, processor], max_tokens=tokens)
    assert processor.reply().parsed == PARSED_ADA


def test_the_host_s_stop_string_is_not_taken_for_an_end_token(llm):
    processor = logits_processor(llm, Regex(r"\d+(-\d+)?"), profile="none")
    complete(llm, [Script(vocabulary_of(llm), "12-3"), processor], stop="-")
    assert (processor.reply().content, processor.reply().valid) == ("12-", False)


@pytest.mark.parametrize("wrap", [lambda p: p, lambda p: [p]], ids=["bare", "listed"])
@pytest.mark.parametrize("chat", [False, True])
def test_logit_bias_is_reported_and_no_earlier_reply_returned(llm, wrap, chat):
    processor = logits_processor(llm, Person, max_tokens=32)
    complete(llm, processor)
    call = llm.create_chat_completion if chat else llm
    call(
        user("Hi") if chat else "Hi",
        logits_processor=wrap(processor),
        logit_bias={9: 1},
        max_tokens=2,
    )
    with pytest.raises(GenerationError, match=r"never ran.*logit_bias"):
        processor.reply()
    complete(llm, processor)
    assert processor.reply().valid


@pytest.mark.parametrize(
    "second",
    [
        {"response_format": {"type": "json_object"}},
        {"grammar": LlamaGrammar.from_string('root ::= "b"')},
        {"tools": [CLOCK], "tool_choice": {"type": "function", "function": {"name": "clock"}}},
    ],
    ids=lambda second: list(second)[-1],
)
def test_a_second_grammar_is_refused_before_it_aborts_the_process(llm, second):
    processor = logits_processor(llm, Regex("a"), profile="none")
    with pytest.raises(OptionError, match="leave out grammar"):
        llm.create_chat_completion(user("Who?"), logits_processor=processor, **second)
    complete(llm, processor)
    assert processor.reply().parsed == "a"


def test_a_request_that_never_starts_has_no_reply(llm):
    processor = logits_processor(llm, Person, max_tokens=32)
    with pytest.raises(GenerationError, match="never ran"):
        processor.reply()
    complete(llm, processor)
    with pytest.raises(ValueError, match="exceed context"):
        complete(llm, processor, "word " * 600)
    with pytest.raises(GenerationError, match="never ran"):
        processor.reply()


def test_a_fault_ends_generation_and_is_raised_by_reply(llm):
    def override(input_ids, scores):
        if len(input_ids) == 1:
            scores[llm.tokenize(b"Sure")[0]] = 1e4
        return scores

    processor = logits_processor(llm, Person, profile="none")
    watcher = Watcher()
    complete(llm, [watcher, processor, override], "Hi")
    assert len(watcher.histories) == 2
    with pytest.raises(GenerationError):
        processor.reply()


def test_ctrl_c_is_not_swallowed(llm, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    processor = logits_processor(llm, Person)
    monkeypatch.setattr(llama_requests.HostCall, "advance", interrupt)
    assert complete(llm, processor)["usage"]["completion_tokens"] == 1
    with pytest.raises(KeyboardInterrupt):
        processor.reply()


def test_the_mask_outranks_an_earlier_processor_that_bans_everything(llm):
    processor = logits_processor(llm, Person, max_tokens=32)
    complete(llm, [lambda _, scores: scores - np.inf, processor], temperature=1)
    assert processor.reply().valid


@pytest.mark.parametrize("end", [b"<|endoftext|>", b"<|im_end|>", b"<reponame>"])
def test_every_end_token_waits_for_the_answer(llm, end):
    def wants_to_end(input_ids, scores):
        scores[llm.tokenize(end, special=True)] = 1e4
        return scores

    processor = logits_processor(llm, Person, max_tokens=32)
    complete(llm, [wants_to_end, processor])
    assert processor.reply().valid
    assert "thinking_closed" in processor.reply().interventions


def test_tokens_over_32_bytes_are_kept(llm):
    vocabulary = vocabulary_of(llm)
    rule = max((token for token in vocabulary.tokens if set(token) == {ord("-")}), key=len).decode()
    processor = logits_processor(llm, {"type": "string"}, profile="none")
    result = complete(llm, [Script(vocabulary, f'"a{rule}b"'), processor])
    assert len(rule) > 32
    assert rule not in result["choices"][0]["text"]
    assert processor.reply().parsed == f"a{rule}b"


def test_the_end_of_the_context_is_a_cap(llm):
    processor = logits_processor(llm, Person, max_tokens=512)
    complete(llm, processor, "word " * 470 + PROMPT, max_tokens=512)
    assert processor.reply().valid
    complete(llm, processor, "word " * 503 + PROMPT)
    with pytest.raises(BudgetError, match="context"):
        processor.reply()


def test_a_later_sample_is_left_alone(llm):
    processor = logits_processor(llm, Regex("a{40}"), profile="none")
    complete(llm, processor, max_tokens=2)
    before = processor.reply()
    llm.reset()
    llm.eval(llm.tokenize(b"Something else, and longer than the request was"))
    row = np.ctypeslib.as_array(llm._ctx.get_logits_ith(-1), (llm.n_vocab(),))
    assert llm.sample() == row.argmax()
    assert processor.reply() == before


def test_a_loop_over_sample_is_one_request():
    llm = open_llama()
    processor = logits_processor(llm, Person)
    processors = [Script(vocabulary_of(llm), WRITTEN), processor]
    llm.eval(llm.tokenize(PROMPT.encode(), special=True))
    while (token := llm.sample(logits_processor=processors)) not in vocabulary_of(llm).eos_ids:
        llm.eval([token])
    assert processor.reply().parsed == PARSED_ADA


def test_drafted_tokens_are_not_taken_for_history(llm):
    drafting = open_llama(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4), logits_all=True)
    prompt = f'ab ab ab {{"name": "ab", "age": 1}} </think> {{"name": 5}} {PROMPT}'
    replies, watcher = [], Watcher()
    for host in (llm, drafting, drafting):
        processor = logits_processor(host, Person, max_tokens=48, think_budget=6)
        watcher.histories.clear()
        complete(host, [watcher, processor], prompt)
        replies.append(processor.reply())
    first = len(watcher.histories[0])
    assert any(len(ids) > first + at for at, ids in enumerate(watcher.histories))
    assert replies[0].valid
    assert replies[1:] == [replies[0]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("draft", [None, LlamaPromptLookupDecoding()], ids=["plain", "drafting"])
def test_it_works_without_the_host_s_private_attributes(monkeypatch, draft):
    monkeypatch.setattr(llama_requests, "_accepted_tokens", lambda llm: None)
    monkeypatch.setattr("constrained.llamacpp.announce_requests", lambda *_: None)
    llm = open_llama(draft_model=draft)
    processor = logits_processor(llm, Person, max_tokens=32)
    for prompt in (PROMPT, PROMPT, f"{ADA} {PROMPT}"):
        result = complete(llm, processor, prompt)
        assert result["choices"][0]["text"].endswith(processor.reply().content)
        assert processor.reply().valid
    complete(llm, processor, logit_bias={9: 1}, max_tokens=1)
    with pytest.raises(GenerationError, match="never ran"):
        processor.reply()


@pytest.mark.slow
def test_the_model_is_freed_with_its_last_reference():
    llm = open_llama()
    processor = logits_processor(llm, Person, max_tokens=32)
    complete(llm, processor)
    reference = weakref.ref(llm)
    del llm, processor
    gc.collect()
    assert reference() is None


def test_the_vocabulary_is_read_once_and_needs_no_weights(llm):
    vocabulary = vocabulary_of(open_llama(vocab_only=True))
    assert vocabulary_of(llm) is vocabulary_of(llm)
    assert vocabulary.tokens == vocabulary_of(llm).tokens
    assert vocabulary.ids_of(b"<|message|>")[0] in vocabulary.special_ids
    with pytest.raises(OptionError, match=r"expected a llama_cpp\.Llama"):
        logits_processor("model.gguf", Person)


def test_a_closed_model_is_refused():
    llm = open_llama()
    llm.close()
    with pytest.raises(ModelError, match="closed"):
        logits_processor(llm, Person)


def test_the_host_may_pass_its_cap_to_finish_a_character(llm):
    processor = logits_processor(llm, None, profile="none", max_tokens=2)
    watcher = Watcher()
    complete(llm, [Script(vocabulary_of(llm), "a𓀀"), watcher, processor], "Hi", max_tokens=2)
    reply = processor.reply()
    assert len(watcher.histories) > 2
    assert (reply.finish_reason, reply.usage.completion_tokens) == ("length", 2)


def test_alone_or_beside_another_processor_the_reply_is_the_same(llm):
    processor, watcher = logits_processor(llm, Person, max_tokens=40), Watcher()
    complete(llm, processor, temperature=1, seed=5)
    alone = processor.reply()
    complete(llm, [watcher, processor], temperature=1, seed=5)
    assert processor.reply() == alone
    assert len(watcher.histories) == alone.usage.completion_tokens
