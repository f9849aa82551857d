"""Odd texts, and a slow account of their legal spans that shares no code with the index."""

import unicodedata

from hypothesis import strategies as st

QUOTE = {"type": "string", "format": "quote"}

PIECES = [
    *("a", "ab", "abc", "b", "Ada", "12", " ", " ", " ", "  ", "\n", "\r\n", "\t", ",", ".", "'"),
    *('"', '",', '"}', "\\", "\\n", "/", "<", "\x00", "\x7f", "\u00a0", "\u2028", "é", "e\u0301"),
    *("ß", "да", "東京", "に", "ไทย", "😀", "👍🏽", "👩\u200d💻", "🇫🇷", "❤\ufe0f", "€"),
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)


def is_word_character(character):
    name = unicodedata.name(character, "")
    return character.isalnum() and not name.startswith(("CJK", "HIRAGANA", "THAI"))


def edges(text):
    """The positions that are inside neither a word nor a character of several code points."""
    import regex

    found, at, in_word = {len(text)}, 0, False
    for cluster in regex.findall(r"\s|\X", text):
        was_in_word, in_word = in_word, is_word_character(cluster[0])
        if not (was_in_word and in_word):
            found.add(at)
        at += len(cluster)
    return found


def legal_spans(text, *, whole_words=True, least=1, most=10**9):
    cuts = edges(text) if whole_words else range(len(text) + 1)
    spans = {text[start:end] for start in cuts for end in cuts if least <= end - start <= most}
    return {span for span in spans if span and (span == span.strip() or not whole_words)}
