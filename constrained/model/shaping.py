"""Puts each message in the fields and parts that a chat template reads.

Which those are is found by rendering sample messages, once for each model.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..profiles import Profile
from ..profiles.calls import SYNTAXES, CallSyntax, opened_by
from ..profiles.literals import Disguise
from ..profiles.templates import ChatTemplate, Segment
from ..reply import REASONING_FIELDS
from ..tools import in_openai_form
from .messages import Message, Part, is_image, parts_of, text_part

_Form = Callable[[Message, str], Message]
"""One way to hand a template a message that calls tools. It takes the message and its thought."""

_DEVELOPER = re.compile("""["']developer["']""")
_TEXT, _ARGUMENT = "a sentinel text", "a sentinel argument"
# A template that only prints a list of parts escapes the line break, and so does not pass.
_THOUGHT = "a sentinel\nthought"
_TOOL = in_openai_form({"name": "sentinel"})
# Some templates demand an id of nine characters.
_CALL = {
    "id": "sentinel0",
    "type": "function",
    "function": {"name": "sentinel", "arguments": {"key": _ARGUMENT}},
}


class Shaper:
    """Rewrites single messages for one model's chat template."""

    def __init__(
        self,
        template: ChatTemplate,
        profile: Profile,
        control: Collection[str],
        image_part: Mapping[str, Any] | None,
    ):
        self._template, self._profile, self._image_part = template, profile, image_part or {}
        self._markers = Disguise(control)
        self._forms: dict[tuple[bool, bool], _Form] = {}

    def shape(self, turn: Message) -> Message:
        """Return `turn`, whose content is a list of parts, in the form that the template reads."""
        if turn["role"] == "developer" and not _DEVELOPER.search(self._template.text):
            turn = {**turn, "role": "system"}
        parts = [self._image_part if is_image(part) else part for part in parts_of(turn)]
        if turn["role"] == "tool" and self._results_in_parts:
            return {**turn, "content": parts}
        if not turn.get("tool_calls"):
            if turn["role"] == "assistant" and self._requires_thought_field:
                turn = {**dict.fromkeys(REASONING_FIELDS, ""), **turn}
            return {**turn, "content": self._content(parts)}
        if self._fallback_syntax:
            parts.append(text_part(_as_text(turn["tool_calls"], self._fallback_syntax)))
        thoughts = (turn.get(name) for name in REASONING_FIELDS)
        thought = next((text for text in thoughts if text and isinstance(text, str)), "")
        form = self._form(any(part.get("text") for part in parts), bool(thought))
        return form({**turn, "content": self._content(parts)}, thought)

    def keeping_markers(self, text: str) -> str:
        """Disguise the control tokens in a `text` of ours, which would else become plain text."""
        hidden: str = self._markers.hide(text, self._markers.spellings_in(text))
        return hidden

    def with_markers(self, segments: Sequence[Segment]) -> list[Segment]:
        """Return `segments` with the control tokens that `keeping_markers` disguised."""
        return [replace(segment, text=self._markers.restore(segment.text)) for segment in segments]

    def _content(self, parts: list[Part]) -> str | list[Part]:
        """Return `parts` as one string, if they are all text and the template takes strings."""
        if self._takes_strings and all(part["type"] == "text" for part in parts):
            return "".join(part["text"] for part in parts)
        return parts

    def _form(self, has_text: bool, has_thought: bool) -> _Form:
        """Return the first form in which the template shows the call, and the thought too."""

        def merit(form: _Form) -> tuple[bool, ...]:
            text = self._try(form, has_text, has_thought)
            return _ARGUMENT in text, _THOUGHT in text, bool(text)

        if (key := (has_text, has_thought)) not in self._forms:
            self._forms[key] = max(_FORMS, key=merit)
        return self._forms[key]

    def _try(self, form: _Form, has_text: bool, has_thought: bool, result: object = "4") -> str:
        """Render a sample call in `form` with its result. Return "" if the template refuses it."""
        question, text = (self._content([text_part(text)]) for text in ("Hi", "Yes" * has_text))
        turn = {"role": "assistant", "content": text, "tool_calls": [_CALL]}
        turns = [{"role": "user", "content": question}, form(turn, _THOUGHT * has_thought)]
        answer = {"role": "tool", "tool_call_id": _CALL["id"], "content": result}
        given = {"tools": [_TOOL], "think": True}
        attempts = (self._template.attempt(each, given) for each in ([*turns, answer], turns))
        return next(filter(None, attempts), "")

    @cached_property
    def _takes_strings(self) -> bool:
        """Whether content may be a string. Some vision templates only loop over parts."""

        def shows(content: object) -> bool:
            message = {"role": "user", "content": content}
            return _TEXT in (self._template.attempt([message], {}) or "")

        return shows(_TEXT) or not shows([text_part(_TEXT)])

    @cached_property
    def _requires_thought_field(self) -> bool:
        """Whether the template refuses an earlier answer that has no field for its thought."""
        question = {"role": "user", "content": self._content([text_part("Hi")])}
        answer = {**question, "role": "assistant"}
        return self._template.attempt([question, answer, question], {}) is None

    @cached_property
    def _results_in_parts(self) -> bool:
        """Whether the template shows a tool's result only if it comes as a list of parts."""

        def shows(result: object) -> bool:
            return _TEXT in self._try(self._form(False, False), False, False, result)

        return not shows(_TEXT) and shows([text_part(_TEXT)])

    @cached_property
    def _fallback_syntax(self) -> CallSyntax | None:
        """The syntax in which we add calls to a message's text, if the template writes no calls."""
        if _ARGUMENT in self._try(self._form(False, False), False, False):
            return None
        profile = self._profile
        named = (SYNTAXES[name][0] for name in profile.call_syntaxes or ())
        opened = (s for opener in profile.tool_openers for s in opened_by(opener, None))
        own = named if profile.call_syntaxes is not None else opened
        for syntax in (*own, *SYNTAXES["hermes"]):
            texts = [syntax.first, syntax.last, syntax.next]
            if not syntax.tagged and not re.search("{(index|number|id)}", "".join(texts)):
                first, last, following = map(self.keeping_markers, texts)
                return CallSyntax(first, last, following)
        return None


def _in_fields(turn: Message, thought: str) -> Message:
    """Put the thought, if there is one, in every field where a template may look for it."""
    return _in_required_fields(turn, thought) if thought else turn


def _in_required_fields(turn: Message, thought: str) -> Message:
    """Set every field for the thought, since some templates demand one even if it is empty."""
    return {**turn, **dict.fromkeys(REASONING_FIELDS, thought)}


def _in_parts(turn: Message, thought: str) -> Message:
    """Put the thought in a `thinking` part of the content."""
    content = turn["content"]
    parts = [text_part(content)] if isinstance(content, str) else content
    if thought and all(part["type"] != "thinking" for part in parts):
        parts = [{"type": "thinking", "thinking": thought}, *parts]
    return {**turn, "content": parts}


def _text_in_thought(turn: Message, thought: str) -> Message:
    """Move the text into the thought, for a template that refuses both beside a call."""
    texts = (part.get("text") for part in _in_parts(turn, "")["content"])
    return _in_fields({**turn, "content": ""}, "\n\n".join(filter(None, [thought, *texts])))


def _without_text(turn: Message, thought: str) -> Message:
    """Set the content to None, since some templates write a call only then."""
    return _in_fields({**turn, "content": None}, thought)


_FORMS: tuple[_Form, ...] = (
    _in_fields,
    _in_required_fields,
    _in_parts,
    _text_in_thought,
    _without_text,
)


def _as_text(calls: Sequence[Any], syntax: CallSyntax) -> str:
    """Write `calls` in `syntax`. A model that is not shown its own call ignores the result."""
    text = ""
    for call in calls:
        match call:
            case {"function": {"name": str(name), "arguments": arguments}}:
                head = (syntax.next if text else syntax.first).replace("{name}", name)
                text += head + json.dumps(arguments, ensure_ascii=False)
    return text and text + syntax.last
