"""Checks that an MLX folder's tensors are packed as its config.json says.

The check reads only the headers of the weights' files, so it is quick.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import MissingExtraError, ModelError
from ..files import read_json

# The bits and group sizes of each mode, defaults first. Only mlx-vlm has 1-bit kernels.
_MODES = {
    "affine": ((4, 1, 2, 3, 5, 6, 8), (64, 32, 128)),
    "mxfp4": ((4,), (32,)),
    "nvfp4": ((4,), (16,)),
    "mxfp8": ((8,), (32,)),
}
# Other tools' layouts, which the runtime repacks as it loads them.
_REPACKED = ("awq", "bitnet", "compressed-tensors", "fp8", "gptq", "modelopt", "mxfp4", "mxfp8")
_FLOATS = ("F16", "BF16", "F32", "F64")
_SHARD = re.compile(r"(.+)-\d+-of-(\d+)\.safetensors")

# A packed shape fixes only bits times group size: 4 bits in groups of 64 look like 8 in groups
# of 32. For these layers a neighbour's shape gives the true input width, which settles it.
_WIDTH_WITNESSES = (
    (re.compile(r"(.*)embed_tokens"), "norm.weight", -1),
    (re.compile(r"(.*)lm_head"), "model.norm.weight", -1),
    (re.compile(r"(.*)(?:self_attn\.[qkv]|mlp\.gate|mlp\.up)_proj"), "input_layernorm.weight", -1),
    (re.compile(r"(.*)down_proj"), "gate_proj.weight", -2),
)


class Scheme(NamedTuple):
    """One way in which MLX packs a layer's weights."""

    mode: str
    bits: int
    group_size: int

    def __str__(self) -> str:
        return f"{self.mode}, {self.bits} bits in groups of {self.group_size}"


@dataclass(frozen=True)
class Quantization:
    """The result of the check. Each of its `problems` names a tensor."""

    layers: Mapping[Scheme, int] = field(default_factory=dict)
    """How many quantized layers are declared with each scheme."""
    overrides: int = 0
    """How many layers have an entry of their own in config.json."""
    problems: tuple[str, ...] = ()
    repacked_from: str | None = None
    """Another tool's method, whose layout the runtime converts and this check does not read."""


class _Tensor(NamedTuple):
    dtype: str
    shape: list[int]


class _MismatchError(Exception):
    """A layer is not as declared. The message is a predicate, to follow the tensor's name."""

    pass


def require_sound(folder: Path) -> None:
    """Raise `ModelError` unless the folder passes `check_quantization`."""
    if problems := check_quantization(folder).problems:
        more = f" (and {len(problems) - 1} more layers)" if len(problems) > 1 else ""
        raise ModelError(
            f"{folder} is not quantized as its config.json says: {problems[0]}{more}. "
            f"Restore the original config.json, or convert the model again"
        )


def check_quantization(folder: Path) -> Quantization:
    """Compare every layer with what is declared for it. An unreadable file is a `ModelError`."""
    config, tensors = read_config(folder), _read_headers(folder)
    declared = config.get("quantization")
    if declared is None:
        return _check_undeclared(config, tensors)
    if not isinstance(declared, dict):
        raise ModelError(f'"quantization" in {folder / "config.json"} must be an object')
    entries = {_without_prefix(name): entry for name, entry in declared.items()}
    layers: Counter[Scheme] = Counter()
    problems, overrides = [], 0
    # mlx-lm reads the scheme of a layer with no entry off its shapes. mlx-vlm does not.
    inferred = {} if "vision_config" in config else _infer_schemes(declared, tensors)
    for layer in _layers(tensors):
        entry = declared.get(layer, entries.get(_without_prefix(layer)))
        overrides += entry is not None
        if not entry and not _is_packed(layer, tensors):
            continue
        try:
            scheme = _read_scheme(declared if entry is None or entry is True else entry)
            scheme = inferred.get(layer, scheme) if entry is None else scheme
            layers[scheme] += 1
            _check_layer(layer, scheme, tensors)
        except _MismatchError as mismatch:
            problems.append(f"{layer}.weight {mismatch}")
    if not layers and not problems and _foreign_method(config) not in _REPACKED:
        problems.append(f"{_example_tensor(tensors)} is not quantized, and no other tensor is")
    return Quantization(dict(layers), overrides, tuple(problems))


