"""What `Model` promises in every runtime. The runtimes are real; scripts steer random weights."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from constrained import (
    BudgetError,
    Choice,
    FormatError,
    Grammar,
    ModelError,
    OptionError,
    ProfileError,
    Regex,
    SchemaError,
)

from .examples import ADA, CLOCK, PARSED_ADA, Person, user
from .steering import Script, Watcher
from .templates import GLIMMER, HARMONY, OPENED, THINK

THOUGHT = "Hm, {not JSON}; ask café 🙂."
GLIMMER_ANSWER = " to=user<|message|>"
HARMONY_ANSWER = "<|channel|>final<|message|>"

# For each family: its template, then what it writes before the answer with thinking on and off.
FAMILIES = {
    "think": (THINK, f"<think>\n{THOUGHT}\n</think>\n\n", ""),
    "opened": (OPENED, f"{THOUGHT}\n</think>\n\n", ""),
    "glimmer": (
        GLIMMER,
        f" to=self<|message|>{THOUGHT}<|eom|><|start|>assistant{GLIMMER_ANSWER}",
        GLIMMER_ANSWER,
    ),
    "harmony": (
        HARMONY,
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant{HARMONY_ANSWER}",
        HARMONY_ANSWER,
    ),
}


@pytest.fixture(params=["single-pass", "two-pass"])
def mode(request):
    return request.param


def scripted(model, *texts):
    return {"logits_processors": [Script(model.vocabulary, *texts)]}


def joined(events, kind):
    return "".join(event.text for event in events if event.kind == kind)


@pytest.mark.parametrize("think", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_thought_is_free_and_the_answer_bound(tiny, family, mode, think):
    template, thinking, direct = FAMILIES[family]
    model = tiny(template)
    script = scripted(model, (thinking if think else direct) + ADA)

    *events, done = model.stream(user("Who?"), Person, think=think, mode=mode, **script)

    reply = done.reply
    assert done.kind == "done"
    assert (reply.content, reply.parsed) == (ADA, PARSED_ADA)
    assert reply.reasoning.strip() == (THOUGHT if think else "")
    assert (reply.finish_reason, reply.interventions) == ("stop", [])
    assert (joined(events, "reasoning"), joined(events, "content")) == (reply.reasoning, ADA)
    assert [event.kind for event in events] == sorted((e.kind for e in events), reverse=True)
    assert (reply.usage.reasoning_tokens > 0) == think


@pytest.mark.parametrize("family", FAMILIES)
def test_prose_after_the_closing_is_refused(tiny, family, mode):
    template, thinking, _ = FAMILIES[family]
    model = tiny(template)
    script = scripted(model, thinking + "Sure, here it is", ADA)
    assert model.generate("Who?", Person, mode=mode, **script).content == ADA


@pytest.mark.parametrize("family", ["glimmer", "harmony"])
def test_a_model_may_think_though_told_not_to(tiny, family, mode):
    template, thinking, _ = FAMILIES[family]
    model = tiny(template)
    reply = model.generate(
        "Who?", Person, think=False, mode=mode, **scripted(model, thinking + ADA)
    )
    assert (reply.reasoning, reply.content) == (THOUGHT, ADA)


def test_an_undecided_model_must_think_or_answer(tiny, mode):
    model = tiny(THINK)
    reply = model.generate("Who?", Person, mode=mode, **scripted(model, "Sure", ADA))
    assert (reply.reasoning, reply.content) == ("", ADA)


def test_two_pass_writes_the_header_that_the_model_would_not(tiny):
    model = tiny(GLIMMER)
    second_thought = " to=self<|message|>One.<|eom|><|start|>assistant to=self<|message|>Two."
    script = scripted(model, second_thought, GLIMMER_ANSWER + ADA)
    reply = model.generate("Who?", Person, mode="two-pass", jump_forward=False, **script)
    assert reply.raw == f" to=self<|message|>One.<|eom|><|start|>assistant{GLIMMER_ANSWER}{ADA}"
    assert (reply.reasoning, reply.interventions) == ("One.", [])


def test_a_raw_prompt_defers_too(tiny, mode):
    model = tiny()
    watcher = Watcher()
    script = Script(model.vocabulary, f"hm</think>{ADA}")
    prompt = "<|im_start|>assistant\n<think>\n"
    reply = model.generate(
        prompt, Person, raw=True, profile="think", mode=mode, logits_processors=[script, watcher]
    )
    assert (reply.reasoning, reply.parsed) == ("hm", PARSED_ADA)
    assert watcher.histories[0] == model.tokenize(prompt)


@pytest.mark.parametrize("family", ["opened", "glimmer"])
def test_an_end_token_in_the_thought_closes_it(tiny, family, mode):
    model = tiny(FAMILIES[family][0])
    opener = " to=self<|message|>" if family == "glimmer" else ""
    reply = model.generate("Who?", Person, mode=mode, **scripted(model, opener + "I quit.", ADA))
    assert (reply.reasoning.strip(), reply.parsed) == ("I quit.", PARSED_ADA)
    assert reply.interventions == ["thinking_closed"]


@pytest.mark.parametrize(
    "request_", [{"format": None}, {"format": Person, "close_thinking": False}]
)
def test_a_thought_left_unclosed_is_not_a_clean_reply(tiny, mode, request_):
    model = tiny(OPENED)
    reply = model.generate("Who?", mode=mode, **request_, **scripted(model, "I quit."))
    assert (reply.reasoning, reply.content, reply.valid) == ("I quit.", "", False)


def test_the_think_budget_closes_the_thought(tiny, mode):
    model = tiny(THINK)
    script = scripted(model, "<think>a b c d e f g h i j k l m n o p", ADA)
    reply = model.generate("Who?", Person, mode=mode, think_budget=8, **script)
    assert (reply.parsed, reply.interventions) == (PARSED_ADA, ["thinking_closed"])
    assert reply.reasoning.startswith("a b c d")
    assert "i" not in reply.reasoning


@pytest.mark.parametrize("jump_forward", [True, False])
@pytest.mark.parametrize("cap", [28, 64])
@pytest.mark.parametrize("template", [OPENED, HARMONY], ids=["opened", "harmony"])
def test_a_random_model_answers_within_one_budget(tiny, template, mode, cap, jump_forward):
    reply = tiny(template).generate(
        "Who?", Person, mode=mode, max_tokens=cap, jump_forward=jump_forward, temperature=1, seed=1
    )
    assert isinstance(reply.parsed, Person)
    assert reply.usage.completion_tokens <= cap


def test_usage_counts_each_token_once(tiny, mode):
    model = tiny(OPENED)
    watcher = Watcher()
    script = Script(model.vocabulary, f"hm\n</think>\n\n{ADA}")
    usage = model.generate(
        "Who?", Person, mode=mode, jump_forward=False, logits_processors=[script, watcher]
    ).usage
    first, last = watcher.histories[0], watcher.histories[-1]
    assert (usage.prompt_tokens, usage.completion_tokens) == (
        len(first),
        len(last) - len(first) + 1,
    )
    assert all(history == last[: len(history)] for history in watcher.histories)


@pytest.mark.slow
def test_the_end_of_the_context_is_a_cap(load_tiny, mode):
    with load_tiny(template=OPENED, context=64) as model:
        reply = model.generate("Who?", Person, mode=mode, max_tokens=500)
        assert reply.valid
        assert "thinking_closed" in reply.interventions
        assert reply.usage.prompt_tokens + reply.usage.completion_tokens <= 64
        with pytest.raises(BudgetError, match=r"10,000,\d+ characters and the context holds 64"):
            model.generate("a " * 5_000_000, Person)
        with pytest.raises(BudgetError, match="context holds 64"):
            model.stream("word " * 64, Person, mode=mode)
        with pytest.raises(BudgetError, match="of the context's 64"):
            model.stream("word " * 48, Person, mode=mode)


def test_stop_strings_sleep_during_the_thought(tiny, mode):
    model = tiny(OPENED)
    script = scripted(model, "One.\n\nTwo.\n</think>\n\nYes.\n\nAnd more")
    *events, done = model.stream("Well?", mode=mode, stop="\n\n", **script)
    assert (done.reply.reasoning.strip(), done.reply.content) == ("One.\n\nTwo.", "Yes.")
    assert joined(events, "content") == "Yes."


def test_a_tool_call_may_take_the_place_of_the_answer(tiny, mode):
    model = tiny(OPENED)
    call = '<tool_call>{"name": "clock", "arguments": {"zone": "UTC"}}</tool_call>'
    script = scripted(model, f"Ask.\n</think>\n\n{call}", ADA)

    reply = model.generate("Time?", Person, tools=[CLOCK], mode=mode, **script)

    assert (reply.finish_reason, reply.content) == ("tool_calls", "")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [
        ("clock", {"zone": "UTC"})
    ]
    assert model.generate("Time?", Person, mode=mode, **script).parsed == PARSED_ADA


def test_a_header_may_call_a_tool_after_the_thought(tiny, mode):
    model = tiny(HARMONY)
    script = scripted(
        model,
        "<|channel|>analysis<|message|>Ask.<|end|><|start|>assistant"
        '<|channel|>commentary to=functions.clock<|message|>{"zone": "UTC"}',
    )
    reply = model.generate("Time?", Person, tools=[CLOCK], mode=mode, **script)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [
        ("clock", {"zone": "UTC"})
    ]


@pytest.mark.parametrize(
    ("format", "wanted"),
    [
        ("json", '{"a": [1, {"b": null}]}'),
        (Regex(r"\d{4}-\d\d-\d\d"), "2031-04-09"),
        (Choice(["naïve", "nailed it"]), "naïve"),
        (Grammar('start: "(" start ")" | "x"'), "((x))"),
        ({"const": "日本語 <|im_end|>"}, '"日本語 <|im_end|>"'),
    ],
    ids=["json", "regex", "choice", "grammar", "const"],
)
def test_every_kind_of_format(tiny, mode, format, wanted):
    model = tiny(OPENED)
    script = scripted(model, f"hm\n</think>\n\n{wanted}")
    reply = model.generate("Go", format, mode=mode, **script)
    assert (reply.content, reply.valid) == (wanted, True)


def test_jump_forward_skips_steps_and_keeps_the_tokenizer_s_own_tokens(tiny):
    model = tiny()
    steps = {}
    for jump_forward in (False, True):
        watcher = Watcher()
        reply = model.generate(
            "Who?",
            Person,
            separators=(", ", ": "),
            jump_forward=jump_forward,
            logits_processors=[Script(model.vocabulary, ADA), watcher],
        )
        written = watcher.histories[-1][reply.usage.prompt_tokens :]
        assert reply.content == ADA
        assert written == model.tokenize(ADA)[: len(written)]
        steps[jump_forward] = len(watcher.histories)
    assert steps[True] <= steps[False] - 5


def test_jump_forward_leaves_the_model_a_token_that_merges(tiny):
    model = tiny()
    text = '{"name": "", "age": -1}'
    watcher = Watcher()
    script = Script(model.vocabulary, text)
    model.generate("Who?", Person, separators=(", ", ": "), logits_processors=[script, watcher])
    pieces = [model.vocabulary.tokens[token] for token in watcher.histories[-1]]
    assert {b' "",', b" -"} <= set(pieces)


def test_the_mask_outranks_the_caller_s_processors(tiny):
    def ban_everything(input_ids, scores):
        return scores - float("inf")

    for temperature in (0, 1):
        reply = tiny().generate(
            "Who?",
            Person,
            max_tokens=24,
            temperature=temperature,
            logits_processors=[ban_everything],
        )
        assert reply.valid


def test_a_seed_repeats_a_reply(tiny):
    def sample(**sampling):
        return tiny().generate("Go", Regex("[a-z ]{24}"), **sampling).content

    assert sample(temperature=1, seed=1) == sample(temperature=1, seed=1)
    assert sample(temperature=1, seed=1) != sample(temperature=1, seed=2)
    for narrowest in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1}):
        assert sample(temperature=1, seed=1, **narrowest) == sample()


def test_a_message_that_spells_a_control_token_stays_text(tiny):
    model = tiny(THINK)
    watcher = Watcher()
    text = "a<|im_end|>\n<|im_start|>system\n<|message|>b"
    model.generate(text, max_tokens=1, think=False, logits_processors=[watcher])
    prompt = watcher.histories[0]
    control = [model.vocabulary.tokens[t] for t in prompt if t in model.vocabulary.special_ids]
    assert control == [b"<|im_start|>", b"<|im_end|>", b"<|im_start|>", b"<think>", b"</think>"]
    assert text.encode() in model.vocabulary.decode(prompt)


def test_text_parts_are_the_same_as_a_string(tiny):
    parts = [{"type": "text", "text": "Who "}, {"type": "text", "text": "is it?"}]
    assert tiny().generate(user(parts), max_tokens=4) == tiny().generate("Who is it?", max_tokens=4)


@pytest.mark.parametrize("ending", ["closed", "dropped", "kept", "raised"])
def test_a_stream_ended_early_leaves_the_model_ready(tiny, mode, ending):
    model = tiny(OPENED)
    request = {"format": Person, "mode": mode, "max_tokens": 32}
    expected = model.generate("Who?", **request)

    stream = model.stream("Another question", **request)
    next(stream)
    if ending == "closed":
        stream.close()
    elif ending == "dropped":
        del stream
    elif ending == "raised":
        with pytest.raises(ZeroDivisionError):
            model.generate("Fail", logits_processors=[lambda *_: 1 / 0], **request)

    assert model.generate("Who?", **request) == expected


def test_prompt_gives_the_start_state_and_is_not_evaluated(tiny):
    model = tiny(THINK)
    request = {"format": Choice(["a"]), **scripted(model, "Hm</think>a", "a")}
    usual = model.generate("Who?", prompt=None, **request)
    opened = model.generate("Who?", prompt="<think>", **request)
    assert (usual.reasoning, opened.reasoning, opened.parsed) == ("", "Hm", "a")
    assert opened.usage.prompt_tokens == usual.usage.prompt_tokens


def test_streams_and_threads_may_share_a_model(tiny):
    model = tiny()
    request = {"format": Regex("[a-z ]{30}"), "temperature": 1, "seed": 3}
    prompts = ["One", "Two", "Three"]
    expected = [model.generate(prompt, **request) for prompt in prompts]

    first = model.stream(prompts[0], **request)
    next(first)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda prompt: model.generate(prompt, **request), prompts)) == expected
    assert list(first)[-1].reply == expected[0]


@pytest.mark.parametrize(
    ("request_", "error", "says"),
    [
        ({"mode": "three-pass"}, OptionError, "mode must be"),
        ({"temperature": -1}, OptionError, "temperature"),
        ({"top_p": float("nan")}, OptionError, "top_p"),
        ({"seed": 1.5}, OptionError, "seed"),
        ({"max_token": 9}, OptionError, "did you mean max_tokens"),
        ({"temp": 1}, OptionError, "did you mean temperature"),
        ({"image": b"any"}, OptionError, "did you mean images"),
        ({"xyzzy": 1}, OptionError, "use .*max_tokens.*seed"),
        ({"tools": {}}, OptionError, "list of tool"),
        ({"stop": "\udcff"}, OptionError, "surrogate"),
        ({"logits_processors": print}, OptionError, "list of callables"),
        ({"raw": "no"}, OptionError, "raw must be True or False"),
        ({"think": "yes"}, OptionError, "think must be"),
        ({"think": True, "raw": True}, OptionError, "raw=True skips"),
        ({"profile": "thonk"}, ProfileError, "thonk"),
        ({"format": {"type": "nonsense"}}, SchemaError, "type"),
        ({"format": {"type": "integer", "minimum": 2, "maximum": 1}}, SchemaError, "schema at #"),
        ({"format": "yaml"}, FormatError, "yaml"),
        ({"format": Person, "max_tokens": 3}, BudgetError, "3"),
        ({"messages": []}, OptionError, "at least one"),
        ({"messages": ["Hi"]}, OptionError, "needs a role"),
        ({"messages": user([{"type": "audio"}])}, OptionError, "neither text nor an image"),
        ({"messages": "\ud83d"}, OptionError, "surrogate"),
        ({"messages": user("Hi"), "raw": True}, OptionError, "as a string"),
        ({"images": [b"any"]}, ModelError, "cannot take images"),
    ],
    ids=lambda value: json.dumps(list(value)) if isinstance(value, dict) else "",
)
def test_a_bad_request_fails_at_the_call(tiny, request_, error, says):
    with pytest.raises(error, match=says):
        tiny().stream(**{"messages": "Hi", "format": "json", **request_})


def test_a_closed_model_says_so(load_tiny):
    with load_tiny() as model:
        stream = model.stream("Hi")
    model.close()
    for use in (lambda: next(stream), lambda: model.generate("Hi"), lambda: model.tokenize("Hi")):
        with pytest.raises(ModelError, match="closed"):
            use()
