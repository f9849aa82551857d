import random
import re
from itertools import islice, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data import maskbench
from constrained.errors import FormatError
from constrained.formats.schema.strings import String, search

from .engine import allows, matcher_for, quoted, subschemas
from .strategies import TEXTS, patterns

DECIMAL = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)"

strings = st.builds(
    String,
    st.sampled_from([0, 0, 1, 3]),
    st.sampled_from([None, None, 2, 4]),
    st.lists(patterns, max_size=2).map(tuple),
    st.lists(patterns, max_size=1).map(tuple),
    st.frozensets(st.sampled_from(TEXTS[:31]), max_size=2),
)


def python_accepts(string, text):
    return (
        string.min_length <= len(text) <= (string.max_length or len(text))
        and all(re.search(pattern, text) for pattern in string.patterns)
        and not any(re.search(pattern, text) for pattern in string.not_patterns)
        and text not in string.excluded
    )


def check_random_walks(string, walks=2, steps=25):
    """Wherever llguidance lets a model go, the first completion is valid and within reach."""
    matcher, rng = matcher_for(string), random.Random(0)
    characters = [*map(chr, range(1, 0x80)), "é", "語", "😀"]
    for _ in range(walks):
        text = ""
        for _ in range(steps):
            suffix = next(string.completions(text))
            assert allows(matcher, quoted(text + suffix)), (string, text, suffix)
            assert len(quoted(suffix).encode()) - 2 <= string.longest_ending, (string, text)
            assert allows(matcher, quoted(text)) == string.accepts(text), (string, text)
            rng.shuffle(characters)
            live = (c for c in characters if matcher.after(quoted(text + c)[:-1].encode()))
            text += next(live, suffix[:1])


@given(strings)
def test_a_string_allows_only_what_python_accepts_too(string):
    for text in TEXTS:
        if string.accepts(text):
            assert python_accepts(string, text), text
        elif text.isascii() and "\n" not in text and r"\B" not in repr(string):
            assert not python_accepts(string, text), text


@given(strings)
def test_the_matcher_allows_the_same_strings(string):
    if string.is_empty():
        assert not any(map(string.accepts, TEXTS))
        return
    matcher = matcher_for(string)
    for text in TEXTS[:156]:
        assert allows(matcher, quoted(text)) == string.accepts(text), text
    check_random_walks(string, walks=1, steps=6)


@given(strings, st.sampled_from(TEXTS[:31]))
def test_completions_are_valid_distinct_and_shortest_first(string, prefix):
    found = list(islice(string.completions(prefix), 40))
    assert all(string.accepts(prefix + suffix) for suffix in found)
    assert len(set(found)) == len(found)
    assert sorted(found, key=len) == found
    limit = len(found[-1]) if len(found) == 40 else 5
    assert {t for t in TEXTS if len(t) < limit and string.accepts(prefix + t)} <= set(found)
    if found:
        assert next(string.completions(prefix + found[0][:1])) == found[0][1:]


@given(strings)
def test_the_complement_holds_only_strings_that_python_refuses(string):
    others = string.complement()
    for text in TEXTS[:156]:
        if any(other.accepts(text) for other in others):
            assert not python_accepts(string, text), text
        elif text.isascii() and "\n" not in text and r"\B" not in repr(string):
            assert string.accepts(text), text


