"""The demo models: downloaded on first use, and written once as GGUF in the user's cache."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ModelError
from . import hub

TEXT_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_REPOSITORY = "HuggingFaceTB/SmolVLM-256M-Instruct"
REASONING_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"

# The publisher's 2,048 cuts an image into up to 17 tiles. This gives two, for a CPU's sake.
_LONGEST_EDGE = 512
_REASONING_DOWNLOAD_GB = 6.2
_REASONING_FILE_GB = 1.9
_REASONING_SCRATCH_GB = 3.3


def cache_folder() -> Path:
    """`$XDG_CACHE_HOME/constrained`, by default under `~/.cache`."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "constrained"


def model_path() -> Path:
    """The GGUF file of SmolLM2."""
    model = cache_folder() / "SmolLM2-135M-Instruct-Q8_0.gguf"
    if not model.exists():
        from .conversion import FILES, Checkpoint, write_model

        with _preparing(TEXT_REPOSITORY):
            write_model(Checkpoint.read(hub.download(TEXT_REPOSITORY, FILES)), model)
    return model


def vision_paths() -> tuple[Path, Path]:
    """The GGUF files of SmolVLM and of its projector."""
    model = cache_folder() / "SmolVLM-256M-Instruct-Q8_0.gguf"
    projector = model.with_name(f"mmproj-{model.name}")
    if not (model.exists() and projector.exists()):
        from .conversion import FILES, Checkpoint, write_model, write_projector

        with _preparing(VISION_REPOSITORY):
            checkpoint = Checkpoint.read(hub.download(VISION_REPOSITORY, FILES))
            write_model(checkpoint, model)
            write_projector(checkpoint, projector, longest_edge=_LONGEST_EDGE)
    return model, projector


def reasoning_path() -> Path:
    """The GGUF file of SmolLM3, which is trained to think."""
    model = cache_folder() / "SmolLM3-3B-Q4_K_M.gguf"
    if not model.exists():
        from .conversion import Checkpoint, write_q4_k_m

        with _preparing(REASONING_REPOSITORY):
            _announce_disk(model.parent)
            files = hub.folder_files(hub.list_files(REASONING_REPOSITORY))
            write_q4_k_m(Checkpoint.read(hub.download(REASONING_REPOSITORY, files)), model)
    return model


def _announce_disk(folder: Path) -> None:
    here = _REASONING_FILE_GB + _REASONING_SCRATCH_GB
    print(
        f"This needs {_REASONING_DOWNLOAD_GB + here:.1f} GB of disk: {_REASONING_DOWNLOAD_GB} GB "
        f"in the Hugging Face cache, {_REASONING_FILE_GB} GB for the model, and "
        f"{_REASONING_SCRATCH_GB} GB while it is written",
        file=sys.stderr,
    )
    if (free := shutil.disk_usage(folder).free / 1e9) < here:
        raise OSError(f"it has {free:.1f} GB free, and needs {here:.1f} GB")


@contextmanager
def _preparing(repository: str) -> Iterator[None]:
    folder = cache_folder()
    print(f"Preparing {repository} in {folder} (first use only)", file=sys.stderr)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as cause:
        raise ModelError(
            f"cannot write the demo model to {folder}: {cause.strerror or cause}; "
            "set XDG_CACHE_HOME to use another folder"
        ) from cause
