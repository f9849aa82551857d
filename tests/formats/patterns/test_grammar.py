import ast
import json
import re
import sqlite3
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.errors import FormatError
from constrained.formats.grammar import compile_grammar
from constrained.formats.types import Grammar

from .driving import MIXED, generate, matches, vocabulary_of

ARITHMETIC = r"""
?start: expr
expr: expr ("+" | "*") expr -> operation  // Ambiguous.
    | "-" expr
    | "(" expr ")"
    | NUMBER
NUMBER.2: "1".."9" DIGIT*
%import common (DIGIT, WS_INLINE)
%ignore WS_INLINE
"""
SQL = r"""
start: select
select: "SELECT"i COLUMN ("," COLUMN)* "FROM"i source ["WHERE"i COLUMN "=" value]
source: TABLE | "(" select ")"
value: /'.*?'/ | COLUMN
COLUMN: /c[0-9]+/
TABLE: /t[a-z]*/
%ignore " "
"""
BLOCKS = r"""
start: block
block: "begin" (block | NAME ";")+ "end"
NAME: /x[a-z]*/
%ignore /[ \n]+/
"""
JSON = r"""
# start: is no rule here.
root   ::= object
value  ::= object | array | string | number | ("true" | "false" | "null") ws
object ::= "{" ws ( pair ("," ws pair)* )? "}" ws
pair   ::= string ":" ws value
array  ::=
  "[" ws (
    value ("," ws value)*
  )? "]" ws
string ::= "\"" ( [^"\\\x7F\x00-\x1F] | "\\" (["\\bfnrt] | "u" [0-9a-fA-F]{4}) )* "\"" ws
number ::= "-"? ("0" | [1-9] [0-9]{0,15}) ("." [0-9]+)? ws
ws     ::= | [ \t\n] ws
"""


def compiled(text, vocabulary=MIXED):
    return compile_grammar(Grammar(text), vocabulary)


def check_blocks(text):
    assert re.fullmatch(r"(begin|end|x[a-z]*\s*;|\s)+", text)
    words = re.findall(r"x[a-z]*|begin|end", text)
    assert words.count("begin") == words.count("end") > 0


def check_sql(text):
    assert sqlite3.complete_statement(text.replace("\0", "") + ";")
    bare = re.sub("'.*?'", "", text)
    assert bare.count("(") == bare.count(")")


@pytest.mark.parametrize(
    ("grammar", "check"),
    [(ARITHMETIC, ast.parse), (SQL, check_sql), (BLOCKS, check_blocks), (JSON, json.loads)],
    ids=["arithmetic", "sql", "blocks", "json"],
)
@pytest.mark.parametrize(
    "favourites",
    [(), (b"((", b"(", b"[[", b'":', b"b"), (b" ", b"  "), (b"1+", b'",', b",", b"a", b"x")],
    ids=["random", "nesting", "spaces", "lists"],
)
def test_any_model_ends_in_time(grammar, check, favourites):
    grammar = compiled(grammar)
    for seed, cap in enumerate([14, 25, 60]):
        check(generate(grammar, MIXED, cap, seed, favourites))


def derivable(bodies, limit=4):
    """The short texts of a grammar over rules A, B and C, by plain iteration."""
    texts, changed = {name: set() for name in "ABC"}, True
    while changed:
        changed = False
        for name, branches in zip("ABC", bodies, strict=True):
            for branch in branches:
                found = {""}
                for symbol in branch:
                    pairs = product(found, texts.get(symbol, [symbol]))
                    found = {a + b for a, b in pairs if len(a + b) <= limit}
                changed |= not found <= texts[name]
                texts[name] |= found
    return texts["A"]


def bodies_over(symbols):
    branch = st.lists(st.sampled_from(symbols), max_size=3)
    ending = st.lists(st.sampled_from([s for s in symbols if s.islower()]), max_size=2)
    body = st.builds(lambda last, others: [*others, last], ending, st.lists(branch, max_size=3))
    return st.tuples(body, body, body)


def written(bodies, first, defines):
    def spell(symbol):
        return f"rule{symbol.lower()}" if symbol.isupper() else f'"{symbol}"'

    lines = [f"{first}{defines} rulea"]
    for name, branches in zip("ABC", bodies, strict=True):
        options = " | ".join(" ".join(map(spell, branch)) for branch in branches)
        lines.append(f"{spell(name)}{defines} {options}")
    return "\n".join(lines)


