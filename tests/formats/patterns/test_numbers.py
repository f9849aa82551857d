import json
import random
from decimal import Decimal
from fractions import Fraction
from itertools import islice

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data import maskbench
from constrained.errors import FormatError
from constrained.formats.schema.numbers import Number

from .engine import allows, matcher_for, subschemas

bounds = st.one_of(
    st.none(),
    st.integers(-120, 120),
    st.integers(-3000, 3000).map(lambda n: n / 1000),
    st.sampled_from([0, 0.205, 1e-9, 3.141592653589793, 0.1 + 0.2, 99999999999.99, -1e15]),
)
steps = st.sampled_from([None, None, None, 1, 3, 0.5, 0.01, 0.07, 2.125, 100])
numbers = st.builds(Number, st.booleans(), bounds, bounds, st.booleans(), st.booleans(), steps)
SAMPLES = [Fraction(n, 8) for n in range(-40, 40)] + list(range(-125, 125, 7))


def check_walks(number, walks=8):
    """Wherever the matcher lets a random or a stubborn model go, a valid ending is known."""
    matcher, rng = matcher_for(number), random.Random(0)
    for walk in range(walks):
        literal, order = "", list(["-0.123456789e", "9876543210.-e", "e.0123456789-"][walk % 3])
        for _ in range(rng.choice([6, 45])):
            suffixes = list(islice(number.completions(literal), 3))
            assert suffixes, (number, literal)
            assert len(suffixes[0]) <= number.longest_ending, (number, literal)
            assert all(allows(matcher, literal + suffix) for suffix in suffixes), (number, literal)
            assert allows(matcher, literal) == number.accepts(literal), (number, literal)
            if number.accepts(literal):
                assert number.contains(Fraction(literal)), (number, literal)
                assert number.multiple_of or number.contains(json.loads(literal)), (number, literal)
            if walk >= 3:
                rng.shuffle(order)
            step = next((c for c in order if matcher.after((literal + c).encode())), None)
            if step is None:
                break
            literal += step


@pytest.mark.slow
@given(numbers)
def test_the_matcher_allows_the_same_literals(number):
    if number.is_empty():
        assert not any(map(number.contains, SAMPLES))
    else:
        check_walks(number)


@given(numbers, st.integers(-3500, 3500), st.integers(0, 3))
def test_each_member_is_allowed_as_python_prints_it(number, digits, places):
    value = Decimal(digits).scaleb(-places).normalize()
    assert number.accepts(f"{value:f}") == number.contains(Fraction(value))


@given(numbers, numbers)
def test_set_operations(a, b):
    both = a.intersect(b)
    try:
        rest = a.minus(b)
    except FormatError:
        assert b.integer or b.multiple_of
        return
    for value in SAMPLES:
        assert both.contains(value) == (a.contains(value) and b.contains(value))
        inside = a.contains(value) and not b.contains(value)
        assert sum(part.contains(value) for part in rest) == inside


@pytest.mark.parametrize(
    ("number", "valid", "invalid"),
    [
        (Number(False, 0, 0.5, True), ["0.5", "0.10", "0.0001"], ["0", "0.0", "0.51"]),
        (Number(False, 0, 0.25), ["0", "0.2", "0.25"], ["0.26"]),
        (Number(False, -1, 1), ["-0.50", "1.0", "-1"], ["1.01"]),
        (Number(False, 0, 1, True, True), ["0.999"], ["0." + "9" * 40, "0." + "0" * 400 + "1"]),
        (Number(True, -(2**63), 2**63 - 1), [str(2**63 - 1), "-1"], [str(2**63)]),
        (Number(True, 0, 2**64 - 1), [str(2**63 - 1)], [str(2**64)]),
        (Number(True, 2**53 + 1, 2**60 + 1), [str(2**55)], [str(2**53), str(2**60 + 2)]),
        (Number(False, -1.79769e308, 1.79769e308), ["-12.5", "1" + "0" * 18], ["1e999"]),
        (Number(False, 10**18), ["2" + "0" * 18], ["9" * 18]),
        (Number(False, 0.1, 0.3, multiple_of=0.1), ["0.3"], ["0.25"]),
        (Number(False, 0.3, 0.3, multiple_of=0.1), ["0.3"], ["0.2"]),
        (Number(False, 0.07, 0.075, multiple_of=0.01), ["0.07"], ["0.08"]),
        (Number(multiple_of=0.25), ["1.5", "1.75", "1.0", "2"], ["1.1"]),
        (Number(multiple_of=0.07), ["0.21", "-7"], ["0.2"]),
        (Number(True, 1, multiple_of=86_400), ["172800"], ["0", "86401"]),
        (Number(True, 1, 10**8, multiple_of=10**6), ["25000000"], ["0", "2500000"]),
        (Number(), ["-0", "1.5E+3"], ["1e", "01", "1."]),
    ],
)
def test_awkward_ranges(number, valid, invalid):
    matcher = matcher_for(number)
    for literal in valid + invalid:
        assert allows(matcher, literal) == number.accepts(literal) == (literal in valid), literal
    check_walks(number)


def test_completions_prefer_multiples_that_survive_float_division():
    cents = Number(minimum=0.07, maximum=0.09, multiple_of=0.01)
    assert list(cents.completions("0.0")) == ["8", "9", "7"]
    validator = jsonschema.Draft202012Validator({"multipleOf": 0.01})
    assert [validator.is_valid(value) for value in (0.08, 0.09, 0.07)] == [True, True, False]


def test_completions_list_each_value_once():
    assert list(Number(True, -2, 11).completions("")) == [*map(str, range(12)), "-1", "-2"]
    assert list(Number(False, 1, 2, multiple_of=0.5).completions("")) == ["1", "2", "1.5"]
    assert list(Number(False, 0, 5).completions("5")) == [""]
    assert list(Number(True, 0, 5).completions("7")) == []


@pytest.mark.parametrize(
    "number",
    [
        Number(minimum=1e30),
        Number(False, 0.1 + 0.2, 0.1 + 0.2),
        Number(multiple_of=0.123456789),
        Number(True, 1, 2**40, multiple_of=2**20),
        Number(False, 1e-300, 2e-300),
    ],
)
def test_extreme_ranges_are_enforced_too(number):
    check_walks(number)


@given(numbers, st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_is_allowed_a_character_at_a_time_if_it_is_a_member(number, value):
    if not (number.integer or number.is_empty()):
        for literal in (repr(value), repr(value).replace("e-0", "E-")):
            assert allows(matcher_for(number), literal) == number.contains(value), literal


def test_only_the_usual_mantissa_may_count_on_an_exponent():
    matcher = matcher_for(Number(False, 0, 100))
    assert all(allows(matcher, literal) for literal in ("3e-05", "9.5E1", "15e-1", "1e+2"))
    assert not any(map(matcher.after, (b"150", b"2e2", b"-1")))


def test_every_range_of_maskbench(corpora):
    found = set()
    for schema in subschemas([row["schema"] for row in maskbench()]):
        given = {key: value for key, value in schema.items() if type(value) in (int, float)}
        low, high = given.get("exclusiveMinimum"), given.get("exclusiveMaximum")
        limits = given.get("minimum", low), given.get("maximum", high)
        exclusive = low is not None, high is not None
        integer = schema.get("type") == "integer"
        found.add(Number(integer, *limits, *exclusive, given.get("multipleOf")))
    assert len(found) > 100
    for number in found:
        if not number.is_empty():
            check_walks(number, walks=4)
