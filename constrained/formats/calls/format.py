"""The tools of a request, compiled: which calls may come, and what those that came mean."""

from __future__ import annotations

import json
import math
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cache
from typing import Any

from ...caching import Cache, cached_property
from ...checkpoints import with_checkpoints
from ...errors import OptionError
from ...masks import Mask
from ...profiles import Profile
from ...profiles.calls import opened_by
from ...reply import ToolCall
from ...vocabulary import Vocabulary
from ..compile import CompiledFormat
from ..matcher import FormatSettings, Matcher
from . import grammar
from .arguments import WrittenCall, load_json
from .compiling import compile_parameters
from .masking import CallMasks
from .matcher import CallMatcher
from .parsing import ending_of, enter
from .parts import Link
from .unbound import parse_tool_calls

_FIRST_WORD = re.compile(r"(\s*)(\{name\}|<.|.|)", re.DOTALL)


class CallFormat:
    """The calls that one profile's model may make to some tools, given as a schema for each name.

    A call is *bound* if its opener starts a known syntax, and a `CallMatcher` then masks it. Any
    other call is *unbound*: the model writes it freely, and it is validated afterwards.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        profile: Profile,
        schemas: Mapping[str, Any],
        *,
        choice: str,
        parallel: bool,
        settings: FormatSettings,
    ):
        if not profile.tool_openers:
            raise OptionError(
                f"the profile {profile.name!r} has no tool_openers, so a call could not be told "
                "from an answer; add them, or leave out tools"
            )
        self.choice, self.names = choice, tuple(schemas)
        self._vocabulary, self._profile = vocabulary, profile
        self._schemas, self._parallel = schemas, parallel
        self._parameters = {
            name: compile_parameters(name, schema, vocabulary, settings)
            for name, schema in with_checkpoints(schemas.items())
        }
        self.has_source = any(it.schema.holds_quote for it in self._parameters.values())
        """Whether an argument quotes the request's source, so that no cache may keep these."""
        by_opener = {o: opened_by(o, profile.call_syntaxes) for o in profile.tool_openers}
        self._syntaxes = list(dict.fromkeys(s for found in by_opener.values() for s in found))
        self._bound = self._spellings([opener for opener, found in by_opener.items() if found])
        self._unbound = self._spellings([o for o, found in by_opener.items() if not found])
        if self._syntaxes and (profile.call_syntaxes or choice == "required"):
            self._unbound = ()  # The others are not this model's, or would let it off its call.
        # A thought may well mention an opener, so there a call needs the word after it too.
        heads = [
            opener + pad + word[2]
            for opener, found in by_opener.items()
            for syntax in found
            if (word := _FIRST_WORD.match(syntax.first.lstrip(), len(opener.lstrip())))
            for pad in ("", word[1])
        ]
        self.in_thought = (*self._spellings(heads), *self._unbound)
        """The texts that start a call inside a thought that was never closed."""
        self.warnings = list(self._find_warnings(settings.strict))
        """What the mask cannot enforce, to be told with each request."""
        parses = enter(
            Link(grammar.calls(self._syntaxes, self._parameters, parallel=parallel), None)
        )
        self.start = CallMatcher(CallMasks(vocabulary, cache(self._most_added)), parses)
        """The matcher before the opener. It accepts nothing if no syntax is known."""
        self._opened: Cache[bytes, tuple[CallMatcher | None]] = Cache()
        self.derived: Cache[Any, Any] = Cache()
        """What the engine works out for these tools, kept only as long as they are."""

    def binds(self, text: bytes) -> bool:
        """Return whether a call that starts with `text` is in a known syntax, and so is written
        under a mask.

        `text` is an opener or the start of one.
        """
        text = text.lstrip()
        if text.startswith(self._bound):
            return True
        return not any(text.startswith(it) or it.startswith(text) for it in self._unbound)

    def may_begin(self, text: bytes, left: float) -> bool:
        """Return whether a call may start with `text`, and can then end in `left` more tokens."""
        if self.choice == "none":
            return False
        if self.binds(text):
            matcher = self._after_opener(text)
            return matcher is not None and matcher.ends_within(left)
        # Where no bound call fits, an unbound one would only be cut short.
        return not self.start.parses or self.start.ends_within(left + len(text))

    @cached_property
    def shortest(self) -> list[bytes]:
        """A short call of each tool in each syntax, the shortest first."""
        endings = (ending_of(parse.rest) for parse in with_checkpoints(self.start.parses))
        return sorted(filter(None, endings), key=len) or list(self._unbound)

    @cached_property
    def instead_of_answer(self) -> CompiledFormat:
        """The format that replaces the answer's when a tool call is required.

        It allows no text, and its ending is the shortest call, so that the cap leaves room for one.
        """
        matcher = _NoAnswer(Mask.allowing(len(self._vocabulary), ()), self.shortest[0])
        return CompiledFormat(self._vocabulary, lambda: matcher, str)

    def read(self, matcher: Matcher | None, text: bytes, seed: uuid.UUID) -> list[ToolCall]:
        """Return the calls in `text`, each checked against its tool. `seed` makes their ids.

        Bound calls come from their `matcher`, which leaves one out until its arguments are whole.
        """
        if isinstance(matcher, CallMatcher):
            calls = [self._bound_call(call, text) for call in matcher.calls() if call.is_whole]
        else:
            tools = [{"name": name, "parameters": it} for name, it in self._schemas.items()]
            found = parse_tool_calls(self._profile, text.decode(errors="replace"), tools)
            calls = [self._unbound_call(call, index) for index, call in enumerate(found)]
        return [replace(it, id=self.id_of(it.name, at, seed)) for at, it in enumerate(calls)]

    def id_of(self, name: str | None, index: int, seed: uuid.UUID) -> str:
        """Return the id of the call at `index` in the reply that has this `seed`."""
        # Kimi's templates write no name but the one in the id.
        form = self._syntaxes[0].id if len(self._syntaxes) == 1 else ""
        return form.format(name=name, index=index) or uuid.uuid5(seed, str(index)).hex[:9]

    def _bound_call(self, call: WrittenCall, text: bytes) -> ToolCall:
        """Build a `ToolCall` from what the matcher accepted, without parsing the syntax again."""
        raw, arguments = text[call.start : call.end].decode(errors="replace"), call.json.decode()
        try:
            value = load_json(arguments)
        except (ValueError, RecursionError) as error:
            return ToolCall(call.name, None, raw, error=f"the call could not be read: {error}")
        # The digits are checked as written, as the mask saw them, and not as rounded to a float.
        return ToolCall(call.name, value, raw, error=self._schema_error(call.name, arguments))

    def _unbound_call(self, call: ToolCall, index: int) -> ToolCall:
        """Check a call that was written without a mask, and return it with an error if it names an
        unknown tool, is one call too many, or breaks its tool's schema.
        """
        if call.name is None or not call.valid:
            return call
        if call.name not in self._parameters:
            return replace(call, error=f"{call.name!r} is not a tool that may be called")
        if index and not self._parallel:
            return replace(call, error="only one call was allowed")
        return replace(call, error=self._schema_error(call.name, json.dumps(call.arguments)))

    def _schema_error(self, name: str, arguments: str) -> str | None:
        """Return why the JSON `arguments` break the schema of the tool `name`, if they do."""
        try:
            self._parameters[name].schema.parse(arguments)
        except ValueError as error:
            return str(error).replace("the answer", "the call", 1)
        return None

    def _after_opener(self, text: bytes) -> CallMatcher | None:
        """Return the matcher after `text`, the first bytes of a call, or None if no call starts so.

        Every prefix is cached, as the texts that are asked about share most of their bytes.
        """
        if not text:
            return self.start
        if (known := self._opened.get(text)) is None:
            before = self._after_opener(text[:-1])
            known = self._opened.put(text, (before and before.after(text[-1:]),))
        return known[0]

    def _most_added(self) -> float:
        """Return a bound on the tokens that any one token can add to the ending of a call."""
        texts = (astuple(syntax.tagged or syntax) for syntax in self._syntaxes)
        member = max((len(str(text)) for text in texts), default=0)
        around = max(map(len, self.shortest), default=0) + member
        sizes = (each.longest for each in with_checkpoints(self._parameters.values()))
        most = around + max((size + members * member for size, members in sizes), default=0)
        return most if self._vocabulary.spells_every_byte else math.inf

    def _spellings(self, openers: Sequence[str]) -> tuple[bytes, ...]:
        """Return the bytes of `openers`, with each tool's name in the place of `{name}`."""
        texts = (opener.replace("{name}", name) for opener in openers for name in self.names)
        return tuple(dict.fromkeys(text.lstrip().encode() for text in texts))

    def _find_warnings(self, strict: bool) -> Iterator[str | Warning]:
        """Yield a warning for each thing that the mask cannot enforce, or raise if `strict`."""

        def doubt(problem: str) -> str:
            """Return the text of a warning about `problem`, or raise `OptionError` if `strict`."""
            if strict:
                raise OptionError(f"{problem}; without strict, they are validated afterwards")
            return f"{problem}; check each call's `valid`"

        calls = f"the tool calls of the profile {self._profile.name!r} cannot be constrained"
        if not self._syntaxes and self.choice != "none":
            yield doubt(calls)
        for name, parameters in self._parameters.items():
            if self.choice != "none" and (word := grammar.unenforced(self._syntaxes, parameters)):
                yield doubt(f"{calls} to the {word} of {name!r}")
            yield from parameters.schema.unenforced


class _NoAnswer(Matcher):
    """The matcher of an answer that may not come. Its ending is a call, so the cap leaves room."""

    complete = False

    def __init__(self, nothing: Mask, call: bytes):
        self._nothing, self._call = nothing, call

    def after(self, data: bytes) -> None:
        return None

    def mask(self) -> Mask:
        """Return the empty mask."""
        return self._nothing

    def ending(self) -> bytes:
        """Return the shortest tool call, which takes the place of the answer."""
        return self._call
