"""Each limit that the docs state: just below it works, and above it is refused by name."""

import warnings

import pytest

from constrained import Choice, FormatError, Grammar, Processor, Regex
from tests.formats.schema.walks import BYTES


def nested(levels):
    schema = {"type": "null"}
    for _ in range(levels):
        schema = {"type": "array", "items": schema}
    return schema


def linked(count, link):
    steps = {f"n{at}": link({"$ref": f"#/$defs/n{at + 1}"}) for at in range(count)}
    return {"$defs": {**steps, f"n{count}": {"type": "null"}}, "$ref": "#/$defs/n0"}


def holding(member):
    return {"type": "object", "properties": {"a": member}, "required": ["a"]}


def wide(count):
    def group(first):
        sizes = range(first, min(first + 1000, count))
        members = {f"p{size}": {"type": "string", "maxLength": size} for size in sizes}
        return {"type": "object", "properties": members}

    return {"type": "object", "properties": {f"g{at}": group(at) for at in range(0, count, 1000)}}


def rules(count, body):
    lines = [f"r{at} ::= {body(at)}" for at in range(count)]
    return "\n".join([*lines, f'r{count} ::= "z"'])


def flat_grammar(count):
    names = " | ".join(f"r{at}" for at in range(count))
    return Grammar(f"root ::= {names}\n" + rules(count, lambda at: f'"k{at}" ("a" | "b")'))


def unique(count, items):
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": count}


LIMITS = {
    "characters": (lambda n: {"description": "a" * n}, 3_999_000, 4_000_001, "4,000,000"),
    "nesting": (nested, 98, 101, "100"),
    "references": (lambda n: linked(n, lambda ref: ref), 48, 52, "50"),
    "depth": (lambda n: linked(n, holding), 247, 252, "250"),
    "subschemas": (wide, 29_000, 30_500, "30,000"),
    "properties": (
        lambda n: {"properties": {f"p{at}": {} for at in range(n)}},
        2000,
        2001,
        "2,000",
    ),
    "minLength": (lambda n: {"type": "string", "minLength": n}, 100_000, 100_001, "100,000"),
    "minItems": (lambda n: {"type": "array", "minItems": n}, 100_000, 100_001, "100,000"),
    "unique items": (lambda n: unique(n, {"type": "integer"}), 500, 501, "500"),
    "pattern": (lambda n: Regex("a" * n), 99_000, 100_001, "100,000"),
    "groups": (lambda n: Regex("(a" * n + ")?" * n), 39, 41, "40"),
    "count": (lambda n: Regex(f"a{{0,{n}}}"), 1_000_000, 1_000_001, "1,000,000"),
    "shortest match": (lambda n: Regex(f"a{{{n}}}"), 100_000, 100_001, "100,000"),
    "options": (lambda n: Choice(map(str, range(n))), 50_000, 50_001, "50,000"),
    "grammar": (lambda n: Grammar('root ::= "a"\n#' + "a" * n), 999_000, 1_000_001, "1,000,000"),
    "levels": (
        lambda n: Grammar("root ::= r0\n" + rules(n, lambda at: f'"a" r{at + 1}')),
        1400,
        1600,
        "3,000",
    ),
}


def first_mask(format):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return Processor(BYTES, format, max_tokens=500_000).mask([0])


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
def test_just_below_a_limit_works(name):
    make, below, _, _ = LIMITS[name]
    assert len(first_mask(make(below)))


@pytest.mark.parametrize("name", LIMITS)
def test_above_a_limit_is_refused(name):
    make, _, above, limit = LIMITS[name]
    with pytest.raises(FormatError, match=limit):
        first_mask(make(above))


def test_a_flat_grammar_of_many_rules_works():
    assert ord("k") in first_mask(flat_grammar(1500))


@pytest.mark.parametrize(
    ("name", "text", "remedy"),
    [
        ("a.yaml", "type: object", "save it as JSON"),
        ("a.json", '{"$ref": "b.json#/$defs/c"}', r"\$defs`"),
    ],
)
def test_a_file_that_cannot_be_read_says_what_to_do(tmp_path, name, text, remedy):
    (tmp_path / name).write_text(text)
    with pytest.raises(FormatError, match=remedy):
        first_mask(tmp_path / name)


@pytest.mark.parametrize(
    ("format", "cause"),
    [
        (Grammar('start: WORD "x"\nWORD: /[a-z]+/'), "swallows the start of the next"),
        ({"type": "number", "not": {"multipleOf": 0.3}}, "excludes the multiples"),
    ],
)
def test_a_refusal_names_the_real_cause(format, cause):
    with pytest.raises(FormatError, match=cause):
        Processor(BYTES, format, strict=True)
