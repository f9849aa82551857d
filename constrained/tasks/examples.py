"""Labelled examples: checking them, and finding those that resemble a text."""

from __future__ import annotations

import logging
import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from ..errors import OptionError

if TYPE_CHECKING:
    from bm25s import BM25

MAX_EXAMPLES = 20_000
_INDEXED_CHARACTERS = 2_000
_VOTERS = 64
_RIDGE = 0.3


class Example(NamedTuple):
    """A text, and its right answer as the model should write it."""

    text: str
    answer: str


def read_pairs(examples: object) -> list[tuple[str, Any]]:
    """Check that `examples` are pairs of a text and an answer, and return them as a list."""
    if isinstance(examples, str | bytes | Mapping) or not isinstance(examples, Iterable):
        raise OptionError(
            f"examples must be a list of (text, answer) pairs, not a {type(examples).__name__}"
        )
    pairs = []
    for at, example in enumerate(islice(examples, MAX_EXAMPLES + 1)):
        match example:
            case (str(text), answer) | {"text": str(text), "answer": answer}:
                pairs.append((text, answer))
            case _:
                raise OptionError(
                    f"examples[{at}] must be a (text, answer) pair whose text is a string, "
                    f"not {reprlib.repr(example)}"
                )
    if len(pairs) > MAX_EXAMPLES:
        raise OptionError(f"there may be at most {MAX_EXAMPLES:,} examples")
    return pairs


def identity(text: str) -> str:
    """Return a key that is equal for texts that differ only in case and whitespace."""
    return " ".join(text.casefold().split())


class ExampleIndex:
    """Finds the examples that resemble a text. Threads may share it.

    An example is never found for its own text. So a labelled file can be both the examples and
    the test of an evaluation.
    """

    def __init__(self, examples: Sequence[Example]):
        self.examples = examples
        self._identities = [identity(example.text) for example in examples]

    def nearest(self, text: str, count: int) -> list[int]:
        """Return the positions of up to `count` examples, the most similar first."""
        if not self.examples:
            return []
        own = identity(text)
        ranked = np.argsort(-self._bm25.get_scores(_terms(text)), kind="stable").tolist()
        return list(islice((at for at in ranked if self._identities[at] != own), count))

    def votes(self, text: str) -> dict[int, float]:
        """Return how much each of the nearest examples counts as evidence about `text`.

        The weights are those of kernel ridge regression. They sum to about 1 for a text that is
        much like some examples, and to about 0 for a text that is like none.
        """
        voters = self.nearest(text, _VOTERS)
        if not voters:
            return {}
        vectors = self._vectors([text, *(self.examples[at].text for at in voters)])
        kernel = vectors @ vectors.T
        weights = np.linalg.solve(kernel[1:, 1:] + _RIDGE * np.eye(len(voters)), kernel[0, 1:])
        return dict(zip(voters, weights.tolist(), strict=True))

    def _vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a row of unit length for each text, in which rare terms weigh more."""
        bags = [dict.fromkeys(_terms(text)) for text in texts]
        columns = {term: at for at, term in enumerate({t: None for bag in bags for t in bag})}
        rows = np.zeros((len(bags), len(columns)), np.float32)
        for row, bag in zip(rows, bags, strict=True):
            row[[columns[term] for term in bag]] = 1
        total = len(self.examples) + 1
        rows *= [1 + math.log(total / (1 + self._frequencies[term])) for term in columns]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return rows

    @cached_property
    def _frequencies(self) -> Counter[str]:
        return Counter(term for example in self.examples for term in set(_terms(example.text)))

    @cached_property
    def _bm25(self) -> BM25:
        from bm25s import BM25

        logging.getLogger("bm25s").setLevel(logging.NOTSET)  # Its import turns debugging on.
        index = BM25()
        index.index([_terms(example.text) for example in self.examples], show_progress=False)
        return index


def _terms(text: str) -> list[str]:
    """Split a text into words, pairs of words and runs of three characters.

    The runs match a word's other forms without a stemmer for each language. Digits all look
    alike, since "at 7" is a good example for "at 9".
    """
    plain = regex.sub(r"\d", "0", text[:_INDEXED_CHARACTERS].casefold())
    words = [f" {word} " for word in regex.findall(r"[\p{Han}\p{Hiragana}]|\w+|\S", plain)]
    runs = [word[at : at + 3] for word in words for at in range(len(word) - 2)]
    return [*words, *runs, *map("".join, pairwise(["^", *words, "$"]))]
