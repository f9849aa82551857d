"""From a request's messages and images to the prompt that a runtime takes."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..errors import BudgetError, ModelError, OptionError
from ..profiles import Profile
from ..profiles.calls import SYNTAXES, CallSyntax
from ..profiles.templates import ChatTemplate, Segment, Tools
from ..reply import REASONING_FIELDS
from ..runtimes.protocol import Prompt, Runtime
from ..runtimes.tokenizing import check_unicode
from ..tools import in_full, tool_name

Message = Mapping[str, Any]
Part = Mapping[str, Any]

_IMAGE_TYPES = ("image", "image_url", "input_image")
_TEXT_TYPES = ("text", "input_text")
_ROLES = ("system", "developer", "user", "assistant", "tool")
_SENTINEL = "a sentinel text"
_DEVELOPER = re.compile("""["']developer["']""")
_MOST_CHARACTERS_A_TOKEN = 64  # On average. Only a text that is nearly all padding has more.


class Prompter:
    """Renders the requests of one model."""

    def __init__(self, runtime: Runtime, template: str | None, profile: Profile):
        self._runtime = runtime
        self._source = template or ""
        names = () if "tool_calls" in self._source else profile.call_syntaxes
        self._unwritten = SYNTAXES[names[0]][0] if names else None
        """The syntax of calls, where the template explains it but writes no call itself."""

    def raw(self, text: object, images: object) -> Prompt:
        """A prompt that the caller has rendered, control tokens and all."""
        if not isinstance(text, str) or not text:
            raise OptionError("with raw=True, give the rendered prompt as a string with some text")
        return self._prompt([Segment(text, False)], _as_list(images))

    def chat(
        self,
        messages: object,
        images: object,
        think: bool | None,
        tools: Tools,
        *,
        instruction: str = "",
        variables: object = None,
    ) -> Prompt:
        """`images` fill the messages' bare image parts, or else lead the last user message.

        The `instruction` joins a user message, and the `variables` go to the template.
        """
        turns = _with_images(_turns(messages), _as_list(images))
        if instruction:
            _instruct(turns, instruction)
        sources = [part["image"] for turn in turns for part in _parts(turn) if _is_image(part)]
        self._check_vision(sources)
        rendered = [self._for_template(turn) for turn in turns]
        tools = [in_full(tool) for tool in tools or ()]
        given = {"tools": tools, **_template_options(variables)}
        segments = self._template.segments(rendered, self._control, think=think, **given)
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
            warnings.warn(message, stacklevel=1)

    def _check_messages_shown(self, turns: Sequence[Message], tools: Tools) -> None:
        """Templates pass over a role that they do not know. An assistant's text they may trim."""
        marks = {
            at: f"{_SENTINEL} {at}." for at, turn in enumerate(turns) if turn["role"] != "assistant"
        }
        marked = [
            self._for_template({**turn, "content": [_text(marks[at])]} if at in marks else turn)
            for at, turn in enumerate(turns)
        ]
        text = self._template.attempt(marked, {"tools": tools})
        if text is None:
            return
        shown = set(re.findall(rf"{_SENTINEL} \d+\.", text))
        for at in (at for at, mark in marks.items() if mark not in shown):
            role = turns[at]["role"]
            if role not in _ROLES:
                raise OptionError(
                    f"the chat template leaves out messages[{at}], whose role is {role!r}; "
                    f"use one of {', '.join(_ROLES)}"
                )
            warnings.warn(f"the chat template leaves out a {role} message", stacklevel=1)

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

    def _for_template(self, turn: Message) -> Message:
        """`turn` with its content in the form that the template reads: one string, or parts."""
        if turn["role"] == "developer" and not _DEVELOPER.search(self._source):
            turn = {**turn, "role": "system"}
        parts = [self._runtime.image_part or {} if _is_image(p) else p for p in _parts(turn)]
        if self._unwritten and turn.get("tool_calls"):
            parts = [*parts, _text(_as_text(turn["tool_calls"], self._unwritten))]
        all_text = all(part["type"] == "text" for part in parts)
        if all_text and self._takes_strings:
            return {**turn, "content": "".join(part["text"] for part in parts)}
        return {**turn, "content": parts}

    @cached_property
    def _template(self) -> ChatTemplate:
        runtime = self._runtime
        return ChatTemplate(self._source, bos_token=runtime.bos_token, eos_token=runtime.eos_token)

    @cached_property
    def _takes_strings(self) -> bool:
        # Some vision templates loop over the parts, and render nothing of a string.
        def shows(content: object) -> bool:
            message = {"role": "user", "content": content}
            return _SENTINEL in (self._template.attempt([message], {}) or "")

        return shows(_SENTINEL) or not shows([_text(_SENTINEL)])

    @cached_property
    def _control(self) -> frozenset[str]:
        vocabulary = self._runtime.vocabulary
        spellings = (vocabulary.tokens[token] for token in vocabulary.special_ids)
        return frozenset(data.decode(errors="ignore") for data in spellings) - {""}


def _as_text(calls: Sequence[Any], syntax: CallSyntax) -> str:
    """A model that is not shown its own call takes the tool's result for no answer to it."""
    text = ""
    for call in calls:
        match call:
            case {"function": {"name": str(name), "arguments": arguments}}:
                head = (syntax.next if text else syntax.first).replace("{name}", name)
                text += head + json.dumps(arguments, ensure_ascii=False)
    return text and text + syntax.last


def _instruct(turns: Sequence[Message], instruction: str) -> None:
    askers = [turn for turn in turns if turn["role"] == "user"]
    askers = askers or [turn for turn in turns if turn["role"] in ("system", "developer")]
    answers = [_parts(turn) for turn in turns if turn["role"] == "assistant"]
    # After worked examples, a last question that differs from theirs breaks the pattern.
    examples = answers and all(p and p[-1].get("text", "").endswith(("}", "]")) for p in answers)
    if askers:
        parts = _parts(askers[0 if examples else -1])
        # Some templates read only one text of a message.
        text = parts.pop()["text"] if parts and parts[-1]["type"] == "text" else ""
        # After the request, a list of fields leads a model to copy the defaults that it names.
        texts = (instruction, text) if "\n- " in instruction else (text, instruction)
        parts.append(_text("\n\n".join(filter(None, texts))))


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
        warnings.warn("the chat template leaves out tools; name them in a message", stacklevel=1)


def _turns(messages: object) -> list[Message]:
    """Copies of the messages, each with a list of parts for its content."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not messages:
        raise OptionError("messages must be a string, or a list of at least one chat message")
    turns: list[Message] = []
    for at, message in enumerate(messages):
        where = f"messages[{at}]"
        if hasattr(message, "model_dump"):  # As the OpenAI SDK's are.
            message = message.model_dump(exclude_none=True)
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise OptionError(f"{where} needs a role, as in {{'role': 'user', 'content': 'Hi'}}")
        if "content" not in message and message["role"] != "assistant":
            raise OptionError(f"{where} needs content, as in {{'role': 'user', 'content': 'Hi'}}")
        # OpenAI's clients write null for an absent field, where templates test only for its key.
        turn = {name: value for name, value in message.items() if value is not None}
        images = map(_image, _as_list(turn.pop("images", None)))  # As Ollama's messages have them.
        turn["content"] = [*images, *_read_content(message.get("content"), where)]
        if calls := turn.pop("tool_calls", None):
            if not isinstance(calls, list | tuple):
                raise OptionError(f"the tool_calls of {where} must be a list")
            turn["tool_calls"] = list(map(_with_parsed_arguments, calls))
            # Harmony's template refuses a call that has both a text and a thought.
            if not message.get("content"):
                turn = _with_thought_fields(turn)
        turns.append(turn)
    return turns


def _read_content(content: object, where: str) -> list[Part]:
    if content is None or isinstance(content, str):
        return [_text(content or "")]
    if not isinstance(content, list | tuple):
        raise OptionError(f"the content of {where} must be a string or a list of parts")
    return [_read_part(part, where) for part in content]


def _read_part(part: object, where: str) -> Part:
    match part:
        case {"type": kind, "text": str(text)} if kind in _TEXT_TYPES:
            return _text(text)
        case {"type": kind, **fields} if kind in _IMAGE_TYPES:
            found = (fields.get(name) for name in ("image_url", "image", "url", "path"))
            source = next((value for value in found if value is not None), None)
            return _image(source.get("url") if isinstance(source, Mapping) else source)
        case {"type": "thinking", "thinking": thought}:
            return {"type": "thinking", "thinking": thought}
    raise OptionError(f"{where} has a part that is neither text nor an image: {str(part)[:80]}")


def _with_thought_fields(turn: Message) -> dict[str, Any]:
    """A model needs the thought before its call again, and templates differ on the field."""
    thought = next((turn[name] for name in REASONING_FIELDS if turn.get(name)), None)
    return {**dict.fromkeys(REASONING_FIELDS if thought else (), thought), **turn}


def _with_parsed_arguments(call: Any) -> Any:
    """OpenAI's format holds a call's arguments as JSON text, where templates expect an object."""
    match call:
        case {"function": {"arguments": str(arguments)} as function}:
            with suppress(ValueError):
                parsed = json.loads(arguments or "{}")
                return {**call, "function": {**function, "arguments": parsed}}
    return call


def _with_images(turns: list[Message], images: list[object]) -> list[Message]:
    bare = [
        (parts, at)
        for parts in map(_parts, turns)
        for at, part in enumerate(parts)
        if _is_image(part) and part["image"] is None
    ]
    if bare:
        if len(bare) != len(images):
            raise OptionError(f"the messages have places for {len(bare)} images, not {len(images)}")
        for (parts, at), image in zip(bare, images, strict=True):
            parts[at] = _image(image)
    elif images:
        last = next((turn for turn in reversed(turns) if turn["role"] == "user"), None)
        if last is None:
            raise OptionError("images need a user message to go with")
        _parts(last)[:0] = map(_image, images)
    return turns


def _as_list(images: object) -> list[object]:
    if images is None:
        return []
    return list(images) if isinstance(images, list | tuple) else [images]


def _parts(turn: Message) -> list[Part]:
    parts: list[Part] = turn["content"]
    return parts


def _is_image(part: Part) -> bool:
    return bool(part["type"] == "image")


def _text(text: str) -> Part:
    return {"type": "text", "text": text}


def _image(source: object) -> Part:
    return {"type": "image", "image": source}
