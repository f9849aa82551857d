"""The tools of a request: which calls may come, and what those that came mean."""

from __future__ import annotations

import json
import math
import re
import uuid
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import astuple, replace
from functools import cached_property

from ..caching import Cache
from ..errors import OptionError, warn
from ..formats.calls import grammar
from ..formats.calls.compiling import compile_parameters
from ..formats.calls.masking import CallMasks
from ..formats.calls.parts import Link
from ..formats.calls.reading import END, Reading, Readings, advance, ending_of, enter, meaning_of
from ..formats.compile import CompiledFormat
from ..formats.matcher import Matcher
from ..masks import Mask
from ..options import Settings
from ..profiles import Profile
from ..profiles.calls import opened_by
from ..profiles.tools import parse_tool_calls
from ..reply import ToolCall
from ..tools import read_choice, schema_of, tool_name
from ..vocabulary import Vocabulary

_FIRST_WORD = re.compile(r"(\s*)(\{name\}|<.|.|)", re.DOTALL)


class Calls:
    """A call is *bound* if its opener starts a known syntax. Others are free, then validated."""

    def __init__(self, vocabulary: Vocabulary, profile: Profile, settings: Settings):
        if not profile.tool_openers:
            raise OptionError(
                f"the profile {profile.name!r} has no tool_openers, so a call could not be told "
                "from an answer; add them, or leave out tools"
            )
        self.choice, self.names = read_choice(settings.tool_choice, settings.tool_names)
        self._vocabulary, self._profile = vocabulary, profile
        self._settings = deepcopy(settings)  # The caller may change its tools later.
        self._parameters = {
            name: compile_parameters(name, schema_of(tool), vocabulary, strict=settings.strict)
            for tool in settings.tools
            if (name := tool_name(tool)) in self.names
        }
        by_opener = {o: opened_by(o, profile.call_syntaxes) for o in profile.tool_openers}
        self._syntaxes = list(dict.fromkeys(s for found in by_opener.values() for s in found))
        self._bound = self._spelled([opener for opener, found in by_opener.items() if found])
        self._free: tuple[bytes, ...] = self._spelled(
            [opener for opener, found in by_opener.items() if not found]
        )
        if self._syntaxes and (profile.call_syntaxes or self.choice == "required"):
            self._free = ()  # The others are not this model's, or would let it off its call.
        # A thought may well mention an opener, so there a call needs the word after it too.
        heads = [
            opener + pad + word[2]
            for opener, found in by_opener.items()
            for syntax in found
            if (word := _FIRST_WORD.match(syntax.first.lstrip(), len(opener.lstrip())))
            for pad in ("", word[1])
        ]
        self.in_thought = (*self._spelled(heads), *self._free)
        """What starts a call inside a thought that was never closed."""
        calls = grammar.calls(
            self._syntaxes, self._parameters, parallel=settings.parallel_tool_calls
        )
        self.start = enter(Link(calls, None))
        self.masks = CallMasks(vocabulary)
        self._opened: Cache[bytes, Readings] = Cache()
        self.refusals: Cache[Hashable, tuple[int, ...]] = Cache()
        """Filled in by `CallGate`."""

    def binds(self, text: bytes) -> bool:
        """Whether the call that starts with `text`, an opener or a part of one, must be bound."""
        text = text.lstrip()
        if text.startswith(self._bound):
            return True
        return not any(text.startswith(free) or free.startswith(text) for free in self._free)

    def opened(self, text: bytes) -> Readings:
        """After the start of a call. The tokens that may finish an opener share most of it."""
        if (readings := self._opened.get(text) if text else self.start) is None:
            readings = self._opened.put(text, advance(self.opened(text[:-1]), text[-1:]))
        return readings

    @cached_property
    def shortest(self) -> list[bytes]:
        """A short call of each tool, in each syntax."""
        endings = (ending_of(reading.rest) for reading in self.start)
        return sorted(filter(None, endings), key=len) or list(self._free)

    @cached_property
    def room(self) -> float:
        """At least the tokens that any one token adds to the ending of a call."""
        texts = (astuple(syntax.tagged or syntax) for syntax in self._syntaxes)
        member = max((len(str(text)) for text in texts), default=0)
        around = max(map(len, self.shortest), default=0) + member
        sizes = (each.longest for each in self._parameters.values())
        room = around + max((size + members * member for size, members in sizes), default=0)
        return room if self._vocabulary.spells_every_byte else math.inf

    @cached_property
    def instead_of_answer(self) -> CompiledFormat:
        """The format of an answer that may not come: it allows nothing, and ends as a call."""
        matcher = _NoAnswer(Mask.allowing(len(self._vocabulary), ()), self.shortest[0])
        return CompiledFormat(self._vocabulary, lambda: matcher, str)

    def read(self, reading: Reading | None, raw: str, seed: uuid.UUID) -> list[ToolCall]:
        """The whole calls of a bound `reading`, or else those in `raw`. `seed` makes their ids."""
        calls = parse_tool_calls(self._profile, raw, self._settings.tools)
        if reading is not None:
            meant = [json.loads(call) for call in meaning_of(reading).split(END)[:-1]]
            raws = [call.raw for call in calls] if len(calls) == len(meant) else [raw] * len(meant)
            calls = [ToolCall(call[0], call[1], raws[at]) for at, call in enumerate(meant)]
        return [
            replace(call, id=self.id_of(call.name, at, seed), error=self._fault(call, at))
            for at, call in enumerate(calls)
        ]

    def id_of(self, name: str | None, index: int, seed: uuid.UUID) -> str:
        """Return the id of the call at `index` in the reply that has this `seed`."""
        # Kimi's templates write no name but the one in the id.
        form = self._syntaxes[0].id if len(self._syntaxes) == 1 else ""
        return form.format(name=name, index=index) or uuid.uuid5(seed, str(index)).hex[:9]

    def _fault(self, call: ToolCall, index: int) -> str | None:
        if call.name is None or call.arguments is None:
            return "the call could not be read"
        if call.name not in self._parameters:
            return f"{call.name!r} is not a tool that may be called"
        if index and not self._settings.parallel_tool_calls:
            return "only one call was allowed"
        try:
            self._parameters[call.name].schema.parse(json.dumps(call.arguments))
        except ValueError as error:
            return str(error).replace("the answer", "the call", 1)
        return None

    def _spelled(self, openers: Sequence[str]) -> tuple[bytes, ...]:
        texts = (opener.replace("{name}", name) for opener in openers for name in self.names)
        return tuple(dict.fromkeys(text.lstrip().encode() for text in texts))

    def warn(self) -> None:
        def doubt(problem: str) -> None:
            if self._settings.strict:
                raise OptionError(f"{problem}; without strict, they are validated afterwards")
            warn(f"{problem}; check each call's `valid`")

        calls = f"the tool calls of the profile {self._profile.name!r} cannot be constrained"
        if not self._syntaxes and self.choice != "none":
            doubt(calls)
        for name, parameters in self._parameters.items():
            if self.choice != "none" and (word := grammar.unenforced(self._syntaxes, parameters)):
                doubt(f"{calls} to the {word} of {name!r}")
            for finding in parameters.schema.unenforced:
                warn(finding)


def calls_of(vocabulary: Vocabulary, profile: Profile, settings: Settings) -> Calls:
    """The same object for the same tools, as each turn of an agent has, and so the same masks."""
    options = settings.tool_choice, settings.parallel_tool_calls, settings.strict
    key = repr((profile, settings.tools, options))
    return vocabulary.table(_known).fetch(key, lambda: Calls(vocabulary, profile, settings))


def _known(vocabulary: Vocabulary) -> Cache[Hashable, Calls]:
    return Cache(20_000)


class _NoAnswer(Matcher):
    complete = False

    def __init__(self, nothing: Mask, call: bytes):
        self._nothing, self._call = nothing, call

    def after(self, data: bytes) -> None:
        return None

    def mask(self) -> Mask:
        return self._nothing

    def ending(self) -> bytes:
        return self._call
