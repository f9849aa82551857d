"""Continuing a text under SentencePiece, which puts a space in front of whatever it is given."""

import gguf
import pytest
from llama_cpp import Llama

from constrained.llamacpp import vocabulary_of
from constrained.profiles.templates import Segment
from constrained.runtimes.tokenizing import continuation, encode, natural

PIECES = ["▁", *'namegs":,', "na", "me", "name", "▁name", '":', '▁"', "▁a", "ge", "age"]


class SentencePiece:
    def __init__(self, path):
        kinds = gguf.TokenType
        tokens = [("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL)]
        tokens += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
        tokens += [(piece, kinds.NORMAL) for piece in PIECES]
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("llama")
        writer.add_token_list([text for text, _ in tokens])
        writer.add_token_types([kind for _, kind in tokens])
        writer.add_token_scores([float(len(text)) for text, _ in tokens])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        self.llm = Llama(str(path), vocab_only=True, verbose=False)
        self.vocabulary = vocabulary_of(self.llm)

    def tokenize(self, text):
        return self.llm.tokenize(text.encode(), add_bos=False, special=True)

    def pieces(self, ids):
        return [self.vocabulary.tokens[token].decode() for token in ids]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return SentencePiece(tmp_path_factory.mktemp("spm") / "vocabulary.gguf")


@pytest.mark.parametrize(
    "pieces", [["name", '":', ' "'], [" name"], [",", ' "', "age"], ["\n", "a"]]
)
def test_forced_text_gains_no_space(tokenizer, pieces):
    assert tokenizer.pieces(tokenizer.tokenize("name")) == [" name"]
    assert tokenizer.pieces(natural(tokenizer, "".join(pieces).encode())) == pieces


def test_what_the_tokenizer_cannot_spell_exactly_is_not_jumped(tokenizer):
    assert natural(tokenizer, b"name\xc3") == []
    assert natural(tokenizer, b"<s>name") == []


def test_a_header_is_spelt_exactly_all_the_same(tokenizer):
    assert tokenizer.pieces(continuation(tokenizer, b"<s>name")) == ["<s>", "name"]


@pytest.mark.parametrize("after", ["name", " name", "", "\n"])
def test_text_after_a_literal_gains_no_space(tokenizer, after):
    ids = encode(tokenizer, [Segment("a", False), Segment("</s>", True), Segment(after, False)])
    assert tokenizer.vocabulary.decode(ids).decode() == f" a</s>{after}"
    assert tokenizer.vocabulary.special_ids.isdisjoint(ids)
