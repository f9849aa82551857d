"""Reads a Hugging Face tokenizer's tokens as exact bytes, also inside mlx-lm and mlx-vlm."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import ModelError, OptionError
from ..vocabulary import Vocabulary

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# Byte-level pieces show printable bytes as themselves, and the rest as U+0100 onwards.
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}

_vocabularies: WeakKeyDictionary[Any, tuple[object, Vocabulary]] = WeakKeyDictionary()
_lock = threading.Lock()


class HuggingFaceTokenizer:
    """Adapts a Hugging Face tokenizer to the `Tokenizer` protocol."""

    def __init__(self, tokenizer: Any, more_ends: Iterable[int] = ()):
        self.vocabulary = vocabulary_of(tokenizer, more_ends)
        self._tokenizer = text_tokenizer(tokenizer)

    @cached_property
    def bos_id(self) -> int | None:
        """The token that leads a prompt, if the model takes one."""
        bos: int | None = self._tokenizer.bos_token_id
        return bos if self._tokenizer.encode("a")[:1] == [bos] else None

    def tokenize(self, text: str) -> list[int]:
        # Too long a prompt is reported against the context, so transformers need not warn.
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def vocabulary_of(tokenizer: Any, more_ends: Iterable[int] = ()) -> Vocabulary:
    """Return the vocabulary of a Hugging Face or mlx-lm tokenizer, or of an mlx-vlm processor.

    It is built once for each tokenizer, and again if that gains a token or an end token.
    """
    tokenizer = text_tokenizer(tokenizer)
    ends = _end_ids(tokenizer).union(more_ends)
    version = (len(tokenizer), ends)
    with _lock:
        if tokenizer not in _vocabularies or _vocabularies[tokenizer][0] != version:
            _vocabularies[tokenizer] = version, _build(tokenizer, ends)
        return _vocabularies[tokenizer][1]


def text_tokenizer(tokenizer: Any) -> Any:
    """Return `tokenizer` itself, or the one inside an mlx-vlm processor."""
    for candidate in (tokenizer, getattr(tokenizer, "tokenizer", None)):
        if hasattr(candidate, "convert_tokens_to_string"):
            return candidate
    raise OptionError(
        f"expected the tokenizer that mlx_lm.load or mlx_vlm.load returned, or AutoTokenizer's, "
        f"not a {type(tokenizer).__name__}"
    )


def template_of(tokenizer: Any) -> str | None:
    """Return the text of the chat template, if there is one."""
    for owner in (tokenizer, text_tokenizer(tokenizer)):
        match getattr(owner, "chat_template", None):
            case str(template) | {"default": str(template)} if template:
                return template
    return None


def _end_ids(tokenizer: Any) -> frozenset[int]:
    ids: set[int] = set()
    for owner in (tokenizer, getattr(tokenizer, "stopping_criteria", None)):
        found = getattr(owner, "eos_token_ids", None)
        ids.update([found] if isinstance(found, int) else found or ())
    # mlx-lm's wrapper starts with this id in its set; a user who took it out meant to.
    if not ids and tokenizer.eos_token_id is not None:
        ids.add(tokenizer.eos_token_id)
    return frozenset(ids)


def _build(tokenizer: Any, ends: frozenset[int]) -> Vocabulary:
    pieces: dict[str, int] = tokenizer.get_vocab()
    added = getattr(tokenizer, "added_tokens_decoder", {})
    special = {token for token, piece in added.items() if piece.special}
    special.update(tokenizer.all_special_ids)
    decode = _piece_decoder(tokenizer)
    tokens = [b""] * (max(pieces.values()) + 1)
    for piece, token in pieces.items():
        # Added tokens are stored as plain text, though SentencePiece's still use its space.
        verbatim = token in special or (token in added and decode is _byte_level)
        tokens[token] = piece.encode() if verbatim else decode(piece)
    known = range(len(tokens))
    if not any(token in known for token in ends):
        raise ModelError("the tokenizer names no end token; set eos_token in tokenizer_config.json")
    return Vocabulary(
        tokens,
        eos_ids=[token for token in ends if token in known],
        special_ids=[token for token in special if token in known],
    )


def _piece_decoder(tokenizer: Any) -> Callable[[str], bytes]:
    # Asking works for every backend, where reading tokenizer.json works only for the Rust one.
    def joins(piece: str) -> bool:
        try:
            return bool(tokenizer.convert_tokens_to_string(["a", piece, "a"]) == "a a")
        except KeyError:
            return False

    if joins("Ġ"):
        return _byte_level
    if joins("▁"):
        return _with_byte_fallback if joins("<0x20>") else _sentencepiece
    raise ModelError(
        "the tokenizer is neither byte-level nor SentencePiece, so its tokens have no exact bytes"
    )


def _byte_level(piece: str) -> bytes:
    try:
        return bytes([_BYTE_OF[character] for character in piece])
    except KeyError:
        return piece.encode()


def _sentencepiece(piece: str) -> bytes:
    return piece.replace("▁", " ").encode()


def _with_byte_fallback(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else _sentencepiece(piece)