def read_config(folder: Path) -> dict[str, Any]:
    """Return the object in the folder's config.json, or raise `ModelError`."""
    config = read_json(folder / "config.json", ModelError)
    if not isinstance(config, dict):
        raise ModelError(f"{folder / 'config.json'} must hold a JSON object")
    return config


def _infer_schemes(
    declared: Mapping[str, Any], tensors: Mapping[str, _Tensor]
) -> dict[str, Scheme]:
    """Return a scheme that fits each packed layer, or nothing if the declared one fits none."""

    def fits(layer: str, scheme: Scheme) -> bool:
        try:
            _check_layer(layer, scheme, tensors)
        except _MismatchError:
            return False
        return True

    try:
        usual = _read_scheme(declared)
    except _MismatchError:
        return {}
    every = [Scheme(mode, *pair) for mode, ways in _MODES.items() for pair in product(*ways)]
    found = {
        layer: next((scheme for scheme in (usual, *every) if fits(layer, scheme)), usual)
        for layer in _layers(tensors)
        if _is_packed(layer, tensors)
    }
    # Only a layer whose width is known can vouch for the declared scheme.
    vouched = any(fits(layer, usual) and _input_width(layer, tensors) for layer in found)
    return found if vouched else {}


def _check_undeclared(config: Mapping[str, Any], tensors: Mapping[str, _Tensor]) -> Quantization:
    """Check a model whose config has no `quantization`, and so should have no packed layer."""
    method = _foreign_method(config)
    if method in _REPACKED:
        return Quantization(repacked_from=method)
    if method is not None:
        return Quantization(
            problems=(f"{_example_tensor(tensors)} has the unknown quant_method {method!r}",)
        )
    return Quantization(
        problems=tuple(
            f"{layer}.weight is quantized, but no quantization is declared"
            for layer in _layers(tensors)
            if _is_packed(layer, tensors)
        )
    )


def _foreign_method(config: Mapping[str, Any]) -> str | None:
    """Return the `quant_method` that a tool other than MLX has put in the config, if any."""
    match config:
        case {"quantization_config": {"quant_method": method}} | {
            "text_config": {"quantization_config": {"quant_method": method}}
        }:
            return str(method)
    return None


def _read_scheme(entry: Any) -> Scheme:
    """Read one entry of the config's `quantization`. Raise `_MismatchError` if MLX lacks it."""
    if entry is False:
        raise _MismatchError("is quantized, but is declared not to be")
    if not isinstance(entry, dict):
        raise _MismatchError(f"has the unknown scheme {entry!r}")
    # As in MLX, a layer's own entry takes nothing from the model's, not even the mode.
    mode = entry.get("mode", "affine")
    if not isinstance(mode, str) or mode not in _MODES:
        raise _MismatchError(f"has the unknown mode {mode!r}; MLX has {', '.join(_MODES)}")
    bits, sizes = _MODES[mode]
    given = entry.get("bits"), entry.get("group_size")
    scheme = Scheme(
        mode, bits[0] if given[0] is None else given[0], sizes[0] if given[1] is None else given[1]
    )
    if scheme.bits not in bits or scheme.group_size not in sizes:
        raise _MismatchError(
            f"has an unknown scheme: MLX has no {mode} with bits {scheme.bits!r} "
            f"and group_size {scheme.group_size!r}"
        )
    return scheme


