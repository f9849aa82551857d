"""From a request's messages and images to the prompt that a runtime takes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from ..errors import BudgetError, ModelError, OptionError, warn
from ..profiles import Profile
from ..profiles.templates import ChatTemplate, Segment, Tools
from ..runtimes.protocol import Prompt, Runtime
from ..runtimes.tokenizing import check_unicode
from ..tools import in_full, tool_name
from .messages import Message, as_list, is_image, parts_of, read_turns, text_part, with_images
from .shaping import Shaper

_ROLES = ("system", "developer", "user", "assistant", "tool")
_SENTINEL = "a sentinel text"
_MOST_BRACKETS_BEFORE_JSON = 32
_MOST_CHARACTERS_A_TOKEN = 64  # On average. Only a text that is nearly all padding has more.


class Prompter:
    """Renders the requests of one model."""

    def __init__(self, runtime: Runtime, template: str | None, profile: Profile):
        self._runtime = runtime
        self._source = template or ""
        self._profile = profile

    def raw(self, text: object, images: object) -> Prompt:
        """A prompt that the caller has rendered, control tokens and all."""
        if not isinstance(text, str) or not text:
            raise OptionError("with raw=True, give the rendered prompt as a string with some text")
        return self._prompt([Segment(text, False)], as_list(images))

    def chat(
        self,
        messages: object,
        images: object,
        think: bool | None,
        tools: Tools,
        *,
        instruction: str = "",
        parse: Callable[[str], object] = json.loads,
        variables: object = None,
    ) -> Prompt:
        """`images` fill the messages' bare image parts, or else lead the last user message.

        The `instruction` joins a user message, and `parse` reads an answer that obeys it. The
        `variables` go to the template.
        """
        turns = with_images(read_turns(messages), as_list(images))
        if instruction:
            _instruct(turns, instruction, parse)
        sources = [part["image"] for turn in turns for part in parts_of(turn) if is_image(part)]
        self._check_vision(sources)
        rendered = list(map(self._shaper.shape, turns))
        tools = [in_full(tool) for tool in tools or ()]
        given = {"tools": tools, **_template_options(variables)}
        segments = self._template.segments(rendered, self._control, think=think, **given)
        if any("tool_calls" in turn for turn in turns):
            segments = self._shaper.with_markers(segments)
        prompt = self._prompt(segments, sources)
        self._check_messages_shown(turns, tools)
        _check_tools_shown(tools, prompt.text)
        if think is not None:
            self._check_switch(rendered, given)
        return prompt

    def _check_switch(self, messages: Sequence[Message], given: Mapping[str, Any]) -> None:
        on, off = (self._template.attempt(messages, {**given, "think": t}) for t in (True, False))
        if on is not None and on == off:
            message = "think= changes nothing in this prompt: the chat template ignores it"
            warn(message)

    def _check_messages_shown(self, turns: Sequence[Message], tools: Tools) -> None:
        """Templates pass over a role that they do not know. An assistant's text they may trim."""
        marks: dict[str, int] = {}

        def mark(at: int) -> str:
            marks[text := f"{_SENTINEL} {len(marks)}."] = at
            return text

        def marked_call(at: int, call: Any) -> Any:
            match call:
                case {"function": {"arguments": _} as function}:
                    return {**call, "function": {**function, "arguments": {"key": mark(at)}}}
            return call

        def marked(at: int, turn: Message) -> Message:
            if turn["role"] != "assistant":
                return {**turn, "content": [text_part(mark(at))]}
            calls = [marked_call(at, call) for call in turn.get("tool_calls", ())]
            return {**turn, "tool_calls": calls} if calls else turn

        shaped = [self._shaper.shape(marked(at, turn)) for at, turn in enumerate(turns)]
        text = self._template.attempt(shaped, {"tools": tools})
        if text is None:
            return
        shown = set(re.findall(rf"{_SENTINEL} \d+\.", text))
        for at in (at for sentinel, at in marks.items() if sentinel not in shown):
            role = turns[at]["role"]
            if role not in _ROLES:
                raise OptionError(
                    f"the chat template leaves out messages[{at}], whose role is {role!r}; "
                    f"use one of {', '.join(_ROLES)}"
                )
            what = "tool call" if role == "assistant" else f"{role} message"
            warn(f"the chat template leaves out a {what}")

    def _prompt(self, segments: Sequence[Segment], sources: Sequence[object]) -> Prompt:
        self._check_vision(sources)
        text, context = Prompt(segments).text, self._runtime.context
        check_unicode(text)
        if len(text) > context * _MOST_CHARACTERS_A_TOKEN:  # Told now, as tokenizing takes seconds.
            raise BudgetError(
                f"the prompt has {len(text):,} characters and the context holds {context:,} "
                "tokens; shorten it, or load the model with a larger context"
            )
        if not sources:
            return Prompt(segments)
        from .images import read_image

        return Prompt(segments, [read_image(source) for source in sources])

    def _check_vision(self, sources: Sequence[object]) -> None:
        if sources and self._runtime.image_part is None:
            raise ModelError(
                "this model cannot take images; load a vision model and, for GGUF, its projector"
            )

    @cached_property
    def _template(self) -> ChatTemplate:
        runtime = self._runtime
        return ChatTemplate(self._source, bos_token=runtime.bos_token, eos_token=runtime.eos_token)

    @cached_property
    def _shaper(self) -> Shaper:
        return Shaper(self._template, self._profile, self._control, self._runtime.image_part)

    @cached_property
    def _control(self) -> frozenset[str]:
        vocabulary = self._runtime.vocabulary
        spellings = (vocabulary.tokens[token] for token in vocabulary.special_ids)
        return frozenset(data.decode(errors="ignore") for data in spellings) - {""}


