"""A random LFM2, whose convolution layers are recurrent and so cannot take a token back."""

import gguf
import llama_cpp
import numpy as np
import pytest

import constrained
from tests.runtimes.ggufs import ONE_THREAD, variant

WIDTH = 32
PREAMBLE = "The same long preamble. " * 60


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("hybrid") / "model.gguf", np.random.default_rng(0)
    donor, writer = gguf.GGUFReader(variant(tiny=True)), gguf.GGUFWriter(path, "lfm2")
    for name, field in donor.fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_block_count(2)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_head_count_kv([0, 1])
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_shortconv_l_cache(3)
    shapes = {
        "token_embd": (len(donor.fields["tokenizer.ggml.tokens"].data), WIDTH),
        "token_embd_norm": (WIDTH,),
        "blk.0.shortconv.conv": (WIDTH, 3),
        "blk.0.shortconv.in_proj": (3 * WIDTH, WIDTH),
        "blk.0.shortconv.out_proj": (WIDTH, WIDTH),
        **{f"blk.1.attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
        **{f"blk.1.attn_{name}_norm": (WIDTH,) for name in "qk"},
        **{f"blk.{n}.{name}_norm": (WIDTH,) for n in (0, 1) for name in ("attn", "ffn")},
        **{
            f"blk.{n}.ffn_{name}": (WIDTH, WIDTH) for n in (0, 1) for name in ("gate", "up", "down")
        },
    }
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(size=shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def evaluated(monkeypatch):
    counts, decode = [], llama_cpp.llama_decode
    counting = lambda context, batch: counts.append(batch.n_tokens) or decode(context, batch)  # noqa: E731
    monkeypatch.setattr(llama_cpp, "llama_decode", counting)
    return counts


def test_the_next_request_starts_from_a_checkpoint(path, evaluated):
    fresh = constrained.load(path, **ONE_THREAD).generate(PREAMBLE + "Second?", max_tokens=6)
    model = constrained.load(path, **ONE_THREAD)
    model.generate(PREAMBLE + "First?", max_tokens=6)
    evaluated.clear()
    assert model.generate(PREAMBLE + "Second?", max_tokens=6) == fresh
    assert sum(evaluated) < 40 < fresh.usage.prompt_tokens / 8


def test_a_batch_shares_its_prefix(path, evaluated):
    prompts = [f"{PREAMBLE}Question {number}?" for number in range(4)]
    alone = [constrained.load(path, **ONE_THREAD).generate(p, max_tokens=3) for p in prompts]
    evaluated.clear()
    assert constrained.load(path, **ONE_THREAD).generate_many(prompts, max_tokens=3) == alone
    assert sum(evaluated) < 1.5 * alone[0].usage.prompt_tokens
