"""Rearranges a conversation until the chat template shows every text of it.

Templates are strict in different ways. One refuses a second system message, another skips it in
silence, and a third has no `tool` role. We know none of them by name. Instead each text is replaced
by a numbered sentinel, the conversation is rendered, and the sentinels are counted. If one is
missing, the rewrites below are tried, alone and together, the mildest first.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from ..errors import OptionError, warn
from .messages import Message, parts_of, text_part

SYSTEM_ROLES = ("system", "developer")

_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
_SENTINEL = "a sentinel text"
_BEAM = 4
"""Each rewrite is applied to this many of the least changed forms, and of the most changed. All
combinations would take a thousand renderings."""

Conversation = list[Message]
Render = Callable[[Conversation], str | None]
"""Renders turns with the chat template, and gives None if the template refuses them."""


class _Loss(NamedTuple):
    """A text or a tool call that the template does not show."""

    turn: int
    is_call: bool


def fit(turns: Conversation, render: Render) -> Conversation:
    """Return `turns`, rearranged as little as it takes for `render` to show all of their texts.

    Where no arrangement shows them all, this returns the one that shows the most, with a warning.
    """
    best, fewest = turns, None
    for candidate, losses in _arrangements(turns, render):
        if losses is not None and (fewest is None or len(losses) < len(fewest)):
            best, fewest = candidate, losses
        if fewest == []:
            break
    for at, is_call in fewest or ():
        what = "tool call" if is_call else f"{best[at]['role']} message"
        warn(f"the chat template leaves out {'an' if what[0] == 'a' else 'a'} {what}")
    if _count(best, "tool") < _count(turns, "tool"):
        warn("the chat template leaves out a tool message, so its text is shown as the user's")
    return best


def _arrangements(
    turns: Conversation, render: Render
) -> Iterator[tuple[Conversation, list[_Loss] | None]]:
    """Yield `turns` and then its rewritten forms, each with what the template loses of it.

    Each rewrite is applied to what the milder ones have given, and so is tried after them.
    """
    tried = [(turns, losses := _losses(turns, render))]
    for at, _ in losses or ():
        if (role := turns[at]["role"]) not in _ROLES:
            raise OptionError(
                f"the chat template leaves out messages[{at}], whose role is {role!r}; "
                f"use one of {', '.join(_ROLES)}"
            )
    yield tried[0]
    for rewrite in _REWRITES:
        for earlier, losses in tried[:_BEAM] + tried[_BEAM:][-_BEAM:]:
            lost_texts = {at for at, is_call in losses or () if not is_call}
            candidate = rewrite(earlier, range(len(earlier)) if losses is None else lost_texts)
            if all(candidate != other for other, _ in tried):
                tried.append((candidate, _losses(candidate, render)))
                yield tried[-1]


def _losses(turns: Conversation, render: Render) -> list[_Loss] | None:
    """Return the texts and calls that `render` leaves out, or None if it refuses `turns`."""
    sentinels: dict[str, _Loss] = {}

    def sentinel(at: int, is_call: bool) -> str:
        sentinels[text := f"{_SENTINEL} {len(sentinels)}."] = _Loss(at, is_call)
        return text

    def marked_call(at: int, call: Any) -> Any:
        match call:
            case {"function": {"arguments": _} as function}:
                return {**call, "function": {**function, "arguments": {"key": sentinel(at, True)}}}
        return call

    def marked(at: int, turn: Message) -> Message:
        parts = [text_part(sentinel(at, False)) if p.get("text") else p for p in parts_of(turn)]
        calls = [marked_call(at, call) for call in turn.get("tool_calls", ())]
        return {**turn, "content": parts, **({"tool_calls": calls} if calls else {})}

    text = render([marked(at, turn) for at, turn in enumerate(turns)])
    if text is None:
        return None
    shown = set(re.findall(rf"{_SENTINEL} \d+\.", text))
    return [loss for mark, loss in sentinels.items() if mark not in shown]


def _join_leading_system(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Make one system message of the system and developer messages at the start."""
    leading = list(takewhile(_is_system, turns))
    return [joined("system", leading), *turns[len(leading) :]] if leading else turns


