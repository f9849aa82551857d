"""The demo models: downloaded on first use, and written once as GGUF in the user's cache."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .errors import ModelError
from .runtimes import hub

TEXT_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_REPOSITORY = "HuggingFaceTB/SmolVLM-256M-Instruct"

# The publisher's 2,048 cuts an image into up to 17 tiles. This gives two, for a CPU's sake.
_LONGEST_EDGE = 512


def cache_folder() -> Path:
    """`$XDG_CACHE_HOME/constrained`, by default under `~/.cache`."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "constrained"


def model_path() -> Path:
    """The GGUF file of SmolLM2."""
    model = cache_folder() / "SmolLM2-135M-Instruct-Q8_0.gguf"
    if not model.exists():
        _convert(TEXT_REPOSITORY, model)
    return model


def vision_paths() -> tuple[Path, Path]:
    """The GGUF files of SmolVLM and of its projector."""
    model = cache_folder() / "SmolVLM-256M-Instruct-Q8_0.gguf"
    projector = model.with_name(f"mmproj-{model.name}")
    if not (model.exists() and projector.exists()):
        _convert(VISION_REPOSITORY, model, projector)
    return model, projector


def _convert(repository: str, model: Path, projector: Path | None = None) -> None:
    from .runtimes.conversion import FILES, Checkpoint, write_model, write_projector

    print(f"Preparing {repository} in {model.parent} (first use only)", file=sys.stderr)
    try:
        model.parent.mkdir(parents=True, exist_ok=True)
        checkpoint = Checkpoint.read(hub.download(repository, FILES))
        write_model(checkpoint, model)
        if projector is not None:
            write_projector(checkpoint, projector, longest_edge=_LONGEST_EDGE)
    except OSError as cause:
        raise ModelError(
            f"cannot write the demo model to {model.parent}: {cause.strerror or cause}; "
            "set XDG_CACHE_HOME to use another folder"
        ) from cause
