"""Merging the replies about the parts of a long text into one reply about the whole."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from ..formats.compile import CompiledFormat
from ..formats.schema.document import escape
from ..reply import Reply, Usage
from .examples import identity
from .fields import Field
from .labels import Label


class Part(NamedTuple):
    """The reply about one part, and the offset of that part in the whole text."""

    reply: Reply
    start: int


class _PartValue(NamedTuple):
    """A value that one part gave, and its pointer in that part's answer."""

    value: Any
    part: Part
    pointer: str

    def child(self, step: str | int) -> _PartValue:
        return _PartValue(self.value[step], self.part, f"{self.pointer}/{escape(step)}")

    def scalars(self) -> Iterator[_PartValue]:
        if not isinstance(self.value, dict | list):
            yield self
            return
        for step in self.value if isinstance(self.value, dict) else range(len(self.value)):
            yield from self.child(step).scalars()

    @property
    def span(self) -> tuple[int, int] | None:
        span = self.part.reply.sources.get(self.pointer)
        return span and (span[0] + self.part.start, span[1] + self.part.start)

    @property
    def confidence(self) -> float:
        # A respelled value has the tiny probability of its new spelling, which must not sink it.
        reply = self.part.reply
        known = reply.confidence | dict.fromkeys(reply.reconsidered, 0.5)
        return min((known.get(each.pointer, 1.0) for each in self.scalars()), default=1.0)


def merge_answers(parts: Sequence[Part], root: Field, format: CompiledFormat) -> Reply:
    """Returns one reply in `format`, from replies in its relaxed form whose fields are `root`."""
    whole = _joined([part.reply for part in parts])
    if not whole.valid:
        return whole
    values = [_PartValue(_value(part.reply, format), part, "") for part in parts]
    merger = _Merger(whole)
    value = merger.merge(values, root, "")
    content = dumps(value) if format.is_json else value or ""
    try:
        return replace(whole, content=content, _value=format.parse(content))
    except ValueError as error:
        missing = ", ".join(pointer or "an answer" for pointer in merger.missing)
        reason = f"no part of the text gives {missing}" if missing else str(error)
        return replace(whole, content=content, error=reason)


def merge_labels(replies: Sequence[Reply], labels: Sequence[Label], multiple: bool) -> Reply:
    """Returns one classification. A label that applies to any part applies to the whole.

    Where only one label may be chosen, each has the mean of its probabilities in the parts.
    """
    whole = _joined(replies)
    if not whole.valid:
        return whole
    shares = {it.name: [reply.probabilities[it.name] for reply in replies] for it in labels}
    chances = {name: max(it) if multiple else sum(it) / len(it) for name, it in shares.items()}
    whole = replace(whole, probabilities=chances)
    if multiple:
        chosen = [it for it in labels if any(it.value in reply.parsed for reply in replies)]
        return replace(
            whole,
            content=dumps([label.name for label in chosen]),
            _value=[label.value for label in chosen],
            confidence={f"/{at}": chances[label.name] for at, label in enumerate(chosen)},
        )
    best = max(labels, key=lambda label: chances[label.name])
    others = [it.name for it in labels if it != best and it.value in (r.parsed for r in replies)]
    return replace(
        whole,
        content=best.name,
        _value=best.value,
        confidence={"": chances[best.name]},
        disputed={"": others} if others else {},
    )


def _joined(replies: Sequence[Reply]) -> Reply:
    """Returns a reply with no answer yet, and with all else that `replies` say."""
    errors = (
        f"part {number} of {len(replies)} of the text has no valid reply: {reply.error}"
        for number, reply in enumerate(replies, 1)
        if not reply.valid
    )
    return Reply(
        reasoning="\n\n".join(reply.reasoning for reply in replies if reply.reasoning),
        content="",
        finish_reason="length" if any(r.finish_reason == "length" for r in replies) else "stop",
        usage=Usage(*map(sum, zip(*(astuple(reply.usage) for reply in replies), strict=True))),
        interventions=list(dict.fromkeys(it for reply in replies for it in reply.interventions)),
        error=next(errors, None),
        raw="\n".join(reply.raw for reply in replies),
        warnings=list(dict.fromkeys(it for reply in replies for it in reply.warnings)),
    )


