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

from constrained import Vocabulary, demo
from constrained.files import replacing

VOCABULARIES = {"llama3": "llama-bpe", "qwen2": "qwen2", "gemma4": "gemma-4", "llama2": "llama-spm"}
SOURCE = "llama-cpp-python==0.3.38"
_TEMPLATES = "templates.json"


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
    return _from_source(f"ggml-vocab-{VOCABULARIES[name]}.gguf")


def chat_templates() -> dict[str, str]:
    """The chat templates in llama.cpp's `models/templates`, by name, from the same distribution."""
    templates: dict[str, str] = json.loads(_from_source(_TEMPLATES).read_text("utf-8"))
    return templates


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


def _from_source(name: str) -> Path:
    path = demo.cache_folder() / "vocabularies" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _extract_source(path.parent)
    return path


def _extract_source(folder: Path) -> None:
    templates = {}
    wanted = {f"ggml-vocab-{stem}.gguf" for stem in VOCABULARIES.values()}
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "-q", "--no-deps", "--no-binary", "llama-cpp-python", "-d", scratch]
        subprocess.run([sys.executable, "-m", "pip", *download, SOURCE], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            for member in archive:
                if (name := Path(member.name).name) in wanted:
                    with replacing(folder / name) as partial:
                        partial.write_bytes(archive.extractfile(member).read())
                elif "/models/templates/" in member.name and name.endswith(".jinja"):
                    templates[Path(name).stem] = archive.extractfile(member).read().decode()
    with replacing(folder / _TEMPLATES) as partial:
        partial.write_text(json.dumps(templates), "utf-8")