@given(bodies_over(["A", "A", "B", "C", "a", "b", "ab"]), st.integers(0, 5))
def test_gbnf_means_its_derivations(bodies, spare):
    grammar = compiled(written(bodies, "root", " ::="))
    texts = ("".join(text) for length in range(5) for text in product("ab", repeat=length))
    assert {text for text in texts if matches(grammar, text)} == derivable(bodies)
    generate(grammar, MIXED, len(grammar.matcher().ending()) + spare)


@given(bodies_over(["A", "B", "C", "a", "b", "ab", "aba"]), st.integers(0, 5), st.booleans())
def test_lark_lexemes_are_cut_where_llguidance_cuts_them(bodies, spare, spaces):
    text = written(bodies, "start", ":") + '\n%ignore " "' * spaces
    try:
        grammar = compiled(text)
    except FormatError:
        assert not spaces
        return
    answer = generate(grammar, MIXED, len(grammar.matcher().ending()) + spare).replace(" ", "")
    assert len(answer) > 6 or answer in derivable(bodies, 6)


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ('root ::= word "x"\nword ::= [a-z]+', ["ax", "xxx"], ["x"]),
        (r'root ::= "\u00e9\x41\[" [\]\-^a-c-] . "start:"', ["éA[-\nstart:"], ["éA[d\nstart:"]),
        ('root ::= myRule my-rule{2,3}\nmyRule ::= "a"\nmy-rule ::= "b"', ["abb"], ["ab"]),
        ('\ufeffroot ::= "a"\r\n\r\n  | "b" # note\r\n', ["a", "b"], ["ab"]),
        ('// x ::= y\nstart: "a ::= b"', ["a ::= b"], ["a"]),
        ('start: "a"~2..3 B~2 /c*/\nB: "b" | "d"', ["aabd", "aaabbcc"], ["abb", "aab"]),
        ('start: /".*?"/ "!"', ['"a"!'], ['"a"b"!']),
        ("start: S\n%import common.ESCAPED_STRING -> S", [r'"a\""'], ['"a']),
        (r'start: /a\/b/i "\n\\"', ["A/b\n\\"], ["a/b"]),
    ],
)
def test_notation(grammar, valid, invalid):
    grammar = compiled(grammar)
    assert [text for text in valid + invalid if matches(grammar, text)] == valid
    generate(grammar, MIXED, 16)


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        (" \n", "empty"),
        ("hello world", "line 1 .* Lark"),
        ('rule: "a"', "no rule 'start'"),
        ("root ::= missing", "no rule 'missing'"),
        ('root ::= "a"\nb ::= ("b"', "line 2 .* GBNF"),
        ('start: "a")', r"unexpected '\)'"),
        ('start: "a"\nstart: "b"', "twice"),
        ('start: "(" start ")"', "matches no text"),
        ('start: /[a-z]+/ "x"', "no text"),
        ('start: A\nA: "a" A', "holds itself"),
        (r"start: /(a)\1/", "back-reference"),
        ('start: %json {"type": "object"}', "%json is not supported"),
        ("start: <think>", "unexpected '<'"),
        ("root ::= " + "(" * 999 + ")" * 999, "nests"),
        (
            "start: T0\nT30: /a/\n" + "".join(f"T{n}: T{n + 1} T{n + 1}\n" for n in range(30)),
            "expands",
        ),
        ("".join(f"r{n} ::= r{n + 1}\n" for n in range(4000)), "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_grammar_is_refused(grammar, cause):
    with pytest.raises(FormatError, match=cause):
        compiled(grammar)


def test_a_vocabulary_that_lacks_bytes():
    toy = vocabulary_of([b"(", b"((", b"7)", b")", b"+", b"7"])
    matcher = compiled(ARITHMETIC, toy).matcher()
    assert matcher.after(b"(((7+").ending() == b"7)))"


@pytest.mark.parametrize(
    ("grammar", "text", "escape"),
    [
        (ARITHMETIC, "(" + "1+" * 20, b"1)"),
        (ARITHMETIC, "(" * 30, b"1" + b")" * 30),
        (ARITHMETIC, "(" * 40 + "1" + ")" * 30, None),
        (JSON, "{" + " " * 30, b"}"),
        ('root ::= "a"{,50}', "a" * 30, None),
    ],
    ids=["list", "opening", "closing", "right recursion", "bounded"],
)
def test_only_a_free_repetition_is_escaped(grammar, text, escape):
    matcher = compiled(grammar).matcher()
    assert matcher.after(text.encode()[:-24]).escape(text.encode()[-24:]) == escape
