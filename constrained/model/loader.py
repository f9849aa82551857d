"""`load`, which finds a model, opens it in a runtime, and returns a `Model`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..errors import OptionError
from ..loading.sources import Source, locate
from ..profiles import Profile, resolve
from .model import Model
from .opening import open_runtime


def load(
    source: Source = None,
    *,
    runtime: str | None = None,
    projector: Source = None,
    context: int | None = None,
    profile: str | Path | Profile | None = None,
    template: str | None = None,
    **runtime_options: Any,
) -> Model:
    """Load a model.

    Args:
        source: A `.gguf` file, a model's folder, a Hugging Face name such as `"owner/name"`, or a
            demo such as `"demo-reasoning"`. The default is a very small demo model. A model
            that already runs is `"http://host:port"` in llama-server, or `"ollama://name"`.
        runtime: `"llamacpp"`, `"mlx"` or `"transformers"`. The default is one that is installed.
        projector: The `mmproj` file of a GGUF vision model.
        context: The most tokens that a prompt and its reply may have together.
        profile: The markers of the model's thought, in place of the detected ones. It is a
            family's name, a `Profile`, or a profile's file.
        template: The Jinja source of a chat template, in place of the model's own.
        **runtime_options: Options of the runtime, such as `n_threads` for `llama_cpp.Llama`,
            or `api_key` for a server.

    Returns:
        The model. Close it, or use it in a `with` block, to free its weights.

    Raises:
        ModelError: The model cannot be found or loaded.
        MissingExtraError: The runtime that the model needs is not installed.
        OptionError: An argument has a value that cannot work.

    Example:
        ```python
        with constrained.load("model.gguf", context=16384) as model:
            print(model.generate("Say hello.", max_tokens=20).content)
        ```
    """
    if context is not None and (type(context) is not int or not 0 < context < 2**31):
        raise OptionError(f"context must be a whole number from 1 to 2**31 - 1, not {context!r}")
    if not isinstance(template, str | None) or (template and "{" not in template):
        raise OptionError("template must be the Jinja source, as a string; read a file first")
    chosen = None if profile is None else resolve(profile)
    opened = open_runtime(locate(source, projector, runtime), context, runtime_options)
    return Model(opened, profile=chosen, template=template)
