"""Small patterns, and every short text over their alphabet."""

from itertools import product

from hypothesis import strategies as st

ALPHABET = "ab1\né"
TEXTS = ["".join(text) for length in range(5) for text in product(ALPHABET, repeat=length)]

_CHARACTERS = ["a", "b", "1", "é", ".", "[ab]", "[^a]", r"\d", r"\w", r"\W", r"\s", r"[^\d\s]", ""]
_ASSERTIONS = ["^", "$", r"\b", r"\B", r"\Z", "(?<=a)", "(?<![b1])"]
_COUNTS = ["*", "+", "?", "{2}", "{1,3}", "{2,}", "*?"]


def _compounds(parts):
    return st.one_of(
        st.lists(parts, min_size=2, max_size=3).map("".join),
        st.builds("(?:{}|{})".format, parts, parts),
        st.builds("({}){}".format, parts, st.sampled_from(_COUNTS)),
        st.builds("(?{}{})".format, st.sampled_from("=!"), parts),
    )


_bare = st.recursive(st.sampled_from(_CHARACTERS * 2 + _ASSERTIONS), _compounds, max_leaves=7)
patterns = st.one_of(_bare, _bare.map("^(?:{})$".format))
