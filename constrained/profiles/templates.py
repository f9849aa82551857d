"""Renders chat messages into a model's prompt with its Jinja chat template."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import meta

from ..errors import ModelError, OptionError, TemplateError
from .literals import Disguise, Segment
from .sandbox import SANDBOX
from .switches import Messages, Switch, find_switch

__all__ = ["BoundTemplate", "ChatTemplate", "Segment"]

Tools = Sequence[Mapping[str, Any]] | None


class BoundTemplate(str):
    """A template's source, with the functions that it calls, such as one that asks a server."""

    functions: Mapping[str, Callable[..., str]] = {}


class ChatTemplate:
    """A Jinja chat template, rendered in a sandbox as transformers would render it."""

    def __init__(self, text: str, *, bos_token: str = "", eos_token: str = ""):
        if not isinstance(text, str) or not text.strip():
            raise TemplateError("the model has no chat template; give it a rendered prompt")
        self.text = text
        self._defaults = {
            "bos_token": bos_token,
            "eos_token": eos_token,
            "tools": None,
            "documents": None,
            "add_generation_prompt": True,
            **(text.functions if isinstance(text, BoundTemplate) else {}),
        }
        # FireFunction's template takes its tools as JSON text, and today's date, under these names.
        self._reads_functions = "+ functions" in text and "+ datetime" in text
        try:
            self._template = SANDBOX.from_string(text)
        except Exception as cause:
            raise TemplateError(f"the chat template is not valid Jinja: {cause}") from cause

    @cached_property
    def switch(self) -> Switch | None:
        """The variable or command that turns this template's thinking on and off, or None."""
        variables = meta.find_undeclared_variables(SANDBOX.parse(self.text))
        return find_switch(self.text, variables - {"messages", *self._defaults}, self.attempt)

    def render(
        self,
        messages: Messages,
        *,
        think: bool | None = None,
        tools: Tools = None,
        **variables: Any,
    ) -> str:
        """Return the prompt for the next reply. `think=None` leaves the template's own default."""
        _check(messages, think)
        if think is not None and self.switch is not None:
            messages, switched = self.switch.apply(messages, think)
            variables = {**switched, **variables}
        tools = list(tools or ())
        context = {**self._defaults, "tools": tools or None, "messages": list(messages)}
        try:
            if self._reads_functions:
                context |= {"functions": json.dumps(tools, indent=2), "datetime": str(date.today())}
            try:
                return self._template.render(context | variables)
            except TypeError:
                # Some templates join a call's arguments as text, and some always loop over tools.
                context |= {"tools": tools, "messages": list(map(_text_calls, messages))}
            except RecursionError:
                # Hermes's and Command R's never finish with a schema that has a list of types.
                context |= {"tools": _with_single_types(tools)}
            return self._template.render(context | variables)
        except ModelError:  # The server that renders it has failed, and not the template.
            raise
        except Exception as cause:  # A template is a program, and can fail in any way.
            raise TemplateError(f"the chat template failed on these messages: {cause}") from cause

    def attempt(self, messages: Messages, variables: Mapping[str, Any]) -> str | None:
        """Return what `render` gives, or None if the template refuses these messages."""
        try:
            return self.render(messages, **variables)
        except TemplateError:
            return None

    def segments(
        self,
        messages: Messages,
        control: Collection[str],
        *,
        think: bool | None = None,
        tools: Tools = None,
        **variables: Any,
    ) -> list[Segment]:
        """Render the prompt in segments, so that no message can inject a `control` token.

        Where a message or a tool holds the text of such a token, it becomes a `literal` segment,
        and is hidden from the template while that renders. The exception is a marker at which the
        template takes an assistant's turn apart, such as `</think>`.
        """
        _check(messages, think)
        disguise = Disguise(control)
        hidden_tools = disguise.hide_fragments(tools)

        def cut(spellings: Collection[str]) -> list[Segment]:
            """Render the segments. Assistant turns hide only the control tokens `spellings`."""
            hidden = [
                disguise.hide(message, spellings)
                if message["role"] == "assistant"
                else disguise.hide_fragments(message)
                for message in messages
            ]
            rendered = self.render(hidden, think=think, tools=hidden_tools, **variables)
            return disguise.reveal(rendered)

        def prompt(spellings: Collection[str]) -> str:
            """Return the prompt's text when assistant turns hide the tokens `spellings`."""
            return "".join(segment.text for segment in cut(spellings))

        spelled = disguise.spellings_in([m for m in messages if m["role"] == "assistant"])
        if spelled and (all_hidden := prompt(spelled)) != (none_hidden := prompt(())):
            # Each is tried both ways, since a template may need only one marker of a pair.
            spelled = {
                text
                for text in spelled
                if prompt([text]) == none_hidden and prompt(spelled - {text}) == all_hidden
            }
        return cut(spelled)


def _with_single_types(value: Any) -> Any:
    """Return `value` with each schema's list of types cut to its first. The mask allows all."""
    match value:
        case {"type": [*types], **rest}:
            first = next((name for name in types if name != "null"), "string")
            return {"type": first, **_with_single_types(rest)}
        case dict():
            return {key: _with_single_types(item) for key, item in value.items()}
        case list():
            return list(map(_with_single_types, value))
    return value


def _text_calls(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `message` with the arguments of its calls as JSON text."""

    def as_text(call: Any) -> Any:
        """Return one tool call with its arguments as JSON text, if they are a dict."""
        match call:
            case {"function": {"arguments": dict(arguments)} as function}:
                text = json.dumps(arguments, ensure_ascii=False)
                return {**call, "function": {**function, "arguments": text}}
        return call

    calls = message.get("tool_calls")
    return {**message, "tool_calls": list(map(as_text, calls))} if calls else message


def _check(messages: object, think: object) -> None:
    """Raise `OptionError` unless `messages` is a list of messages, and `think` a bool or None."""
    if think is not None and not isinstance(think, bool):
        raise OptionError(f"think must be True, False or None, not {think!r}")
    if not isinstance(messages, list | tuple) or not messages:
        raise OptionError("messages must be a list that holds at least one message")
    for at, message in enumerate(messages):
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise OptionError(
                f"messages[{at}] needs a role, as in {{'role': 'user', 'content': 'Hello'}}"
            )
