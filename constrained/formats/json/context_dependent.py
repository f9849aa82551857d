"""Finding context-dependent tokens: those that may act unlike the rest of their group.

A group is judged as if its tokens wrote a text that is new. That is wrong for a token that spells a
declared key, or an item that a unique array already has. Such tokens are tried one by one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf

from ...masks import Mask
from ..patterns.characters import EVERY
from ..patterns.numerals import Numeral
from ..schema.numbers import Number
from ..schema.strings import ANY_TEXT
from ..string_state import StringState
from .frames import NOTHING_SEEN, NOVEL, Seen
from .names import Names
from .states import IN_BARE, IN_KEY, InScalar
from .trie import ScalarTokens


def context_dependent_tokens(
    state: InScalar, scalars: ScalarTokens, inner: Mask, thorough: bool
) -> list[int]:
    """List the tokens that must be tried one by one inside the open key or value.

    They may turn its text into a declared key, an enum's value, or a key or unique item that was
    already used, or leave it no way to become anything else. With `thorough`, the list also holds
    the tokens whose ending may differ from their group's.
    """
    text, dependent = state.text, list(scalars.into_next_key)
    if thorough or state.frame.is_risky:
        dependent += scalars.into_next_member
    if state.mode == IN_BARE:
        return [*dependent, *_dependent_in_number(state, scalars, inner, thorough)]
    stems, seen = [], _taken(state)
    for names in _declared(state):
        stems += closable(names, text, scalars)
    if len(seen) > len(scalars.closing):
        stems += [stem for stem in scalars.closing if text + stem in seen]
    elif seen is not NOTHING_SEEN:
        stems += [it[len(text) :] for it in _starting(seen, text)]
    for stem in stems:
        if stem and stem in scalars.closing:
            dependent += [token for _, token in scalars.closing[stem].entries]
    is_crowded = state.frame.is_crowded and not state.listed
    for _, progress in state.described:
        assert not isinstance(progress, Numeral)
        if is_crowded and progress.is_free and progress.most > 2 * scalars.longest + 4:
            continue
        if thorough or not (progress is ANY_TEXT or (progress.is_free and progress.most == inf)):
            for rest in (known[len(text) :] for known in known_texts(state)):
                if thorough or _is_last(progress, rest):
                    dependent += scalars.along(rest, needless=progress.is_free)
    return dependent


def is_known(state: InScalar) -> bool:
    """Tell whether the key or value written so far equals a declared key, an enum's value, or a key
    or unique item that its container already has.
    """
    for names in _declared(state):
        if state.text in names.bits:
            return True
    return state.text in state.frame.seen


def closable(names: Names, text: str, scalars: ScalarTokens) -> list[str]:
    """Return the remainders of the fixed texts in `names` that start with `text`, where one token
    can write the whole remainder and also end the string or scalar.
    """
    if names.lasts.isdisjoint(scalars.lasts):
        return []
    rests = (name[len(text) :] for name in names.matching(text) if name[-1:] in scalars.lasts)
    return [rest for rest in rests if rest in scalars.closing and rest]


def _declared(state: InScalar) -> Sequence[Names]:
    """Return the fixed texts that have a meaning here: the declared keys, or the enum's values."""
    if state.mode == IN_KEY:
        return state.frame.container.keys
    return [names for _, names, _ in state.listed]


def _taken(state: InScalar) -> Seen:
    """Return the used keys and scalars that the open key or scalar must be compared with.

    In a unique array, these are all its keys and scalars so far, at any depth, as any other one
    makes the item new. Outside one, or in an object whose item is already sure to be allowed, a key
    is compared only with its own object's keys, and a value with nothing.
    """
    frame = state.frame
    if frame.item and frame.item.is_new and frame.is_object and not frame.item.is_picky:
        # The item differs already, whatever else it holds.
        return frame.seen if state.mode == IN_KEY else NOTHING_SEEN
    return frame.item.taken if frame.item else frame.seen if state.mode == IN_KEY else NOTHING_SEEN


def known_texts(state: InScalar) -> Iterator[str]:
    """Yield the declared keys, enum values, and already used keys or values that start with the
    text of the key or value being written.
    """
    for names in _declared(state):
        yield from names.matching(state.text)
    yield from _starting(_taken(state), state.text)


def _starting(values: Iterable[object], text: str) -> list[str]:
    """Return the strings among `values` that start with `text`."""
    return [it for it in values if type(it) is str and it.startswith(text) and it != NOVEL]


def _is_last(progress: StringState | Numeral, rest: str) -> bool:
    """Tell whether a string or number in the state `progress` can take no more characters once
    `rest` is added.

    If that full text is already used in a unique array, its prefix may be a dead end.
    """
    moved = progress.after(rest)
    if isinstance(moved, Numeral):
        return not moved.after("0")
    return moved is not None and not moved.admits(EVERY)


def _dependent_in_number(
    state: InScalar, scalars: ScalarTokens, inner: Mask, thorough: bool
) -> Iterator[int]:
    """Yield the tokens that may make the open number equal to one that a unique array
    already has.
    """
    frame, text = state.frame, state.text
    yield from (token for stem, it in scalars.closing.items() if stem for _, token in it.entries)
    if frame.item is None or not _taken(state):
        return
    mark = text.strip("-0123456789")
    has_step = any(isinstance(it, Number) and it.multiple_of for it, _ in state.described)
    if mark and (mark != "." or has_step or thorough):
        yield from inner.allowed().tolist()
        return
    yield from inner.among(scalars.unlike_digits).tolist()
    if mark:  # Decimals can go on in endless ways, unless they stop at a value that is taken.
        seen = frame.item.taken
        yield from (token for more, token in scalars.digits if float(text + more) in seen)
        return
    for _, progress in state.described:
        is_endless = isinstance(progress, Numeral) and progress.is_endless
        if not is_endless or (thorough and not frame.is_crowded):
            numbers = (str(int(it)) for it in frame.item.taken if type(it) in (int, float))
            for rest in (known[len(text) :] for known in _starting(numbers, text)):
                yield from scalars.along(rest) if thorough or _is_last(progress, rest) else ()
