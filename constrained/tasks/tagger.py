"""A word tagger that is trained on the examples, and says which span of a text fills each field.

It is a conditional random field over the words, their shapes and their neighbours. It knows far
less than a language model, but it has read every example, where the model sees only a few.
"""

from __future__ import annotations

import tempfile
import threading
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from .examples import identity

Span = tuple[int, int]
Path = tuple[str, ...]
"""The keys that lead to a field of a record."""

UNLIKELY = 0.03
LIKELY = 0.6
"""The probabilities below and above which the tagger is taken to have an opinion."""

_FOLDS = 4
_MOST_WORDS = 40_000
_TRAINING = {"c2": 0.02, "max_iterations": 50, "feature.possible_transitions": True}
_WORD = regex.compile(r"\d+|[\p{Han}\p{Hiragana}\p{Thai}]|[^\W\d\p{Han}\p{Hiragana}\p{Thai}]+|\S")
_NEIGHBOURS = 4


class Marked(NamedTuple):
    """An example's text, and the span of each field that its answer fills."""

    text: str
    spans: Mapping[Path, Span]


class Tags:
    """For each word of one text, the probability that it begins or continues each field."""

    def __init__(self, words: Sequence[Span], fields: Sequence[Path], table: NDArray[np.float64]):
        self._words = words
        self._begins = dict(zip(fields, table[0::2], strict=True))
        self._continues = dict(zip(fields, table[1::2], strict=True))

    def absent(self, field: Path) -> float:
        """Return the probability that no span fills `field`."""
        return float(np.prod(1 - self._begins[field]))

    def chance(self, field: Path, span: Span) -> float:
        """Return the probability that exactly `span` fills `field`."""
        if not (inside := _within(self._words, span)):
            return 0.0
        first, end, goes_on = inside[0], inside[-1] + 1, self._continues[field]
        ends = 1 - goes_on[end : end + 1]
        return float(min(self._begins[field][first], *goes_on[first + 1 : end], *ends, 1))

    def touches(self, field: Path, span: Span) -> float:
        """Return the probability that the likeliest word of `span` is a part of `field`."""
        inside = _within(self._words, span)
        return float((self._begins[field] + self._continues[field])[inside].max(initial=0))

    def best(self, field: Path) -> Span:
        """Return the likeliest span for `field`."""
        first = last = int(self._begins[field].argmax())
        goes_on, enough = self._continues[field], self._begins[field][first] / 2
        while last + 1 < len(self._words) and goes_on[last + 1] > enough:
            last += 1
        return self._words[first][0], self._words[last][1]


