import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.errors import ProfileError
from constrained.profiles import Profile
from constrained.profiles.detection import detect
from constrained.vocabulary import Vocabulary

from . import templates
from .templates import chatml


def vocabulary(*markers):
    return Vocabulary([b"", *(marker.encode() for marker in markers)], eos_ids=[0])


@pytest.mark.parametrize(
    ("template", "name"),
    [
        (templates.PLAIN, "none"),
        (templates.OPTIONAL, "think"),
        (templates.OPENED, "think"),
        (templates.STRIPPING, "think"),
        (templates.PARTS, "mistral"),
        (templates.WRAPPED, "cohere-response"),
        (templates.GLIMMER, "glimmer"),
        (templates.HARMONY, "harmony"),
        (chatml(prompt="<think>"), "think"),
        (chatml(before="Think in ◁think▷ and ◁/think▷."), "kimi-unicode"),
        (chatml(before="Use <think></think> and <response></response>."), "granite-3.3"),
        (chatml("{{ m.content.split('<answer>')[-1] }}", "<think></think>"), "hunyuan-a13b"),
        (
            chatml("<think>{{ m.reasoning }}</think><response>{{ m.content }}", "<think>"),
            "ernie-4.5",
        ),
        (chatml(before="{% if tools %}<response>{% endif %}", prompt="<think></think>"), "think"),
        (chatml(before="{# No </think> here. #}"), "none"),
        (chatml("{{ m | tojson }}"), "none"),
        (chatml(before="{{ 'Think hard.' if enable_thinking }}"), "think"),
    ],
)
def test_known_families_are_recognised(template, name):
    assert Profile.from_template(template).name == name


def test_the_continuation_is_what_the_template_renders():
    assert Profile.from_template(templates.OPTIONAL).continuation == "\n</think>\n\n"


@pytest.mark.parametrize("template", [templates.OPTIONAL, templates.OPENED, templates.STRIPPING])
@pytest.mark.parametrize(
    ("opener", "closing"),
    [("<muse>", "</muse>"), ("<|a|>", "<|b|>"), ("«go»", "«stop»"), ("My notes:", "My reply:")],
)
def test_unknown_markers_are_derived(template, opener, closing):
    profile = Profile.from_template(
        template.replace("<think>", opener).replace("</think>", closing)
    )
    assert (profile.openers, profile.closings) == ((opener,), (closing,))
    assert not profile.headers


def test_a_call_between_thought_and_answer_is_no_part_of_the_closing():
    calling = "<a>{{ m.reasoning }}<b><call>{{ m.tool_calls[0].function.name }}</call>"
    template = chatml("{% if m.tool_calls %}" + calling + "{% endif %}{{ m.content }}")
    profile = Profile.from_template(template)
    assert (profile.closings, profile.tool_openers) == (("<b>",), ("<call>",))


def test_a_thought_may_have_no_opener():
    profile = Profile.from_template(chatml("{{ m.reasoning }}<say>{{ m.content }}"))
    assert (profile.openers, profile.closings) == ((), ("<say>",))


def test_an_opener_in_the_prompt_is_mirrored():
    assert Profile.from_template(chatml(prompt="<muse>\n")).closings == ("</muse>",)


def test_a_role_tag_is_not_mistaken_for_an_opener():
    template = (
        "{% for m in messages %}<{{ m.role }}>{{ m.content }}</{{ m.role }}>{% endfor %}"
        "{% if add_generation_prompt %}<assistant>{% endif %}"
    )
    assert Profile.from_template(template).closings == ()


def test_each_effort_may_have_its_own_pair():
    template = chatml(
        "{% if m.reasoning %}<high>{{ m.reasoning }}</high>{% endif %}{{ m.content }}",
        "<{{ reasoning_effort }}>",
    )
    assert Profile.from_template(template).closings == ("</high>", "</medium>", "</low>")


def test_a_renamed_header_family_keeps_its_variants():
    template = templates.GLIMMER.replace("<|start|>", "<|go|>").replace("<|message|>", "<|m|>")
    profile = Profile.from_template(template.replace("self", "me"))
    assert profile.openers == (" to=me<|m|>",)
    assert profile.closings == (" to=user<|m|>", "<|go|>assistant<|m|>", " to=commentary<|m|>")


def test_a_new_header_family_is_taken_apart():
    template = templates.headed("<a><b>{}<stop>", "<c><b>{}<done><bye>", "<turn>", "<bye>")
    profile = Profile.from_template(template)
    assert (profile.openers, profile.closings) == (("<a><b>",), ("<c><b>",))
    assert (profile.reasoning_ends, profile.message_start) == (("<stop>",), "<turn>assistant")
    assert (profile.terminators, profile.headers) == (("<done>",), True)


@pytest.mark.parametrize(
    ("call", "opener"),
    [
        ("<TOOLCALL>{{ c.function.name }}", "<TOOLCALL>"),
        ("<|use|>{{ c.function | tojson }}", "<|use|>"),
        ("{{ c.function | tojson }}", '{"name": "{name}"'),
    ],
)
def test_the_tool_opener_is_the_templates_own(call, opener):
    template = chatml("{{ m.content }}{% for c in m.tool_calls %}" + call + "{% endfor %}")
    assert Profile.from_template(template).tool_openers == (opener,)


def test_tokens_alone_do_not_make_a_model_think():
    assert detect(templates.PLAIN, vocabulary("<think>", "</think>")).profile.name == "none"


def test_tokens_decide_where_the_template_does_not():
    switched = chatml(before="{{ 'Think hard.' if enable_thinking }}")
    assert detect(switched, vocabulary("[THINK]", "[/THINK]")).profile.name == "mistral"
    harmony = vocabulary("<|start|>", "<|channel|>", "<|message|>", "<|end|>")
    assert detect("{{ messages[0].content }}<|start|>assistant", harmony).profile.name == "harmony"
    assert detect(None, harmony).profile.name == "harmony"
    assert detect(None, vocabulary("a")).profile.name == "none"


def test_a_template_that_cannot_render_is_still_searched():
    assert detect("{% if </think>").profile.name == "think"
    assert detect("{{ raise_exception('</think>') }}").profile.name == "think"


def test_a_template_must_be_text():
    with pytest.raises(ProfileError, match="must be text"):
        Profile.from_template({"default": templates.PLAIN})


PIECES = st.lists(
    st.sampled_from(
        [
            *("{{ m.content }}", "{{ m.thinking }}", "{{ m.tool_calls }}", "{{ 1 / 0 }}"),
            *("{{ thinking }}", "<a>", "</a>", "<think>", "</think>", " ", "\n", "x" * 300),
        ]
    ),
    max_size=6,
).map("".join)


@given(PIECES, PIECES)
def test_no_template_crashes_detection(turn, prompt):
    detection = detect(chatml(turn, prompt))
    assert detection.evidence
    assert detection.profile.start_state("") in ("answer", "undecided", "header", "reasoning")
