"""Where to doubt a reply: what the model's own scores said of each value that it wrote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..formats.matcher import ValueKind, ValueSpan
from ..vocabulary import Vocabulary
from .steps import Step

_STARTS_NO_VALUE = re.compile(rb"\s*[\[\]{},:]|\s*$")
_WORD = re.compile(rb"[\w\x80-\xff]")
_CONTINUES: dict[ValueKind, re.Pattern[bytes]] = {
    "number": re.compile(rb"[0-9.eE]"),
    "string": _WORD,  # The model took the closing quote for a quotation mark.
    "word": _WORD,
    "text": re.compile(rb""),
}
"""By a value's kind, how a token starts with which the model would have gone on with the value."""


class AssessedValue(NamedTuple):
    """One value of an answer or a call, and what the model's scores said of it."""

    span: ValueSpan
    before: Step
    """The step before the value's first token. To write the value again, roll back to it."""
    confidence: float
    """The product of its tokens' probabilities before masking."""
    overruled: bool
    """Whether the mask kept the model from starting another value, or from going on with this."""


class _Token(NamedTuple):
    """The bytes of the text that one token wrote, and the step that it led to."""

    start: int
    end: int
    step: Step


def assess_values(vocabulary: Vocabulary, step: Step) -> list[AssessedValue]:
    """Return each value of the answer or calls, with its confidence and whether it is overruled.

    The values are those written up to `step`, in order. The last may be unfinished.
    """
    if step.matcher is None or not step.text.size:
        return []
    text, tokens = step.text.text(), list(_tokens_backwards(step))[::-1]
    values, first = [], 0
    for span in step.matcher.value_spans(text):
        while first < len(tokens) and tokens[first].end <= span.start:
            first += 1
        stop = first
        while stop < len(tokens) and tokens[stop].start < span.end:
            stop += 1
        confidence, overruled = 1.0, False
        for token in tokens[first:stop]:
            if (choice := token.step.choice) is not None:
                is_spelling = _is_respelled(token, span, text)
                confidence *= choice.probability + is_spelling * choice.wanted_probability
                overruled |= choice.wanted is not None and not is_spelling
        if first and tokens[first - 1].end == span.start:
            overruled |= _wanted_another_value(tokens[first - 1], span, text, vocabulary)
        if stop < len(tokens) and tokens[stop].start == span.end:
            overruled |= _wanted_to_go_on(tokens[stop], span, text)
        before = tokens[first].step if first < len(tokens) else None
        before = step if before is None else before.before or before
        values.append(AssessedValue(span, before, confidence, overruled))
    return values


def _tokens_backwards(last: Step) -> Iterator[_Token]:
    """Yield the tokens that wrote the answer or calls up to `last`, the latest first.

    Each comes with the range of bytes that it wrote. The token just before the text comes last.
    """
    size = last.text.size  # A stop string or a terminator may have been cut off.
    for step in last.back():
        before, end = step.before, min(step.text.size, size)
        if before is None or before.preface is not last.preface or not end:
            yield _Token(0, end, step)
            return
        size = end
        yield _Token(min(before.text.size, end), end, step)


def _is_respelled(token: _Token, span: ValueSpan, text: bytes) -> bool:
    """Return whether the model's masked first choice at `token` got written all the same.

    It did if `text` goes on with it from there, ignoring case and whitespace before the value.
    """
    if (wanted := token.step.choice and token.step.choice.wanted) is None:
        return False
    written = text[token.start : token.start + 4 * len(wanted) + 64]
    if token.start <= span.start:
        wanted, written = wanted.lstrip(), written.lstrip()
    wanted_text, written_text = (it.decode(errors="replace").casefold() for it in (wanted, written))
    return bool(wanted) and written_text.startswith(wanted_text)


def _wanted_another_value(
    token: _Token, span: ValueSpan, text: bytes, vocabulary: Vocabulary
) -> bool:
    """Return whether the model wrote whitespace because the value that it wanted was masked.

    `token` is the one just before the value at `span`.
    """
    step = token.step
    if not (step.choice and step.choice.wanted and step.before) or step.before.forcing:
        return False
    is_value = not _STARTS_NO_VALUE.match(step.choice.wanted)
    is_blank = vocabulary.decode([step.token]).isspace()
    return is_value and is_blank and not _is_respelled(token, span, text)


def _wanted_to_go_on(token: _Token, span: ValueSpan, text: bytes) -> bool:
    """Return whether the mask ended the value at `span` while the model wanted to continue it.

    `token` is the first one after the value. The model's masked first choice there is examined.
    """
    wanted = token.step.choice and token.step.choice.wanted
    if not wanted or text.startswith(wanted[:1], span.end):
        return False
    return bool(_CONTINUES[span.kind].match(wanted))
