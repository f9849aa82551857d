"""Going back to one bent value, and choosing the whole legal value to put in its place."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from os.path import commonprefix
from typing import NamedTuple

from ...engine.cursor import Cursor
from ...engine.steps import Step
from ...formats.matcher import Matcher, ValueSpan
from ...runtimes.protocol import Tokenizer
from ...runtimes.tokenizing import natural
from .branches import Branch, Branches, Inquiry
from .meanings import Intent, in_quotes, read_intent, recasings, respellings

_NULLS = b"null", b"None"
_SEPARATOR = re.compile(rb"\s*[^\s\0]")
_CLOSING_TAG = re.compile(rb"\s*<[^>]*>")
_GOES_ON = re.compile(rb"""[ \t]*[^\s"'{}\[\]<,:)]""")
_LONGEST_CLOSING_TAG = 48
_LONGEST_SEARCHED = 16
"""A value of more tokens is not searched for a rival, since any short one would be likelier."""
_MARGIN = math.log(4)
"""A rival that means something else must be this much likelier than the value that was written."""


class Bend(NamedTuple):
    """A place where the format masked the model's first choice, the `token` after `step`."""

    step: Step
    token: int


class Review:
    """The review of the value at `index` among the `spans` of the text at `cursor`."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        branches: Branches,
        cursor: Cursor,
        spans: Sequence[ValueSpan],
        index: int,
    ):
        self._tokenizer, self._branches, self._step = tokenizer, branches, cursor.step
        self._source = cursor.setup.settings.source
        self._spans, self._index, self._span = spans, index, spans[index]
        self._text = text = cursor.step.text.text()
        start, end = self._span.start, self._span.end
        self._quote = b'"' * (self._span.kind == "string")
        if not self._quote:
            self._quote = _delimiter(text[self._span.member_start : start], text[end:])
            start, end = start - len(self._quote), end + len(self._quote)
        self._start, self._end = start, end
        self._in_tags = not self._quote and text[:start].rstrip().endswith(b">")
        self._lead = text[:start].rstrip()
        """The text before the value, which any replacement shares."""

    def replacement(self, bends: Sequence[Bend]) -> Inquiry[Branch | None]:
        """Return the branch to take in place of the value, or None to keep it."""
        written = self._text[self._start : self._end]
        bend = next(filter(self._concerns_value, bends), None)
        if bend is None:
            is_quoted_null = self._span.kind != "word" and written == in_quotes("null", self._quote)
            return self._instead_of_quoted_null() if is_quoted_null else None
        free = yield from self._branches.run_free(*bend, lambda text: bool(self._intent(text)))
        intent = self._intent(free)
        is_free_text = self._is_free_text()
        if intent is None or not intent.is_scalar:
            return None if is_free_text else (yield from self._likelier_value())
        # A label may spell "None" or "Unknown", and then it means that label.
        is_label = intent.is_quoted or self._span.kind == "word"
        cased = [[text] for text in recasings(intent.value)]
        if intent.is_nothing and not (is_label and self._first_legal(cased, intent)):
            if written in _NULLS:
                return None
            # In the middle of a list, what was written is likely to be the next item.
            is_item = self._lead.endswith((b"[", b","))
            is_mid_list = is_item and intent.after.lstrip().startswith(b",")
            return self._null(intent.after) or (None if is_mid_list else self._omission())
        if is_free_text and self._quote and not intent.is_quoted:
            return None  # The mask added the quotes, and took nothing from the text.
        others = () if is_free_text else respellings(intent, self._source)
        legal = self._first_legal(chain(cased, others), intent)
        if list(legal) == [written]:
            return None
        if legal:
            return (yield from self._likeliest([*legal.values()]))
        return None if is_free_text else (yield from self._likelier_value())

    def _first_legal(self, groups: Iterable[list[str]], intent: Intent) -> dict[bytes, Branch]:
        """Return the legal spellings of the first group that has any, with their branches."""
        for texts in groups:
            values = (value for text in texts for value in self._spellings(text, intent))
            if legal := {
                it: branch for it in values if (branch := self._writing(it, intent.after))
            }:
                return legal
        return {}

    def _is_free_text(self) -> bool:
        """Return whether the value is a string that may hold an arbitrary word."""
        return self._matcher_after(self._quote + b"qz") is not None

    def _matcher_after(self, value: bytes) -> Matcher | None:
        """Return the matcher after `value` in this value's place, or None if it is not legal."""
        before = self._step.matcher_at(self._start)
        return before and before.after(value)

    def _concerns_value(self, bend: Bend) -> bool:
        """Return whether the model wanted another start for this value, or more of it."""
        at, wanted = bend.step.text.size, self._tokenizer.vocabulary.decode([bend.token])
        if at >= self._end:
            # A comma may have been meant as a part of the value, as in 2.499,00.
            is_near = (
                self._text[self._end : at].strip() in (b"", b",") and self._span.kind != "word"
            )
            is_comma = self._span.kind == "number" and wanted == b","
            return is_near and not self._in_tags and (is_comma or bool(_GOES_ON.match(wanted)))
        meant = self._text[:at] + wanted
        if self._text[: self._end].lower() == meant.lower():
            return False
        # Whitespace is mere layout, except that a line break may end an empty tag.
        is_value = self._in_tags or bool(meant[len(self._lead) :].strip())
        return meant.startswith(self._lead) and is_value

    def _intent(self, text: bytes) -> Intent | None:
        return read_intent(text[len(self._lead) :], self._quote, in_tags=self._in_tags)

    def _spellings(self, text: str, intent: Intent) -> list[bytes]:
        """Return the ways to write `text` here: as the written value's type, and as a number."""
        written = in_quotes(text, self._quote)
        return [written, text.encode()] if self._quote and not intent.is_quoted else [written]

    def _writing(self, value: bytes, after: bytes) -> Branch | None:
        """Return the branch that writes `value`, or None if it is not legal here.

        The mark that follows is written too. It shows that the value is whole, and it often shares
        a token with a closing quote. The model's own mark, in `after`, is tried first.
        """
        head = self._text[: self._start] + value
        # The last byte is written again, so that it can share a token with the mark.
        shared = len(commonprefix([head[:-1], self._text]))  # noqa: RUF071
        separator = _CLOSING_TAG if self._in_tags else _SEPARATOR
        marks = [
            found[0] for it in (after, self._text[self._end :]) if (found := separator.match(it))
        ]
        if not self._span.pointer or self._quote:
            marks.append(b"")
        for mark in marks:
            branch = self._branches.spell(head + mark, shared)
            if branch and (mark or self._quote or self._is_complete(value)):
                return branch
        return None

    def _is_complete(self, value: bytes) -> bool:
        """Return whether the text may end after `value`."""
        after = self._matcher_after(value)
        return after is not None and after.complete

    def _null(self, after: bytes) -> Branch | None:
        """Return the branch that writes null, unless this syntax would read that as a string."""
        if self._in_tags and self._is_free_text():
            return None
        return next(filter(None, (self._writing(null, after) for null in _NULLS)), None)

    def _instead_of_quoted_null(self) -> Branch | None:
        """Return what replaces the string "null", which a model writes to say that it has none."""
        is_any_json = not self._in_tags and self._writing(b"[]", b"") is not None
        if not self._is_free_text() or is_any_json or "null" in (self._source or ""):
            return None
        return self._omission() if self._in_tags else self._null(b"")

    def _omission(self) -> Branch | None:
        """Return the branch that leaves this member out, or None if the format requires it."""
        text, span, following = self._text, self._span, self._spans[self._index + 1 :]
        head, tail = text[: span.member_start], text[self._end :]
        if following:
            tail = text[self._end : following[0].start].rstrip(b" \"'")
        member, before = text[span.member_start :], self._step.matcher_at(span.member_start)
        indent = member[: len(member) - len(member.lstrip())]
        # The rest of the member is a comma or a closing tag, whose length depends on the syntax.
        for size in range(min(len(tail), _LONGEST_CLOSING_TAG)):
            after = indent + tail[size:].lstrip() if size else tail
            rest, matcher = head + after, before and before.after(after)
            if matcher is None or (ending := matcher.ending()) is None:
                continue
            whole = matcher.after(ending) if ending else matcher
            places = whole.value_spans(rest + ending) if whole else []
            if not any((it.call, it.pointer) == (span.call, span.pointer) for it in places):
                return self._branches.spell(rest, len(commonprefix([rest, text])))  # noqa: RUF071
        return None

    def _likeliest(self, branches: Sequence[Branch]) -> Inquiry[Branch]:
        """Return the one of `branches` that the model finds likeliest."""
        best, floor = branches[0], -math.inf
        first = min((branch.root.step for branch in branches), key=lambda step: step.count)
        for branch in branches if len(branches) > 1 else ():
            kept = self._tokens_between(first, branch.root.step)
            score = yield from self._branches.score(first, [*kept, *branch.tokens], floor)
            if score > floor:
                best, floor = branch, score
        return best

    def _likelier_value(self) -> Inquiry[Branch | None]:
        """Return a legal value, or the lack of one, that is far likelier than the written one."""
        root = self._branches.root_for(self._lead)
        ends = [step for step in self._step.back() if self._is_past_value(step)]
        if root is None or not ends or ends[-1].count - root.step.count > _LONGEST_SEARCHED:
            return None
        written = self._tokens_between(root.step, ends[-1])
        floor = _MARGIN + (yield from self._branches.score(root.step, written, -math.inf))
        best = self._null(b"") or self._omission()
        if best is not None:
            null = natural(self._tokenizer, self._text[root.step.text.size : self._start] + b"null")
            score = yield from self._branches.score(root.step, null, floor)
            floor, best = (score, best) if null and score > floor else (floor, None)
        found = yield from self._branches.search(root, self._is_past_value, floor)
        return found[1] if found else best

    def _is_past_value(self, step: Step) -> bool:
        """Return whether the text at `step`, on any branch, has gone past this value's end."""
        if step.ended or step.matcher is None or step.text.size <= len(self._lead):
            return bool(step.ended)
        text = step.text.text()
        spans = step.matcher.value_spans(text)[self._index :]
        return bool(spans and text[spans[0].end :].strip())

    def _tokens_between(self, first: Step, last: Step) -> list[int]:
        return self._branches.history_at(last)[len(self._branches.history_at(first)) :]


def _delimiter(before: bytes, after: bytes) -> bytes:
    """Return the quote that stands on both sides of a value, such as Python's or Gemma's."""
    sizes = range(min(len(before), len(after), 8), 0, -1)
    return next((after[:size] for size in sizes if before.endswith(after[:size])), b"").strip()
