"""The settings that reach llama.cpp."""

from functools import wraps

import llama_cpp
import pytest
from llama_cpp import mtmd_cpp
from PIL import Image

import constrained
from constrained.cli import main
from tests.runtimes.ggufs import ONE_THREAD, tiny_vision, variant


@pytest.fixture
def opened(monkeypatch):
    """Each `Llama` that is made."""
    made, initialize = [], llama_cpp.Llama.__init__

    @wraps(initialize)
    def recording(llm, *arguments, **options):
        initialize(llm, *arguments, **options)
        made.append((llm.model_params.n_gpu_layers, llama_cpp.llama_n_ubatch(llm.ctx)))

    monkeypatch.setattr(llama_cpp.Llama, "__init__", recording)
    return made


def test_gpu_layers_has_a_flag(opened):
    model = ["--model", str(variant(tiny=True)), "--threads", "1"]
    assert main(["generate", "Hi", "--regex", "a", *model, "--gpu-layers", "3"]) == 0
    assert [layers for layers, _ in opened] == [3]


def test_one_batch_holds_an_image_that_is_read_at_once(opened, monkeypatch):
    model, projector = tiny_vision()
    constrained.load(model, projector=projector, context=2048, **ONE_THREAD)
    assert opened[0][1] >= 1120

    monkeypatch.setattr(mtmd_cpp, "mtmd_decode_use_non_causal", lambda *_: True)
    narrow = constrained.load(model, projector=projector, n_ubatch=2, parallel=1, **ONE_THREAD)
    with pytest.raises(constrained.ModelError, match="reads an image's 4 tokens at once"):
        narrow.generate("Hi", images=[Image.new("RGB", (8, 8))], max_tokens=1)
