"""The fields that all protocols share, and the `Ask` that every request is read into.

A field that cannot change the answer is ignored. One that would change it and cannot be honoured
is refused, and so is an unknown one, which may be a misspelling.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import OptionError
from ..formats.types import Choice, Grammar, Regex
from ..model.requests import Request
from ..options import check_flags, check_names
from ..profiles import FAMILIES
from .tools import read_tool_fields

Body = dict[str, Any]

MOST_CHOICES = 16
MOST_RETRIES = 8

_SEEDS = 2**63
_SET_BY_THE_SERVER = {"images", "logits_processors", "prompt", "raw", "tool_call_deltas"}
_OPTIONS = Request.__annotations__.keys() - _SET_BY_THE_SERVER
_RENAMED = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "chat_template_kwargs": "template_options",
    "repetition_penalty": "repeat_penalty",
}
_IGNORED = {
    # Who asks, and who pays.
    *("model", "user", "metadata", "client_metadata", "safety_identifier", "request_id"),
    *("user_profile_id", "workspace_id", "access_programs", "diagnostics", "store"),
    # Where and how fast a hosted model runs, and what it caches.
    *("service_tier", "speed", "priority", "inference_geo", "storage_routing", "prediction"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "cache_control"),
    *("cache_prompt", "cache_salt", "id_slot", "keep_alive", "timings_per_token"),
    # What to drop from a history that is too long. Here such a history is refused instead.
    *("truncation", "context_management"),
    # Settings of hosted models and tools, which no local model has.
    *("verbosity", "image", "max_tool_calls", "container", "background_options"),
}
_UNSUPPORTED: dict[str, tuple[object, str]] = {
    # By name: the value that asks for nothing, and what to do instead of giving another.
    "logit_bias": ({}, "give a format to rule tokens out"),
    "modalities": (["text"], "the model writes only text"),
    "audio": (None, "the model writes only text"),
    "background": (False, "wait for the reply, or stream it"),
    "previous_response_id": (None, "send the whole history as input"),
    "conversation": (None, "send the whole history as input"),
    "prompt": (None, "send the text itself, as messages or input"),
    "functions": ([], "use tools"),
    "function_call": ("none", "use tool_choice"),
    "suffix": ("", "the model can only continue the prompt"),
    "best_of": (1, "use n, and choose among the replies"),
    "moderation": (None, "this server has no moderation model"),
}
_JSON_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string"}
_TEXT_FORMATS = {"regex": Regex, "choice": Choice, "grammar": Grammar}


@dataclass(frozen=True)
class Ask:
    """A request in any protocol, as the arguments of `Model.generate`.

    Attributes:
        messages: The chat messages. They are empty if there are `prompts`.
        format: The answer's format, or None.
        options: The keywords of `Model.generate`.
        count: How many replies are asked for, over all prompts.
        stream: Whether the client wants server-sent events.
        stream_usage: Whether a stream ends with the token counts.
        prompts: Texts to continue without a chat template. Each gets an equal share of `count`.
        warnings: What the reader skipped. The writer adds these to each reply's own.
        namespaces: For each function that came in a namespace, that and the function's own name.
        echo: Whether a completion's text starts with its prompt.
        store: Whether later requests may refer to the items of the response.
    """

    messages: list[Body]
    format: Any
    options: Body
    count: int = 1
    stream: bool = False
    stream_usage: bool = False
    prompts: Sequence[str] = ()
    warnings: Sequence[str] = ()
    namespaces: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    echo: bool = False
    store: bool = True

    def input_of(self, index: int) -> list[Body] | str:
        """Return the messages, or the prompt, that the reply at `index` answers."""
        prompts = self.prompts
        return prompts[index * len(prompts) // self.count] if prompts else self.messages

    def options_of(self, index: int) -> Body:
        """Return the keywords for the reply at `index`, which has a seed of its own."""
        seed = self.options.get("seed")
        if type(seed) is not int:
            return self.options
        return {**self.options, "seed": (seed + index) % _SEEDS}


def build_ask(
    messages: list[Body], format: Any, fields: Body, warnings: Sequence[str] = (), **rest: Any
) -> Ask:
    """Read the `fields` that a protocol's own reader has left. `rest` are fields of the `Ask`."""
    stream = fields.pop("stream", False)
    check_flags(stream=stream)
    streaming = object_fields(fields.pop("stream_options", {}), "stream_options")
    store = fields.get("store") is not False
    fields |= expect(fields.pop("constrained", {}), dict, "constrained")
    format = _read_format(format, fields)
    tools = read_tool_fields(fields)
    options = _read_options(fields)
    return Ask(
        messages,
        format,
        {**options, **tools.options},
        stream=stream,
        stream_usage=bool(streaming.get("include_usage")),
        warnings=list(dict.fromkeys([*warnings, *tools.warnings])),
        namespaces=tools.namespaces,
        store=store,
        **rest,
    )


