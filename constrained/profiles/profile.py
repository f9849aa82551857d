"""Defines `Profile`, the markers around a model's thought, its answer and its tool calls."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from difflib import get_close_matches
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from ..errors import ProfileError
from ..files import expand_home, read_json
from .calls import SYNTAXES

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary

StartState = Literal["reasoning", "undecided", "header", "answer"]
ToolSyntax = Literal["raw", "json", "harmony", "glimmer"]

MARKER_FIELDS = (
    "closings",
    "openers",
    "reasoning_ends",
    "answer_openers",
    "terminators",
    "tool_openers",
)
_FILE_VERSION = 1
_MOST_MARKERS = 64
_LONGEST_MARKER = 256

# What templates write between turns: <|im_end|>, <end_of_turn>, <turn|>, </s>, [/INST], "User:".
_TURN_BOUNDARY = re.compile(
    r"<[|\uff5c]|[|\uff5c]>|</s>|<[\w:]+_[\w:]+>|\[/?[A-Z_]{3,}\]|(?i:\b(?:user|assistant):)"
)


@dataclass(frozen=True)
class Profile:
    """The markers that one model family writes around its thought, its answer and its calls.

    `load` detects a model's profile, and `FAMILIES` holds the known ones. Make your own for a
    model with other markers. A field of markers takes one string or a list of them.

    Args:
        closings: The answer starts after any of these. With none, it starts at once.
        openers: A thought starts after any of these. With none, a reply starts inside its thought.
        reasoning_ends: These end a thought without starting the answer, as a header comes next.
        message_start: The text before the header of each later message, as `<|start|>assistant`.
        continuation: The text that we write to lead from an open thought to the answer. By
            default it is the first reasoning end, the message start and the first closing.
        answer_openers: Optional markers between a closing and the answer.
        terminators: Optional markers between the answer and the end of generation.
        tool_openers: A tool call starts with any of these. `{name}` stands for a tool's name.
        tool_syntax: How to parse a call that no syntax binds. A `"raw"` one comes back as text.
        call_syntaxes: The names of the syntaxes that bind calls. By default, every syntax that
            starts with one of the tool openers does.
        headers: Whether a reply always starts with a header, even if it has no thought.
        name: A label for reports and errors.

    Raises:
        ProfileError: A marker is blank or too long, or the fields contradict one another.

    Examples:
        >>> Profile(closings=["</plan>"], openers=["<plan>"]).continuation
        '</plan>'
    """

    closings: Sequence[str] = ()
    _: KW_ONLY
    openers: Sequence[str] = ()
    reasoning_ends: Sequence[str] = ()
    message_start: str = ""
    continuation: str = ""
    answer_openers: Sequence[str] = ()
    terminators: Sequence[str] = ()
    tool_openers: Sequence[str] = ()
    tool_syntax: ToolSyntax = "raw"
    call_syntaxes: Sequence[str] | None = field(default=None, compare=False)
    headers: bool = False
    name: str = "custom"

    # `detection.py` imports this module, so the package's `__init__.py` sets this instead.
    _detect: ClassVar[Callable[[str, Vocabulary | None], Profile]]

    def __post_init__(self) -> None:
        """Check the fields, and turn each field of markers into a tuple."""
        for name in MARKER_FIELDS:
            object.__setattr__(self, name, _markers(name, getattr(self, name)))
        for name in ("message_start", "continuation", "name"):
            if getattr(self, name) != "":
                _check_text(name, getattr(self, name))
        if not isinstance(self.headers, bool):
            raise ProfileError(f"headers must be true or false, not {self.headers!r}")
        if self.tool_syntax not in get_args(ToolSyntax):
            known = ", ".join(get_args(ToolSyntax))
            raise ProfileError(f"tool_syntax must be one of {known}, not {self.tool_syntax!r}")
        if self.call_syntaxes is not None:
            names = _markers("call_syntaxes", self.call_syntaxes)
            if unknown := set(names) - SYNTAXES.keys():
                raise ProfileError(f"{min(unknown)!r} is no call syntax; use {', '.join(SYNTAXES)}")
            object.__setattr__(self, "call_syntaxes", names)
        if self.closings:
            self._check_thought()
        else:
            for name in ("openers", "reasoning_ends", "message_start", "continuation", "headers"):
                if getattr(self, name):
                    raise ProfileError(f"a profile with {name} needs closings, to reach the answer")

    def _check_thought(self) -> None:
        """Check that the markers can lead out of a thought, and fill in the `continuation`."""
        if both := set(self.openers) & set(self.closings):
            raise ProfileError(f"{min(both)!r} cannot be both an opener and a closing")
        if not self.continuation:
            closing = self.closings[0]
            start = "" if closing.startswith(self.message_start) else self.message_start
            object.__setattr__(
                self, "continuation", "".join(self.reasoning_ends[:1]) + start + closing
            )
        ends = tuple(marker.strip() for marker in (*self.closings, *self.answer_openers))
        if not self.continuation.rstrip().endswith(ends):
            raise ProfileError(f"continuation {self.continuation!r} must end with a closing")

    @classmethod
    def from_template(cls, text: str, vocabulary: Vocabulary | None = None) -> Profile:
        """Detect the profile of a chat template.

        Args:
            text: The template's Jinja source.
            vocabulary: The model's tokens. They decide only where the template names no marker.

        Returns:
            The profile. It has no closings if the template shows no sign of reasoning.

        Raises:
            ProfileError: `text` is not a string.

        Examples:
            >>> Profile.from_template("{{ messages[0].content }}<think>").closings
            ('</think>',)
        """
        return cls._detect(text, vocabulary)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Profile:
        """Read a profile from a JSON file.

        Args:
            path: A file that holds an object with this class's fields. Only `closings` is
                required, and `version` may be 1.

        Returns:
            The profile, which is named after the file unless it has a `name`.

        Raises:
            ProfileError: The file cannot be read, or has an unknown key, version or bad value.

        Examples:
            >>> profile = Profile.from_file("plan.json")  # doctest: +SKIP
        """
        path = expand_home(path)
        data = read_json(path, ProfileError, limit=2**20)
        if not isinstance(data, dict) or "closings" not in data:
            raise ProfileError(f'{path} must hold an object such as {{"closings": ["</think>"]}}')
        if (version := data.pop("version", _FILE_VERSION)) != _FILE_VERSION:
            raise ProfileError(
                f"{path} has version {version!r}; expected the number {_FILE_VERSION}"
            )
        known = [each.name for each in fields(cls)]
        for key in data:
            if key not in known:
                hint = " or ".join(get_close_matches(key, known, 1) or known)
                raise ProfileError(f"{path} has the unknown key {key!r}; did you mean {hint}?")
        try:
            return cls(**{"name": path.stem, **data})
        except ProfileError as error:
            raise ProfileError(f"{path}: {error}") from None

    def start_state(self, prompt: str) -> StartState:
        """Return where a reply to `prompt` starts.

        Args:
            prompt: The rendered prompt. Only its last turn counts.

        Returns:
            `"reasoning"` if it starts inside a thought, `"answer"` if it starts in the answer,
            `"header"` if a header must come first, or `"undecided"` if the model may choose
            whether to think.

        Examples:
            >>> Profile(closings=["</plan>"], openers=["<plan>"]).start_state("Hi<plan>")
            'reasoning'
        """
        if not self.closings:
            return "answer"
        kinds: tuple[tuple[StartState, Iterable[str]], ...] = (
            ("reasoning", self.openers),
            ("answer", [*self.closings, *self.answer_openers]),
            ("header", [*self.reasoning_ends, self.message_start]),
        )
        tail = prompt.rstrip()
        found = [
            (len(marker), state)
            for state, markers in kinds
            for marker in map(str.strip, markers)
            if marker and tail.endswith(marker)
        ]
        if found:
            return max(found)[1]
        if _ends_inside_thought(self, prompt):
            return "reasoning"
        if self.headers:
            return "header"
        return "undecided" if self.openers else "reasoning"


def _ends_inside_thought(profile: Profile, prompt: str) -> bool:
    """Return whether the prompt's last turn opens a thought that nothing after it ends."""
    ends = [marker.strip() for marker in (*profile.closings, *profile.reasoning_ends)]
    for opener in profile.openers:
        before, found, thought = prompt.rpartition(opener)
        leads = before.rstrip(" ")[-1:] in "\n>]:" or before.endswith(profile.message_start or "\n")
        if (
            found
            and leads
            and not (_TURN_BOUNDARY.search(thought) or any(e in thought for e in ends))
        ):
            return True
    return False


def _markers(name: str, value: object) -> tuple[str, ...]:
    """Check the markers of the field `name`, and return them as a tuple with no repeats."""
    markers = (value,) if isinstance(value, str) else value
    if not isinstance(markers, list | tuple):
        raise ProfileError(f"{name} must be a list of strings, not {value!r}")
    if len(markers) > _MOST_MARKERS:
        raise ProfileError(f"{name} has {len(markers)} markers; the limit is {_MOST_MARKERS}")
    for marker in markers:
        _check_text(f"each of {name}", marker)
    return tuple(dict.fromkeys(markers))


def _check_text(name: str, value: object) -> None:
    """Raise `ProfileError` unless the field `name` is a short, non-blank Unicode string."""
    if not isinstance(value, str) or not value.strip():
        raise ProfileError(f"{name} must be a string that is not blank, not {value!r}")
    if len(value) > _LONGEST_MARKER:
        raise ProfileError(f"{name} must have at most {_LONGEST_MARKER} characters")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ProfileError(f"{name} must be valid Unicode, not {value!r}") from None
