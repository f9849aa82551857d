"""Starts the runtime that reads a model's files, or that talks to its server."""

from __future__ import annotations

import inspect
from typing import Any

from ..errors import OptionError
from ..loading.sources import Location
from ..runtimes.protocol import Runtime


def open_runtime(location: Location, context: int | None, options: dict[str, Any]) -> Runtime:
    """Open the model at `location`. Only the runtime that it needs is imported."""
    if location.runtime in ("llama-server", "Ollama"):
        return _connect(location, context, options)
    if given := sorted(options.keys() & {"api_key", "read_timeout"}):
        raise OptionError(f"{given[0]} is for a model behind a server, and this one is on the disk")
    if location.runtime == "mlx":
        from ..runtimes.mlx.runtime import MlxRuntime

        return MlxRuntime(location.path, context=context, **options)
    if location.runtime == "transformers":
        from ..runtimes.transformers.runtime import TransformersRuntime

        return TransformersRuntime(location.path, context=context, **options)
    from ..runtimes.llamacpp.runtime import LlamaRuntime

    return LlamaRuntime(location.path, projector=location.projector, context=context, **options)


def _connect(location: Location, context: int | None, options: dict[str, Any]) -> Runtime:
    from ..runtimes.remote.client import retrying
    from ..runtimes.remote.llama_server import LlamaServer
    from ..runtimes.remote.ollama import Ollama
    from ..runtimes.remote.runtime import RemoteRuntime

    kind = Ollama if location.runtime == "Ollama" else LlamaServer
    _, *known = inspect.signature(kind).parameters
    if unknown := sorted(options.keys() - set(known)):
        raise OptionError(
            f"{unknown[0]} cannot be set for a model in {kind.program}; use {', '.join(known)}"
        )
    return RemoteRuntime(retrying(lambda: kind(location.address, context=context, **options)))
