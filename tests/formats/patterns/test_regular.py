import enum
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.errors import FormatError
from constrained.formats.regular import compile_regular
from constrained.formats.text.indexing import IndexEngine
from constrained.formats.text.matching import GuidanceEngine
from constrained.formats.types import Choice, Regex

from .driving import MIXED, generate, matches, vocabulary_of
from .strategies import TEXTS, patterns


def spellings(mask, vocabulary):
    return {vocabulary.tokens[token] for token in mask.allowed()}


@given(patterns, st.sampled_from(["", "(?s)", "(?m)", "(?a)", "(?i)"]), st.integers(0, 3))
def test_a_regex_means_fullmatch(pattern, flags, spare):
    pattern = flags + pattern
    expected = {text for text in TEXTS if re.fullmatch(pattern, text)}
    try:
        compiled = compile_regular(Regex(pattern), MIXED)
    except FormatError:
        assert not expected
        return
    assert {text for text in TEXTS if matches(compiled, text)} == expected
    cap = len(MIXED.spell(compiled.matcher().ending())) + spare
    assert re.fullmatch(pattern, generate(compiled, MIXED, cap))


@pytest.mark.parametrize(
    ("pattern", "valid", "invalid"),
    [
        (r"^go\!$", ["go!"], ["go!\n"]),
        (r"a|ab|", ["a", "ab", ""], ["b"]),
        (r"[]a-]{,2}x{}", ["]-x{}"], ["x"]),
        (r"\d\w\s", ["١é\x1c"], ["aa "]),
        (r"(?i)straße k", ["STRAẞE \u212a"], ["strasse k"]),
        (r"(?i:a)b(?#note)+", ["Abb"], ["aB"]),
        ("(?x) a \\  [ ]  # note\n b +", ["a  bb"], ["ab"]),
        (r"(?P<n>\101\0\N{EM DASH}\U0001F600)", ["A\0—😀"], ["A"]),
        (r'[^"]*', ["a\\\0"], ['a"']),
    ],
)
def test_python_syntax(pattern, valid, invalid):
    compiled = compile_regular(Regex(pattern), MIXED)
    for text in valid + invalid:
        assert matches(compiled, text) == bool(re.fullmatch(pattern, text)) == (text in valid)
    assert re.fullmatch(pattern, generate(compiled, MIXED, 24))


@pytest.mark.parametrize(
    ("pattern", "engine"),
    [
        (r"\d{4}-\d\d-\d\d", IndexEngine),
        (r"a[ab]{25}", IndexEngine),
        (
            "[a-z]*(" + "|".join(f"{c}[a-z]*" for c in "abcdefghijklmnopqrstuvwxyz") + ")",
            IndexEngine,
        ),
        (r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?!.*  ).{8,20}", GuidanceEngine),
        (r"[^\n]{1,600}x", GuidanceEngine),
        (r"[ab]*a[ab]{25}", GuidanceEngine),
        (r"(\w{1,40} ){3}é", GuidanceEngine),
    ],
)
@pytest.mark.parametrize("favourites", [(), (b"b", b"\xf0", b"\xe0")])
def test_either_engine_ends_in_time(pattern, engine, favourites):
    compiled = compile_regular(Regex(pattern), MIXED)
    assert isinstance(compiled.engine, engine)
    assert re.fullmatch(pattern, generate(compiled, MIXED, 30, favourites=favourites))


@pytest.mark.parametrize("pattern", ["(ab|é)+", "(ab|é){1,900}"])
def test_a_rewound_matcher_agrees_with_a_fresh_one(pattern):
    path, rng, pieces = [compile_regular(Regex(pattern), MIXED).matcher()], random.Random(0), []
    for _ in range(40):
        piece = rng.choice([b"a", b"b", b"\xc3", b"\xa9", b"ababa", b"b\xc3\xa9", b""])
        if pieces and rng.random() < 0.2:
            count = rng.randint(1, len(pieces))
            del pieces[-count:], path[-count:]
        elif after := path[-1].after(piece):
            pieces.append(piece)
            path.append(after)
        matcher = path[-1]
        fresh = compile_regular(Regex(pattern), MIXED).matcher().after(b"".join(pieces))
        assert spellings(matcher.mask(), MIXED) == spellings(fresh.mask(), MIXED)
        assert (matcher.ending(), matcher.forced()) == (fresh.ending(), fresh.forced())


