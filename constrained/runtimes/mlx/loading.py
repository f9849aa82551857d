"""Opening an MLX folder with mlx-lm or mlx-vlm, with one clear error for whatever is wrong."""

from __future__ import annotations

import codecs
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlx.core as mx
import mlx_lm

from ...errors import ConstrainedError, ModelError
from ...extras import requiring
from ...files import read_text
from ...loading.quantization import read_config, require_sound
from ..folders import trained_context

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tekken.json", "*.model", "*.tiktoken")


@dataclass(frozen=True)
class Loaded:
    """A model that has been opened, with its trained `context` if its files state one."""

    model: Any
    tokenizer: Any
    """This is mlx-lm's tokenizer, or mlx-vlm's processor if the model has `vision`."""
    vision: bool
    context: int | None


def load_folder(folder: Path, *, adapter_path: str | None, trust_remote_code: bool) -> Loaded:
    config = read_config(folder)
    if not isinstance(config.get("model_type"), str):
        raise ModelError(f"{folder / 'config.json'} has no model_type")
    if not any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES):
        raise ModelError(f"{folder} has no tokenizer.json")
    require_sound(folder)
    options = {"adapter_path": adapter_path, "trust_remote_code": trust_remote_code}
    vision = bool(config.get("vision_config") or config.get("mm_vision_tower"))
    if not vision:
        model, tokenizer = _load_text(folder, options)
    else:
        try:
            model, tokenizer = _load_vision(folder, config, options)
        except ConstrainedError as refusal:
            # mlx-lm runs the language half of many vision models.
            try:
                (model, tokenizer), vision = _load_text(folder, options), False
            except ModelError:
                raise refusal from refusal.__cause__
            warnings.warn(f"loaded for text only, because {refusal}", stacklevel=2)
    mx.eval(model.state)  # What is still lazy could not be evaluated by another thread.
    return Loaded(model, tokenizer, vision, trained_context(config))


def _load_text(folder: Path, options: dict[str, Any]) -> Any:
    # Left unset for the tokenizer, transformers asks on standard input whether to run the code.
    trust = {"trust_remote_code": options["trust_remote_code"]}
    with _explaining("mlx-lm", folder), _without_boms(folder) as readable:
        return mlx_lm.load(str(readable), tokenizer_config=trust, **options)


def _load_vision(folder: Path, config: Mapping[str, Any], options: dict[str, Any]) -> Any:
    match config:
        case {"is_encoder_decoder": True} | {"text_config": {"cross_attention_layers": [_, *_]}}:
            raise ModelError(
                f"{folder} attends to images at every step, which Model does not support; "
                f"use constrained.mlx.logits_processor with mlx_vlm.generate"
            )
    with requiring("mlx"):
        import mlx_vlm

    with _explaining("mlx-vlm", folder), _without_boms(folder) as readable:
        return mlx_vlm.load(str(readable), **options)


@contextmanager
def _without_boms(folder: Path) -> Iterator[Path]:
    """Give `folder`, or a copy without BOMs, since the loaders refuse or skip a file with one."""
    edited = [path for path in folder.iterdir() if _has_bom(path)]
    if not edited:
        yield folder
        return
    with TemporaryDirectory() as stand_in:
        for path in folder.iterdir():
            if path in edited:
                Path(stand_in, path.name).write_bytes(read_text(path, ModelError, 2**28).encode())
            else:
                Path(stand_in, path.name).symlink_to(path.resolve())
        yield Path(stand_in)


def _has_bom(path: Path) -> bool:
    if path.suffix not in (".json", ".jinja") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3).startswith(_BOMS)


@contextmanager
def _explaining(loader: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # A bad folder surfaces as any type, from any of four libraries.
        reason = f"the key {cause} is missing" if isinstance(cause, KeyError) else str(cause)
        reason = textwrap.shorten(reason or type(cause).__name__, 400 + len(str(folder)))
        raise ModelError(f"{loader} cannot load {folder}: {reason}") from cause
