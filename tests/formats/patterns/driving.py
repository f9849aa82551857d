"""Vocabularies and scripted models for the matchers of text formats."""

import random

from constrained import Vocabulary

_WORDS = [
    "ab",
    "aa",
    "aaaa",
    "ba",
    "a1",
    "11",
    "1\n",
    "é",
    "aé",
    "((",
    "))",
    ")*",
    "1+",
    "+(",
    ", ",
]
_WORDS += ['",', '":', '{"', '"}', "[[", "]]", "yes", "no", " FROM ", "SELECT", "end", "  ", "true"]


def vocabulary_of(tokens):
    """`tokens`, a control token that looks like text, and the end."""
    end = len(tokens) + 1
    return Vocabulary([*tokens, b"a", b"<end>"], eos_ids=[end], special_ids=[end - 1])


# Every byte, words, a repeated and an empty token, and tokens that split a character.
MIXED = vocabulary_of(
    [bytes([byte]) for byte in range(256)]
    + [word.encode() for word in _WORDS]
    + [b"ab", b"", b"a\xc3", b"\xa9b", b"\xe8\xaa", b"\xed\xa0", b"\xe0\x80"]
)


def text_tokens(vocabulary):
    return [
        t for t, data in enumerate(vocabulary.tokens) if data and t not in vocabulary.special_ids
    ]


def matches(compiled, text):
    matcher = compiled.matcher().after(text.encode())
    return matcher is not None and matcher.complete


def generate(compiled, vocabulary, cap, seed=0, favourites=()):
    """What a model writes that never wants to stop: its favourites if allowed, else anything."""
    matcher, rng, data = compiled.matcher(), random.Random(seed), b""
    legal = text_tokens(vocabulary)
    for room in reversed(range(cap)):
        assert matcher.mask().allowed().tolist() == [
            token for token in legal if matcher.after(vocabulary.tokens[token])
        ], data
        fitting = matcher.fitting(room)
        allowed = (matcher.mask() if fitting is None else fitting).allowed().tolist()
        if not allowed:
            break
        liked = [token for token in allowed if vocabulary.tokens[token] in favourites]
        token = rng.choice(liked or allowed)
        matcher = matcher.after(vocabulary.tokens[token])
        data += vocabulary.tokens[token]
    assert matcher.complete, data
    return data.decode()
