"""Behaviour that no small trained model shows, scripted over a real runtime."""

import pytest

pytest.importorskip("mlx_lm")

from constrained import Model
from constrained.probe import probe
from constrained.probe.trials import QUESTIONS
from tests.runtimes.mlx.models import THINKING_TEMPLATE, text_model, tiny_folder, write
from tests.runtimes.mlx.steering import script

pytestmark = pytest.mark.slow

THOUGHT = "The capital, the sum or the apples."
ANSWER = "Paris, 42, 210."
UNDECIDED = THINKING_TEMPLATE.replace(
    "<think>\n{% if enable_thinking is false %}", "{% if enable_thinking is false %}<think>"
)
NO_SWITCH = THINKING_TEMPLATE.partition("{% if enable")[0]


@pytest.fixture
def scripted(monkeypatch):
    """Probes a tiny model that writes `on` or `off`, as it is asked to think or not."""
    stream = Model.stream

    def run(on, off=ANSWER, **options):
        def steered(model, question, *, think, **request):
            text = on if think else off
            steer = script(
                None, *model.tokenize(text[question] if isinstance(text, dict) else text)
            )
            return stream(model, question, think=think, logits_processors=[steer], **request)

        monkeypatch.setattr(Model, "stream", steered)
        return probe(tiny_folder(), **{"template": THINKING_TEMPLATE, **options}).behaviour

    return run


def test_thinks_and_closes(scripted):
    found = scripted(f"{THOUGHT}</think>{ANSWER}")
    assert found.verdict == "thinks_and_closes"
    assert found.counts == {"on": {"closed": 3}, "off": {"no_thought": 3}}


@pytest.mark.parametrize("opener", ["<think>", ""])
def test_thinks_even_when_off(scripted, opener):
    found = scripted(f"{THOUGHT}</think>{ANSWER}", f"{opener}{THOUGHT}</think>{ANSWER}")
    assert (found.verdict, found.counts["off"]) == ("thinks_when_off", {"closed": 3})
    assert len(found.advice) == 1


def test_a_header_family_that_thinks_even_when_off(scripted):
    template = "{{ messages[0].content }}{{ enable_thinking }}<|start|>assistant"
    reply = f" to=self<|message|>{THOUGHT}<|eom|><|start|>assistant to=user<|message|>{ANSWER}"
    assert scripted(reply, reply, template=template, profile="glimmer").verdict == "thinks_when_off"


def test_with_no_switch_nothing_is_claimed_about_off(scripted):
    found = scripted(f"{THOUGHT}</think>{ANSWER}", template=NO_SWITCH)
    assert (found.verdict, found.counts) == ("thinks_and_closes", {"on": {"closed": 3}})
    assert "no thinking switch" in found.advice[0]


@pytest.mark.parametrize(
    ("template", "remedy"), [(THINKING_TEMPLATE, "think=False"), (NO_SWITCH, "think_budget=0")]
)
def test_never_closes(scripted, template, remedy):
    found = scripted(ANSWER, template=template)
    assert (found.verdict, found.counts["on"]) == ("never_closes", {"unclosed": 3})
    assert remedy in found.advice[0]


@pytest.mark.parametrize("reply", [ANSWER, f"<think>\n\n</think>{ANSWER}"])
def test_a_skipped_or_empty_thought_is_no_thought(scripted, reply):
    assert scripted(reply, template=UNDECIDED).verdict == "does_not_think"


def test_a_thought_cut_by_the_cap_proves_nothing(scripted):
    found = scripted("Okay, let me see. " * 4 + THOUGHT, max_tokens=16)
    assert (found.verdict, found.counts["on"]) == ("inconclusive", {"cut": 3})


def test_markers_that_the_template_never_names(scripted):
    found = scripted(f"◁think▷{THOUGHT}◁/think▷{ANSWER}", template=None)
    assert found.verdict == "thinks_and_closes"
    assert "profile='kimi-unicode'" in found.advice[0]


@pytest.mark.parametrize("loop", [" no" * 70, " notwithstanding responsibilities" * 30])
def test_loops_are_degenerate(scripted, loop):
    found = scripted(ANSWER + loop, template=None)
    assert (found.verdict, found.counts) == ("degenerate", {"on": {"loop": 3}})


def test_one_loop_is_only_mentioned(scripted):
    replies = dict.fromkeys((question.text for question in QUESTIONS), ANSWER)
    found = scripted(replies | {QUESTIONS[2].text: ANSWER + " no" * 70}, template=None)
    assert (found.verdict, found.counts["on"]) == ("does_not_think", {"no_thought": 2, "loop": 1})
    assert "looped" in found.advice[-1]


def test_short_replies_off_the_subject_are_not_degenerate_beside_a_sound_one(scripted):
    replies = dict.fromkeys((question.text for question in QUESTIONS), "I hope this helps!")
    found = scripted(replies | {QUESTIONS[0].text: ANSWER}, template=NO_SWITCH)
    assert (found.verdict, found.counts) == ("never_closes", {"on": {"unclosed": 3}})


def test_ending_at_once_is_degenerate(scripted):
    assert scripted("", "").verdict == "degenerate"


def test_random_weights_are_degenerate_and_sampled_as_published(tmp_path):
    write(text_model(tmp_path) / "generation_config.json", {"temperature": 0.7, "top_k": 20})
    found = probe(tmp_path).behaviour
    assert (found.verdict, found.counts) == ("degenerate", {"on": {"unrelated": 3}})
    assert (found.sampling, found.sampling_published) == ({"temperature": 0.7, "top_k": 20}, True)
