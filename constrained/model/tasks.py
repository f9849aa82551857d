"""Running `extract` and `classify`: from texts to requests, and from their replies to results."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, starmap
from typing import Any, TypeVar

from pydantic_core import to_json

from ..errors import BudgetError, FormatError, OptionError, SchemaError, collect_warnings, warn
from ..formats.compile import compile_format
from ..options import Settings, check_flags
from ..reply import Reply, Usage
from ..runtimes.protocol import Runtime
from ..runtimes.tokenizing import check_unicode
from ..tasks.classification import Classification
from ..tasks.examples import Example, read_pairs
from ..tasks.extraction import INSTRUCTION, Extraction
from ..tasks.fields import Field, read_fields, relax
from ..tasks.labels import read_labels
from ..tasks.merging import Part, merge_answers, merge_labels
from ..tasks.prompts import Fits, check_instruction
from .batching import Batch, Turns
from .long_texts import PART_NOTE, Plan, plan_reading
from .loop import Job
from .requests import Preparer
from .retries import take_retries, with_retries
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
        whole = self._keep(
            (compiled, told), pairs, lambda: Extraction(format, compiled, told, pairs)
        )

        @cache
        def partial() -> tuple[Extraction, Any]:
            """Return the task and the format for a part of a long text, which may lack fields."""
            if not compiled.is_json:
                return whole, format
            form, note = relax(format), f"{told or INSTRUCTION} {PART_NOTE}"
            ready = compile_format(form, self._runtime.vocabulary, Settings())
            assert ready is not None
            task = self._keep((ready, note), pairs, lambda: Extraction(form, ready, note, pairs))
            return task, form

        @collect_warnings()
        def start(task: Extraction, text: str, fits: Fits, form: Any, source: str | None) -> Job:
            request = {**options, "describe": False, "source": source}
            with suppress(BudgetError):
                messages = task.messages(text, fits, described=described)
                return with_retries(self._preparer, messages, form, request)
            # An answer from a model that was not told the format is better than none.
            messages = task.messages(text, fits, described=False)
            job = with_retries(self._preparer, messages, form, request)
            warn("the context has no room to describe the format")
            return job

        def prepare(text: str, fits: Fits, is_whole: bool) -> Job | Reply:
            task, form = (whole, format) if is_whole else partial()
            # With a picture alone, there is no text to quote from.
            source = None if options.get("images") and not text else text
            try:
                return start(task, text, fits, form, source)
            except SchemaError as error:
                # The format compiled without the text, so the fault is this text's alone.
                if not error.problem.startswith("unsatisfiable"):
                    raise
                reason = f"the text holds nothing that a required quote could copy: {error}"
                return Reply("", "", "stop", Usage(0, 0, 0), error=reason)

        def prepare_empty(is_whole: bool) -> Job:
            return start(whole if is_whole else partial()[0], "", lambda _: False, None, None)

        def review(part: tuple[str, Fits, bool], reply: Reply) -> Reply:
            text, _, is_whole = part
            if not options.get("reconsider", True) or options.get("prefill"):
                return reply
            return (whole if is_whole else partial()[0]).review(text, reply)

        def merge(plan: Plan, replies: list[Reply]) -> Reply:
            if plan.is_whole:
                return replies[0]
            parts = [Part(it, span[0]) for it, span in zip(replies, plan.spans, strict=True)]
            root = read_fields(format) if compiled.is_json else Field()
            return merge_answers(parts, root, compiled)

        plans, parts = self._plan(_read_texts(texts), prepare_empty, options, bool(pairs))
        replies = map(review, parts, self._run(starmap(prepare, parts)))
        return [merge(plan, list(islice(replies, len(plan.spans)))) for plan in plans]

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
        request = {**options, "describe": False, "jump_forward": False, "reconsider": False}
        take_retries(request)  # A label is never refused, so there is nothing to retry.
        if type(cap := request.get("max_tokens")) is int and cap > 0:
            # The label is scored and not written, so it takes nothing from the cap.
            request["max_tokens"] = cap + self._count(max((it.name for it in known), key=len)) + 1

        def prepare_empty(is_whole: bool) -> Job:
            first = task.questions("", lambda _: False)[0]
            return self._preparer.prepare(first.messages, first.format, request)

        plans, parts = self._plan(_read_texts(texts), prepare_empty, options, bool(pairs))
        asked = [task.questions(text, fits) for text, fits, _ in parts]
        scorings = (
            Scoring(self._runtime, self._preparer.prepare(it.messages, it.format, request), it)
            for questions in asked
            for it in questions
        )
        replies = iter(self._batch.replies(scorings))
        concluded = (task.conclude(list(islice(replies, len(questions)))) for questions in asked)
        by_text = (list(islice(concluded, len(plan.spans))) for plan in plans)
        return [it[0] if len(it) == 1 else merge_labels(it, known, multiple) for it in by_text]

    def _run(self, requests: Iterable[Job | Reply]) -> list[Reply]:
        """Return the reply to each of `requests`, some of which already are replies."""
        settled: dict[int, Reply] = {}

        def jobs() -> Iterator[Job]:
            for at, request in enumerate(requests):
                if isinstance(request, Reply):
                    settled[at] = request
                else:
                    yield request

        replies = self._batch.replies(jobs())
        for at, reply in settled.items():
            replies.insert(at, reply)
        return replies

    def _plan(
        self,
        texts: Sequence[str],
        prepare_empty: Callable[[bool], Job],
        options: Mapping[str, Any],
        has_examples: bool,
    ) -> tuple[list[Plan], list[tuple[str, Fits, bool]]]:
        """Return how each text is read, and each part with its test for examples.

        `prepare_empty` makes a request with no text, for a whole text or else for a part.
        """

        @cache
        def empty_prompt_tokens(is_whole: bool) -> int:
            return len(prepare_empty(is_whole).session.prompt_ids)

        limits = self._runtime.context, options.get("max_tokens"), has_examples
        plans = [plan_reading(text, self._count, empty_prompt_tokens, *limits) for text in texts]
        return plans, [
            (text[start:end], self._fits(text[start:end], plan.room), plan.is_whole)
            for text, plan in zip(texts, plans, strict=True)
            for start, end in plan.spans
        ]

    def _count(self, text: str) -> int:
        check_unicode(text)
        with self._turns:
            self._turns.check_open()
            return len(self._runtime.tokenize(text))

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

    def _fits(self, text: str, most: float) -> Fits:
        """Return the test of whether examples leave room for `text` within `most` tokens."""
        context = self._runtime.context

        @lru_cache
        def size(part: str) -> int:
            return self._count(part[: 16 * context]) + _TOKENS_A_TURN

        def fits(examples: Sequence[Example]) -> bool:
            room = min(context * _EXAMPLES_SHARE, (context - size(text)) / 2, most - size(text))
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