def _later_system_as_user(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Give the user the system messages in mid-chat, so that they keep their place in time."""
    start = len(list(takewhile(_is_system, turns)))
    return turns[:start] + _as_user(turns[start:], SYSTEM_ROLES)


def _system_first(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Move all system messages to the start, as one."""
    return _join_leading_system(sorted(turns, key=lambda turn: not _is_system(turn)), lost)


def _short_call_ids(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Give each call an id of nine letters and digits, which Mistral's templates demand."""

    def shortened(owner: Any, key: str) -> Any:
        if not isinstance(owner, dict) or re.fullmatch("[A-Za-z0-9]{9}", str(owner.get(key))):
            return owner
        return {**owner, key: hashlib.sha256(ascii(owner.get(key)).encode()).hexdigest()[:9]}

    def rewritten(turn: Message) -> Message:
        if calls := turn.get("tool_calls"):
            return {**turn, "tool_calls": [shortened(call, "id") for call in calls]}
        result: Message = shortened(turn, "tool_call_id") if turn["role"] == "tool" else turn
        return result

    return list(map(rewritten, turns))


def _alternate(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Join neighbours of one role, and put an empty user message before an opening answer."""
    rewritten: Conversation = []
    for turn in turns:
        role = turn["role"]
        if role == "assistant" and all(map(_is_system, rewritten)):
            rewritten.append(_empty("user"))
        repeats = role in ("user", "assistant") and rewritten and rewritten[-1]["role"] == role
        if repeats and "tool_calls" not in rewritten[-1]:
            rewritten[-1] = joined(role, [rewritten[-1], turn])
        else:
            rewritten.append(turn)
    return rewritten


def _one_call_a_turn(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Write parallel calls one after another, each followed by its result."""
    rewritten: Conversation = []
    at = 0
    while at < len(turns):
        turn, at = turns[at], at + 1
        calls = turn.get("tool_calls", ())
        if len(calls) < 2:
            rewritten.append(turn)
            continue
        results = list(takewhile(lambda later: later["role"] == "tool", turns[at:]))
        at += len(results)
        for call in calls:
            rewritten.append({**turn, "tool_calls": [call]})
            turn = _empty("assistant")  # Only the first call keeps the text and the thought.
            ids = [result.get("tool_call_id") for result in results]
            call_id = call.get("id") if isinstance(call, dict) else None
            if results:
                rewritten.append(results.pop(ids.index(call_id) if call_id in ids else 0))
        rewritten += results
    return rewritten


def _text_before_calls(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Give a message of its own to each text that is `lost` beside a call."""
    rewritten: Conversation = []
    for at, turn in enumerate(turns):
        if at in lost and turn.get("tool_calls") and any(p.get("text") for p in parts_of(turn)):
            rewritten.append({"role": "assistant", "content": parts_of(turn)})
            rewritten.append({**turn, **_empty("assistant")})
        else:
            rewritten.append(turn)
    return rewritten


def _fill_gaps(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Put a blank turn between two of the assistant's, and between a result and the user's."""
    fillers = {("assistant", "assistant"): "user", ("tool", "user"): "assistant"}
    rewritten = turns[:1]
    for before, turn in pairwise(turns):
        if role := fillers.get((before["role"], turn["role"])):
            # Mistral's templates refuse a message with no text at all.
            rewritten.append({"role": role, "content": [text_part(" ")]})
        rewritten.append(turn)
    return rewritten


def _system_as_user(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Give the user all system messages, for a template with no such role."""
    return _as_user(turns, SYSTEM_ROLES)


def _results_as_user(turns: Conversation, lost: Collection[int]) -> Conversation:
    """Give the user the tools' results, for a template with no `tool` role."""
    heading = {"content": [text_part("The tool returned:")]}
    headed = [joined("tool", [heading, t]) if t["role"] == "tool" else t for t in turns]
    return _as_user(headed, ["tool"])


_REWRITES = (
    _join_leading_system,
    _later_system_as_user,
    _system_first,
    _short_call_ids,
    _alternate,
    _one_call_a_turn,
    _text_before_calls,
    _fill_gaps,
    _system_as_user,
    _results_as_user,
    _alternate,  # The last two may have put a user's turn beside another.
)
"""Each takes turns and the indexes of those whose text is lost. It never changes its input."""


def joined(role: str, turns: Sequence[Message]) -> Message:
    """Return one turn of `role` with the parts of all `turns`, and a blank line between texts."""
    parts = list(parts_of(turns[0]))
    for turn in turns[1:]:
        more = list(parts_of(turn))
        if parts and more and parts[-1]["type"] == more[0]["type"] == "text":
            texts = parts.pop()["text"], more[0]["text"]
            more[0] = text_part("\n\n".join(filter(None, texts)))
        parts += more
    return {**turns[-1], "role": role, "content": parts}


def _as_user(turns: Conversation, roles: Collection[str]) -> Conversation:
    """Turn the messages of these `roles` into the user's, and join them to the user's own."""
    rewritten: Conversation = []
    follows_changed = False
    for turn in turns:
        is_changed = turn["role"] in roles
        follows_user = bool(rewritten) and rewritten[-1]["role"] == "user"
        if follows_user and (is_changed or (follows_changed and turn["role"] == "user")):
            rewritten[-1] = joined("user", [rewritten[-1], {"content": parts_of(turn)}])
        else:
            rewritten.append({"role": "user", "content": parts_of(turn)} if is_changed else turn)
        follows_changed = is_changed
    return rewritten


def _is_system(turn: Message) -> bool:
    return turn["role"] in SYSTEM_ROLES


def _empty(role: str) -> Message:
    return {"role": role, "content": [text_part("")]}


def _count(turns: Conversation, role: str) -> int:
    return sum(turn["role"] == role for turn in turns)
