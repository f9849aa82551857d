"""The syntax in which each family writes its tool calls, as data.

`formats/calls/grammar.py` turns a `CallSyntax` into the grammar that masks and parses a call.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Notation = Literal["json", "python", "gemma"]


@dataclass(frozen=True)
class Tagged:
    """The text around each argument, in a syntax that writes them one by one."""

    before: str
    """The text before a value. `{key}` stands for the argument's name, `{type}` for the name of
    its JSON type, and `{is_string}` for `true` or `false`."""
    after: str = ""
    between: str = ""
    notation: Notation = "json"
    """The notation in which the values are written."""
    bare: bool = True
    """Whether a string is written with no quotes and no escapes, unless it is inside a value."""
    cdata: bool = False
    """Whether a bare string may stand in a CDATA block, as it must if it starts with `<`."""


@dataclass(frozen=True)
class CallSyntax:
    """The text around the calls' arguments, which are one JSON object unless they are `tagged`.

    `{name}` is the tool's name, `{index}` counts calls from 0 and `{number}` from 1, and `{id}`
    is letters and digits of the model's choice. A line break is optional, as is JSON's layout.
    """

    first: str
    """The text from the opener up to the first call's arguments."""
    last: str
    """The text after the last call's arguments."""
    next: str = ""
    """The text between two calls' arguments. It is empty if a turn holds only one call."""
    tagged: Tagged | None = None
    closer: str = ""
    """A marker that may follow the last call, in a model that does not have it as an end token."""
    id: str = ""
    """The pattern of a call's id, if the template needs a certain form."""
    opener: str = ""
    """The start of `first` that tells a call from an answer, if that is not its first tag."""


def _each(
    before: str,
    after: str,
    between: str = "",
    section: tuple[str, str] = ("", ""),
    tagged: Tagged | None = None,
) -> CallSyntax:
    """Return a syntax with `before` and `after` around each call, and `section` around them all."""
    return CallSyntax(section[0] + before, after + section[1], after + between + before, tagged)


def _listed(opener: str, closer: str, after: str = "}") -> CallSyntax:
    """Return a call syntax whose calls are the objects of one JSON list between two markers."""
    return _each(_NAMED, after, ", ", (f"{opener}[", f"]{closer}"))


def _qwen(tag: str, pad: str, notation: Notation) -> CallSyntax:
    """Return Qwen's XML call syntax inside `<tag>`, with `pad` on both sides of each value."""
    tagged = Tagged(f"\n<parameter={{key}}>{pad}", f"{pad}</parameter>", notation=notation)
    return _each(f"<{tag}>\n<function={{name}}>", f"\n</function>\n</{tag}>", "\n", tagged=tagged)


def _glm(tag: str, after_name: str = "", *, in_section: bool = False) -> CallSyntax:
    """Return GLM's call syntax, with `<arg_key>` and `<arg_value>` tags for each argument.

    `tag` is a format string for each tag's name, and `after_name` follows the tool's name. With
    `in_section`, one more pair of tags stands around all the calls.
    """
    names = ("tool_calls", "tool_call", "arg_key", "arg_value")
    calls, call, key, value = (tag.format(name) for name in names)
    section = (f"<{calls}>\n", f"\n</{calls}>") if in_section else ("", "")
    tagged = Tagged(f"\n<{key}>{{key}}</{key}>\n<{value}>", f"</{value}>")
    return _each(f"<{call}>{{name}}{after_name}", f"\n</{call}>", "\n", section, tagged)


def _glimmer(name: str) -> CallSyntax:
    """Return Glimmer's call syntax, in which each call is a message addressed to `name`."""
    syntax = _each(
        f' to={name}<|message|><atem:function_calls>\n<atem:invoke name="{name}">',
        "\n</atem:invoke>\n</atem:function_calls>",
        "<|eom|><|start|>assistant",
        tagged=Tagged('\n<atem:parameter name="{key}">', "</atem:parameter>"),
    )
    return replace(syntax, closer="<|eot|>")


def _harmony() -> tuple[CallSyntax, ...]:
    """Return the call syntaxes of Harmony (gpt-oss), one for each way to write a call's header."""
    heads = [
        head
        for to in (" to=functions.{name}", " to={name}")
        for channel in ("<|channel|>commentary", "<|channel|>analysis")
        for head in (to + channel, channel + to)
    ]
    types = ("", " json", " <|constrain|>json", "<|constrain|>json")
    starts = (f"{head}{type}<|message|>" for head in heads for type in types)
    return tuple(CallSyntax(start, "", closer="<|call|>") for start in starts)


def _llm_jp(pad: str) -> CallSyntax:
    """Return llm-jp's call syntax, which is Harmony's with parallel calls.

    `pad` is the space that its tokenizer may write after a control token.
    """
    head = f" to=functions.{{name}}<|channel|>{pad}commentary <|constrain|> json<|message|>{pad}"
    return replace(_each(head, "", f"<|end|><|start|>{pad}assistant"), closer="<|call|>")


