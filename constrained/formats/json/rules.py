"""All that the generations under one schema, layout and vocabulary have in common."""

from __future__ import annotations

import math
from functools import cached_property

from ...errors import FormatError, SchemaError
from ...options import Settings
from ...vocabulary import Vocabulary
from ..guidance import GuidanceGrammar
from ..schema import Schema
from ..schema.shapes import Array, Object
from .counts import TokenCounts
from .endings import Endings
from .outline import ANY_STRING, Outline, is_counted
from .reach import Reach
from .recall import Recall
from .shortest import Shortest
from .texts import ESCAPES
from .tokens import JsonTokens
from .walker import Walker


class Rules:
    def __init__(self, schema: Schema, vocabulary: Vocabulary, settings: Settings):
        self.vocabulary = vocabulary
        self.separators = settings.separators
        self.tokens = vocabulary.table(JsonTokens)
        self.grammar = _grammar(schema, vocabulary, settings)
        self.outline = Outline(schema.root)
        self.walker = Walker(
            self.outline, unique_keys=settings.unique_keys, risky_keys=self.tokens.risky_keys
        )
        containers = self.outline.containers
        objects = [shape for shape in containers if isinstance(shape, Object)]
        self.looks_ahead = any(map(is_counted, objects))
        self.patterned_keys = {s for s in objects for names, _ in s.extras if names != ANY_STRING}
        self.unique_items = any(s.unique for s in containers if isinstance(s, Array))
        self.looks_ahead |= self.unique_items
        """Whether a token may be legal in itself, and yet lead to a dead end."""
        shortest = Shortest(self.outline, self.separators)
        self.endings = Endings(self.walker, shortest, unique_items=self.unique_items)
        self.recall = Recall(
            self.outline, vocabulary, (settings.separators, settings.max_whitespace)
        )
        self.counts = TokenCounts(vocabulary)

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.outline, self.separators, self.tokens.most_openings, self.counts.at_most)

    def bound(self) -> float:
        """At least the tokens of the shortest answer."""
        # Where members must differ or be counted, only the search can tell that it will succeed.
        plain = self.vocabulary.spells_every_byte and not self.looks_ahead
        return self.reach.member if plain else math.inf


def _grammar(schema: Schema, vocabulary: Vocabulary, settings: Settings) -> GuidanceGrammar:
    layout: dict[str, object] = dict(ESCAPES)
    if settings.separators is not None:
        layout["item_separator"], layout["key_separator"] = settings.separators
    if settings.separators is not None or settings.max_whitespace == 0:
        layout["whitespace_flexible"] = False
    elif settings.max_whitespace is not None:
        layout["whitespace_pattern"] = rf"[ \t\r\n]{{1,{settings.max_whitespace}}}"
    try:
        return GuidanceGrammar(vocabulary, {"x-guidance": layout, **schema.engine_schema})
    except FormatError as error:
        problem = f"the grammar engine refused it: {error}"
        raise SchemaError(problem, remedy="Simplify the part that this names.") from error
