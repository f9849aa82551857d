"""The cache of a random Qwen3.5, which is both a hybrid and a vision model, under mlx-vlm."""

from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import pytest
from mlx_vlm.models import qwen3_5

from constrained import ModelError
from constrained.runtimes.mlx.vision import VisionContext, VisionInputs

pytestmark = pytest.mark.slow

TEXT = list(range(10, 70))
WITH_IMAGE = [5, 90, *[91] * 16, 92, *TEXT[:20]]


@pytest.fixture(scope="module")
def network():
    text = qwen3_5.TextConfig(
        "qwen3_5_text",
        *(32, 32, 1, 1, 32, 32, 4, 2, 1, 1e-5, 100, 1, 2048),
        head_dim=32,
        rope_parameters={
            "type": "default",
            "mrope_section": [2, 1, 1],
            "rope_theta": 100,
            "partial_rotary_factor": 0.25,
        },
        full_attention_interval=2,
    )
    sizes = dict.fromkeys(("hidden_size", "intermediate_size", "out_hidden_size"), 32)
    vision = qwen3_5.VisionConfig(depth=1, num_heads=2, patch_size=2, **sizes)
    ids = {"vision_start_token_id": 90, "image_token_id": 91, "vision_end_token_id": 92}
    mx.random.seed(0)
    network = qwen3_5.Model(qwen3_5.ModelConfig(text, vision, "qwen3_5", **ids))
    network.eval()
    mx.eval(network.state)
    return network


def context_of(network, ids):
    inputs = VisionInputs(ids)
    if 91 in ids:
        pixels = mx.random.normal((64, 24), key=mx.random.key(0))
        tensors = {"pixel_values": pixels, "image_grid_thw": mx.array([[1, 8, 8]])}
        mx.eval(tensors)
        inputs = VisionInputs(ids, tensors, b"image")
    context = VisionContext(network)
    context.expect(inputs)
    context.plan_prompt(len(ids), 0)
    return context


@pytest.mark.parametrize("prompt", [TEXT, WITH_IMAGE], ids=["text", "image"])
def test_it_branches_in_any_thread_and_reads_the_prompt_once(network, prompt, monkeypatch):
    endings = [[], [7], [7, 8, 9], [7, 6], [], [4, 4]]
    expected = [context_of(network, prompt + it).score(prompt + it) for it in endings]
    context, prefill, prefills = context_of(network, prompt), VisionContext._prefill, []
    monkeypatch.setattr(VisionContext, "_prefill", lambda *a: prefills.append(1) or prefill(*a))
    for ending, cold in zip(endings, expected, strict=True):
        with ThreadPoolExecutor(1) as pool:
            logits = pool.submit(context.score, prompt + ending).result()
        assert mx.allclose(logits, cold, atol=1e-3)
        context = context.fork()
    assert len(prefills) == 1


def test_a_history_that_leaves_a_prompt_with_images_is_refused(network):
    with pytest.raises(ModelError, match="cannot go back into a prompt"):
        context_of(network, WITH_IMAGE).score(WITH_IMAGE[:-3])
