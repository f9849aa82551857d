"""The options of `Model`'s methods, and many requests at once, in every runtime."""

import asyncio
import time

import pytest

from constrained import Choice, OptionError, Regex, describe

from .examples import ADA, CLOCK, PARSED_ADA, Person, user
from .scripted import Scripted
from .steering import Script, Watcher
from .templates import OPENED, THINK


def prompt_of(model, messages, format=None, **request):
    watcher = Watcher()
    model.generate(messages, format, max_tokens=24, logits_processors=[watcher], **request)
    return model.vocabulary.decode(watcher.histories[0]).decode()


def test_the_model_is_told_the_format_unless_the_prompt_is_raw(tiny):
    model = tiny()
    assert f"user\n{describe(Person)}\n\nWho?<|im_end|>" in prompt_of(model, "Who?", Person)
    assert f"Who?\n\n{describe('json')}<|im_end|>" in prompt_of(model, "Who?", "json")
    assert "age" not in prompt_of(model, "Who?", Person, describe=False)
    assert prompt_of(model, "Who?", Person, raw=True) == "Who?"


@pytest.mark.parametrize(("answer", "told"), [(ADA, "First?"), ("Ada.", "Second?")])
def test_after_worked_examples_the_last_question_stays_like_theirs(tiny, answer, told):
    history = [*user("First?"), {"role": "assistant", "content": answer}, *user("Second?")]
    assert f"{describe(Person)}\n\n{told}" in prompt_of(tiny(), history, Person)


@pytest.mark.parametrize(
    ("format", "answer", "told"),
    [
        (Person, f"<think>Of [1] and {{2}}</think>{ADA}", "First?"),
        ("json", ADA, "First?"),
        (Person, '{"name": "Ada"}', "Second?"),
        ({"properties": {"city": {"type": "string"}}}, ADA, "Second?"),
        (Choice(["yes", "no"]), ADA, "Second?"),
    ],
)
def test_an_answer_in_another_format_is_no_worked_example(format, answer, told):
    runtime = Scripted("{% for m in messages %}{{ m.content }}|{% endfor %}")
    history = [*user("First?"), {"role": "assistant", "content": answer}, *user("Second?")]
    runtime.model.stream(history, format)
    (message,) = (text for text in runtime.prompt.text.split("|") if describe(format) in text)
    assert told in message


@pytest.mark.parametrize(
    ("format", "wanted", "overruled"),
    [
        (Regex("[0-9]{3}"), "12345", [""]),
        (Regex("[0-9]{3}"), "123", []),
        (Choice(["yes", "no"]), "yesterday", [""]),
        ({"enum": [123, 456]}, "12345", [""]),
    ],
)
@pytest.mark.parametrize("jump_forward", [True, False])
def test_an_answer_that_is_cut_short_is_overruled(format, wanted, overruled, jump_forward):
    model = Scripted("{{ messages[0].content }}", wanted).model
    reply = model.generate("Say it", format, jump_forward=jump_forward, max_whitespace=0)
    assert (reply.content, reply.overruled) == (wanted[:3], overruled)


@pytest.mark.parametrize(
    ("format", "wanted", "confidence"),
    [({"type": "array"}, "[1]", True), (Regex("[0-9]{3}"), "123", False)],
)
def test_an_end_that_tells_nothing_is_not_scored(format, wanted, confidence):
    runtime = Scripted("{{ messages[0].content }}", wanted)
    runtime.model.generate("Say it", format, confidence=confidence, max_whitespace=0)
    assert runtime.batches <= len(wanted)


def test_template_options_reach_the_template(tiny):
    model = tiny("{{ greeting }}{{ messages[0].content }}")
    assert prompt_of(model, "Ada", template_options={"greeting": "Dear "}) == "Dear Ada"
    with pytest.warns(UserWarning, match="think= changes nothing"):
        model.stream("Ada", think=True)


def test_a_prefill_ends_the_prompt_and_starts_the_reply(tiny):
    model, prefill = tiny(THINK), '<think>Hm</think>{"name": "Ada", "age":'
    assert prompt_of(model, "Who?", Person, prefill=prefill).endswith(prefill)
    reply = model.generate("Who?", Person, prefill=prefill, max_tokens=4)
    assert (reply.reasoning, reply.parsed.name, list(reply.confidence)) == (
        "Hm",
        "Ada",
        ["/name", "/age"],
    )