def _instruct(turns: Sequence[Message], instruction: str, parse: Callable[[str], object]) -> None:
    askers = [turn for turn in turns if turn["role"] == "user"]
    askers = askers or [turn for turn in turns if turn["role"] in ("system", "developer")]
    answers = [parts_of(turn) for turn in turns if turn["role"] == "assistant"]
    # After worked examples, a last question that differs from theirs breaks the pattern.
    examples = answers and all(
        p and _is_example(p[-1].get("text", ""), instruction, parse) for p in answers
    )
    if askers:
        parts = parts_of(askers[0 if examples else -1])
        # Some templates read only one text of a message.
        text = parts.pop()["text"] if parts and parts[-1]["type"] == "text" else ""
        # After the request, a list of fields leads a model to copy the defaults that it names.
        texts = (instruction, text) if "\n- " in instruction else (text, instruction)
        parts.append(text_part("\n\n".join(filter(None, texts))))


def _is_example(answer: str, instruction: str, parse: Callable[[str], object]) -> bool:
    """Whether `answer` ends in JSON of the format that `instruction` tells."""
    for start in islice(re.finditer(r"[{\[]", answer), _MOST_BRACKETS_BEFORE_JSON):
        with suppress(ValueError, RecursionError):
            value = json.loads(text := answer[start.start() :])
            parse(text)
            # A schema whose fields are all optional also passes the answers to any other.
            keys = value if isinstance(value, dict) and "\n- " in instruction else ()
            return all(f"- {key} (" in instruction for key in keys)
    return False


def _template_options(variables: object) -> Mapping[str, Any]:
    if variables is None:
        return {}
    if not (isinstance(variables, Mapping) and all(isinstance(name, str) for name in variables)):
        raise OptionError("template_options must be a dict of the chat template's variables")
    if taken := variables.keys() & {"messages", "tools", "think", "control", "self"}:
        raise OptionError(f"template_options cannot set {min(taken)}")
    return variables


def _check_tools_shown(tools: Sequence[Mapping[str, Any]], text: str) -> None:
    names = list(map(tool_name, tools))
    if names and not any(name in text for name in names):
        warn("the chat template leaves out tools; name them in a message")