def _check_layer(layer: str, scheme: Scheme, tensors: Mapping[str, _Tensor]) -> None:
    """Raise `_MismatchError` unless the layer's weight, scales and biases fit `scheme`."""
    weight = tensors[f"{layer}.weight"]
    scales, biases = tensors.get(f"{layer}.scales"), tensors.get(f"{layer}.biases")

    def mismatch(found: str) -> _MismatchError:
        return _MismatchError(f"is declared {scheme}, but {found}")

    if weight.dtype != "U32":
        raise mismatch(f"holds {weight.dtype} values instead of packed words")
    if scales is None:
        raise mismatch("has no scales")
    affine = scheme.mode == "affine"
    if (scales.dtype in _FLOATS) != affine:
        raise mismatch(f"its scales are {scales.dtype}, which belong to another mode")
    if (biases and biases.shape) != (scales.shape if affine else None):
        raise mismatch(f"has biases of shape {biases.shape}" if biases else "has no biases")
    if len(weight.shape) < 2 or weight.shape[:-1] != scales.shape[:-1]:
        raise mismatch(f"its shape {weight.shape} does not go with scales of {scales.shape}")
    words, groups = weight.shape[-1], scales.shape[-1]
    width = _input_width(layer, tensors) or groups * scheme.group_size
    if words * 32 != width * scheme.bits or groups * scheme.group_size != width:
        raise mismatch(
            f"its shape {weight.shape} and scales of {scales.shape} hold {width} inputs "
            f"at {words * 32 / (width or 1):g} bits in groups of {width / (groups or 1):g}"
        )


def _input_width(layer: str, tensors: Mapping[str, _Tensor]) -> int | None:
    """Return the layer's number of inputs, if a neighbouring tensor's shape gives it away."""
    for pattern, neighbour, axis in _WIDTH_WITNESSES:
        found = pattern.fullmatch(layer)
        witness = tensors.get(found[1] + neighbour) if found else None
        if witness and len(witness.shape) >= -axis:
            return witness.shape[axis]
    return None


def _layers(tensors: Mapping[str, _Tensor]) -> list[str]:
    return [name.removesuffix(".weight") for name in tensors if name.endswith(".weight")]


def _is_packed(layer: str, tensors: Mapping[str, _Tensor]) -> bool:
    return tensors[f"{layer}.weight"].dtype == "U32" or f"{layer}.scales" in tensors


def _without_prefix(layer: str) -> str:
    """Return the layer's name without its prefix, on which mlx-lm and mlx-vlm differ."""
    return re.sub(r"^(?:(?:language_)?model\.)+", "", layer)


def _example_tensor(tensors: Mapping[str, _Tensor]) -> str:
    """Return a tensor to name in a problem of the whole model, preferring a packed one."""
    return max(tensors, key=lambda name: (tensors[name].dtype not in _FLOATS, "proj" in name))


def _read_headers(folder: Path) -> dict[str, _Tensor]:
    """Return the type and shape of every tensor in the folder, without reading the weights."""
    try:
        from safetensors import SafetensorError, safe_open
    except ImportError as cause:
        raise MissingExtraError("safetensors", "mlx") from cause
    tensors = {}
    for path in _weight_files(folder):
        try:
            with safe_open(path, framework="numpy") as file:
                for name in file.keys():  # noqa: SIM118 (not a mapping)
                    header = file.get_slice(name)
                    tensors[name] = _Tensor(header.get_dtype(), header.get_shape())
        except (SafetensorError, OSError) as cause:
            raise ModelError(f"{path} is damaged or incomplete: {cause}") from cause
    if not tensors:
        raise ModelError(f"{folder} has no weights in .safetensors files")
    return tensors


def _weight_files(folder: Path) -> list[Path]:
    """Return the folder's safetensors files, or raise `ModelError` if a shard is missing."""
    # Shards are counted by name, since converted models often keep their source's stale index.
    paths = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors"))
    shards = Counter(found.groups() for path in paths if (found := _SHARD.fullmatch(path.name)))
    for (stem, total), count in shards.items():
        if count < int(total):
            raise ModelError(
                f"{folder} has only {count} of the {int(total)} files "
                f"{stem}-*-of-{total}.safetensors; download it again"
            )
    return paths
