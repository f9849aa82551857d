"""TurnParts a reply whose prompt, and so whose start state, may be unknown."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, replace

from ..caching import cached
from ..errors import OptionError
from ..profiles import Profile, StartState, resolve
from ..profiles.scanner import Phase, Scanner

ProfileLike = str | os.PathLike[str] | Profile | None
_MOST_TOOL_NAMES = 32
_CHUNK = 2048  # The scanner reads the rest of a feed again at each marker.


@dataclass(frozen=True)
class Split:
    """A captured reply without its markers, as `split` returns it.

    Attributes:
        reasoning: The thought, or an empty string.
        content: The answer.
        closed: False if the reply ends inside its thought.

    Examples:
        >>> split("<think>Six sev", "think")
        Split(reasoning='Six sev', content='', closed=False)
    """

    reasoning: str
    content: str
    closed: bool


@dataclass(frozen=True)
class TurnParts:
    """All that the scanner found in a reply."""

    reasoning: str
    answer: str
    call: str
    phase: Phase
    """Where the reply ends."""
    opener_dropped: bool = False
    opener_doubled: bool = False

    @property
    def content(self) -> str:
        return self.answer + self.call

    @property
    def closed(self) -> bool:
        return self.phase != "reasoning"


def split(text: str, profile: ProfileLike, *, prompt: str | None = None) -> Split:
    """Split a captured reply into its thought and its answer.

    Args:
        text: The reply, with its markers.
        profile: The family that wrote it: a name, a `Profile`, or the path of a profile file.
        prompt: The rendered prompt, which tells whether the reply starts inside a thought. Without
            it, text before a lone closing is a thought, and text with no marker is an answer.

    Returns:
        The two parts. A tool call stays in the content, as text.

    Raises:
        OptionError: `text` or `prompt` is not a string.
        ProfileError: The profile is unknown or cannot be read.

    Examples:
        >>> split("Six sevens.</think>42", "think").content
        '42'
    """
    if not isinstance(text, str) or not isinstance(prompt, str | None):
        raise OptionError("split takes a reply's text, and its prompt, as strings")
    profile = resolve(profile)
    if not profile.closings:
        return Split("", text, closed=True)
    if prompt is None:
        reading = read(text, profile)
    else:
        reading = _scan(text, profile, profile.start_state(prompt))
    return Split(reading.reasoning, reading.content, reading.closed)


def read(text: str, profile: Profile) -> TurnParts:
    """`text` as a whole turn, or as one that lost its opener to the prompt."""
    whole = _scan(text, profile, "header" if profile.headers else "undecided")
    if starts_with(text, *thought_ends(profile)):
        return replace(_scan(text, profile, "reasoning"), opener_dropped=bool(profile.openers))
    if starts_with(text, *profile.openers, *profile.closings) or whole.reasoning:
        return whole
    if not any(marker in text for marker in thought_ends(profile)) or _is_json(text):
        return whole
    if starts_with(text, profile.message_start) or not whole.answer:
        return whole
    inside = _scan(text, profile, "reasoning")
    # An opener before the closing balances it: the answer only mentions the pair.
    mentioned = any(opener in inside.reasoning for opener in profile.openers)
    terminated = inside.phase == "header" and text.rstrip().endswith(tuple(profile.terminators))
    if mentioned or terminated:
        return whole
    return replace(inside, opener_dropped=bool(profile.openers))


def thought_ends(profile: Profile) -> tuple[str, ...]:
    """The markers that balance an opener."""
    return tuple(profile.reasoning_ends or profile.closings)


def starts_with(text: str, *markers: str) -> bool:
    """Whether `text` starts with one of `markers`, but for whitespace."""
    return text.lstrip().startswith(tuple(marker.lstrip() for marker in markers if marker))


def _scan(text: str, profile: Profile, state: StartState) -> TurnParts:
    # Where a call is not a header, a thought may mention one and still close in the usual way.
    names = _tool_names(text, profile)
    reading = _feed(text, _scanner(profile, names if profile.message_start else ()), state)
    if not reading.closed:
        reading = _feed(text, _scanner(profile, names), state)
    elif not reading.call and _starts_with_call(reading.answer, profile):
        reading = replace(reading, answer="", call=reading.answer)
    if profile.terminators and text.rstrip().endswith(tuple(profile.terminators)):
        reading = replace(reading, answer=_without_terminator(reading.answer, profile))
    reasoning = reading.reasoning.strip()
    # Both the prompt and the model may have written the opener.
    doubled = starts_with(reasoning, *profile.openers)
    while opener := next((o for o in profile.openers if starts_with(reasoning, o)), None):
        reasoning = reasoning.removeprefix(opener.lstrip()).lstrip()
    return replace(reading, reasoning=reasoning, opener_doubled=doubled)


def _feed(text: str, scanner: Scanner, state: StartState) -> TurnParts:
    data, scans = text.encode(errors="surrogatepass"), [scanner.start(state)]
    for at in range(0, len(data), _CHUNK):
        scans.append(scanner.feed(scans[-1], data[at : at + _CHUNK]))
    scans.append(scanner.flush(scans[-1]))
    parts = zip(*((scan.reasoning, scan.answer, scan.tool) for scan in scans), strict=True)
    reasoning, answer, call = (b"".join(part).decode(errors="surrogatepass") for part in parts)
    return TurnParts(reasoning, answer, call, scans[-1].phase)


@cached(20_000)
def _scanner(profile: Profile, tool_names: tuple[str, ...]) -> Scanner:
    return Scanner(profile, tool_names)


def _tool_names(text: str, profile: Profile) -> tuple[str, ...]:
    """The names that `text` calls. No tools were declared, so any name counts."""
    markers = [marker.strip() for marker in (*profile.openers, *profile.closings)]
    names = {"tool": None}  # The scanner watches for calls only if there is some tool.
    for opener in profile.tool_openers:
        before, slot, after = opener.strip().partition("{name}")
        after = after.partition("{name}")[0]
        if slot and before in text and after in text:
            for match in re.finditer(
                rf"{re.escape(before)}\b([\w.-]{{1,128}}){re.escape(after)}", text
            ):
                if match[0] not in markers:
                    names[match[1]] = None
    return tuple(names)[:_MOST_TOOL_NAMES]


def _starts_with_call(answer: str, profile: Profile) -> bool:
    return starts_with(answer, *(opener for opener in profile.tool_openers if "{" not in opener))


def _without_terminator(answer: str, profile: Profile) -> str:
    """A capture may end in a line end after its terminator, which the scanner takes for text."""
    for terminator in profile.terminators:
        if answer != answer.rstrip() and answer.rstrip().endswith(terminator):
            return answer.rstrip().removesuffix(terminator)
    return answer


def _is_json(text: str) -> bool:
    """A marker inside a JSON document is data."""
    try:
        return text.lstrip()[:1] in ("{", "[") and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False
