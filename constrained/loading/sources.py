"""From the name that a user gives `load` to files on disk, and to a running model."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..errors import MissingExtraError, ModelError, OptionError
from ..files import expand_home
from . import demos, hub

Source = str | os.PathLike[str] | None

_MODULES = {"llamacpp": "llama_cpp", "mlx": "mlx_lm"}


class Location(NamedTuple):
    """A GGUF file with its projector, if it has one, or an MLX folder."""

    path: Path
    projector: Path | None = None


def locate(source: Source, projector: Source = None) -> Location:
    """Find a demo model, a local path or a hub repository, in that order. May download."""
    for name, value in (("source", source), ("projector", projector)):
        if not isinstance(value, str | os.PathLike | None) or value == "":
            raise OptionError(f"{name} must be a path or a name, not {value!r}")
    found = _find(source, with_projector=projector is None)
    if projector is None:
        return found
    if found.path.is_dir():
        raise OptionError("projector is for GGUF models; an MLX folder holds its own")
    return Location(found.path, expand_home(projector))


def _find(source: Source, *, with_projector: bool) -> Location:
    if source is None or source in ("demo", "demo-vision", "demo-reasoning"):
        _require_before_download("llamacpp")
        if source == "demo-vision":
            return Location(*demos.vision_paths())
        return Location(
            demos.reasoning_path() if source == "demo-reasoning" else demos.model_path()
        )
    path = expand_home(source)
    # Unlike Path's methods, these do not raise on a name that no file could have.
    if os.path.isdir(path) and not (path / "config.json").is_file():  # noqa: PTH112
        raise ModelError(f"{path} has no config.json, so is no MLX model; for GGUF, name the file")
    if os.path.exists(path):  # noqa: PTH110
        return Location(path)
    name = hub.NAME.fullmatch(source) if isinstance(source, str) else None
    if name is None or name["repository"].endswith(".gguf"):
        raise ModelError(f"there is no model at {path}; give a .gguf file, a folder or owner/name")
    try:
        return _download(name["repository"], name["variant"], with_projector=with_projector)
    except ModelError as error:
        if os.path.isdir(path.parent):  # noqa: PTH112
            raise ModelError(f"there is no model at {path}, and {error}") from error
        raise


def _download(repository: str, variant: str | None, *, with_projector: bool) -> Location:
    files = hub.list_files(repository)
    if variant is None and hub.has_folder(files):
        _require_before_download("mlx")
        return Location(hub.download(repository, hub.folder_files(files)))
    _require_before_download("llamacpp")
    shards = hub.gguf_files(files, variant)
    projector = hub.projector_file(files) if with_projector else None
    folder = hub.download(repository, [*shards, projector] if projector else shards)
    return Location(folder / shards[0], folder / projector if projector else None)


def _require_before_download(extra: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        raise MissingExtraError(_MODULES[extra], extra)
