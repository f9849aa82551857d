"""A classification: its prompts, and how the model's scores and the examples give probabilities."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import replace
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

_MODEL_WEIGHT = 1.0
_EXAMPLES_WEIGHT = 6.0


class Question:
    """One prompt, whose answer is exactly one of `labels`."""

    def __init__(self, messages: Messages, labels: Sequence[Label], support: Weights):
        """`support` says how strongly the examples speak for each label, from about 0 to 1."""
        self.messages = messages
        self.labels = labels
        self.format = Choice(label.name.strip() for label in labels)
        self._support = support

    def weigh(self, estimates: Weights) -> Weights:
        """Combine the model's probabilities with the examples' support, so that they sum to 1."""
        logits = _MODEL_WEIGHT * np.log(estimates) + _EXAMPLES_WEIGHT * self._support
        weights: Weights = np.exp(logits - logits.max())
        weights /= weights.sum()
        return weights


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
        shown, votes = pick(self._index, text, fits), self._index.votes(text)
        support = np.zeros(len(self._labels))
        for at, weight in votes.items():
            support[self._answers[at]] += weight
        if not self._multiple:
            return [Question(conversation(self._head, shown, text), self._labels, support)]
        # As turns, the examples would teach the model to list labels, where it must say yes or no.
        cases = [f"Text: {example.text}\nLabels: {example.answer}" for example in shown]
        head, total = "\n\n".join([self._head, *cases]), sum(votes.values())
        return [
            Question(
                conversation(head, (), f"{text}\n\n{_asking_about(label)}"),
                YES_OR_NO,
                np.array([share, total - share]) / 2,
            )
            for label, share in zip(self._labels, support, strict=True)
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
