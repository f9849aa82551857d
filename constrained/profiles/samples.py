"""Renders sample conversations with a chat template, as the evidence for detection.

Each text of a sample is a sentinel, so whatever stands around it was written by the template.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from jinja2 import nodes

from .calls import rendered_in
from .sandbox import SANDBOX
from .templates import ChatTemplate

TAG = re.compile(r"<+[^<>\n]{1,60}>+|\[+[^\[\]{}\"\n]{1,60}\]+")

_QUESTION, _THOUGHT, _ANSWER, _TOOL = "Zq7question", "Zq7thought", "Zq7answer", "zq7tool"
_THOUGHT_FIELDS = ("reasoning_content", "thinking", "reasoning", "thought")
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": _TOOL,
            "description": "A tool.",
            "parameters": {
                "type": "object",
                "properties": {"key": {"type": "string", "description": "A key."}},
                "required": ["key"],
            },
        },
    }
]
# A template that knows no typed parts prints them as a Python or JSON value.
_PRINTED_VALUE = re.compile(r"""["']\s*:\s*["'\[{]""")
_MOST_SPLIT_TRIALS = 200

Message = dict[str, Any]


@dataclass(frozen=True)
class RenderedThought:
    """The markers that a template writes around a thought.

    `head` is the text between the question and the thought, and `bridge` is the text between the
    thought and the answer.
    """

    head: str
    bridge: str


class Samples:
    """The renderings of one template. Most hold only what follows the user's question."""

    def __init__(self, template: ChatTemplate):
        self._template = template
        self.switch = template.switch
        plain = {"role": "user", "content": _QUESTION}
        takes_strings = _QUESTION in (template.attempt([plain], {}) or "")
        self._content = str if takes_strings else _text_parts

    @cached_property
    def constants(self) -> list[str]:
        """The literal texts in the template's source, without its code and comments."""
        found = SANDBOX.parse(self._template.text).find_all((nodes.Const, nodes.TemplateData))
        values = (getattr(node, "data", None) or getattr(node, "value", None) for node in found)
        return list(dict.fromkeys(value for value in values if isinstance(value, str)))

    @cached_property
    def text(self) -> str:
        """All the text that the template holds or was seen to write, for finding markers in."""
        return "\n".join([*self.constants, self.prompt, self.prompt_off, *self.answer_heads])

    @cached_property
    def whole_prompt(self) -> str:
        """The whole prompt with thinking on, including the template's own system message."""
        return self._template.attempt([self._user(_QUESTION)], {"think": True}) or ""

    @cached_property
    def prompt(self) -> str:
        """The end of the prompt with thinking on."""
        return self._render([], think=True)

    @cached_property
    def prompt_off(self) -> str:
        """The end of the prompt with thinking off."""
        return self._render([], think=False)

    @cached_property
    def effort_prompts(self) -> list[str]:
        """The prompt's end at medium and at low reasoning effort, if the template has efforts."""
        if self.switch is None or self.switch.variable is None or self.switch.on != "high":
            return []
        return [self._render([], **{self.switch.variable: effort}) for effort in ("medium", "low")]

    @cached_property
    def answer_heads(self) -> list[str]:
        """The text before an answer with no thought, in the last turn and in an earlier one."""
        turns = (self._answered, self._render_earlier(_ANSWER))
        return [turn.partition(_ANSWER)[0] for turn in turns if _ANSWER in turn]

    @property
    def answer_tail(self) -> str:
        """The text that follows the last answer."""
        return self._answered.partition(_ANSWER)[2]

    @cached_property
    def thought(self) -> RenderedThought | None:
        """The markers around a thought, or None if no form of message gets one rendered."""
        fields = [{"content": self._content(_ANSWER), name: _THOUGHT} for name in _THOUGHT_FIELDS]
        parts = [{"type": "thinking", "thinking": _THOUGHT}, *_text_parts(_ANSWER)]
        blocks = [{"type": "thoughts", "text": _THOUGHT}, {"type": "response", "text": _ANSWER}]
        shapes: list[Message] = [*fields, {"content": parts}, {"content": {"blocks": blocks}}]
        # Some templates keep a thought only while its tool calls are pending.
        shapes += [{**shape, **call} for shape in fields for call in _calls()]
        for shape in shapes:
            head, thought, rest = self._render_last(shape).partition(_THOUGHT)
            bridge, answer, _ = rest.partition(_ANSWER)
            if _TOOL in bridge:
                bridge = _before_call(bridge)
            if thought and answer and bridge.strip() and not _PRINTED_VALUE.search(head + bridge):
                return RenderedThought(head, bridge)
        return None

    @cached_property
    def history_cut(self) -> str | None:
        """The marker, such as `</think>`, up to which the template strips past replies, if any."""
        markers = [text for text in self.constants if 2 < len(text.strip()) < 64]
        for marker in markers[:_MOST_SPLIT_TRIALS]:
            turn = self._render_earlier(_THOUGHT + marker + _ANSWER)
            if _ANSWER in turn and _THOUGHT not in turn:
                return marker.strip()
        return None

    @property
    def call_head(self) -> str | None:
        """The text before the tool's name in a turn that calls it."""
        return self._call_turn and self._call_turn.partition(_TOOL)[0]

    @cached_property
    def call_syntaxes(self) -> tuple[str, ...] | None:
        """The known syntaxes in which the template writes or explains a call, or else None."""
        if self._call_turn is not None:
            return rendered_in(self._call_turn, _TOOL, "key")
        explains = any("<tool_call>" in text and '"arguments"' in text for text in self.constants)
        return ("hermes",) if explains else None

    @cached_property
    def _call_turn(self) -> str | None:
        """The rendering of a turn that calls a tool, or None if the template writes no calls."""
        for content, call in product(("", None), _calls()):
            message = {"content": content, "reasoning_content": "", **call}
            turn = self._render_last(message, tools=_TOOLS)
            if _TOOL in turn:
                return turn
        return None

    @cached_property
    def _answered(self) -> str:
        """The rendered text after the question, for a sample answer with no thought."""
        return self._render_last({"content": self._content(_ANSWER)})

    def _user(self, text: str) -> Message:
        """Return a user message of `text`, as a string or as parts to suit the template."""
        return {"role": "user", "content": self._content(text)}

    def _render_last(self, turn: Message, **variables: Any) -> str:
        """Render the assistant's `turn` as the end of the conversation."""
        turns = [{"role": "assistant", **turn}]
        return self._render(turns, think=True, add_generation_prompt=False, **variables)

    def _render_earlier(self, answer: str) -> str:
        """Render `answer` as a turn that another question follows."""
        turn = {"role": "assistant", "content": self._content(answer)}
        return self._render([turn, self._user("More")], think=True)

    def _render(self, turns: list[Message], **variables: Any) -> str:
        """Render a sample question followed by `turns`, and return the text after the question.

        The result is "" if the template fails on these messages.
        """
        rendered = self._template.attempt([self._user(_QUESTION), *turns], variables) or ""
        return rendered.rpartition(_QUESTION)[2] if _QUESTION in rendered else ""


def _text_parts(text: str) -> Any:
    """Return `text` as a message's content in the form of a list with one typed part."""
    return [{"type": "text", "text": text}]


def _before_call(bridge: str) -> str:
    """Return the thought's closing, given the rendered text between a thought and its answer.

    That text, `bridge`, also holds the sample tool call. The result is "" unless exactly two tags
    precede the tool's name: the closing and the call's opener.
    """
    tags = list(TAG.finditer(bridge.partition(_TOOL)[0]))
    return bridge[: tags[1].start()] if len(tags) == 2 else ""


def _calls() -> list[Message]:
    """Return one call in two forms, as templates need its arguments as an object or as text.

    Its id repeats the name, since some templates write only the id. It has nine characters, which
    others demand.
    """
    functions = [{"name": _TOOL, "arguments": value} for value in ({"key": "v"}, '{"key": "v"}')]
    return [
        {"tool_calls": [{"id": f"{_TOOL}00", "type": "function", "function": function}]}
        for function in functions
    ]
