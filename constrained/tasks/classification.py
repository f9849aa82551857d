"""A classification: its prompts, and how the model's scores and the examples give probabilities."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import OptionError
from ..formats.types import Choice
from ..reply import Reply
from .examples import Example, ExampleIndex
from .labels import Label
from .prompts import Fits, Messages, conversation, pick
from .search import Weights

YES_OR_NO = (Label("yes", "", True), Label("no", "", False))

_MODEL_WEIGHT = 0.6
"""Beside a prior, the model's log-probabilities count this much, as a model is too sure."""
_MANY_LABELS = 10
_NAMES_WEIGHT = 9.0
_EXAMPLES_WEIGHTS = np.array([0.0, 2, 4, 6, 9, 12])
_WEIGHT_COST = 0.25
"""A unit of weight must gain this much log-likelihood, so a few lucky examples get little say."""
_TRIALS = 48


class Question:
    """One prompt, whose answer is exactly one of `labels`."""

    def __init__(self, messages: Messages, labels: Sequence[Label], prior: Weights | None):
        """`prior` has a logit for each label. Without it, the model's probabilities stand."""
        self.messages = messages
        self.labels = labels
        self.format = Choice(label.name.strip() for label in labels)
        self._prior = prior

    def weigh(self, estimates: Weights) -> Weights:
        """Combine the model's probabilities with the prior, so that they sum to 1."""
        logits = np.log(estimates)
        return _softmax(logits if self._prior is None else _MODEL_WEIGHT * logits + self._prior)


class Classification:
    """Labels, an instruction and examples, checked once for many texts. Threads may share it."""

    def __init__(
        self,
        labels: Sequence[Label],
        instruction: str,
        pairs: Sequence[tuple[str, Any]],
        multiple: bool,
    ):
        self._labels = labels
        self._multiple = multiple
        self._head = _head(labels, instruction, multiple)
        find = _finder(labels, multiple)
        self._answers = [find(at, answer) for at, (_, answer) in enumerate(pairs)]
        written = (", ".join(labels[at].name for at in each) or "none" for each in self._answers)
        self._index = ExampleIndex([Example(p[0], a) for p, a in zip(pairs, written, strict=True)])

    def questions(self, text: str, fits: Fits) -> list[Question]:
        """Return what to ask about `text`: one question, or with `multiple` one for each label."""
        shown, priors = pick(self._index, text, fits), self._priors(text)
        if not self._multiple:
            return [Question(conversation(self._head, shown, text), self._labels, priors[0])]
        # As turns, the examples would teach the model to list labels, where it must say yes or no.
        cases = [f"Text: {example.text}\nLabels: {example.answer}" for example in shown]
        head = "\n\n".join([self._head, *cases])
        return [
            Question(conversation(head, (), f"{text}\n\n{_asking_about(label)}"), YES_OR_NO, prior)
            for label, prior in zip(self._labels, priors, strict=True)
        ]

    def conclude(self, replies: Sequence[Reply]) -> Reply:
        """Return the one reply about a text, given the reply to each of its `questions`."""
        failed = next((reply for reply in replies if not reply.valid), None)
        if failed or not self._multiple:
            return failed or replies[0]
        asked = list(zip(self._labels, replies, strict=True))
        chosen = [(label, reply) for label, reply in asked if reply.parsed]
        content = json.dumps([label.name for label, _ in chosen], ensure_ascii=False)
        return replace(
            replies[0],
            reasoning="\n\n".join(filter(None, (reply.reasoning for reply in replies))),
            content=content,
            raw="\n".join(reply.raw for reply in replies),
            usage=sum((reply.usage for reply in replies[1:]), replies[0].usage),
            interventions=list(dict.fromkeys(i for reply in replies for i in reply.interventions)),
            _value=[label.value for label, _ in chosen],
            confidence={f"/{at}": reply.confidence[""] for at, (_, reply) in enumerate(chosen)},
            probabilities={label.name: reply.probabilities["yes"] for label, reply in asked},
        )

    def _priors(self, text: str) -> Sequence[Weights | None]:
        """Return the prior of each question about `text`, or None where nothing gives one."""
        priors = self._examples_weight * self._support(text)
        if self._names is None:
            return list(priors) if self._examples_weight else [None] * len(priors)
        # Among many labels, a model favours a few whatever the text is. Shared words offset that.
        for at, vote in self._names.votes(text).items():
            priors[0, at] += _NAMES_WEIGHT * vote
        return list(priors)

    def _support(self, text: str) -> Weights:
        """Return the examples' votes about `text`, with a row for each question's answers."""
        votes, shares = self._index.votes(text), np.zeros(len(self._labels))
        for at, vote in votes.items():
            shares[self._answers[at]] += vote
        if self._multiple:
            return np.stack([shares / 2, (sum(votes.values()) - shares) / 2], axis=1)
        return shares[np.newaxis]

    @cached_property
    def _examples_weight(self) -> float:
        """The weight under which the votes best predict a sample of the examples themselves."""
        gains, examples = -_WEIGHT_COST * _EXAMPLES_WEIGHTS, self._index.examples
        for at in range(0, len(examples), len(examples) // _TRIALS + 1):
            support, right = self._support(examples[at].text), self._answers[at]
            if self._multiple:
                right = [int(label not in right) for label in range(len(self._labels))]
            chances = _softmax(np.multiply.outer(_EXAMPLES_WEIGHTS, support))
            gains += np.log(chances[:, range(len(support)), right]).sum(axis=1)
        return float(_EXAMPLES_WEIGHTS[gains.argmax()])

    @cached_property
    def _names(self) -> ExampleIndex | None:
        """An index of the labels' own words, where there are many labels to choose one from."""
        if self._multiple or len(self._labels) < _MANY_LABELS:
            return None
        words = (f"{it.name.replace('_', ' ')} {it.description}" for it in self._labels)
        return ExampleIndex([Example(text, "") for text in words])


def _softmax(logits: Weights) -> Weights:
    weights: Weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def _head(labels: Sequence[Label], instruction: str, multiple: bool) -> str:
    if any(label.description or "," in label.name for label in labels):
        lines = (": ".join(filter(None, (label.name, label.description))) for label in labels)
        listed = "".join(f"\n- {line}" for line in lines)
    else:
        listed = " " + ", ".join(label.name for label in labels)
    rule = (
        "Any number of these labels can apply to a text."
        if multiple
        else "Answer with the one label that fits the text best, and nothing else."
    )
    return f"{instruction or 'Classify the text.'}\n\nLabels:{listed}\n\n{rule}"


def _asking_about(label: Label) -> str:
    meaning = f" ({label.description})" if label.description else ""
    return f'Does the label "{label.name}"{meaning} apply to this text? Answer yes or no.'


def _finder(labels: Sequence[Label], multiple: bool) -> Callable[[int, Any], list[int]]:
    """Return a function that checks an example's answer, and gives the positions of its labels."""
    positions = {key: at for at, label in enumerate(labels) for key in (label.name, label.value)}

    def find(example: int, answer: Any) -> list[int]:
        is_list = multiple and isinstance(answer, list | tuple | set | frozenset)
        found = set()
        for label in answer if is_list else [answer]:
            try:
                found.add(positions[label])
            except (KeyError, TypeError):
                raise OptionError(
                    f"the answer of examples[{example}] is {reprlib.repr(label)}, which is not "
                    f"one of the labels {reprlib.repr([each.name for each in labels])}"
                ) from None
        return sorted(found)

    return find
