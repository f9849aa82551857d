"""The keywords that every entry point takes, and their checked form."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Any, TypedDict, get_args

from .errors import OptionError
from .formats.matcher import FormatSettings, KeyOrder
from .tools import read_choice, read_tools, tool_name

_WHITESPACE = " \t\r\n"
_MOST_WHITESPACE = 1_000_000
_MOST_STOPS, _LONGEST_STOP = 64, 1000
_LONGEST_SOURCE = 4_000_000
_THINKING_SWITCHES = ("think", "thinking", "enable_thinking")

WRAP_UP = "Time is up, so I will give my answer now."


class Options(TypedDict, total=False):
    """The keywords that `Model` and every processor take. All are optional.

    Attributes:
        max_tokens: One budget for the thought, the markers, the answer and the end token.
        think_budget: The most tokens of thought before it is closed for the model. By default it
            is what `max_tokens` leaves after the answer's share.
        max_whitespace: The longest run of whitespace outside strings, 22 by default. None lifts
            the limit.
        separators: A fixed layout for JSON, as in `json.dumps`.
        tools: Functions, or their definitions in OpenAI's form. A call may replace the answer.
        tool_choice: `"auto"`, `"required"`, `"none"`, or the one tool that must be called.
        parallel_tool_calls: Whether a reply may have several calls. It is on by default.
        tool_call_deltas: Whether to stream a call's arguments while they are written.
        keep_whitespace: Whether a free answer keeps its leading whitespace, as a completion does.
        strict: Whether to refuse a schema that the mask cannot wholly enforce.
        stop: Strings that end the answer. They have no effect in the thought.
        close_thinking: Whether to close a thought that runs past its budget. It is on by default.
        close_answer: Whether to steer the answer to end within `max_tokens`. It is on by default.
        break_loops: Whether to stop a model that repeats itself. It is on by default.
        unique_keys: Whether to keep an object from repeating a key. It is on by default.
        key_order: With `"required"`, the default, required keys keep the schema's order. With
            `"schema"` all keys do, and with `"any"` none has to.
        max_digits: The most digits in a number's integer, fraction and exponent, or one limit for
            all three. The default is `(40, 40, 3)`, and None lifts it.
        wrap_up: The sentence that ends a thought which the budget cuts.
        prefill: The start of the reply, markers included.
        confidence: Whether to fill `Reply.confidence` and `Reply.overruled`. By default it is on
            in `Model`, and off in processors.
        source: The text that the answer is about. Quotes are copied from it, and it fills
            `Reply.sources`. It is not added to the prompt.
        whole_words: Whether a quote must start and end at the edge of a word. It is on by default.

    Example:
        ```python
        model.generate(question, Person, max_tokens=500, think_budget=300, strict=True)
        ```
    """

    max_tokens: int | None
    think_budget: int | None
    max_whitespace: int | None
    separators: tuple[str, str] | None
    tools: Sequence[Mapping[str, Any] | Callable[..., Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool
    tool_call_deltas: bool
    keep_whitespace: bool
    strict: bool
    stop: str | Sequence[str] | None
    close_thinking: bool
    close_answer: bool
    break_loops: bool
    unique_keys: bool
    key_order: KeyOrder
    max_digits: int | tuple[int, int, int] | None
    wrap_up: str
    prefill: str | None
    confidence: bool
    source: str | None
    whole_words: bool


OPTION_NAMES = frozenset(Options.__annotations__)


@dataclass(frozen=True)
class Settings(FormatSettings):
    """The `Options` of one request, with the defaults filled in and every value checked."""

    max_tokens: int | None = None
    think_budget: int | None = None
    tools: tuple[Mapping[str, Any], ...] = ()
    tool_choice: object = "auto"
    parallel_tool_calls: bool = True
    tool_call_deltas: bool = False
    keep_whitespace: bool = False
    stop: tuple[str, ...] = ()
    close_thinking: bool = True
    close_answer: bool = True
    break_loops: bool = True
    wrap_up: str = WRAP_UP
    prefill: str = ""
    confidence: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Settings:
        """Check `options`, raising `OptionError` for the first that cannot work."""
        check_names(options, OPTION_NAMES)
        settings = cls(**{name: _check(name, value) for name, value in options.items()})
        read_choice(settings.tool_choice, settings.tool_names)
        return settings

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(map(tool_name, self.tools))


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse the first keyword that is not `known`, and name the nearest."""
    for name in given:
        if name not in known:
            raise OptionError(f"unknown option {name!r}; {_advice(name, known)}")


def check_flags(**flags: object) -> None:
    """Refuse any value but True and False, since a string such as "no" would count as true."""
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise OptionError(f"{name} must be True or False, not {value!r}")


def _advice(name: str, known: Collection[str]) -> str:
    if name in _THINKING_SWITCHES:
        # The nearest names, think_budget and close_thinking, would mislead.
        return "use think" if "think" in known else "that switch belongs to the chat template"
    longer = sorted(other for other in known if other.startswith(name))
    near = longer or get_close_matches(name, known, 1)
    return f"did you mean {near[0]}?" if near else f"use {', '.join(sorted(known))}"


def _check(name: str, value: Any) -> Any:
    match name:
        case "tools":
            return read_tools(() if value is None else value)
        case "tool_choice":
            return value
        case "key_order":
            if value not in get_args(KeyOrder):
                raise OptionError(f"key_order must be 'required', 'any' or 'schema', not {value!r}")
            return value
        case "stop":
            return _stops(() if value is None else value)
        case "max_whitespace" if isinstance(value, int) and value > _MOST_WHITESPACE:
            raise OptionError(f"max_whitespace may be at most {_MOST_WHITESPACE:,}; None lifts it")
        case "max_tokens" | "think_budget" | "max_whitespace":
            return None if value is None else _count(name, value, int(name == "max_tokens"))
        case "separators":
            return None if value is None else _separators(value)
        case "max_digits":
            return None if value is None else _digit_caps(value)
        case "source" if isinstance(value, str) and len(value) > _LONGEST_SOURCE:
            raise OptionError(f"source may have at most {_LONGEST_SOURCE:,} characters")
        case "source":
            return None if value is None else _text(name, value)
        case "wrap_up" | "prefill":
            return _text(name, "" if value is None and name == "prefill" else value)
    check_flags(**{name: value})
    return value


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise OptionError(f"{name} must be a string, not {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise OptionError(f"{name} holds a lone surrogate, which no reply can spell") from None
    return value


def _separators(value: Any) -> tuple[str, str]:
    match value:
        case (str(item), str(key)) if (
            item.strip(_WHITESPACE) == "," and key.strip(_WHITESPACE) == ":"
        ):
            return item, key
    raise OptionError(
        f"separators must be a comma and a colon with any whitespace, such as (', ', ': '), "
        f"not {value!r}"
    )


def _digit_caps(value: Any) -> tuple[int, ...]:
    caps = value if isinstance(value, tuple | list) else (value,) * 3
    if len(caps) != 3:
        raise OptionError("max_digits must be one number, or three: integer, fraction, exponent")
    return tuple(_count("max_digits", cap, 1) for cap in caps)


def _stops(value: Any) -> tuple[str, ...]:
    stops = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not all(isinstance(stop, str) and stop for stop in stops):
        raise OptionError(f"stop must be one or more strings that are not empty, not {value!r}")
    if len(stops) > _MOST_STOPS or max(map(len, stops), default=0) > _LONGEST_STOP:
        raise OptionError(
            f"stop may be at most {_MOST_STOPS} strings, of {_LONGEST_STOP:,} characters each"
        )
    return tuple(_text("a stop string", stop) for stop in stops)
