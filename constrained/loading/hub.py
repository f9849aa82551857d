"""Fetches models from the Hugging Face hub, through its own client and cache."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import escape
from pathlib import Path, PurePosixPath

from ..errors import ModelError
from ..extras import requiring

NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<variant>.+))?")
"""Matches `owner/name`, and for GGUF an optional `:Q4_K_M` or `:file.gguf`."""

_PREFERRED_VARIANTS = ("Q4_K_M", "Q8_0")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
# Like llama.cpp, we do not count projectors, draft heads and importance matrices as models.
_SIDECAR = re.compile(r"(?i:mmproj)|imatrix|(?:mtp|dflash|eagle3|dspark)-")
_TIMEOUT_SECONDS = 2
"""How long to wait for the hub when the cache may already hold the model."""
_FOLDER_SUFFIXES = (".safetensors", ".json", ".jinja", ".model", ".tiktoken", ".txt")


def list_files(repository: str) -> list[str]:
    """Return the repository's files or, if the hub does not answer, those that are in the cache."""
    with requiring("llamacpp"):
        from huggingface_hub import list_repo_files, model_info

    folder = _cached_snapshot(repository)
    if folder is None:
        with _hub_errors(repository):
            return list_repo_files(repository)
    try:
        # Unlike `list_repo_files`, this does not try again for 23 seconds.
        with _hub_errors(repository):
            info = model_info(repository, timeout=_TIMEOUT_SECONDS)
        return [file.rfilename for file in info.siblings or ()]
    except ModelError:
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*.*")]


def download(repository: str, files: Sequence[str]) -> Path:
    """Download those of `files` that are not in the cache, and return the folder with them all."""
    with requiring("llamacpp"):
        from huggingface_hub import snapshot_download

    folder = _cached_snapshot(repository)
    if folder is not None and all((folder / name).is_file() for name in files):
        return folder
    with _hub_errors(repository):
        return Path(snapshot_download(repository, allow_patterns=list(map(escape, files))))


def has_folder(files: Sequence[str]) -> bool:
    """Return whether a repository with these `files` is a folder for MLX or Transformers."""
    return "config.json" in files and any(name.endswith(".safetensors") for name in files)


def folder_files(files: Sequence[str]) -> list[str]:
    """Return the files that MLX and Transformers need: no code, and one copy of the weights."""
    needed = [name for name in files if "/" not in name and name.endswith(_FOLDER_SUFFIXES)]
    if any(re.fullmatch(r"model.*\.safetensors", name) for name in needed):
        return [name for name in needed if ".safetensors" not in name or name.startswith("model")]
    return needed


def gguf_files(files: Sequence[str], variant: str | None) -> list[str]:
    """Return the shards of the GGUF model that `variant` names, or else of the default one."""
    models: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf") and not _SIDECAR.search(PurePosixPath(name).name):
            models.setdefault(_SHARD.sub("", name), []).append(name)
    if variant is None and len(models) == 1:
        return models.popitem()[1]
    for wanted in [variant] if variant else _PREFERRED_VARIANTS:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted.removesuffix('.gguf'))}\.gguf$", re.I)
        if found := [name for name in models if ending.search(name)]:
            return models[min(found, key=len)]
    if not models:
        raise ModelError("the repository has no GGUF model")
    problem = f"no GGUF file matches {variant}" if variant else "the repository has several models"
    raise ModelError(f"{problem}; name one as owner/name:FILE, from {', '.join(models)}")


def projector_file(files: Sequence[str], model: str = "") -> str | None:
    """Return the projector in the `model`'s folder or the nearest above it, preferring 16 bits."""
    folders = list(PurePosixPath(model or "model").parents)

    def rank(name: str) -> tuple[int, bool]:
        return folders.index(PurePosixPath(name).parent), not re.search(r"[-._]f16", name, re.I)

    found = [name for name in sorted(files) if name.endswith(".gguf") and "mmproj" in name.lower()]
    return min((n for n in found if PurePosixPath(n).parent in folders), key=rank, default=None)


def _cached_snapshot(repository: str) -> Path | None:
    """Return the folder of the repository's last download, or None if it has had none."""
    from huggingface_hub import constants

    # Not `snapshot_download(local_files_only=True)`, which refuses a partial snapshot.
    root = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    try:
        return root / "snapshots" / (root / "refs" / "main").read_text().strip()
    except OSError:
        return None


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    """Turn any failure of the hub's client in this block into a `ModelError` with its reason."""
    try:
        yield
    except Exception as cause:  # The client lets its HTTP library's errors through, unwrapped.
        lines = [line for line in str(cause).splitlines() if line.strip()]
        # The hub's own answer says below its status line whether to log in, or to check the name.
        answered = getattr(cause, "response", None) is not None
        reason = " ".join(lines if answered else lines[:1]) or type(cause).__name__
        raise ModelError(
            f"cannot fetch {repository} from the Hugging Face hub: {reason}"
        ) from cause
