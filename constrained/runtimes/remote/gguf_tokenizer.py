"""A tokenizer built from GGUF metadata, for a server that shows its tokens but will not tokenize.

The server tokenizes each prompt again. These ids only count a prompt, and spell forced text.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import regex

from ...errors import ModelError
from ...vocabulary import Vocabulary
from ..tokenizing import BARRED_MARKER

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
# Files often name only one end token, so llama.cpp also knows these by their text.
_END_TOKENS = {
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|return|>",
    "<|call|>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
}
_LONGEST_WORD = 128  # Merging takes quadratic time, so a longer word is cut.

_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _SHOWN]
_TO_ALPHABET = {byte: 256 + at for at, byte in enumerate(_HIDDEN)}
"""Byte-level BPE writes each byte as a visible character. This maps those that change."""
_FROM_ALPHABET = {shown: byte for byte, shown in _TO_ALPHABET.items()}

_CONTRACTION = r"'(?:[stmd]|re|ve|ll)"
_LINES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD, _UPPER, _LOWER = (
    r"[^\r\n\p{L}\p{N}]?",
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
    r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
)
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_LLAMA3 = rf"(?i:{_CONTRACTION})|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_LINES}"
_QWEN = _LLAMA3.replace("{1,3}", "")
_CASED = rf"{_LEAD}(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
_GPT4O = rf"{_CASED}(?i:{_CONTRACTION})?|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|{_LINES}"
_SMOLLM = rf"{_CONTRACTION}| ?\p{{L}}+|\p{{N}}|{_SYMBOLS}|\s+(?![^\s\p{{N}}])|\s+"
_WORDS = {
    **dict.fromkeys(("qwen2", "qwen35", "deepseek-r1-qwen", "tekken"), _QWEN),
    **dict.fromkeys(("gpt-4o", "llama4"), _GPT4O),
    **dict.fromkeys(("smollm", "starcoder", "refact", "command-r"), _SMOLLM),
}
"""How each pre-tokenizer cuts text into words. Llama 3's way stands in for the others."""
_SENTENCEPIECE_WORDS = r"\n+| *[^ \n]+| +"


class GgufTokenizer:
    """A byte-level or SentencePiece BPE tokenizer. `metadata` holds the `tokenizer.ggml.*` keys."""

    def __init__(self, metadata: Mapping[str, Any]):
        self._fields = fields = {
            key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()
        }
        if fields.get("model") not in ("gpt2", "llama", "gemma4") or not fields.get("tokens"):
            raise ModelError("it shows no BPE vocabulary; a cloud or embedding model has none")
        self._is_byte_level = fields["model"] == "gpt2"
        self._names: list[str] = fields["tokens"]
        self._kinds: list[int] = fields.get("token_type") or [_NORMAL] * len(self._names)
        self._ids = {name: token for token, name in enumerate(self._names)}
        tokens = list(map(self._spell, self._names, self._kinds))
        ends = [fields.get(f"{name}_token_id") for name in ("eos", "eot", "eom")]
        ends += [*(fields.get("eos_token_ids") or ()), *map(self._ids.get, _END_TOKENS)]
        if "<|return|>" not in self._ids:  # In Harmony, it ends a thought and not the turn.
            ends.append(self._ids.get("<|end|>"))
        special = [
            token
            for token, kind in enumerate(self._kinds)
            if kind in (_UNKNOWN, _CONTROL, _UNUSED)
            or (kind == _USER_DEFINED and BARRED_MARKER.fullmatch(tokens[token]))
        ]
        self.vocabulary = Vocabulary(tokens, [end for end in ends if end is not None], special)
        words = _WORDS.get(fields.get("pre", ""), _LLAMA3)
        self._words = regex.compile(words if self._is_byte_level else _SENTENCEPIECE_WORDS)
        self._encode_word = lru_cache(10_000)(self._merge)

    def tokenize(self, text: str) -> list[int]:
        """Return the ids of `text`. Control tokens are recognised, and no BOS is added."""
        ids: list[int] = []
        spaced = self._fields.get("add_space_prefix", self._fields["model"] == "llama")
        for at, piece in enumerate(self._whole_tokens.split(text)):
            if at % 2:
                ids.append(self._ids[piece])
            elif piece:
                for word in self._words.findall(f" {piece}" if spaced else piece):
                    for start in range(0, len(word), _LONGEST_WORD):
                        ids += self._encode_word(word[start : start + _LONGEST_WORD])
        return ids

    def _spell(self, name: str, kind: int) -> bytes:
        if kind == _UNUSED:
            return b""
        if kind == _BYTE:
            return bytes([int(name[3:5], 16)])
        if kind != _NORMAL:
            return name.encode()
        if self._is_byte_level:
            return name.translate(_FROM_ALPHABET).encode("latin-1", errors="replace")
        return name.replace("▁", " ").encode()

    def _merge(self, word: str) -> list[int]:
        """Join the best-ranked pair of neighbours, again and again."""
        if self._is_byte_level:
            name = word.encode().decode("latin-1").translate(_TO_ALPHABET)
        else:
            name = word.replace(" ", "▁")
        parts = [name] if name in self._ids else list(name)
        while len(parts) > 1:
            ranks = list(map(self._rank, parts, parts[1:]))
            if (best := min(ranks)) == math.inf:
                break
            at = ranks.index(best)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        ids: list[int] = []
        for part in parts:
            if part in self._ids:
                ids.append(self._ids[part])
            else:
                ids += self.vocabulary.spell(self._spell(part, _NORMAL)) or []
        return ids

    def _rank(self, left: str, right: str) -> float:
        if self._merges:
            return self._merges.get(f"{left} {right}", math.inf)
        token = self._ids.get(left + right)
        return math.inf if token is None else -float(self._fields["scores"][token])

    @cached_property
    def _merges(self) -> dict[str, int]:
        return {pair: rank for rank, pair in enumerate(self._fields.get("merges") or ())}

    @cached_property
    def _whole_tokens(self) -> regex.Pattern[str]:
        """A pattern for the tokens that are cut out of a text before it is split into words."""
        pairs = zip(self._names, self._kinds, strict=True)
        names = [name for name, kind in pairs if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)]
        return regex.compile(r"(\L<names>)", names=names) if names else regex.compile("(?!)")
