"""Turns the name that a user gives `load` into files on disk, and chooses their runtime."""

from __future__ import annotations

import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..errors import MissingExtraError, ModelError, OptionError
from ..files import expand_home
from . import demos, hub

Source = str | os.PathLike[str] | None

RUNTIMES = {"llamacpp": ["llama_cpp"], "mlx": ["mlx_lm"], "transformers": ["torch", "transformers"]}
"""The modules that each runtime needs. A runtime's name is also that of its extra."""

_SERVER = re.compile("(?P<scheme>https?|ollama)://", re.IGNORECASE)


class Location(NamedTuple):
    """A GGUF file with its projector, a folder of safetensors, or the address of a server."""

    path: Path
    projector: Path | None = None
    runtime: str = "llamacpp"
    address: str = ""
    """The URL of a llama-server, or the name of an Ollama model. `path` then means nothing."""


def locate(source: Source, projector: Source = None, runtime: str | None = None) -> Location:
    """Find a server, a demo model, a local path or a hub repository, in that order.

    A model that is not on the disk yet is downloaded.
    """
    for name, value in (("source", source), ("projector", projector)):
        if not isinstance(value, str | os.PathLike | None) or value == "":
            raise OptionError(f"{name} must be a path or a name, not {value!r}")
    if runtime not in (None, *RUNTIMES):
        raise OptionError(f"runtime must be one of {', '.join(RUNTIMES)}, not {runtime!r}")
    if isinstance(source, str) and (url := _SERVER.match(source)):
        if projector is not None or runtime is not None:
            raise OptionError("runtime and projector are for a model's files, not for a server")
        if url["scheme"].lower() == "ollama":
            return Location(Path(), None, "Ollama", source[url.end() :])
        return Location(Path(), None, "llama-server", source)
    found = _find(source, runtime, with_projector=projector is None)
    if projector is None:
        return found
    if found.path.is_dir():
        raise OptionError("projector is for GGUF models; an MLX folder holds its own")
    return Location(found.path, expand_home(projector))


def _find(source: Source, runtime: str | None, *, with_projector: bool) -> Location:
    """Locate a demo, a path or a hub repository. `with_projector` also fetches a projector."""
    source = source or "demo"
    if isinstance(source, str) and source in demos.DEMOS:
        _choose_runtime(runtime, is_folder=False)
        model, *projectors = demos.prepare(demos.DEMOS[source])
        return Location(model, projectors[0] if projectors else None)
    path = expand_home(source)
    # Unlike Path's methods, these do not raise on a name that no file could have.
    if os.path.isdir(path) and not (path / "config.json").is_file():  # noqa: PTH112
        raise ModelError(f"{path} has no config.json, so is no MLX model; for GGUF, name the file")
    if os.path.exists(path):  # noqa: PTH110
        return Location(path, None, _choose_runtime(runtime, is_folder=path.is_dir()))
    name = hub.NAME.fullmatch(source) if isinstance(source, str) else None
    if name is None or name["repository"].endswith(".gguf"):
        raise ModelError(f"there is no model at {path}; give a .gguf file, a folder or owner/name")
    try:
        return _download(name["repository"], name["variant"], runtime, with_projector)
    except ModelError as error:
        if os.path.isdir(path.parent):  # noqa: PTH112
            raise ModelError(f"there is no model at {path}, and {error}") from error
        raise


def _download(
    repository: str, variant: str | None, runtime: str | None, with_projector: bool
) -> Location:
    """Fetch the repository's safetensors folder or one of its GGUF models, as suits the runtime."""
    files = hub.list_files(repository)
    has_gguf = any(name.endswith(".gguf") for name in files)
    prefers_gguf = runtime == "llamacpp" or not (runtime or _folder_runtimes())
    if variant is None and hub.has_folder(files) and not (has_gguf and prefers_gguf):
        chosen = _choose_runtime(runtime, is_folder=True)
        return Location(hub.download(repository, hub.folder_files(files)), None, chosen)
    _choose_runtime(runtime, is_folder=False)
    shards = hub.gguf_files(files, variant)
    projector = hub.projector_file(files, shards[0]) if with_projector else None
    folder = hub.download(repository, [*shards, projector] if projector else shards)
    return Location(folder / shards[0], folder / projector if projector else None)


def _choose_runtime(runtime: str | None, *, is_folder: bool) -> str:
    """Return the runtime that will read a folder or a GGUF file.

    It raises if that runtime is not installed, so call it before a download.
    """
    if runtime is not None and is_folder == (runtime == "llamacpp"):
        reads = "GGUF files" if is_folder else "folders of safetensors"
        raise OptionError(f"the runtime {runtime} reads only {reads}, and this model is none")
    if runtime is None:
        usual = "mlx" if sys.platform == "darwin" else "transformers"
        runtime = next(iter(_folder_runtimes()), usual) if is_folder else "llamacpp"
    if missing := _missing_modules(runtime):
        raise MissingExtraError(missing[0], runtime)
    return runtime


def _folder_runtimes() -> list[str]:
    """Return the installed runtimes that read a folder of safetensors, the preferred first."""
    return [runtime for runtime in ("mlx", "transformers") if not _missing_modules(runtime)]


def _missing_modules(runtime: str) -> list[str]:
    """Return the modules that `runtime` needs and that are not installed."""
    return [module for module in RUNTIMES[runtime] if find_spec(module) is None]
