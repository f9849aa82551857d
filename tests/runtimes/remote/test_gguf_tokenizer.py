"""The tokenizer that is built from Ollama's metadata, beside llama.cpp's on the same file."""

import struct

import pytest

from benchmarks import data
from constrained import ModelError
from constrained.runtimes.remote.gguf_tokenizer import GgufTokenizer
from constrained.runtimes.remote.ollama import Ollama
from constrained.runtimes.remote.server import Query

STRING, ARRAY = 8, 9
TEXT = """\
Maria's invoice no. 2031-04-09 came to €1,250.75, and she DIDN'T pay.\r
{"naïve": [1, 23, 4567], "path": "a/b\\\\c", "日本語": "🙂 Привет"}

    def camelCase(x):\n\t\treturn x  +  1000000
"""


def read_metadata(path):
    """Read a GGUF file's metadata. The gguf package takes ten seconds for a large vocabulary."""

    def number(code):
        return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]

    def value(kind):
        if kind == STRING:
            return file.read(number("Q")).decode()
        if kind == ARRAY:
            item = number("I")
            return [value(item) for _ in range(number("Q"))]
        return number("BbHhIif?..Qqd"[kind])

    with path.open("rb") as file:
        file.seek(16)
        return {value(STRING): value(number("I")) for _ in range(number("Q"))}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "llama2"])
def test_it_agrees_with_llama_cpp(name):
    theirs = data.vocabulary(name)
    ours = GgufTokenizer(read_metadata(data.vocabulary_file(name)))
    text = TEXT + theirs.tokens[min(ours.vocabulary.eos_ids)].decode() + "And on"

    assert ours.vocabulary.tokens == theirs.tokens
    assert ours.tokenize(text) == data.encode(name, text, special=True)


@pytest.mark.slow
def test_a_prompt_that_is_sent_as_text_gains_no_space():
    tokenizer = GgufTokenizer(read_metadata(data.vocabulary_file("llama2")))
    server = Ollama.__new__(Ollama)
    server._tokenizer, server.vocabulary, server.added_bos = tokenizer, tokenizer.vocabulary, 1
    ids = tokenizer.tokenize("<s>[INST] Hi</s> there")
    assert server.as_text(Query(ids), str) == "[INST] Hi</s> there"


def test_a_model_with_no_vocabulary_is_refused():
    with pytest.raises(ModelError, match="no BPE vocabulary"):
        GgufTokenizer({"general.architecture": "bert"})
