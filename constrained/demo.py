"""The files of the demo models, for use with llama-cpp-python itself."""

from .loading.demos import (
    REASONING_REPOSITORY,
    TEXT_REPOSITORY,
    VISION_REPOSITORY,
    cache_folder,
    model_path,
    reasoning_path,
    vision_paths,
)

__all__ = [
    "REASONING_REPOSITORY",
    "TEXT_REPOSITORY",
    "VISION_REPOSITORY",
    "cache_folder",
    "model_path",
    "reasoning_path",
    "vision_paths",
]
