"""Converts a SmolLM, SmolVLM or Granite checkpoint to GGUF, without Torch."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..errors import ModelError
from ..extras import requiring
from ..files import read_json, read_text, replacing

with requiring("llamacpp"):
    import gguf

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
"""The files of a checkpoint that is small enough to have one shard."""

_VISION_PREFIXES = ("model.vision_model.", "model.connector.")
_Q8_0_BLOCK = 32
_MOST_JSON_BYTES = 2**26
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe", "granite": "refact"}
"""For each GGUF architecture, llama.cpp's name for the way that its demos split text."""


@dataclass(frozen=True)
class Checkpoint:
    """A Llama-style model with a byte-level tokenizer, under its Hugging Face names."""

    config: Mapping[str, Any]
    tensors: Mapping[str, NDArray[Any]]
    """The weights, as floats or as the `uint16` bits of bfloat16, which NumPy lacks."""
    tokens: Sequence[str]
    control_ids: frozenset[int]
    merges: Sequence[str]
    bos_id: int
    eos_id: int
    template: str
    whole_ids: frozenset[int] = frozenset()
    """The added tokens that are text and not control tokens, such as `<think>`."""

    @classmethod
    def read(cls, folder: Path) -> Checkpoint:
        """Read the checkpoint in `folder`. Its weights are memory-mapped, and not loaded."""
        config, tokenizer, settings = (
            read_json(folder / name, ModelError, _MOST_JSON_BYTES) for name in FILES[:3]
        )
        added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        ids = tokenizer["model"]["vocab"] | added
        control = frozenset(token["id"] for token in tokenizer["added_tokens"] if token["special"])
        merges = tokenizer["model"]["merges"]
        shards = map(_map_tensors, sorted(folder.glob("model*.safetensors")))
        return cls(
            config=config,
            tensors={name: tensor for shard in shards for name, tensor in shard.items()},
            tokens=sorted(ids, key=ids.__getitem__),
            control_ids=control,
            whole_ids=frozenset(added.values()) - control,
            merges=[pair if isinstance(pair, str) else " ".join(pair) for pair in merges],
            bos_id=ids[bos] if (bos := settings["bos_token"]) else config["bos_token_id"],
            eos_id=ids[settings["eos_token"]],
            template=settings.get("chat_template")
            or read_text(folder / "chat_template.jinja", ModelError),
        )

    @property
    def text_config(self) -> Mapping[str, Any]:
        """The settings of the language model, which a vision model's config holds inside it."""
        config: Mapping[str, Any] = self.config.get("text_config", self.config)
        return config

    @property
    def architecture(self) -> str:
        """The name of the language model's architecture in GGUF."""
        model_type: str = self.config.get("model_type", "")
        return model_type if model_type in _PRE_TOKENIZERS else "llama"


