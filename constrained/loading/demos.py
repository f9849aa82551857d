"""The demo models, which are downloaded on first use and converted to GGUF in the user's cache."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ..errors import ModelError
from . import hub

# The publisher's 2,048 pixels cut an image into up to 17 tiles. This gives two, for a CPU's sake.
_LONGEST_EDGE = 512
# Each weight takes two bytes as published, 8.5 bits in the interim Q8_0, and about five in Q4_K_M.
_DOWNLOAD_BYTES, _SCRATCH_BYTES, _Q4_K_M_BYTES = 2.0, 1.07, 0.62


@dataclass(frozen=True)
class Demo:
    """A model on the Hugging Face hub that `load` knows by a short name."""

    repository: str
    billions: float
    """The number of its weights, in billions."""
    vision: bool = False
    """Whether it reads images, and so has a projector."""

    @property
    def is_small(self) -> bool:
        """Whether it is kept in eight bits. A larger model is quantized to four."""
        return self.billions < 1


DEMOS = {
    "demo": Demo("HuggingFaceTB/SmolLM2-135M-Instruct", 0.135),
    "demo-vision": Demo("HuggingFaceTB/SmolVLM-256M-Instruct", 0.256, vision=True),
    "demo-vision-500m": Demo("HuggingFaceTB/SmolVLM-500M-Instruct", 0.507, vision=True),
    "demo-reasoning": Demo("HuggingFaceTB/SmolLM3-3B", 3.08),
    "demo-granite": Demo("ibm-granite/granite-3.3-2b-instruct", 2.53),
}


def cache_folder() -> Path:
    """Return the folder that holds the demo models' GGUF files. It may not exist yet.

    Returns:
        `$XDG_CACHE_HOME/constrained`, or `~/.cache/constrained` if that variable is not set.

    Examples:
        >>> cache_folder().name
        'constrained'
    """
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "constrained"


def prepare(demo: Demo) -> list[Path]:
    """Return the demo's GGUF file and then its projector's, if any. Missing files are written."""
    quantization = "Q8_0" if demo.is_small else "Q4_K_M"
    folder = cache_folder()
    model = folder / f"{demo.repository.partition('/')[2]}-{quantization}.gguf"
    files = [model, folder / f"mmproj-{model.name}"] if demo.vision else [model]
    if not all(file.exists() for file in files):
        print(f"Preparing {demo.repository} in {folder} (first use only)", file=sys.stderr)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _convert(demo, *files)
        except OSError as cause:
            raise ModelError(
                f"cannot write the demo model to {folder}: {cause.strerror or cause}; "
                "set XDG_CACHE_HOME to use another folder"
            ) from cause
    return files


def _convert(demo: Demo, model: Path, projector: Path | None = None) -> None:
    from .conversion import FILES, Checkpoint, write_model, write_projector, write_q4_k_m

    if demo.is_small:
        checkpoint = Checkpoint.read(hub.download(demo.repository, FILES))
        write_model(checkpoint, model)
    else:
        _check_disk_space(demo, model.parent)
        shards_and_settings = hub.folder_files(hub.list_files(demo.repository))
        checkpoint = Checkpoint.read(hub.download(demo.repository, shards_and_settings))
        write_q4_k_m(checkpoint, model)
    if projector:
        write_projector(checkpoint, projector, longest_edge=_LONGEST_EDGE)


def _check_disk_space(demo: Demo, folder: Path) -> None:
    """Print how much disk a large demo needs, and raise `OSError` if `folder` has too little."""
    download, scratch, model = (
        round(demo.billions * size, 1) for size in (_DOWNLOAD_BYTES, _SCRATCH_BYTES, _Q4_K_M_BYTES)
    )
    print(
        f"This needs {download + scratch + model:.1f} GB of disk: {download} GB in the Hugging "
        f"Face cache, {model} GB for the model, and {scratch} GB while it is written",
        file=sys.stderr,
    )
    if (free := shutil.disk_usage(folder).free / 1e9) < scratch + model:
        raise OSError(f"it has {free:.1f} GB free, and needs {scratch + model:.1f} GB")
