"""Small random models with each kind of cache, in the file format of each runtime.

A plain model has full attention only. A windowed one has a layer that attends to the last `WINDOW`
tokens. A hybrid has a recurrent layer, which cannot take a token back.
"""

import numpy as np

from constrained import demo

WINDOW = 32
WIDTH = 32
VOCABULARY = 49152

_SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": WIDTH,
    "vocab_size": VOCABULARY,
}
_WINDOWED = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW}
_QWEN35 = {
    "linear_num_value_heads": 1,
    "linear_num_key_heads": 1,
    "linear_key_head_dim": WIDTH,
    "linear_value_head_dim": WIDTH,
    "linear_conv_kernel_dim": 4,
    "full_attention_interval": 2,
}


def write(runtime, kind, folder):
    """Write a model of this `kind` for `runtime` into `folder`, and return its path."""
    return {"llamacpp": _gguf, "mlx": _mlx, "transformers": _transformers}[runtime](kind, folder)


def _mlx(kind, folder):
    from .mlx.models import text_model

    config = {"plain": {}, "windowed": _WINDOWED, "hybrid": {"model_type": "qwen3_5", **_QWEN35}}
    return text_model(folder, **_SIZES, **config[kind])


def _transformers(kind, folder):
    import torch
    import transformers

    name, config = {
        "plain": ("llama", {}),
        "windowed": ("gemma3_text", _WINDOWED),
        "hybrid": ("qwen3_5_text", _QWEN35),
    }[kind]
    config = transformers.AutoConfig.for_model(
        name, **_SIZES, **config, initializer_range=0.3, eos_token_id=2
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(demo.TEXT_REPOSITORY).save_pretrained(folder)
    return folder


def _gguf(kind, folder):
    import gguf

    from .ggufs import variant

    if kind == "plain":
        return variant(tiny=True)
    path, donor = folder / "model.gguf", gguf.GGUFReader(variant(tiny=True))
    writer = gguf.GGUFWriter(path, "lfm2" if kind == "hybrid" else "gemma3")
    for name, field in donor.fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_block_count(2)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (VOCABULARY, WIDTH), **_feed_forward(0), **_feed_forward(1)}
    shapes |= _attention(1)
    if kind == "hybrid":
        writer.add_head_count_kv([0, 1])
        writer.add_shortconv_l_cache(3)
        shapes |= {
            "token_embd_norm": (WIDTH,),
            "blk.0.shortconv.conv": (WIDTH, 3),
            "blk.0.shortconv.in_proj": (3 * WIDTH, WIDTH),
            "blk.0.shortconv.out_proj": (WIDTH, WIDTH),
        }
    else:
        writer.add_head_count_kv(1)
        writer.add_sliding_window(WINDOW)
        writer.add_sliding_window_pattern([True, False])
        norms = [f"blk.{n}.post_{name}_norm" for n in (0, 1) for name in ("attention", "ffw")]
        shapes |= _attention(0) | dict.fromkeys(["output_norm", *norms], (WIDTH,))
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = np.ones(shape) if name.endswith("norm") else random.normal(0, 0.3, shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _attention(layer):
    return {
        **{f"blk.{layer}.attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
        **{f"blk.{layer}.attn_{name}_norm": (WIDTH,) for name in "qk"},
    }


def _feed_forward(layer):
    return {
        **{f"blk.{layer}.{name}_norm": (WIDTH,) for name in ("attn", "ffn")},
        **{f"blk.{layer}.ffn_{name}": (WIDTH, WIDTH) for name in ("gate", "up", "down")},
    }