def write_model(checkpoint: Checkpoint, path: Path) -> None:
    """Write the language model to `path` in Q8_0. A failure leaves no partial file."""
    config = checkpoint.text_config
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with _writing(path, checkpoint.architecture) as writer:
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_rope_freq_base(config["rope_theta"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        if checkpoint.architecture == "granite":
            writer.add_attention_scale(config["attention_multiplier"])
            writer.add_embedding_scale(config["embedding_multiplier"])
            writer.add_residual_scale(config["residual_multiplier"])
            writer.add_logit_scale(config["logits_scaling"])
        _add_tokenizer(writer, checkpoint)
        for name, stored in tqdm(checkpoint.tensors.items(), "Converting", delay=2, leave=False):
            if name.startswith(_VISION_PREFIXES):
                continue
            weights = _as_floats(stored)
            if count := heads.get(name.split(".")[-2]):
                weights = _interleave_rotary_halves(weights, count)
            _add_tensor(writer, _rename(names, name.replace(".text_model.", ".")), weights)


def write_q4_k_m(checkpoint: Checkpoint, path: Path) -> None:
    """Write the language model in Q4_K_M, by having llama.cpp quantize a temporary Q8_0 file."""
    with requiring("llamacpp"):
        import llama_cpp

        from .llama_logs import SILENT, logging_to

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype, settings.allow_requantize = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M, True
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, replacing(path) as scratch:
        write_model(checkpoint, wide := Path(folder) / "Q8_0.gguf")
        print("Quantizing to Q4_K_M, which takes a few minutes", file=sys.stderr)
        with logging_to(SILENT):
            if llama_cpp.llama_model_quantize(bytes(wide), bytes(scratch), settings):
                raise OSError("llama.cpp could not write the quantized model")


def write_projector(checkpoint: Checkpoint, path: Path, *, longest_edge: int) -> None:
    """Write the vision tower. Images are scaled to `longest_edge` and cut into tiles."""
    config = checkpoint.config["vision_config"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, config["num_hidden_layers"])
    with _writing(path, "clip") as writer:
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(checkpoint.text_config["hidden_size"])
        writer.add_vision_projector_scale_factor(checkpoint.config["scale_factor"])
        writer.add_vision_image_size(config["image_size"])
        writer.add_vision_preproc_image_size(longest_edge)
        writer.add_vision_patch_size(config["patch_size"])
        writer.add_vision_embedding_length(config["hidden_size"])
        writer.add_vision_feed_forward_length(config["intermediate_size"])
        writer.add_vision_block_count(config["num_hidden_layers"])
        writer.add_vision_head_count(config["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(config["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_mean([0.5] * 3)
        writer.add_vision_image_std([0.5] * 3)
        for name, stored in checkpoint.tensors.items():
            if name.startswith(_VISION_PREFIXES):
                weights = _as_floats(stored)
                _add_tensor(writer, _rename(names, name), weights, exact=".embeddings." in name)


@contextmanager
def _writing(path: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    """Give a GGUF writer, whose file appears at `path` if the block ends without an error."""
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, architecture)
        try:
            writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
            writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
            yield writer
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    kinds = [gguf.TokenType.NORMAL] * len(checkpoint.tokens)
    for token in checkpoint.control_ids:
        kinds[token] = gguf.TokenType.CONTROL
    for token in checkpoint.whole_ids:
        kinds[token] = gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[checkpoint.architecture])
    writer.add_token_list(checkpoint.tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(checkpoint.merges)
    writer.add_bos_token_id(checkpoint.bos_id)
    writer.add_eos_token_id(checkpoint.eos_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(checkpoint.template)


def _add_tensor(
    writer: gguf.GGUFWriter, name: str, weights: NDArray[np.float32], *, exact: bool = False
) -> None:
    """Add `weights` in Q8_0, or as floats if they must be `exact` or have an unfit shape."""
    if exact or weights.ndim != 2 or weights.shape[1] % _Q8_0_BLOCK:
        writer.add_tensor(name, weights)
    else:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)


def _rename(names: gguf.TensorNameMap, name: str) -> str:
    renamed: str | None = names.get_name(name, try_suffixes=(".weight", ".bias"))
    if renamed is None:
        raise ModelError(f"the tensor {name} has no name in GGUF")
    return renamed


def _interleave_rotary_halves(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorder the rows of a query or key matrix for llama.cpp's rotary embedding.

    Hugging Face rotates row i of a head with row i + half, whereas llama.cpp rotates neighbours.
    """
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _as_floats(stored: NDArray[Any]) -> NDArray[np.float32]:
    if stored.dtype == np.uint16:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)


def _map_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Memory-map each bfloat16 tensor of a safetensors file, as an array of its bits."""
    # The safetensors package cannot give bfloat16 to NumPy.
    try:
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:start].tobytes())
        header.pop("__metadata__", None)
        tensors = {}
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is {entry['dtype']}, not BF16")
            begin, end = (start + offset for offset in entry["data_offsets"])
            tensors[name] = data[begin:end].view(np.uint16).reshape(entry["shape"])
    except ValueError as cause:
        raise ModelError(f"{path} is damaged ({cause}); delete it to fetch it again") from cause
    return tensors
