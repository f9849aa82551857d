"""Running `extract` and `classify`: from texts to requests, and from their replies to results."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar, cast

from pydantic_core import to_json

from ..errors import FormatError, OptionError
from ..formats.compile import compile_format
from ..options import Settings, check_flags
from ..reply import Reply
from ..runtimes.protocol import Runtime
from ..runtimes.tokenizing import check_unicode
from ..tasks.classification import Classification
from ..tasks.examples import Example, read_pairs
from ..tasks.extraction import Extraction
from ..tasks.labels import read_labels
from ..tasks.prompts import Fits, check_instruction
from .batching import Batch, Turns
from .loop import Generation
from .requests import Preparer
from .scoring import Scoring

T = TypeVar("T")

_KEPT_TASKS = 8
_EXAMPLES_SHARE = 0.25
"""The examples in a prompt take at most this share of the context."""
_TOKENS_A_TURN = 8
_REFUSED = ("raw", "prompt", "tools", "tool_choice")


class Tasks:
    """Runs the tasks of one model, and keeps the last few so that examples are indexed once."""

    def __init__(self, runtime: Runtime, turns: Turns, preparer: Preparer, batch: Batch):
        self._runtime = runtime
        self._turns = turns
        self._preparer = preparer
        self._batch = batch
        self._kept: dict[Hashable, Any] = {}
        self._keeping = threading.Lock()

    def extract(
        self,
        texts: object,
        format: Any,
        instruction: object,
        examples: object,
        options: Mapping[str, Any],
    ) -> list[Reply]:
        """Return the reply about each of `texts`. All requests are checked before any starts."""
        _check_options("extract", options, (*_REFUSED, "source"))
        check_flags(describe=(described := options.get("describe", True)))
        compiled = compile_format(format, self._runtime.vocabulary, Settings())
        if compiled is None:
            raise FormatError("extract needs a format, such as a Pydantic model or a JSON Schema")
        told, pairs = check_instruction(instruction), read_pairs(examples)
        task = self._keep(
            (compiled, told), pairs, lambda: Extraction(format, compiled, told, pairs)
        )

        def prepare(text: str) -> Generation:
            messages = task.messages(text, self._fits(text), described=described)
            request = {**options, "describe": False, "source": text}
            return self._preparer.prepare(messages, format, request)

        return self._batch.replies(map(prepare, _read_texts(texts)))

    def classify(
        self,
        texts: object,
        labels: object,
        instruction: object,
        examples: object,
        multiple: bool,
        options: Mapping[str, Any],
    ) -> list[Reply]:
        """Return the reply about each of `texts`. All requests are checked before any starts."""
        _check_options("classify", options, (*_REFUSED, "stop"))
        check_flags(multiple=multiple)
        known, told = read_labels(labels), check_instruction(instruction)
        pairs = read_pairs(examples)
        # The types tell 1 from True, and the members of two string enums from each other.
        key: Any = known, tuple(type(label.value) for label in known), told, multiple
        task = self._keep(key, pairs, lambda: Classification(known, told, pairs, multiple))
        asked = [task.questions(text, self._fits(text)) for text in _read_texts(texts)]
        request = {**options, "describe": False, "jump_forward": False}
        scorings = (
            Scoring(self._runtime, self._preparer.prepare(it.messages, it.format, request), it)
            for questions in asked
            for it in questions
        )
        replies = iter(self._batch.replies(cast("Iterable[Generation]", scorings)))
        return [task.conclude(list(islice(replies, len(questions)))) for questions in asked]

    def _keep(self, key: Hashable, pairs: Sequence[tuple[str, Any]], build: Callable[[], T]) -> T:
        """Return the task for `key` and these examples, which is built only if it is not kept."""
        try:
            key = key, hashlib.sha256(to_json(pairs)).digest()
        except ValueError:
            return build()  # It says which example is at fault.
        with self._keeping:
            task: T = self._kept.pop(key, None) or build()
            self._kept[key] = task
            if len(self._kept) > _KEPT_TASKS:
                del self._kept[next(iter(self._kept))]
        return task

    def _fits(self, text: str) -> Fits:
        """Return the test of whether examples leave room for `text`, and for an answer."""
        context = self._runtime.context

        @lru_cache
        def size(part: str) -> int:
            check_unicode(part)
            with self._turns:
                self._turns.check_open()
                return len(self._runtime.tokenize(part[: 16 * context])) + _TOKENS_A_TURN

        def fits(examples: Sequence[Example]) -> bool:
            room = min(context * _EXAMPLES_SHARE, (context - size(text)) / 2)
            return sum(size(part) for example in examples for part in example) <= room

        return fits


def _read_texts(texts: object) -> list[str]:
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise OptionError(f"texts must be a list of strings, not a {type(texts).__name__}")
    found = list(texts)
    for text in found:
        if not isinstance(text, str):
            raise OptionError(f"a text must be a string, not {type(text).__name__}")
    return found


def _check_options(method: str, options: Mapping[str, Any], refused: Sequence[str]) -> None:
    for name in refused:
        if options.get(name):
            raise OptionError(f"{method} does not take {name}; for that, use generate")
