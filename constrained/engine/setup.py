"""What stays the same throughout a reply: the format, the markers and the options."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ..caching import Cache, cached, charge, make_room
from ..checkpoints import with_checkpoints
from ..errors import OptionError, collect_warnings, warn
from ..formats.calls.format import CallFormat
from ..formats.compile import CompiledFormat, compile_format
from ..options import Settings
from ..profiles import Profile, StartState
from ..profiles.scanner import WHITESPACE, Scanner
from ..tools import read_choice, schema_of, tool_name
from ..vocabulary import Vocabulary, marked_spelling


class Setup:
    """All that stays the same during a reply: the compiled format and tools, markers and options.

    Building one raises the errors of a request that cannot work. Many cursors may share it.
    """

    def __init__(self, vocabulary: Vocabulary, given: Any, profile: Profile, settings: Settings):
        make_room()
        format = compile_format(given, vocabulary, settings)
        self.calls = calls = (
            _compile_calls(vocabulary, profile, settings) if settings.tools else None
        )
        self._call_warnings = calls.warnings if calls else []
        self.warnings: list[str] = []
        """The texts for `Reply.warnings`, once `warn` has been called."""
        required = calls is not None and calls.choice == "required"
        if calls is not None and required:
            format = calls.instead_of_answer
        elif calls is not None and calls.choice == "none" and format is not None:
            self.calls = calls = None  # The format keeps calls out.
        self.vocabulary = vocabulary
        self.format = format
        self.profile = profile
        self.settings = settings
        self.scanner = _scanner(
            profile,
            calls.names if calls else (),
            bound=format is not None,
            blank=b"" if format is None and settings.keep_whitespace else _blank(format),
            required=required,
            in_thought=calls.in_thought if calls else None,
        )
        self.stops = [stop.encode() for stop in settings.stop]
        self.terminators = frozenset(
            spelling.encode() for text in profile.terminators for spelling in (text, text.lstrip())
        )
        is_text = format is not None and not format.is_json
        self.terminator_may_overlap = bool(self.terminators and (is_text or calls))
        """Whether a matcher may accept a terminator's bytes as more of its own text."""
        self.wrap_up = self._wrap_up() if profile.closings and settings.wrap_up else (b"", 0)
        """The paragraph that ends a cut thought, and its length in tokens."""

    def start(self, prompt: str) -> tuple[StartState, int | None]:
        """Return the start state after `prompt`, and the most whitespace before the answer."""
        prompt = prompt.removesuffix(self.settings.prefill)
        state, limit = self.profile.start_state(prompt), self.settings.max_whitespace
        if self.format is None:
            return state, None
        if limit is not None and self.settings.max_tokens and self.settings.close_answer:
            # Models pad to the limit, which a small cap cannot afford.
            limit = min(limit, max(self.settings.max_tokens // 4, 2))
        after_closing = state != "answer" or prompt.endswith(tuple(self.profile.closings))
        # With no closing to stand after, whitespace would show in a host's own text.
        tolerant = self.format.is_json and self.settings.separators is None
        return state, limit if after_closing or tolerant else 0

    def warn(self) -> None:
        """Issue the request's warnings, and keep their texts for each reply's `warnings`."""
        with collect_warnings() as self.warnings:
            for warning in self._find_warnings():
                warn(warning, stacklevel=3)

    def spell(self, text: bytes) -> list[int]:
        """Return the fewest tokens of `text`, control tokens included, or none if it has none."""
        return marked_spelling(self.vocabulary, text)

    def _find_warnings(self) -> Iterator[str | Warning]:
        """Yield what the mask cannot enforce, and each option that works against the format."""
        format, vocabulary = self.format, self.vocabulary
        yield from self._call_warnings
        if format is None:
            return
        yield from format.unenforced
        for stop in self.stops if format.is_json else ():
            if not any(vocabulary.tokens[token] == stop for token in vocabulary.special_ids):
                yield f"the stop string {stop.decode()!r} could cut the JSON short"
        for opener in () if format.is_json else self.profile.openers:
            if format.matcher().forced().lstrip().startswith(opener.strip().encode()):
                yield (
                    f"the format starts with {opener.strip()!r}, but the profile already handles "
                    'the thought; describe the answer alone, or pass profile="none"'
                )

    def _wrap_up(self) -> tuple[bytes, int]:
        """Return the `wrap_up` option's sentence as a new paragraph, and its count of tokens.

        A guard writes it at the end of a thought that runs out of budget. Raises `OptionError` if
        it holds a marker or a control token.
        """
        sentence, scanner = self.settings.wrap_up.encode(), self.scanner
        if any(marker.strip() in sentence for marker in scanner.thought.exits):
            raise OptionError("wrap_up must not hold a marker: the closing is written after it")
        text = b"\n\n" + sentence
        ids = self.spell(text)
        if not self.vocabulary.special_ids.isdisjoint(ids):
            raise OptionError("wrap_up must not spell a control token")
        return (text, len(ids)) if ids else (b"", 0)


def _compile_calls(vocabulary: Vocabulary, profile: Profile, settings: Settings) -> CallFormat:
    """Return the compiled grammar of calls to the request's tools, from a cache if possible.

    Each turn of an agent has the same tools, and so reuses the same masks.
    """

    def build() -> CallFormat:
        """Compile the grammar of calls to the tools that `tool_choice` allows."""
        choice, names = read_choice(settings.tool_choice, settings.tool_names)
        # The caller may change its tools later.
        tools = map(deepcopy, with_checkpoints(settings.tools))
        schemas = {tool_name(tool): schema_of(tool) for tool in tools}
        return CallFormat(
            vocabulary,
            profile,
            {name: schemas[name] for name in names},
            choice=choice,
            parallel=settings.parallel_tool_calls,
            settings=settings,
        )

    options = settings.tool_choice, settings.parallel_tool_calls, settings.strict
    key = repr((profile, settings.tools, options, settings.source is None))
    known = vocabulary.table(_known_calls)
    if (calls := known.get(key)) is None and not (calls := build()).has_source:
        charge(2 * sys.getsizeof(key))  # The tools are kept as this text, and as a copy.
        calls = known.put(key, calls)
    return calls


def _known_calls(vocabulary: Vocabulary) -> Cache[str, CallFormat]:
    """Return a new cache for one vocabulary's compiled tools."""
    return Cache(20_000)


def _blank(format: CompiledFormat | None) -> bytes:
    """Return the whitespace bytes that cannot start an answer, and so may be skipped before it."""
    if format is None or format.is_json:
        return WHITESPACE

    start = format.matcher
    blank: bytes = format.derived.fetch(
        "blank", lambda: bytes(byte for byte in WHITESPACE if not start().after(bytes([byte])))
    )
    return blank


_scanner = cached(20_000)(Scanner)
