"""The vocabulary and chat template of a llama.cpp model."""

from __future__ import annotations

import ctypes
import threading
from weakref import WeakKeyDictionary

import llama_cpp

from ...errors import ModelError, OptionError
from ...vocabulary import Vocabulary
from ..tokenizing import BARRED_MARKER

_NEVER_TEXT = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    | llama_cpp.LLAMA_TOKEN_ATTR_UNUSED
)

_vocabularies: WeakKeyDictionary[llama_cpp.Llama, Vocabulary] = WeakKeyDictionary()
_lock = threading.Lock()


def vocabulary_of(llm: llama_cpp.Llama) -> Vocabulary:
    """Return the vocabulary of a llama.cpp model. It is read once, and kept as long as the model.

    Args:
        llm: The model, which may have been loaded with `vocab_only=True`.

    Returns:
        The bytes of each token, with the end tokens and control tokens marked.

    Raises:
        OptionError: `llm` is not a `llama_cpp.Llama`.
        ModelError: The model has been closed.

    Examples:
        >>> Processor(vocabulary_of(llm), Person)
    """
    if not isinstance(llm, llama_cpp.Llama):
        raise OptionError(f"expected a llama_cpp.Llama, not {type(llm).__name__}")
    if llm.model is None:
        raise ModelError("the model is closed")
    with _lock:
        if llm not in _vocabularies:
            _vocabularies[llm] = _read(llm)
        return _vocabularies[llm]


def template_of(llm: llama_cpp.Llama) -> str | None:
    """Return the Jinja source of the chat template in the model's file."""
    template = llama_cpp.llama_model_chat_template(llm.model, None)
    return template.decode(errors="replace") if template else None


def _read(llm: llama_cpp.Llama) -> Vocabulary:
    # `llm.detokenize` would drop every token longer than 32 bytes.
    vocab = llama_cpp.llama_model_get_vocab(llm.model)
    buffer = ctypes.create_string_buffer(256)
    tokens, eos_ids, special_ids = [], [], []
    for token in range(llm.n_vocab()):
        while (
            size := llama_cpp.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True)
        ) < 0:
            buffer = ctypes.create_string_buffer(-size)
        piece = ctypes.string_at(buffer, size)
        tokens.append(piece)
        if llama_cpp.llama_vocab_is_eog(vocab, token):
            eos_ids.append(token)
        kind = llama_cpp.llama_vocab_get_attr(vocab, token)
        user_defined = kind & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
        if kind & _NEVER_TEXT or (user_defined and BARRED_MARKER.fullmatch(piece)):
            special_ids.append(token)
    return Vocabulary(tokens, eos_ids, special_ids)
