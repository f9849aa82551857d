"""Builders of tiny MLX model folders: real tokenizers and architectures, random weights."""

import atexit
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_flatten

from constrained.loading import hub

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SPARE_IDS = range(3, 17)
"""Control tokens that neither model's template uses. Markers take their places, in order."""

THINKING_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n<think>\n"
    "{% if enable_thinking is false %}\n\n</think>\n\n{% endif %}"
)

_LANGUAGE = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 2048,
    "tie_word_embeddings": False,
}


def text_model(
    folder, *, template=None, markers=(), special=True, dtype="float32", seed=0, **config
):
    """A Llama with SmolLM2's tokenizer, and its chat template unless one is given.

    Each of `markers` becomes one token, a control token if `special`. `config` overrides
    config.json, as in `vocab_size=49216`, `max_position_embeddings=64` or `eos_token_id=[2, 3]`.
    """
    from mlx_lm.utils import _get_classes

    config = {**_LANGUAGE, "vocab_size": 49152, "eos_token_id": 2, **config}
    folder = _with_tokenizer(folder, TEXT_MODEL, template, markers, special)
    model, arguments = _get_classes(config)
    mx.random.seed(seed)
    return _save(folder, model(arguments.from_dict(config)), config, dtype)


def vision_model(folder, *, template=None, markers=(), special=True, dtype="float32", seed=0):
    """An Idefics3 with SmolVLM's processor. An image is 4 tokens a tile, in up to 5 tiles."""
    from mlx_vlm.models import idefics3

    vision = {
        "model_type": "idefics3",
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "patch_size": 16,
        "image_size": 64,
    }
    config = {
        "model_type": "idefics3",
        "text_config": {**_LANGUAGE, "vocab_size": 49280},
        "vision_config": vision,
        "scale_factor": 2,
        "image_token_id": 49190,
        "eos_token_id": 49279,
    }
    folder = _with_tokenizer(folder, VISION_MODEL, template, markers, special)
    images = read(published(VISION_MODEL) / "preprocessor_config.json")
    sizes = {"max_image_size": {"longest_edge": 64}, "size": {"longest_edge": 128}}
    write(folder / "preprocessor_config.json", {**images, **sizes})
    write(
        folder / "processor_config.json",
        {"image_seq_len": 4, "processor_class": "Idefics3Processor"},
    )
    parts = {
        "text_config": idefics3.TextConfig.from_dict(config["text_config"]),
        "vision_config": idefics3.VisionConfig.from_dict(vision),
    }
    mx.random.seed(seed)
    model = idefics3.Model(idefics3.ModelConfig.from_dict({**config, **parts}))
    return _save(folder, model, config, dtype)


def tiny_qwen_vl():
    """A Qwen2-VL network alone. Of its 100 ids, 90 starts an image and 91 fills it."""
    from mlx_vlm.models import qwen2_vl

    rope = {"type": "mrope", "mrope_section": [2, 3, 3]}
    text = qwen2_vl.TextConfig.from_dict({**_LANGUAGE, "vocab_size": 100, "rope_scaling": rope})
    vision = qwen2_vl.VisionConfig(depth=1, embed_dim=32, hidden_size=32, num_heads=2, patch_size=2)
    mx.random.seed(0)
    return qwen2_vl.Model(
        qwen2_vl.ModelConfig(text, vision, "qwen2_vl", vision_start_token_id=90, image_token_id=91)
    )


def real_model(folder, *, template=None, markers=(), special=True):
    """SmolLM2's trained weights, under another template or with marker tokens."""
    folder = _with_tokenizer(folder, TEXT_MODEL, template, markers, special)
    shutil.copy(published(TEXT_MODEL) / "config.json", folder)
    (folder / "model.safetensors").symlink_to(published(TEXT_MODEL) / "model.safetensors")
    return folder


@cache
def tiny_folder():
    return text_model(_scratch())


@cache
def tiny_vision_folder():
    return vision_model(_scratch())


def smollm_folder():
    return published(TEXT_MODEL)


@cache
def published(name):
    return hub.download(name, hub.folder_files(hub.list_files(name)))


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def write(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")


def _scratch():
    folder = tempfile.mkdtemp(prefix="constrained-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _with_tokenizer(folder, name, template, markers, special):
    folder, source = Path(folder), published(name)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer, settings = read(source / "tokenizer.json"), read(source / "tokenizer_config.json")
    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    for token, marker in zip(SPARE_IDS[: len(markers)], markers, strict=True):
        vocab[marker] = vocab.pop(added[token]["content"])
        added[token].update(content=marker, special=special)
        settings["added_tokens_decoder"][str(token)].update(content=marker, special=special)
    if (source / "chat_template.json").exists():
        settings.update(read(source / "chat_template.json"))
    if template is not None:
        settings["chat_template"] = template
    write(folder / "tokenizer.json", tokenizer)
    write(folder / "tokenizer_config.json", settings)
    return folder


def _save(folder, model, config, dtype):
    model.set_dtype(getattr(mx, dtype))
    weights = dict(tree_flatten(model.parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "mlx"})
    write(folder / "config.json", config)
    return folder