class Tagger:
    """Tags texts with the fields of some examples. Threads may share it.

    One model is trained for each fold of the examples, on the other folds. That gives an honest
    record of the tagger on each field, and a model that has never seen a given example.
    """

    def __init__(self, examples: Sequence[Marked]):
        self.fields = sorted({field for example in examples for field in example.spans})
        self._known = {identity(example.text) for example in examples}
        self._lock = threading.Lock()
        self._models = self._train(examples)
        self._record: Counter[tuple[Path, str]] = Counter()
        for example in examples:
            self._test(example)

    def tag(self, text: str) -> Tags | None:
        """Return the tags of `text`, or None if it has no words."""
        if not (words := _words(text)):
            return None
        is_known = identity(text) in self._known
        models = [self._models[_fold(text)]] if is_known else self._models
        features, table = _features(text, words), np.zeros((2 * len(self.fields), len(words)))
        with self._lock:
            for model in models:
                model.set(features)
                for tag in set(model.labels()) - {"-"}:
                    table[int(tag)] += [model.marginal(tag, at) for at in range(len(words))]
        return Tags(words, self.fields, table / len(models))

    def miss_rate(self, field: Path) -> float:
        """Return how often the tagger found a true value of `field` unlikely, erring high."""
        return (self._record[field, "missed"] + 1) / (self._record[field, "present"] + 1)

    def precision(self, field: Path) -> float:
        """Return how often a span that it found likely for `field` was right, erring low."""
        return self._record[field, "right"] / (self._record[field, "likely"] + 1)

    def _train(self, examples: Sequence[Marked]) -> list[Any]:
        import pycrfsuite

        trainers = [pycrfsuite.Trainer(params=_TRAINING, verbose=False) for _ in range(_FOLDS)]
        for text, spans in examples:
            words = _words(text)
            tags = ["-"] * len(words)
            for field, span in spans.items():
                for nth, at in enumerate(_within(words, span)):
                    tags[at] = str(2 * self.fields.index(field) + (nth > 0))
            features = pycrfsuite.ItemSequence(_features(text, words))
            for fold in set(range(_FOLDS)) - {_fold(text)}:
                trainers[fold].append(features, tags)
        models = [pycrfsuite.Tagger() for _ in trainers]
        # The library writes a model only to a file, and reads all of it back when it is opened.
        with tempfile.TemporaryDirectory() as folder:
            for trainer, model in zip(trainers, models, strict=True):
                trainer.train(path := f"{folder}/model")
                model.open(path)
        return models

    def _test(self, example: Marked) -> None:
        """Add to the record how the model that has not seen `example` tags it."""
        if (tags := self.tag(example.text)) is None:
            return
        for field in self.fields:
            true, best = example.spans.get(field), tags.best(field)
            if true is not None:
                self._record[field, "present"] += 1
                self._record[field, "missed"] += tags.touches(field, true) < UNLIKELY
            if tags.chance(field, best) > LIKELY:
                self._record[field, "likely"] += 1
                self._record[field, "right"] += _bare(example, best) == _bare(example, true)


def affordable(examples: Sequence[Marked]) -> list[Marked]:
    """Return the first of `examples`, as many as a tagger can learn in some seconds."""
    # The time for a word grows with the square of the number of tags.
    tags = 2 * len({field for example in examples for field in example.spans}) + 1
    most, sizes = _MOST_WORDS / (1 + tags**2 / 1000), (len(_words(it.text)) for it in examples)
    return list(examples[: sum(1 for _ in takewhile(lambda n: n <= most, accumulate(sizes)))])


def _bare(example: Marked, span: Span | None) -> str | None:
    return None if span is None else example.text[slice(*span)].strip(" .,;:!?")


def _fold(text: str) -> int:
    return zlib.crc32(identity(text).encode()) % _FOLDS


def _words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]


def _within(words: Sequence[Span], span: Span) -> list[int]:
    return [at for at, (start, end) in enumerate(words) if start < span[1] and end > span[0]]


def _features(text: str, words: Sequence[Span]) -> list[list[str]]:
    written = [text[start:end] for start, end in words]
    edge = ["^"] * _NEIGHBOURS
    plain = [*edge, *(regex.sub(r"\d", "0", word.lower()) for word in written), *edge]
    shapes = [*edge, *map(_shape, written), *edge]
    return [
        [
            f"word {written[at - _NEIGHBOURS].lower()}",
            f"starts {plain[at][:3]}",
            f"ends {plain[at][-2:]}",
            f"ends {plain[at][-3:]}",
            f"joined {not text[start - 1 : start].isspace()}",
            f"shape before {shapes[at - 1]} {shapes[at]}",
            f"shape after {shapes[at]} {shapes[at + 1]}",
            f"word before {plain[at - 1]} {shapes[at]}",
            f"word after {shapes[at]} {plain[at + 1]}",
            *(f"word {step} {plain[at + step]}" for step in range(-2, 3)),
            *(f"shape {step} {shapes[at + step]}" for step in range(-1, 2)),
            *(f"left {word}" for word in plain[at - _NEIGHBOURS : at]),
            *(f"right {word}" for word in plain[at + 1 : at + 1 + _NEIGHBOURS]),
        ]
        for at, (start, _) in enumerate(words, _NEIGHBOURS)
    ]


def _shape(word: str) -> str:
    """Return the kinds of a word's first two characters, such as `Aa` for `Paris`."""
    return "".join(
        "0" if it.isdigit() else "A" if it.isupper() else "a" if it.isalpha() else it
        for it in word[:2]
    )
