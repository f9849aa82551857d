"""Checking an extracted record against a tagger that was trained on the examples.

The tagger overrules the model only on a field where its own record is good. It then removes a
value that is not called for, adds one that is missing, or puts the right span in a wrong one's
place. With or without examples, a doubtful value is removed if it only repeats a span of another
field. Lists are left as the model wrote them.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from ..formats.quotes.source import source_of
from ..formats.schema.document import escape
from ..reply import Reply
from ..spellings import Spellings
from .examples import Example
from .merging import dumps
from .tagger import LIKELY, UNLIKELY, Marked, Path, Span, Tagger, Tags, affordable

_LEAST_EXAMPLES = 24
_MOSTLY = 0.9
_DOUBTFUL = 0.5
_MOST_MISSES = 0.15
"""A value that the model is sure of is removed only if the tagger misses fewer true ones."""
_LEAST_TRUST = 0.6
"""A span is put in only if its probability, times the tagger's precision, is above this."""
_OUTWEIGHS = 4
"""A span replaces the model's only if the tagger finds it this many times as likely."""


class Reviewer:
    """Reviews the replies of one extraction. Threads may share it."""

    def __init__(self, examples: Sequence[Example], parse: Callable[[str], Any]):
        self._parse = parse
        examples = examples if len(examples) >= _LEAST_EXAMPLES else ()
        counts: Counter[tuple[Path, str]] = Counter()
        marked = [_marked(example, counts) for example in examples]

        def mostly(kind: str) -> set[Path]:
            paths = {path for path, _ in counts}
            return {it for it in paths if counts[it, kind] >= _MOSTLY * counts[it, "given"]}

        # A field such as a summary is not a span, and the tagger can say nothing about it.
        located, self._copied = mostly("located"), mostly("copied")
        marked = affordable(
            [
                Marked(text, {k: v for k, v in spans.items() if k in located})
                for text, spans in marked
            ]
        )
        is_enough = len({it.text for it in marked}) >= _LEAST_EXAMPLES and located
        self._tagger = Tagger(marked) if is_enough else None

    def review(self, text: str, reply: Reply) -> Reply:
        """Return `reply` with any corrections, which `reconsidered` lists."""
        if not reply.valid:
            return reply
        if self._tagger and (tags := self._tagger.tag(text)):
            reply = self._tagged(text, reply, self._tagger, tags)
        return self._without_echoes(text, reply)

    def _without_echoes(self, text: str, reply: Reply) -> Reply:
        """Remove each doubtful string that the text holds only inside a surer field's span."""
        for path, value in _leaves(_load(reply.content)):
            pointer, confidence = _pointer(path), reply.confidence
            place, own = reply.sources.get(pointer), confidence.get(pointer, 1.0)
            if own >= _DOUBTFUL or not place or not isinstance(value, str):
                continue
            surer = (span for name, span in reply.sources.items() if confidence.get(name, 0) > own)
            if text.count(value) == 1 and any(span and _overlap(span, place) for span in surer):
                reply = self._edited(reply, path, None, None, 1 - own)
        return reply

    def _tagged(self, text: str, reply: Reply, tagger: Tagger, tags: Tags) -> Reply:
        spellings, values = Spellings(text), dict(_leaves(_load(reply.content)))
        places = {path: spellings.find(values[path]) for path in tagger.fields if path in values}
        added: list[Span] = []
        for path in sorted(tagger.fields, key=tags.absent):
            best = tags.best(path)
            trust = tags.chance(path, best) * tagger.precision(path)
            rival = max((tags.chance(path, span) for span in places.get(path, ())), default=0)
            is_better = tags.chance(path, best) > max(_OUTWEIGHS * rival, LIKELY)
            if is_better and trust > _LEAST_TRUST and self._may_copy(path, text, best):
                reply = self._edited(reply, path, text[slice(*best)], best, trust)
                added.append(best)
            elif path in places and _is_uncalled_for(
                tagger, tags, path, places[path], added, reply
            ):
                reply = self._edited(reply, path, None, None, tags.absent(path))
            elif path not in places and tags.absent(path) < 0.5:
                doubt = {_pointer(path): tags.absent(path)}
                reply = replace(reply, confidence=reply.confidence | doubt)
        return reply

    def _may_copy(self, path: Path, text: str, span: Span) -> bool:
        """Whether the field holds text as it is written, and `span` cuts no word."""
        source = source_of(text, whole_words=True)
        return path in self._copied and source.locate(text[slice(*span)], span[0]) == span

    def _edited(
        self, reply: Reply, path: Path, value: str | None, span: Span | None, confidence: float
    ) -> Reply:
        """Return `reply` with `value` at `path`, or unchanged if the format refuses that."""
        pointer, old = _pointer(path), _load(reply.content)
        sources = {name: place for name, place in reply.sources.items() if name != pointer}
        for leaves_out in (True, False) if value is None else (False,):
            with suppress(ValueError):
                content = dumps(_with(old, path, value, leaves_out))
                return replace(
                    reply,
                    content=content,
                    _value=self._parse(content),
                    sources=sources | ({pointer: span} if span else {}),
                    confidence=reply.confidence | {pointer: confidence},
                    overruled=[name for name in reply.overruled if name != pointer],
                    reconsidered=list(dict.fromkeys([*reply.reconsidered, pointer])),
                )
        return reply


def _is_uncalled_for(
    tagger: Tagger, tags: Tags, path: Path, places: list[Span], added: list[Span], reply: Reply
) -> bool:
    """Whether the model's value for `path`, which the text holds at `places`, should go."""
    chance = max((tags.touches(path, span) for span in places), default=0)
    is_taken = places and all(any(_overlap(span, it) for it in added) for span in places)
    if is_taken and chance < 1 - LIKELY:
        return True
    sureness = reply.confidence.get(_pointer(path), 1.0) ** 3
    return chance < UNLIKELY and tagger.miss_rate(path) * sureness < _MOST_MISSES


def _marked(example: Example, counts: Counter[tuple[Path, str]]) -> Marked:
    """Find each value of an example in its text, and count for each field how that went."""
    text, spellings = example.text, Spellings(example.text)
    spans: dict[Path, Span] = {}
    for path, value in _leaves(_load(example.answer)):
        counts[path, "given"] += 1
        found = spellings.find(value)
        if isinstance(value, str) and value and (start := text.find(value)) >= 0:
            found.append((start, start + len(value)))
        if found:
            spans[path] = min(
                found, key=lambda it: (text[slice(*it)] != value, it in spans.values())
            )
            counts[path, "located"] += 1
            counts[path, "copied"] += text[slice(*spans[path])] == value
    return Marked(text, spans)


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the strings and numbers that an object holds, at any depth but outside lists."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    elif path and type(value) in (str, int, Decimal):
        yield path, value


def _with(record: Any, path: Path, value: str | None, leaves_out: bool) -> Any:
    """Return a copy of `record` that has `value` at `path`, or has nothing there."""
    if not isinstance(record, dict | None):
        raise ValueError("the answer has another shape than the examples")
    key, copy = path[0], dict(record or {})
    copy[key] = _with(copy.get(key), path[1:], value, leaves_out) if path[1:] else value
    if leaves_out and not path[1:]:
        del copy[key]
    return copy


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _pointer(path: Path) -> str:
    return "".join(f"/{escape(key)}" for key in path)


def _load(content: str) -> Any:
    return json.loads(content, parse_float=Decimal)