@pytest.mark.parametrize(
    ("pattern", "valid", "invalid"),
    [
        (r"^go\!$", ["go!"], ["go", "go!\n"]),
        (r"^a|b$", ["ax", "xb"], ["xa", "bx"]),
        (r"^$|^\d+$", ["", "12"], ["a", "١"]),
        (r"^[\w-.]+\/[^]$", ["a-b.c/\n"], ["a,b/c"]),
        (r"^\p{Lu}\P{L}$", ["É1"], ["é1", "Éa"]),
        (r"^\ud83d\ude00\u{41}\cJ\x41{,$", ["😀A\nA{,"], ["A"]),
        (r"^(?!foo)", ["", "fo", "xfoo"], ["foo", "food"]),
        (r"^((?!ab).)*$", ["ba", "aa"], ["cab"]),
        (r"^(?=.*\d)(?=.*[A-Z]).{4,}$", ["ab1C"], ["ab1c", "a1C"]),
        (r"^[a-z-]+(?<!-)$", ["a-b"], ["a-"]),
        (r"(?i)^yes\b", ["YES!", "yes"], ["yesterday"]),
        (r'^[^"]*$', ["a\\b\t"], ['a"b']),
        (r"^(?:[^\s\\]|\s)+$", ['a" b'], ["a\\b"]),
        (r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[@!])[\w@!]{8,64}$", ["Passw0rd!"], ["Passw0rd"]),
        (DECIMAL, ["123.45", "-.5"], ["", "+", "."]),
    ],
)
def test_patterns_of_real_schemas(pattern, valid, invalid):
    string = String(patterns=(pattern,))
    matcher = matcher_for(string)
    for text in valid + invalid:
        verdicts = {string.accepts(text), allows(matcher, quoted(text)), search(pattern, text)}
        assert verdicts == {text in valid}, text
    check_random_walks(string)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(a)\1", "back-reference"),
        (r"(?<=ab)c", "look-behind"),
        (r"a++", "possessive"),
        (r"[[:alpha:]]", "POSIX"),
        (r"\p{Nonsense}", "property"),
        (r"(a", "unfinished"),
        (r"[z-a]", "out of order"),
        (r"a{99999999999}", "limit"),
        (r"((a{1000}b){1000}c){1000}", "limit"),
        ("(" * 500 + ")" * 500, "nested"),
        (r"^(?![ab]*a[ab]{30}$)", "too complex"),
    ],
)
def test_a_pattern_that_cannot_be_enforced_is_refused(pattern, cause):
    with pytest.raises(FormatError, match=cause):
        String(patterns=(pattern,))


def test_search_checks_what_cannot_be_enforced():
    assert search(r"^(?<x>\w+) \k<x>$", "go go")
    assert not search(r"^(\w+) \1$", "go go\n")
    assert not search(r"^(a+)+$", "a" * 200 + "b")
    with pytest.raises(FormatError, match="malformed"):
        search("(a", "")


def test_a_pattern_or_a_length_can_make_a_string_finite():
    assert String(max_length=9).is_finite
    assert String(patterns=("^a{2,9}$", "a")).is_finite
    assert not String(patterns=("^a{2,9}",)).is_finite


def test_nested_counts_keep_only_the_alternatives_that_add_a_match():
    pattern = r"^(.{1,3}-){1,4}$"
    texts = ("".join(text) for size in range(10) for text in product("a-", repeat=size))
    string = String(patterns=(pattern,))
    assert all(string.accepts(text) == bool(re.search(pattern, text)) for text in texts)
    state = String(patterns=(r"^(.{1,63}-){1,127}$",)).start.after("-" * 40).state
    assert len(state.term.items) < 45


def test_large_bounds_are_not_unrolled():
    assert not String(max_length=10**30).is_finite
    assert next(String(50_000).completions("ab")) == "a" * 49_998
    pairs = String(3_001, 10**9, ("^(ab)+$",))
    assert next(pairs.completions("a")) == "b" + "ab" * 1_500
    assert next(String(patterns=("^[ab]*a[ab]{40}$",)).completions("bb")) == "a" * 41


def test_an_intersection_that_llguidance_gives_up_on_is_merged():
    string = String(6, None, (r"^\w+([\.-]?\w+)*@\w+([\.-]?\w+)*(\.\w{2,})+$",))
    check_random_walks(string.intersect(String.of_format("email")))


def test_every_pattern_of_maskbench(corpora):
    found = {}
    for schema in subschemas([row["schema"] for row in maskbench()]):
        if isinstance(pattern := schema.get("pattern"), str):
            found[pattern] = (int(schema.get("minLength", 0)), schema.get("maxLength"))
    assert len(found) > 300
    for pattern, (least, most) in found.items():
        string = String(least, most, (pattern,))
        if not string.is_empty():
            check_random_walks(string, walks=1)
