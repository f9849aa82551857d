"""Compiling a `Grammar`.

This package takes a grammar in Lark or GBNF, and gives a `TextFormat`. llguidance computes the
masks. A small parser of our own follows the same text, to find how it can end. Read `rules.py`
first.

    notation, lark, gbnf   the readers of the two notations
    rules                  the one form that both are read into
    chart, lexer           the Earley parser and its lexer, which find endings
"""

from __future__ import annotations

import re

from ...errors import FormatError
from ...vocabulary import Vocabulary
from ..regular import compile_term
from ..text.machine import ByteMachine
from ..text.matching import GuidanceEngine, TextFormat
from ..types import Grammar
from .gbnf import read_gbnf
from .lark import read_lark
from .lexer import Lexer
from .rules import NO_PLAN

MAX_LENGTH = 1_000_000

# The first line that is no comment decides, so what a literal or a comment holds cannot.
_GBNF = re.compile(r"(?:\s|#[^\n]*\n)*[\w-]+\s*::=")


def compile_grammar(format: Grammar, vocabulary: Vocabulary) -> TextFormat:
    """Compile a Lark or GBNF grammar for one vocabulary, or raise `FormatError`."""
    if len(format.text) > MAX_LENGTH:
        raise FormatError(f"a Grammar may have at most {MAX_LENGTH:,} characters")
    gbnf = _GBNF.match(format.text)
    rules = read_gbnf(format.text) if gbnf else read_lark(format.text)
    # Without a lexer or recursion it is a pattern, whose masks are much quicker.
    if gbnf and (term := rules.inlined()) is not None:
        return compile_term("Grammar", term, vocabulary)
    machine = ByteMachine(Lexer(rules))
    engine = GuidanceEngine(vocabulary, rules.to_lark())
    try:
        return TextFormat("Grammar", machine, engine, vocabulary)
    except FormatError as error:
        if gbnf or not vocabulary.spells_every_byte or rules.plan(rules.start) == NO_PLAN:
            raise
        raise FormatError(
            "no text matches the Grammar, as a terminal swallows the start of the next; "
            'separate them, add %ignore " ", or use GBNF'
        ) from error
