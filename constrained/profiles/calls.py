"""How each family writes its tool calls. One description serves both the mask and the parser."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Notation = Literal["json", "python", "gemma"]


@dataclass(frozen=True)
class Tagged:
    """Arguments that are written one by one. `{key}` and `{type}` stand for each one's own."""

    before: str
    after: str = ""
    between: str = ""
    notation: Notation = "json"
    """Of the values."""
    bare: bool = True
    """Whether a string is written with no quotes and no escapes, unless it is inside a value."""


@dataclass(frozen=True)
class CallSyntax:
    """The text around the calls' arguments, which are one JSON object unless they are `tagged`.

    `{name}` is the tool's name, `{index}` counts calls from 0 and `{number}` from 1, and `{id}`
    is letters and digits of the model's choice. A line break is optional, as is JSON's layout.
    """

    first: str
    """Up to the first call's arguments."""
    last: str
    """After the last call's."""
    next: str = ""
    """From one call's arguments to the next one's. Empty if a turn has one call."""
    tagged: Tagged | None = None
    closer: str = ""
    """May follow the last call, where it is not itself the end token."""
    id: str = ""
    """A call's id, where the template needs it in a certain form."""


def _each(
    before: str,
    after: str,
    between: str = "",
    section: tuple[str, str] = ("", ""),
    tagged: Tagged | None = None,
) -> CallSyntax:
    return CallSyntax(section[0] + before, after + section[1], after + between + before, tagged)


def _listed(opener: str, closer: str, after: str = "}") -> CallSyntax:
    return _each(_NAMED, after, ", ", (f"{opener}[", f"]{closer}"))


def _qwen(tag: str, pad: str, notation: Notation) -> CallSyntax:
    tagged = Tagged(f"\n<parameter={{key}}>{pad}", f"{pad}</parameter>", notation=notation)
    return _each(f"<{tag}>\n<function={{name}}>", f"\n</function>\n</{tag}>", "\n", tagged=tagged)


def _glm(tag: str, after_name: str = "", *, in_section: bool = False) -> CallSyntax:
    names = ("tool_calls", "tool_call", "arg_key", "arg_value")
    calls, call, key, value = (tag.format(name) for name in names)
    section = (f"<{calls}>\n", f"\n</{calls}>") if in_section else ("", "")
    tagged = Tagged(f"\n<{key}>{{key}}</{key}>\n<{value}>", f"</{value}>")
    return _each(f"<{call}>{{name}}{after_name}", f"\n</{call}>", "\n", section, tagged)


def _glimmer(name: str) -> CallSyntax:
    syntax = _each(
        f' to={name}<|message|><atem:function_calls>\n<atem:invoke name="{name}">',
        "\n</atem:invoke>\n</atem:function_calls>",
        "<|eom|><|start|>assistant",
        tagged=Tagged('\n<atem:parameter name="{key}">', "</atem:parameter>"),
    )
    return replace(syntax, closer="<|eot|>")


def _harmony() -> tuple[CallSyntax, ...]:
    heads = [
        head
        for to in (" to=functions.{name}", " to={name}")
        for channel in ("<|channel|>commentary", "<|channel|>analysis")
        for head in (to + channel, channel + to)
    ]
    types = ("", " json", " <|constrain|>json", "<|constrain|>json")
    starts = (f"{head}{type}<|message|>" for head in heads for type in types)
    return tuple(CallSyntax(start, "", closer="<|call|>") for start in starts)


_NAMED = '{"name": "{name}", "arguments": '
_DEEPSEEK = ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
_SOLAR = _each(
    "<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>",
    "<|tool_call:end|>",
    section=("<|tool_calls|>", ""),
)
_KIMI_K2 = _each(
    "<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>",
    "<|tool_call_end|>",
    section=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
)
_KIMI_K3 = _each(
    '<|open|>call tool="{name}" index="{number}"<|sep|>',
    "<|close|>call<|sep|>",
    section=("<|open|>tools<|sep|>", "<|close|>tools<|sep|><|close|>message<|sep|>"),
    tagged=Tagged('<|open|>argument key="{key}" type="{type}"<|sep|>', "<|close|>argument<|sep|>"),
)