class _Merger:
    """Merges values, and records in `reply` where each came from and how sure it is."""

    def __init__(self, reply: Reply):
        self._reply = reply
        self.missing: list[str] = []
        """The pointers of the required fields that no part gave."""

    def merge(self, values: Sequence[_PartValue], field: Field, pointer: str) -> Any:
        given = [each for each in values if each.value is not None]
        given = [each for each in given if each.value != ""] or given
        kinds = {type(each.value) for each in given}
        if not given:
            return self._nothing(field, pointer)
        if kinds == {dict} and not field.has_variants:
            return self._object(given, field, pointer)
        if kinds == {list} and not field.is_tuple:
            return self._list(given, field, pointer)
        return self._vote(given, pointer)

    def _nothing(self, field: Field, pointer: str) -> Any:
        if "null" in field.types:
            return None
        if field.children:
            return self._object([], field, pointer)
        if field.types in ({"array"}, {"object"}):
            return [] if "array" in field.types else {}
        self.missing.append(pointer)
        return None

    def _object(self, values: Sequence[_PartValue], field: Field, pointer: str) -> dict[str, Any]:
        merged = {}
        for name in dict.fromkeys([*field.children, *(n for it in values for n in it.value)]):
            child = field.children.get(name, Field())
            found = [each.child(name) for each in values if name in each.value]
            stated = any(it.value is not None for each in found for it in each.scalars())
            keeps_empty = found and all(each.value is not None for each in found)
            keeps_null = found and "null" in child.types
            if stated or child.required or keeps_null or (keeps_empty and not child.children):
                found = found if stated or not child.children else []
                merged[name] = self.merge(found, child, f"{pointer}/{escape(name)}")
        return merged

    def _list(self, values: Sequence[_PartValue], field: Field, pointer: str) -> list[Any]:
        groups = _group_items(values)
        most = int(field.schema.get("maxItems", len(groups)))
        if surplus := groups[most:]:
            self._reply.disputed[pointer] = [_plain(group[0].value) for group in surplus]
        # An item is taken whole from one part, since a mix of two might not fit its schema.
        return [self._vote(group, f"{pointer}/{at}") for at, group in enumerate(groups[:most])]

    def _vote(self, values: Sequence[_PartValue], pointer: str) -> Any:
        """Chooses the value that the text holds, and of those the one that most speaks for."""
        groups: dict[str, list[_PartValue]] = {}
        for each in values:
            groups.setdefault(dumps(_normal(each.value)), []).append(each)
        best, *others = sorted(
            groups.values(),
            key=lambda group: (max(map(_located, group)), sum(it.confidence for it in group)),
            reverse=True,
        )
        chosen = max(best, key=lambda each: (_located(each), each.confidence))
        self._record(chosen, pointer)
        rivals = [it[0].value for it in others if not _holds(chosen.value, it[0].value)]
        if rivals:
            self._reply.disputed[pointer] = list(map(_plain, rivals))
        return chosen.value

    def _record(self, chosen: _PartValue, pointer: str) -> None:
        part, whole = chosen.part.reply, self._reply
        for scalar in chosen.scalars():
            old, new = scalar.pointer, pointer + scalar.pointer.removeprefix(chosen.pointer)
            if old in part.sources:
                whole.sources[new] = scalar.span
            if old in part.confidence:
                whole.confidence[new] = part.confidence[old]
            if old in part.overruled:
                whole.overruled.append(new)
            if old in part.reconsidered:
                whole.reconsidered.append(new)


def _group_items(lists: Sequence[_PartValue]) -> list[list[_PartValue]]:
    """Groups what the parts gave for each item. What one part repeats stays apart."""
    groups: list[list[_PartValue]] = []
    by_value: dict[str, list[int]] = {}
    previous: list[int] = []
    for each in lists:
        taken: dict[int, None] = {}
        for item in map(each.child, range(len(each.value))):
            equal = by_value.setdefault(dumps(_normal(item.value)), [])
            overlapping = (at for at in previous if _same_place(groups[at][-1], item))
            at = next((at for at in chain(equal, overlapping) if at not in taken), len(groups))
            if at == len(groups):
                groups.append([])
            if at not in equal:
                equal.append(at)
            groups[at].append(item)
            taken[at] = None
        previous = list(taken)
    return groups


def _same_place(first: _PartValue, second: _PartValue) -> bool:
    """Says whether two items were read from one place in the text."""
    ours, theirs = (
        {it.pointer.removeprefix(item.pointer): it for it in item.scalars() if it.value is not None}
        for item in (first, second)
    )
    pairs = [
        (ours[name], theirs[name])
        for name in ours.keys() & theirs.keys()
        if ours[name].pointer in first.part.reply.sources
    ]
    overlaps = [_overlap(one.span, other.span) for one, other in pairs]
    return any(overlaps) and all(
        overlap or _normal(one.value) == _normal(other.value)
        for overlap, (one, other) in zip(overlaps, pairs, strict=True)
    )


def _overlap(one: tuple[int, int] | None, other: tuple[int, int] | None) -> bool:
    return bool(one and other and one[0] < other[1] and other[0] < one[1])


def _holds(whole: Any, fragment: Any) -> bool:
    """Says whether `fragment` is the object `whole` with fewer fields, as a cut item is."""
    if not (isinstance(whole, dict) and isinstance(fragment, dict)):
        return False
    return all(_normal(whole.get(name)) == value for name, value in _normal(fragment).items())


def _located(each: _PartValue) -> int:
    return sum(scalar.span is not None for scalar in each.scalars())


def _normal(value: Any) -> Any:
    """Returns `value` without what makes no difference: case, spacing, key order and nulls."""
    if isinstance(value, dict):
        return {name: _normal(value[name]) for name in sorted(value) if value[name] is not None}
    if isinstance(value, list):
        return list(map(_normal, value))
    if isinstance(value, str):
        return identity(value)
    return Decimal(value).normalize() if type(value) in (int, Decimal) else value


def _value(reply: Reply, format: CompiledFormat) -> Any:
    # A float would round the digits that the model wrote.
    return json.loads(reply.content, parse_float=Decimal) if format.is_json else reply.content


def dumps(value: Any) -> str:
    """Returns `value` as JSON, in which a `Decimal` keeps its digits."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {dumps(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _plain(value: Any) -> Any:
    return json.loads(dumps(value))
