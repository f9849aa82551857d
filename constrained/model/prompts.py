"""Turns a request's messages, images and tools into the prompt that a runtime takes.

`messages.py` checks the messages, `fitting.py` arranges them so that the chat template shows every
text, and `shaping.py` puts each one in the fields that the template reads.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from ..errors import BudgetError, ModelError, OptionError, warn
from ..formats.describing import Instruction
from ..profiles import Profile
from ..profiles.templates import ChatTemplate, Segment, Tools
from ..runtimes.protocol import Prompt, Runtime
from ..runtimes.tokenizing import check_unicode
from ..tools import in_openai_form, tool_name
from .fitting import SYSTEM_ROLES, fit, joined
from .messages import Message, as_list, is_image, parts_of, read_turns, text_part, with_images
from .shaping import Shaper
from .thinking import displaced_instructions, open_thought

_MOST_BRACKETS_BEFORE_JSON = 32
_MOST_CHARACTERS_A_TOKEN = 64  # On average. Only a text that is nearly all padding has more.


class Prompter:
    """Renders the prompts of one model."""

    def __init__(self, runtime: Runtime, template: str | None, profile: Profile):
        self._runtime = runtime
        self._source = template or ""
        self._profile = profile

    def raw(self, text: object, images: object) -> Prompt:
        """Return a prompt that the caller has rendered. Control tokens in it are recognised."""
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
        instruction: Instruction | None = None,
        parse: Callable[[str], object] = json.loads,
        variables: object = None,
        profile: Profile | None = None,
        may_open_thought: bool = True,
    ) -> Prompt:
        """Render `messages` with the chat template, and warn of whatever it cannot honour.

        Args:
            messages: Chat messages, or the text of one user message.
            images: They fill the messages' empty image parts, or else lead the last user message.
            think: The thinking switch. If it is true, the prompt ends inside a thought.
            tools: The tools' definitions.
            instruction: What tells the model its format. It joins a user message.
            parse: Reads an answer in that format, and raises `ValueError` for any other.
            variables: More variables for the template.
            profile: The request's profile, if it is not the model's.
            may_open_thought: False where the caller decides how the reply starts.
        """
        turns = with_images(read_turns(messages), as_list(images))
        if instruction and instruction.text:
            _add_instruction(turns, instruction, parse)
        self._check_vision(_images_in(turns))
        tools = [in_openai_form(tool) for tool in tools or ()]
        given = {"tools": tools, **_template_options(variables)}

        def attempt(turns: Sequence[Message], think: bool | None = think) -> str | None:
            shaped = list(map(self._shaper.shape, turns))
            return self._template.attempt(shaped, {**given, "think": think})

        turns = self._with_template_instructions(fit(turns, attempt), think, tools)
        shaped = list(map(self._shaper.shape, turns))
        segments = self._template.segments(shaped, self._control, think=think, **given)
        segments = self._shaper.with_markers(segments)
        profile = profile or self._profile
        if think and may_open_thought:
            segments = open_thought(segments, profile)
        prompt = self._prompt(segments, _images_in(turns))
        _check_tools_shown(tools, prompt.text)
        is_unsure = think is not None and not self._ensures(think, prompt, profile)
        if is_unsure and attempt(turns, True) == attempt(turns, False):
            warn("think= changes nothing in this prompt: the chat template ignores it")
        return prompt

    def _ensures(self, think: bool, prompt: Prompt, profile: Profile) -> bool:
        """Return whether `prompt` gets what `think` asks for, whatever the switch has done."""
        if profile.start_state(prompt.text) == ("reasoning" if think else "answer"):
            return True
        # A model that thinks only when a system message tells it to has not been told.
        return not think and bool(displaced_instructions(self._template, profile, True, False))

    def _with_template_instructions(
        self, turns: list[Message], think: bool | None, tools: Tools
    ) -> list[Message]:
        """Add to a system message the instructions that it displaces from the template."""
        first, *rest = turns
        if first["role"] in SYSTEM_ROLES and (think or tools):
            text = displaced_instructions(self._template, self._profile, bool(think), bool(tools))
            if text:
                kept = {**first, "content": [text_part(self._shaper.keeping_markers(text))]}
                return [joined(first["role"], [first, kept]), *rest]
        return turns

    def _prompt(self, segments: Sequence[Segment], sources: Sequence[object]) -> Prompt:
        """Check the prompt's text and length, and read the images from their `sources`."""
        self._check_vision(sources)
        text, context = Prompt(segments).text, self._runtime.context
        check_unicode(text)
        if len(text) > context * _MOST_CHARACTERS_A_TOKEN:  # Tokenizing it would take seconds.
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
        """The spellings of the model's control tokens."""
        vocabulary = self._runtime.vocabulary
        spellings = (vocabulary.tokens[token] for token in vocabulary.special_ids)
        return frozenset(data.decode(errors="ignore") for data in spellings) - {""}


def _images_in(turns: Sequence[Message]) -> list[object]:
    return [part["image"] for turn in turns for part in parts_of(turn) if is_image(part)]


def _add_instruction(
    turns: Sequence[Message], instruction: Instruction, parse: Callable[[str], object]
) -> None:
    """Put `instruction` in the last user message, or in the first if worked examples follow it."""
    askers = [turn for turn in turns if turn["role"] == "user"]
    askers = askers or [turn for turn in turns if turn["role"] in SYSTEM_ROLES]
    answers = [parts_of(turn) for turn in turns if turn["role"] == "assistant"]
    # After worked examples, a last question that differs from theirs breaks the pattern.
    examples = answers and all(
        p and _is_example(p[-1].get("text", ""), instruction, parse) for p in answers
    )
    if askers:
        parts = parts_of(askers[0 if examples else -1])
        # Some templates read only one text of a message, so it joins a text that is there.
        places = [at for at, part in enumerate(parts) if part["type"] == "text"]
        if not places:
            parts.append(text_part(instruction.text))
            return
        at = places[0 if instruction.comes_first else -1]
        texts = (instruction.text, parts[at]["text"])[:: 1 if instruction.comes_first else -1]
        parts[at] = text_part("\n\n".join(filter(None, texts)))


def _is_example(answer: str, instruction: Instruction, parse: Callable[[str], object]) -> bool:
    """Return whether `answer` is one of the listed choices, or ends in JSON of the format."""
    if instruction.comes_first and not instruction.fields:
        with suppress(ValueError, RecursionError):
            parse(answer.strip())
            return True
    for start in islice(re.finditer(r"[{\[]", answer), _MOST_BRACKETS_BEFORE_JSON):
        with suppress(ValueError, RecursionError):
            value = json.loads(text := answer[start.start() :])
            parse(text)
            # A schema whose fields are all optional also passes the answers to any other.
            has_keys = isinstance(value, dict) and instruction.fields
            return not has_keys or value.keys() <= instruction.fields
    return False


def _template_options(variables: object) -> Mapping[str, Any]:
    """Check the `template_options` keyword, and return it as the template's variables."""
    if variables is None:
        return {}
    if not (isinstance(variables, Mapping) and all(isinstance(name, str) for name in variables)):
        raise OptionError("template_options must be a dict of the chat template's variables")
    if taken := variables.keys() & {"messages", "tools", "think", "control", "self"}:
        raise OptionError(f"template_options cannot set {min(taken)}")
    return variables


def _check_tools_shown(tools: Sequence[Mapping[str, Any]], text: str) -> None:
    """Warn if the prompt's `text` names none of the tools."""
    names = list(map(tool_name, tools))
    if names and not any(name in text for name in names):
        warn("the chat template leaves out tools; name them in a message")
