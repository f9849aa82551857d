"""Starting the runtime that reads a model's files."""

from __future__ import annotations

from typing import Any

from ..loading.sources import Location
from ..runtimes.protocol import Runtime


def open_runtime(location: Location, context: int | None, options: dict[str, Any]) -> Runtime:
    if location.runtime == "mlx":
        from ..runtimes.mlx.runtime import MlxRuntime

        return MlxRuntime(location.path, context=context, **options)
    if location.runtime == "transformers":
        from ..runtimes.transformers.runtime import TransformersRuntime

        return TransformersRuntime(location.path, context=context, **options)
    from ..runtimes.llamacpp.runtime import LlamaRuntime

    return LlamaRuntime(location.path, projector=location.projector, context=context, **options)