@pytest.mark.parametrize(
    "penalty", [{"repeat_penalty": 9}, {"presence_penalty": 2}, {"frequency_penalty": 2}]
)
def test_a_penalty_moves_the_model_off_its_favourite(tiny, penalty):
    model = tiny()
    a, b = model.tokenize("a") + model.tokenize("b")

    def favour_a(_, scores):
        scores = scores * 0
        scores[..., a], scores[..., b] = 5, 4
        return scores

    request = {"max_tokens": 2, "logits_processors": [favour_a]}
    assert model.generate("Hi", **request).content == "aa"
    assert model.generate("Hi", **request, **penalty).content == "ab"


@pytest.mark.parametrize("seconds", [0.5, 40])
def test_a_deadline_is_a_cap(tiny, monkeypatch, seconds):
    model, watcher = tiny(OPENED), Watcher()
    monkeypatch.setattr(time, "monotonic", lambda: float(len(watcher.histories)))
    script = Script(model.vocabulary, " ".join(map(str, range(99))))
    reply = model.generate("Who?", Person, timeout=seconds, logits_processors=[script, watcher])
    assert reply.valid
    assert "thinking_closed" in reply.interventions
    assert len(watcher.histories) <= max(seconds + 2, 20)


def test_a_reply_and_its_call_can_be_appended_to_the_history(tiny):
    model = tiny(OPENED)
    reply = model.generate("When?", tools=[CLOCK], tool_choice="clock", max_tokens=90)
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "noon"}
    assert reply.to_message()["tool_calls"][0]["id"] == result["tool_call_id"]
    assert "noon" in prompt_of(model, [*user("When?"), reply.to_message(), result])


def test_a_template_that_only_explains_calls_is_shown_them_as_text(tiny):
    explains = """Call as <tool_call>{"name": ..., "arguments": ...}</tool_call>."""
    model = tiny(explains + "{% for m in messages %}{{ m.content }}{% endfor %}")
    call = {"function": {"name": "clock", "arguments": "{}"}}
    prompt = prompt_of(model, [*user("When?"), {"role": "assistant", "tool_calls": [call]}])
    assert prompt.endswith('<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>')


def test_many_requests_each_get_their_own_reply_in_order(tiny):
    model, words = tiny(), [f"w{number}x" for number in range(11)]

    def echo(ids, scores):
        said = model.vocabulary.decode(ids.reshape(-1).tolist()).decode().split("Say ")[1]
        return Script(model.vocabulary, f"assistant\n{said.split()[0]}")(ids, scores)

    prompts = [f"Say {word} please" for word in words]
    replies = model.generate_many(prompts, Regex(r"w\d+x"), logits_processors=[echo])
    assert [reply.parsed for reply in replies] == words
    with pytest.raises(OptionError, match="takes a list"):
        model.generate_many("Say one")


def test_requests_that_outgrow_the_context_together_take_turns(load_tiny):
    with load_tiny(context=128) as model:
        prompts = [f"{number} word " * 20 for number in range(6)]
        replies = model.generate_many(prompts, Regex("[a-z]{40}"), describe=False, max_tokens=30)
    assert [len(reply.parsed) for reply in replies] == [40] * 6


def test_an_awaited_request_fails_or_is_cancelled_alone(tiny):
    model, watcher = tiny(), Watcher()

    def broken(ids, scores):
        raise ZeroDivisionError

    async def leave():
        events = model.astream("Go on", Regex("[a-z ]{300}"), logits_processors=[watcher])
        await anext(events)
        await events.aclose()

    async def main():
        return await asyncio.gather(
            model.agenerate("Who?", Person, logits_processors=[Script(model.vocabulary, ADA)]),
            model.agenerate("Hi", Choice(["a", "b"]), logits_processors=[broken]),
            leave(),
            return_exceptions=True,
        )

    reply, error, left = asyncio.run(main())
    assert (reply.parsed, type(error), left) == (PARSED_ADA, ZeroDivisionError, None)
    steps = len(watcher.histories)
    model.generate_many(["Hi"], Regex("[a-z]{40}"))
    assert len(watcher.histories) <= steps + 1
