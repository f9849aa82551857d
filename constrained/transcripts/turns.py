"""Putting the thoughts of one conversation where training expects them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, overload

from ..errors import OptionError, ProfileError
from ..profiles import FAMILIES, Profile, resolve
from ..reply import REASONING_FIELDS
from .findings import Finding, FindingKind
from .messages import Message, is_assistant, rewritten, text_of, thoughts_of
from .splitting import ProfileLike, TurnParts, read, split, starts_with, thought_ends

_LISTS = ("messages", "conversations")


def has_thinking(turn: str | Message, profile: ProfileLike) -> bool:
    """Return whether an assistant's turn holds a thought that is not blank.

    Args:
        turn: The turn's text, or its message, which may have the thought in a field of its own.
        profile: The family that wrote it: a name, a `Profile`, or the path of a profile file.

    Raises:
        ProfileError: The profile is unknown or cannot be read.

    Examples:
        >>> has_thinking("<think></think>42", "think")
        False
    """
    if not isinstance(turn, Mapping):
        return bool(split(turn, profile).reasoning)
    profile = resolve(profile)
    apart = any(_bare(thought, profile) for thought in thoughts_of(turn))
    return apart or has_thinking(text_of(turn), profile)


@overload
def repair(
    conversation: Sequence[Message], profile: ProfileLike, *, reasoning_field: str | None = None
) -> list[dict[str, Any]]: ...
@overload
def repair(
    conversation: Mapping[str, Any], profile: ProfileLike, *, reasoning_field: str | None = None
) -> dict[str, Any]: ...
def repair(conversation: Any, profile: ProfileLike, *, reasoning_field: str | None = None) -> Any:
    """Repair a conversation, so that only its last assistant turn has a thought.

    A turn that needs a person's attention, such as one whose thought never closes, is kept as it
    is, with a warning.

    Args:
        conversation: A list of messages, or a row with `messages` or ShareGPT's `conversations`.
        profile: The family that wrote it: a name, a `Profile`, or the path of a profile file.
        reasoning_field: The field to put the thought in. By default it goes before the answer.

    Returns:
        A repaired copy, in the form that was given.

    Raises:
        OptionError: The row holds no conversation, or `reasoning_field` is not a known field.
        ProfileError: The profile has no thought.

    Examples:
        >>> repair([{"role": "assistant", "content": "Six sevens.</think>42"}], "think")
        [{'role': 'assistant', 'content': '<think>Six sevens.</think>42'}]
    """
    is_list = isinstance(conversation, list | tuple)
    row = {"messages": list(conversation)} if is_list else conversation
    row, findings = Repairer(profile, reasoning_field).row(row)
    for finding in findings:
        if not finding.kind.repairable:
            warnings.warn(str(finding), stacklevel=2)
    return row["messages"] if is_list else row


class Repairer:
    """Repairs rows under one profile, and says what it found in them."""

    def __init__(self, profile: ProfileLike, reasoning_field: str | None):
        self._profile = resolve(profile)
        self._field = reasoning_field
        if not self._profile.closings:
            raise ProfileError("repair needs a profile that has a thought, such as think")
        if reasoning_field not in (None, *REASONING_FIELDS):
            known = ", ".join(REASONING_FIELDS)
            raise OptionError(f"reasoning_field must be one of {known}, not {reasoning_field!r}")

    def row(self, row: Any) -> tuple[dict[str, Any], list[Finding]]:
        """A repaired copy of `row`. Raises `OptionError` if it holds no conversation."""
        is_object = isinstance(row, Mapping)
        keys = [key for key in _LISTS if is_object and isinstance(row.get(key), list)]
        if not keys:
            raise OptionError('a row must be an object with a list "messages" or "conversations"')
        repaired, findings = dict(row), []
        for key in keys:
            for at, message in enumerate(row[key]):
                if not isinstance(message, Mapping) or not message.keys() & {"role", "from"}:
                    raise OptionError(f'{key}[{at}] must be an object with "role" or "from"')
            messages = repaired[key] = [dict(message) for message in row[key]]
            turns = [at for at, message in enumerate(messages) if is_assistant(message)]
            for at in turns:
                messages[at], kinds = self._turn(messages[at], last=at == turns[-1])
                findings += [Finding(kind, f"{key}[{at}]") for kind in kinds]
        return repaired, findings

    def _turn(
        self, message: dict[str, Any], last: bool
    ) -> tuple[dict[str, Any], list[FindingKind]]:
        repaired, kinds = self._rewrite(message, last)
        # A tangle of markers has no one reading if a second pass would change it again.
        if repaired != message and self._rewrite(repaired, last)[0] != repaired:
            return message, [FindingKind.STRAY_MARKER]
        return repaired, kinds

    def _rewrite(
        self, message: dict[str, Any], last: bool
    ) -> tuple[dict[str, Any], list[FindingKind]]:
        profile, text = self._profile, text_of(message)
        reading = read(text, profile)
        apart = [_bare(thought, profile) for thought in thoughts_of(message)]
        if last and not reading.reasoning and text.rstrip().endswith(tuple(profile.openers)):
            return message, []  # A generation prompt: the reply is still to come.
        if not reading.closed:
            return message, [FindingKind.UNCLOSED]
        if _is_plain(text, profile) and _other_family(text, profile):
            return message, [FindingKind.OTHER_FAMILY]
        reasoning = "\n\n".join(dict.fromkeys(filter(None, [*apart, reading.reasoning])))
        kinds = [FindingKind.DROPPED_OPENER] * reading.opener_dropped
        kinds += [FindingKind.DOUBLED_OPENER] * reading.opener_doubled
        kinds += [FindingKind.STRAY_MARKER] * _unbalanced(reading.answer, profile)
        if not last:
            return rewritten(message, _content(text, reading, profile), {}), kinds
        if self._field:
            content = _content(text, reading, profile, later_thoughts=True)
            return rewritten(message, content, {self._field: reasoning}), kinds
        block = _with_block(text, reading, reasoning, profile)
        if read(block, profile).reasoning != reasoning:
            return message, [
                FindingKind.STRAY_MARKER
            ]  # The field holds a marker that ends the block.
        return rewritten(message, block, {}), kinds


def _with_block(text: str, reading: TurnParts, reasoning: str, profile: Profile) -> str:
    """`text` with `reasoning` as its thought, changed as little as possible."""
    if reasoning == reading.reasoning and not reading.opener_doubled:
        if reading.opener_dropped:
            return _opener(text, profile) + text
        unheaded = text.lstrip().removeprefix(profile.message_start)
        if reasoning or starts_with(unheaded, *(profile.openers or profile.closings)):
            return text
    return _compose(reasoning, _answer(text, reading), reading.call, profile)


def _content(text: str, reading: TurnParts, profile: Profile, later_thoughts: bool = False) -> str:
    """`text` without its thought, and without any that follow it at once unless asked for."""
    while not later_thoughts and starts_with(reading.answer, *profile.openers):
        if not (following := read(reading.content, profile)).closed:
            break
        text, reading = reading.content, following
    answer = _answer(text, reading)
    content = _then_call(answer, reading.call, profile) if answer else reading.call
    # An answer that holds a closing would pass for a thought the next time that it is read.
    is_safe = _is_plain(content, profile) and not _other_family(content, profile)
    return content if is_safe or content == text else _compose("", answer, reading.call, profile)


def _answer(text: str, reading: TurnParts) -> str:
    """The answer, with the indentation that the scanner skips."""
    if text.lstrip() == reading.answer:
        return text
    before = text[: text.rfind(reading.answer)] if reading.answer else ""
    _, line_end, indent = before.rpartition("\n")
    return indent + reading.answer if line_end and indent.isspace() else reading.answer


def _compose(reasoning: str, answer: str, call: str, profile: Profile) -> str:
    text = "".join(profile.openers[:1])
    if profile.continuation.startswith("\n") or text[-1:].isalnum():
        text += "\n"
    text += reasoning
    if call and not answer and profile.reasoning_ends:
        return text + profile.reasoning_ends[0] + profile.message_start + call
    # Where messages have headers, their end is the template's to write.
    is_wrapped = profile.reasoning_ends and not profile.message_start
    terminator = "".join(profile.terminators[:1]) if is_wrapped else ""
    return _then_call(text + profile.continuation + answer, call, profile) + terminator


def _then_call(text: str, call: str, profile: Profile) -> str:
    if call and profile.message_start:
        text += "".join(profile.reasoning_ends[:1]) + profile.message_start
    return text + call


def _opener(text: str, profile: Profile) -> str:
    """The opener that `text` lost. Where there are several pairs, the one that it closes."""
    pairs = zip(profile.openers, profile.closings, strict=False)
    opener = next((opener for opener, closing in pairs if closing in text), profile.openers[0])
    return f"{opener}\n" if opener[-1].isalnum() and not text[:1].isspace() else opener


def _bare(thought: str, profile: Profile) -> str:
    """A reasoning field without the markers that some servers leave around it."""
    thought = thought.strip()
    for opener in profile.openers:
        thought = thought.removeprefix(opener.strip())
    for end in thought_ends(profile):
        thought = thought.removesuffix(end.strip())
    return thought.strip()


def _is_plain(text: str, profile: Profile) -> bool:
    """Whether `text` has no thought, not even an empty one."""
    reading = read(text, profile)
    marked = starts_with(text, *profile.openers, *profile.closings, profile.message_start)
    return not (marked or reading.reasoning or reading.opener_dropped)


def _unbalanced(answer: str, profile: Profile) -> bool:
    openers = sum(map(answer.count, profile.openers))
    return openers != sum(map(answer.count, thought_ends(profile)))


def _other_family(text: str, profile: Profile) -> bool:
    """Whether `text` holds a whole thought under other markers. Prose markers prove nothing."""
    return any(
        family.closings[0] in text
        and family.closings[0] not in profile.closings
        and " " not in family.closings[0].strip()
        and (starts_with(text, *family.openers) or not family.reasoning_ends)
        and read(text, family).reasoning
        for family in FAMILIES.values()
        if family.closings
    )