def _dsml(section: str) -> CallSyntax:
    """Return DeepSeek's DSML call syntax, in which a tag named `section` wraps all the calls."""
    tag = '\n<｜DSML｜parameter name="{key}" string="{is_string}">'
    return _each(
        '\n<｜DSML｜invoke name="{name}">',
        "\n</｜DSML｜invoke>",
        section=(f"<｜DSML｜{section}>", f"\n</｜DSML｜{section}>"),
        tagged=Tagged(tag, "</｜DSML｜parameter>"),
    )


def _command_r(opener: str) -> CallSyntax:
    """Return Command R's call syntax: a JSON list in a code block that `opener` starts."""
    before = '\n    {"tool_name": "{name}", "parameters": '
    return replace(_each(before, "}", ",", (f"{opener}\n[", "\n]\n```")), opener=opener)


_WITH_OR_WITHOUT_ID = ("}", ', "id": "{id}"}')
_GIGACHAT_3 = "<|message_sep|>\n\nfunction call<|role_sep|>"
_MISTRAL = _each("[TOOL_CALLS]{name}[ARGS]", "")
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
        _listed("<tool_calls>", "</tool_calls>", after) for after in _WITH_OR_WITHOUT_ID
    ),
    "cogito": tuple(_listed("", "", after) for after in _WITH_OR_WITHOUT_ID),
    "mistral-nemo": tuple(_listed("[TOOL_CALLS]", "", after) for after in _WITH_OR_WITHOUT_ID),
    "firefunction": (replace(_listed("functools", ""), opener="functools["),),
    "minimax-m1": (_each(_NAMED, "}", "\n", ("<tool_calls>\n", "\n</tool_calls>")),),
    "gigachat-3": (CallSyntax(f"{_GIGACHAT_3}\n{_NAMED}", "}", opener=_GIGACHAT_3),),
    "gigachat-3.1": (CallSyntax(f"<|function_call|>{_NAMED}", "}"),),
    "command-r": (_command_r("Action:\n```json"), _command_r("Action: ```json")),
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
    "mistral": (_MISTRAL,),
    "mistral-3.2": (_each("[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]", ""), _MISTRAL),
    "functionary": (replace(_each("<function={name}>", "</function>"), opener="<function="),),
    "harmony": _harmony(),
    "llm-jp": (_llm_jp(""), _llm_jp(" "), *_harmony()),
    "kimi-k2": (replace(_KIMI_K2, id="functions.{name}:{index}"),),
    "deepseek": (
        _each("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>", "<｜tool▁call▁end｜>", "", _DEEPSEEK),
    ),
    # Some of its templates leave the section open after a single call.
    "deepseek-r1": tuple(
        _each(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n",
            "\n```<｜tool▁call▁end｜>",
            "\n",
            (_DEEPSEEK[0], end),
        )
        for end in (_DEEPSEEK[1], "")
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
    "minicpm": (
        _each(
            '<function name="{name}">',
            "</function>",
            "\n",
            tagged=Tagged('<param name="{key}">', "</param>", notation="python", cdata=True),
        ),
    ),
    "deepseek-v3.2": (_dsml("function_calls"),),
    "deepseek-v4": (_dsml("tool_calls"),),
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
"""The spellings of each syntax, by its name. The first is the usual one."""


def opened_by(opener: str, names: Sequence[str] | None) -> list[CallSyntax]:
    """Return the call syntaxes whose text starts with `opener`.

    Only the entries of `SYNTAXES` with these `names` are searched, or all if `names` is None.
    """
    spellings = (each for name in (SYNTAXES if names is None else names) for each in SYNTAXES[name])
    return [syntax for syntax in spellings if syntax.first.lstrip().startswith(opener.lstrip())]


def rendered_in(turn: str, name: str, key: str) -> tuple[str, ...]:
    """Return the names of the known call syntaxes in which a rendered `turn` could be written.

    The turn calls the tool `name` with the argument `key`. A name whose usual variant fits is
    preferred to one that fits only in a rarer variant.
    """

    def writes(syntax: CallSyntax) -> bool:
        """Return whether `turn` holds the start of this call in `syntax`, ignoring whitespace."""
        start = syntax.first + (syntax.tagged.before if syntax.tagged else '{"{key}"')
        pattern = re.escape("".join(start.replace("{name}", name).replace("{key}", key).split()))
        # Some templates write an id, which holds the name, in the place of the name.
        pattern = pattern.replace(re.escape(f"functions.{name}:{{index}}"), r"[\w.:]+")
        pattern = re.sub(r"\\{(?:index|number|id|type|is_string)\\}", r"\\w+", pattern)
        return bool(re.search(pattern, "".join(turn.split())))

    fitting = [known for known, spellings in SYNTAXES.items() if any(map(writes, spellings))]
    return tuple([known for known in fitting if writes(SYNTAXES[known][0])] or fitting)