def object_fields(value: object, name: str = "the request") -> Body:
    """Return a copy of a JSON object without its nulls, which clients write for absent fields."""
    return {key: item for key, item in expect(value, dict, name).items() if item is not None}


def expect(value: object, kind: type, name: str) -> Any:
    """Return `value`, or raise `OptionError` unless it is a `kind`: dict, list or str."""
    if not isinstance(value, kind):
        raise OptionError(f"{name} must be a JSON {_JSON_NAMES[kind]}")
    return value


def whole_number(value: object, name: str, least: int, most: int) -> int:
    """Return `value`, or raise `OptionError` unless it is an integer in the given range."""
    if type(value) is not int or not least <= value <= most:
        raise OptionError(f"{name} must be a whole number from {least} to {most}")
    return value


def _read_format(format: Any, fields: Body) -> Any:
    if format is not None:
        # A string would be taken for the name of a file.
        expect(format, dict, "response_format")
    for name in _TEXT_FORMATS.keys() & fields.keys():
        if format not in (None, {"type": "text"}):
            raise OptionError("give one of response_format, regex, choice and grammar")
        format = _TEXT_FORMATS[name](fields.pop(name))
    return format


def _read_options(fields: Body) -> Body:
    for name, (neutral, remedy) in _UNSUPPORTED.items():
        if fields.pop(name, neutral) != neutral:
            raise OptionError(f"{name} is not supported; {remedy}")
    options = {_RENAMED.get(k, k): v for k, v in fields.items() if k not in _IGNORED}
    _read_effort(options)
    check_names(options, _OPTIONS)
    for name, value in options.items():
        if isinstance(value, int) and abs(value) >= 2 * _SEEDS:
            raise OptionError(f"{name} is out of range: it does not fit in 64 bits")
    # Other local servers take -1 for "not set".
    for name in ("seed", "top_k", "max_tokens"):
        if options.get(name) == -1:
            del options[name]
    if options.get("stop") == "":
        del options["stop"]
    whole_number(options.get("retries", 0), "retries", 0, MOST_RETRIES)
    # Any other string would be taken for the name of a file.
    if not (isinstance(profile := options.get("profile", "none"), str) and profile in FAMILIES):
        raise OptionError(f"profile must be one of {', '.join(FAMILIES)}")
    return options


def _read_effort(options: Body) -> None:
    """Turn `reasoning_effort` into the thinking switch and a variable of the chat template."""
    effort = options.pop("reasoning_effort", None)
    if effort in ("none", "minimal"):
        options.setdefault("think", False)
    elif effort in ("low", "medium", "high", "xhigh", "max"):
        options.setdefault("think", True)
        variables = expect(options.get("template_options", {}), dict, "chat_template_kwargs")
        options["template_options"] = {"reasoning_effort": effort, **variables}
    elif effort is not None:
        raise OptionError("reasoning_effort must be none, minimal, low, medium, high, xhigh or max")
