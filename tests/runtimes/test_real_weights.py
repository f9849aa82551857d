"""SmolLM2's trained weights through llama.cpp, with nothing steering them."""

from functools import cache

import pytest
from llama_cpp import Llama
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import constrained
from constrained import demo
from constrained.llamacpp import logits_processor
from constrained.profiles.templates import ChatTemplate

from .examples import QUESTION, RESULT, Person, primed
from .ggufs import ONE_THREAD, variant
from .templates import GLIMMER, OPENED, RENAMES, THINK

pytestmark = pytest.mark.weights


@cache
def single_token_markers():
    return variant(rename=RENAMES, template=OPENED)


def load(path=None, **options):
    return constrained.load(path, context=1024, **ONE_THREAD, **options)


def check_free_thought_then_answer(reply):
    assert "513" in reply.reasoning
    assert reply.parsed == {"result": 513}
    assert (reply.finish_reason, reply.interventions) == ("stop", [])


@pytest.mark.parametrize("markers", ["several tokens", "one token"])
@pytest.mark.parametrize(
    ("name", "template"), [("think", THINK), ("glimmer", GLIMMER)], ids=["think", "glimmer"]
)
def test_it_thinks_closes_and_answers_alike_in_both_modes(name, template, markers):
    path = single_token_markers() if markers == "one token" else None
    with load(path, template=template) as model:
        assert model.profile.name == name
        assert (len(model.tokenize("</think><|message|>")) == 2) == (markers == "one token")
        single, double = (
            model.generate(primed(QUESTION), RESULT, mode=mode, max_tokens=256)
            for mode in ("single-pass", "two-pass")
        )
    check_free_thought_then_answer(single)
    assert (double.reasoning, double.content) == (single.reasoning, single.content)


def test_19_x_27_through_chat_and_completion():
    llm = Llama(str(single_token_markers()), n_ctx=1024, verbose=False, **ONE_THREAD)
    processor = logits_processor(llm, RESULT, max_tokens=256)
    options = {"logits_processor": processor, "max_tokens": 256, "temperature": 0}

    llm.create_chat_completion(primed(QUESTION), **options)
    chat = processor.reply()
    list(
        llm.create_completion(ChatTemplate(OPENED).render(primed(QUESTION)), stream=True, **options)
    )

    check_free_thought_then_answer(chat)
    assert processor.reply() == chat


def test_a_thought_that_it_never_closes_is_closed():
    question = "Ada Lovelace is 36. Give her name and age."
    with load(template=OPENED) as model:
        replies = [
            model.generate(question, Person, mode=mode, max_tokens=96)
            for mode in ("single-pass", "two-pass")
        ]
    llm = Llama(str(demo.model_path()), verbose=False, **ONE_THREAD)
    processor = logits_processor(llm, Person, profile="think", max_tokens=96)
    prompt = ChatTemplate(OPENED).render([{"role": "user", "content": question}])
    llm.create_completion(prompt, logits_processor=processor, max_tokens=96, temperature=0)

    for reply in (*replies, processor.reply()):
        assert reply.reasoning
        assert isinstance(reply.parsed, Person)
        assert "thinking_closed" in reply.interventions


def test_guessed_keys_and_layout_do_not_change_a_greedy_answer(monkeypatch):
    monkeypatch.setattr("constrained.runtimes.llamacpp.memory._SMALL_MODEL_BYTES", 0)
    prompt = "Copy the name and age as JSON: Grace Hopper is 85 years old."
    with load() as model:
        plain = model.generate(prompt, Person, jump_forward=False, max_tokens=48)
        assert model.generate(prompt, Person, max_tokens=48).content == plain.content
    assert plain.parsed.age == 85


def test_jump_forward_and_drafts_do_not_change_a_greedy_answer():
    prompt = "Copy the name and age as JSON: Grace Brewster Murray Hopper is 85 years old."
    request = {"separators": (", ", ": "), "max_tokens": 48}
    with load() as model:
        plain = model.generate(prompt, Person, jump_forward=False, **request)
        assert model.generate(prompt, Person, **request).content == plain.content
    with load(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4)) as model:
        assert model.generate(prompt, Person, **request).content == plain.content
    assert plain.parsed == Person(name="Grace Brewster Murray Hopper", age=85)