def test_options_are_text_and_may_begin_each_other():
    options = ["a", "ab", "a.b", "(", "", " 語\n"]
    compiled = compile_regular(Choice(options), MIXED)
    assert [text for text in [*options, "axb", "b"] if matches(compiled, text)] == options
    assert {generate(compiled, MIXED, 8, seed) for seed in range(30)} == set(options) - {"", "a"}


def test_a_long_literal():
    text = "Thank you for your order. " * 200
    compiled = compile_regular(Regex(re.escape(text) + "!?"), MIXED)
    assert compiled.parse(text) == text
    assert compiled.matcher().ending() == text.encode()


def test_many_options():
    options = [f"item {n * 7919}" for n in range(20_000)]
    assert generate(compile_regular(Choice(options), MIXED), MIXED, 12) in options


def test_near_the_cap_every_option_that_fits_is_left():
    matcher = compile_regular(Choice(["yes", "no", "x y", "maybe"]), MIXED).matcher()
    assert matcher.fitting(4) is None
    assert spellings(matcher.fitting(2), MIXED) == {b"yes", b"no", b"y", b"n", b"x"}
    assert spellings(matcher.fitting(0), MIXED) == {b"yes", b"no"}


def test_a_vocabulary_that_lacks_bytes_is_never_led_astray():
    toy = vocabulary_of([b"c", b"cat", b"d", b"og", b"x7", b"7", b"z"])
    matcher = compile_regular(Choice(["cat", "dog", "cow"]), toy).matcher()
    assert spellings(matcher.mask(), toy) == {b"cat", b"d"}
    matcher = compile_regular(Regex(r"[a-z]{2}\d"), toy).matcher()
    assert spellings(matcher.mask(), toy) == {b"c", b"d", b"og", b"z"}
    assert len(toy.spell(matcher.ending())) == 2
    with pytest.raises(FormatError, match="vocabulary"):
        compile_regular(Regex("[A-Z]"), toy)


def test_forced_text_stops_at_a_choice_or_an_ending():
    matcher = compile_regular(Regex("id=(é|è)(!!)?"), MIXED).matcher()
    assert matcher.forced() == b"id=\xc3"
    assert matcher.after("id=é".encode()).forced() == b""


@pytest.mark.parametrize(
    ("pattern", "escape"),
    [(r"(ab)+\.", b"."), ("[ab]*", b""), ("(ab){50}", None), (".{,99}", None)],
)
def test_only_a_free_repetition_is_escaped(pattern, escape):
    matcher = compile_regular(Regex(pattern), MIXED).matcher()
    assert matcher.after(b"ab" * 8).escape(b"ab" * 12) == escape


def test_parse_says_where_a_text_fails():
    compiled = compile_regular(Regex("é+!"), MIXED)
    assert compiled.parse("éé!") == "éé!"
    with pytest.raises(ValueError, match="'è' at position 1"):
        compiled.parse("éè")
    with pytest.raises(ValueError, match="ends before"):
        compiled.parse("é")


def test_formats_are_values():
    class Colour(str, enum.Enum):
        RED = "red"

    assert {Choice(Colour), Choice(["red", "red"])} == {Choice(("red",))}
    assert Regex(re.compile("a", re.IGNORECASE)) == Regex("(?i)a")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Regex("(a"), "malformed"),
        (lambda: Regex(b"a"), "must be a string"),
        (lambda: Regex(r"(a)\1"), "back-reference"),
        (lambda: Regex(r"(a)?(?(1)b|c)"), "conditional"),
        (lambda: Regex(r"a^b"), "no text matches"),
        (lambda: Regex(r"a{90000}b{90000}"), "shortest match"),
        (lambda: Regex("a?b?" * 500), "too ambiguous"),
        (lambda: Regex("(?=.*a.{20}$).*"), "too complex"),
        (lambda: Choice("yes"), "list of strings"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice([1]), "must be a string"),
        (lambda: Choice(["\ud800"]), "surrogate"),
    ],
)
def test_a_bad_format_is_refused(make, cause):
    with pytest.raises(FormatError, match=cause):
        compile_regular(make(), MIXED)
