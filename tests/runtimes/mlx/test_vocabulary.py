import pytest

pytest.importorskip("mlx_lm")

import mlx_lm
import mlx_vlm
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from constrained.errors import ModelError, OptionError
from constrained.mlx import vocabulary_of

from .models import text_model, tiny_vision_folder

pytestmark = pytest.mark.slow

# SmolLM2 has no token for some control characters, nor for the lead bytes of planes 4 to 16.
TEXT = st.text(st.characters(min_codepoint=32, max_codepoint=0x2FFFF, exclude_categories=["Cs"]))


def sentencepiece(*, byte_fallback):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["▁", "a", "{", "Ġ", "▁a", "▁{"]
    ids = {piece: token for token, piece in enumerate(pieces)}
    merges = [("▁", "a"), ("▁", "{")]
    backend = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=byte_fallback))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence(steps) if byte_fallback else decoders.Metaspace()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )


@pytest.fixture(scope="module")
def llama():
    return sentencepiece(byte_fallback=True)


@given(TEXT)
def test_byte_level_tokens_spell_the_text_exactly(thinker, text):
    tokenizer = thinker[1]
    assert vocabulary_of(tokenizer).decode(tokenizer.encode(text)) == text.encode()


@given(TEXT.filter(bool))
def test_sentencepiece_keeps_its_leading_space_and_falls_back_to_bytes(llama, text):
    spelt = vocabulary_of(llama).decode(llama.encode(text))
    assert spelt == f" {text}".replace("▁", " ").encode()


def test_without_byte_fallback_a_byte_piece_is_plain_text():
    tokens = vocabulary_of(sentencepiece(byte_fallback=False)).tokens
    assert (tokens[3], tokens[-1], tokens[-3]) == (b"<0x00>", b" {", "Ġ".encode())


def test_added_sentencepiece_tokens():
    tokenizer = sentencepiece(byte_fallback=True)
    before = vocabulary_of(tokenizer)
    tokenizer.add_tokens(["▁▁▁", AddedToken("<｜tool▁call｜>", special=True)])
    vocabulary = vocabulary_of(tokenizer)
    assert vocabulary.tokens[len(before) :] == (b"   ", "<｜tool▁call｜>".encode())
    assert vocabulary.special_ids == {0, 1, 2, len(vocabulary) - 1}


def test_added_byte_level_tokens_are_verbatim_and_every_end_id_counts(tmp_path):
    folder = text_model(tmp_path, markers=["<pensée>"], special=False, eos_token_id=[0, 9, 99999])
    tokenizer = mlx_lm.load(str(folder))[1]
    vocabulary = vocabulary_of(tokenizer)
    assert vocabulary.tokens[3] == "<pensée>".encode()
    assert vocabulary.special_ids == set(range(17)) - {3}
    assert vocabulary.eos_ids == {0, 2, 9}
    assert vocabulary_of(tokenizer) is vocabulary
    tokenizer.add_eos_token("<|im_start|>")
    assert vocabulary_of(tokenizer).eos_ids == {0, 1, 2, 9}


def test_a_vision_processor_stands_for_its_tokenizer():
    processor = mlx_vlm.load(str(tiny_vision_folder()))[1]
    assert vocabulary_of(processor) is vocabulary_of(processor.tokenizer)
    assert vocabulary_of(processor).eos_ids == {49279}


def test_wordpiece_is_refused():
    backend = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}, unk_token="[UNK]"))
    backend.decoder = decoders.WordPiece()
    with pytest.raises(ModelError, match="neither byte-level nor SentencePiece"):
        vocabulary_of(PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="[UNK]"))


def test_a_model_in_the_tokenizers_place_is_named(thinker):
    with pytest.raises(OptionError, match="not a Model"):
        vocabulary_of(thinker[0])
