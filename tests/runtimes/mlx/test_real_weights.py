"""SmolLM2 on MLX. On a CPU it writes about five tokens a second, so every run is short."""

import pytest

pytest.importorskip("mlx_lm")

import mlx_lm
from pydantic import BaseModel

import constrained
from constrained.mlx import generate

from .models import TEXT_MODEL, smollm_folder

pytestmark = pytest.mark.weights

ASK = "<|im_start|>user\nThe capital of France?<|im_end|>\n<|im_start|>assistant\n"
OPTIONS = {"profile": "think", "separators": (", ", ": "), "max_tokens": 64}


class Capital(BaseModel):
    capital: str


@pytest.fixture(scope="module")
def model():
    return constrained.load(TEXT_MODEL)


@pytest.fixture(scope="module")
def loaded():
    return mlx_lm.load(str(smollm_folder()))


@pytest.fixture(scope="module")
def unclosed(loaded):
    return generate(*loaded, f"{ASK}<think>\n", Capital, **OPTIONS)


def test_a_right_and_valid_answer(model):
    reply = model.generate(ASK, Capital, raw=True, **OPTIONS | {"profile": None})
    assert (reply.parsed, reply.interventions) == (Capital(capital="Paris"), [])


def test_a_thought_that_it_never_closes(unclosed):
    assert "Paris" in unclosed.reasoning
    assert unclosed.parsed == Capital(capital="Paris")
    assert unclosed.interventions == ["thinking_closed"]


def test_single_pass_equals_two_pass(model):
    one, two = (
        model.generate(f"{ASK}<think>\n", Capital, raw=True, mode=mode, **OPTIONS)
        for mode in ("single-pass", "two-pass")
    )
    assert (one.reasoning, one.parsed) == (two.reasoning, two.parsed)
    assert one.interventions == two.interventions == ["thinking_closed"]


def test_a_draft_model_changes_nothing(loaded, unclosed):
    drafted = generate(*loaded, f"{ASK}<think>\n", Capital, draft_model=loaded[0], **OPTIONS)
    assert drafted == unclosed
