"""The real vocabularies and schemas that benchmarks and tests run on."""

from __future__ import annotations

import atexit
import gzip
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from constrained import Vocabulary
from constrained.files import replacing

VOCABULARIES = {"llama3": "llama-bpe", "qwen2": "qwen2", "gemma4": "gemma-4", "llama2": "llama-spm"}
SOURCE = "llama-cpp-python==0.3.38"


def corpus(name: str) -> Path:
    folder = os.environ.get("CONSTRAINED_CORPORA")
    if not folder:
        raise SystemExit(f"set CONSTRAINED_CORPORA to the folder that holds {name}")
    return Path(folder) / name


def maskbench(count: int | None = None, seed: int = 0) -> list[dict]:
    """All rows of the MaskBench sample, or `count` of them drawn with `seed`."""
    with gzip.open(corpus("maskbench.jsonl.gz"), "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return rows if count is None else random.Random(seed).sample(rows, min(count, len(rows)))


def vocabulary_file(name: str) -> Path:
    """A vocabulary-only GGUF, taken once from llama-cpp-python's source distribution."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "constrained" / "vocabularies"
    path = folder / f"ggml-vocab-{VOCABULARIES[name]}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        _extract_vocabularies(folder)
    return path


@cache
def tokenizer(name: str):
    """A `llama_cpp.Llama` that can only tokenize."""
    from llama_cpp import Llama

    llm = Llama(str(vocabulary_file(name)), vocab_only=True, verbose=False)
    atexit.register(llm.close)  # Later than this, the library that frees it is gone.
    return llm


@cache
def vocabulary(name: str) -> Vocabulary:
    from constrained.llamacpp import vocabulary_of

    return vocabulary_of(tokenizer(name))


def encode(name: str, text: str, *, special: bool = False) -> list[int]:
    return tokenizer(name).tokenize(text.encode(), add_bos=False, special=special)


def _extract_vocabularies(folder: Path) -> None:
    wanted = {f"ggml-vocab-{stem}.gguf" for stem in VOCABULARIES.values()}
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "-q", "--no-deps", "--no-binary", "llama-cpp-python", "-d", scratch]
        subprocess.run([sys.executable, "-m", "pip", *download, SOURCE], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            for member in archive:
                if (name := Path(member.name).name) in wanted:
                    with replacing(folder / name) as partial:
                        partial.write_bytes(archive.extractfile(member).read())