SYNTAXES: dict[str, tuple[CallSyntax, ...]] = {
    "hermes": (_each(f"<tool_call>\n{_NAMED}", "}\n</tool_call>", "\n"),),
    "llama": (CallSyntax('{"name": "{name}", "parameters": ', "}"),),
    "nemotron": (_listed("<TOOLCALL>", "</TOOLCALL>"),),
    "apriel": tuple(
        _listed("<tool_calls>", "</tool_calls>", after) for after in ("}", ', "id": "{id}"}')
    ),
    "cogito": tuple(_listed("", "", after) for after in ("}", ', "id": "{id}"}')),
    "granite": (_listed("<|tool_call|>", ""),),
    "apertus": (_each('{"{name}": ', "}", ", ", ("<|tools_prefix|>[", "]<|tools_suffix|>")),),
    "cohere": (
        _each(
            '\n    {"tool_call_id": "{index}", "tool_name": "{name}", "parameters": ',
            "}",
            ",",
            ("<|START_ACTION|>[", "\n]<|END_ACTION|>"),
        ),
    ),
    "mistral": (_each("[TOOL_CALLS]{name}[ARGS]", ""),),
    "harmony": _harmony(),
    "kimi-k2": (replace(_KIMI_K2, id="functions.{name}:{index}"),),
    "deepseek": (
        _each("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>", "<｜tool▁call▁end｜>", "", _DEEPSEEK),
    ),
    "deepseek-r1": (
        _each(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n",
            "\n```<｜tool▁call▁end｜>",
            "\n",
            _DEEPSEEK,
        ),
    ),
    "solar": (replace(_SOLAR, closer="<|calls|>"),),
    "inkling": (
        _each(
            '{name}<|content_invoke_tool_json|>{"name":"{name}","args":',
            "}<|end_message|>",
            "<|message_model|>",
        ),
    ),
    "qwen": (_qwen("tool_call", "\n", "json"),),
    "seed": (_qwen("seed:tool_call", "", "python"),),
    "glm": (_glm("{}"),),
    "hy3": (_glm("{}:opensource", "<tool_sep:opensource>", in_section=True),),
    "k2-horizon": (_glm("ifm|{}", in_section=True),),
    "minimax": (
        _each(
            '\n<invoke name="{name}">',
            "\n</invoke>",
            section=("<minimax:tool_call>", "\n</minimax:tool_call>"),
            tagged=Tagged('\n<parameter name="{key}">', "</parameter>"),
        ),
    ),
    # An undotted tool also answers to its name twice.
    "glimmer": (_glimmer("{name}"), _glimmer("{name}.{name}")),
    "kimi-k3": (_KIMI_K3, replace(_KIMI_K3, first=f"<|close|>response<|sep|>{_KIMI_K3.first}")),
    "gemma": (
        _each(
            "<|tool_call>call:{name}{",
            "}<tool_call|>",
            tagged=Tagged("{key}:", between=",", notation="gemma", bare=False),
        ),
    ),
    "pythonic": (
        _each(
            "{name}(",
            ")",
            ", ",
            ("<|tool_call_start|>[", "]<|tool_call_end|>"),
            Tagged("{key}=", between=", ", notation="python", bare=False),
        ),
    ),
}
"""By name, the spellings of one syntax. The first is its template's."""


def opened_by(opener: str, names: Sequence[str] | None) -> list[CallSyntax]:
    """The syntaxes that start with `opener`, of those that `names` lists; None lists all."""
    spellings = (each for name in (SYNTAXES if names is None else names) for each in SYNTAXES[name])
    return [syntax for syntax in spellings if syntax.first.lstrip().startswith(opener.lstrip())]


def rendered_in(turn: str, name: str, key: str) -> tuple[str, ...]:
    """The syntaxes that write this `turn`, which calls `name` with the argument `key`."""

    def writes(syntax: CallSyntax) -> bool:
        start = syntax.first + (syntax.tagged.before if syntax.tagged else '{"{key}"')
        pattern = re.escape("".join(start.replace("{name}", name).replace("{key}", key).split()))
        # Some templates write an id, which holds the name, in the place of the name.
        pattern = pattern.replace(re.escape(f"functions.{name}:{{index}}"), r"[\w.:]+")
        pattern = re.sub(r"\\{(?:index|number|id|type)\\}", r"\\w+", pattern)
        return bool(re.search(pattern, "".join(turn.split())))

    return tuple(known for known, spellings in SYNTAXES.items() if any(map(writes, spellings)))
