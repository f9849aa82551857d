"""The files of the demo models, for programs that use llama-cpp-python directly.

`constrained.load` takes a demo's name, and needs none of this.
"""

from pathlib import Path

from .errors import OptionError
from .loading.demos import DEMOS, cache_folder, prepare

__all__ = [
    "NAMES",
    "REASONING_REPOSITORY",
    "TEXT_REPOSITORY",
    "VISION_REPOSITORY",
    "cache_folder",
    "model_path",
    "reasoning_path",
    "vision_paths",
]

NAMES = tuple(DEMOS)
"""The names of the demo models, as `constrained.load` takes them."""

TEXT_REPOSITORY = DEMOS["demo"].repository
VISION_REPOSITORY = DEMOS["demo-vision"].repository
REASONING_REPOSITORY = DEMOS["demo-reasoning"].repository


def model_path(name: str = "demo") -> Path:
    """Return the GGUF file of a demo model, which is downloaded and converted on first use.

    Args:
        name: One of `NAMES`. The default is SmolLM2-135M-Instruct.

    Returns:
        The file's path, inside `cache_folder()`.

    Raises:
        OptionError: No demo has that name.
        ModelError: The model cannot be downloaded, or the cache cannot be written.

    Examples:
        >>> model_path().name
        'SmolLM2-135M-Instruct-Q8_0.gguf'
    """
    if name not in NAMES:
        raise OptionError(f"the demo models are {', '.join(NAMES)}, not {name!r}")
    return prepare(DEMOS[name])[0]


def vision_paths(name: str = "demo-vision") -> tuple[Path, Path]:
    """Return the two GGUF files of a vision demo, which are written on first use.

    Args:
        name: `"demo-vision"` for SmolVLM-256M-Instruct, or `"demo-vision-500m"`.

    Returns:
        The paths of the language model and of its projector.

    Raises:
        OptionError: No vision demo has that name.
        ModelError: The model cannot be downloaded, or the cache cannot be written.

    Examples:
        >>> model, projector = vision_paths()
        >>> projector.name
        'mmproj-SmolVLM-256M-Instruct-Q8_0.gguf'
    """
    names = [known for known, demo in DEMOS.items() if demo.vision]
    if name not in names:
        raise OptionError(f"the vision demos are {', '.join(names)}, not {name!r}")
    model, projector = prepare(DEMOS[name])
    return model, projector


def reasoning_path() -> Path:
    """Return the GGUF file of SmolLM3-3B, which is trained to think.

    Returns:
        The same path as `model_path("demo-reasoning")`. The first call downloads 6.2 GB.

    Raises:
        ModelError: The model cannot be downloaded, or the disk has too little room.

    Examples:
        >>> reasoning_path().name  # doctest: +SKIP
        'SmolLM3-3B-Q4_K_M.gguf'
    """
    return model_path("demo-reasoning")
