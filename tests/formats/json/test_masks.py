"""Masks judge tokens in groups, and are shared between schemas. Neither may ever change one.

Each vocabulary lives for the whole module, so that every schema meets the masks of all before it.
"""

import random
import re
import string
from functools import cache

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from constrained import Processor, Vocabulary
from constrained.errors import SchemaError
from constrained.formats.compile import compile_format
from constrained.options import Settings
from tests.engine.support import after, toy
from tests.formats.patterns.strategies import patterns
from tests.formats.schema.support import anything, plain, schemas_of

pytestmark = pytest.mark.filterwarnings("ignore::constrained.SchemaWarning")

USUAL = [
    *('{"', '":', '":"', '": "', '",', '","', '"}', '"]', '"},', '"}}', "},", "],", "}}", "]}"),
    *('":[', '":{"', '":""', '":"",', '":[],', '":-', '["', "[]", "{}", "[{", '[{"', "},{", '""'),
    *(' "', " {", " [", "  ", "\n  ", ",\n", "ab", "abc", "aaaa", 'a"', 'b":', 'ab",', '"a', "12"),
    *("true", "false", "null", " null", "\\n", '\\"', "\\u", "é", "\n{", '>{"', ">[", ">1"),
]
SPANNING = [',"a', '{"b', '"a"', '"ab":', '"a":1', ',"b":"', "1,2", "1]", "[1]", "1}}", '"]]}']
SPANNING += ['a","a"', "1,1]", "1.0", "e-", "} ", '" ', "1 ", "ue,", "00", '61"', "\\/", 'b"]']
LONG_TOKENS = [
    "ab1",
    "aaaaa",
    "b.a",
    "..",
    "a..b",
    "é1",
    'ab"',
    'aaa"',
    "a\\",
    b"b\xc3",
    "a\\u0061",
]
LONG_TOKENS += ["10", "99", "100", "255", "256", "007", ".5", "0.", "5e", "e-", "-1", "E+1", "0,"]
VOCABULARIES = {"usual": USUAL, "spanning": USUAL + SPANNING}

_OBJECT = ["properties", "required", "additionalProperties", "patternProperties", "propertyNames"]
_ARRAY = ["items", "prefixItems", "minItems", "maxItems", "uniqueItems"]


def typed(name, keywords, inner):
    return schemas_of(keywords, inner, 4).map(lambda schema: {**schema, "type": name})


def containers(inner):
    objects = typed("object", _OBJECT, inner)
    counted = typed("object", [*_OBJECT, "minProperties", "maxProperties"], inner)
    return objects | counted | typed("array", _ARRAY, inner)


strings = typed("string", ["pattern", "minLength", "maxLength", "enum"], st.nothing())
_NUMBER = ["minimum", "maximum", "multipleOf", "exclusiveMinimum"]
numbers = typed("integer", _NUMBER, st.nothing()) | typed("number", _NUMBER, st.nothing())
members = strings | numbers | plain
cases = st.tuples(
    containers(members | containers(members)) | anything,
    st.fixed_dictionaries(
        {"key_order": st.sampled_from(["required", "any", "schema"])},
        optional={
            "separators": st.sampled_from([None, None, (",", ":"), (" , ", ": ")]),
            "max_whitespace": st.sampled_from([0, 1, None]),
        },
    ),
)


@cache
def vocabulary_for(name):
    return toy(*(VOCABULARIES | {"long": LONG_TOKENS})[name])


def compiled(schema, vocabulary, layout):
    try:
        return compile_format(schema, vocabulary, Settings(**layout))
    except SchemaError:
        assume(False)


def pick(mask, vocabulary, chance):
    """A token of `mask`, mostly one that spells a known name or moves the document on."""
    allowed = mask.allowed().tolist()
    spell = vocabulary.tokens
    telling = [i for i in allowed if len(spell[i]) > 1 or spell[i] in b'"abc1,:[]{}']
    return chance.choice(telling if telling and chance.random() < 0.95 else allowed)


@pytest.mark.slow
@pytest.mark.parametrize("name", VOCABULARIES)
@given(cases, st.integers(0, 99))
def test_a_mask_holds_the_tokens_that_pass_one_by_one(name, case, seed):
    vocabulary, chance = vocabulary_for(name), random.Random(seed)
    format, tokens = compiled(case[0], vocabulary, case[1]), vocabulary.tokens
    ordinary = set(range(len(tokens))) - vocabulary.special_ids
    for _ in range(2):
        matcher, text = format.matcher(), b""
        for _ in range(25):
            moved = {i: after for i in ordinary if (after := matcher.after(tokens[i]))}
            mask = matcher.mask()
            wrong = [tokens[i] for i in moved.keys() ^ set(mask.allowed().tolist())]
            assert not wrong, (text, wrong)
            if matcher.complete and not format.unenforced:
                format.parse(text.decode())
            if not len(mask):
                assert matcher.complete, text
                break
            room = vocabulary.count(matcher.ending()) + chance.choice([-1, 0, 2, 8, 60])
            for token in (matcher.fitting(room) or mask).allowed().tolist():
                ending = moved[token].ending()
                assert vocabulary.count(ending) <= room, (text, tokens[token], ending)
            token = pick(mask, vocabulary, chance)
            matcher, text = moved[token], text + tokens[token]
            assert matcher.after(matcher.ending()).complete, text


def record(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


@pytest.mark.parametrize(
    ("first", "second", "texts", "last", "more"),
    [
        (record(x={}), record(y={}), ['{"k":{"x":1', '{"k":{"y":1'], b"}}", b"},"),
        ({"pattern": "^x"}, {"pattern": "^y"}, ['{"k":"x', '{"k":"y'], b'"}', b'",'),
    ],
)
def test_places_that_look_alike_keep_what_their_branch_requires(first, second, texts, last, more):
    vocabulary = vocabulary_for("usual")
    kind = {"type": first.get("type", "string")}
    schema = {"anyOf": [record(k=first | kind), record(k=second | kind, z={})]}
    ends, goes_on = (after(vocabulary, schema, text) for text in texts)
    assert (last in ends, more in ends) == (True, False)
    assert (last in goes_on, more in goes_on) == (False, True)


def test_equal_containers_close_into_their_own_surroundings():
    vocabulary, inner = toy("1}}", "1}]", "1},", "1}]}"), record(x={"type": "integer"})
    listed = {"type": "array", "items": inner, "maxItems": 1}
    for schema, text, expected in [
        (record(a=inner), '{"a":{"x":', {b"1}}"}),
        (record(a=inner, b={}), '{"a":{"x":', {b"1},"}),
        (listed, '[{"x":', {b"1}]"}),
        (record(a=listed), '{"a":[{"x":', {b"1}]", b"1}]}"}),
        (record(a=listed | {"uniqueItems": True}), '{"a":[{"x":', {b"1}]", b"1}]}"}),
    ]:
        assert {it for it in after(vocabulary, schema, text) if b"1}" in it} == expected


def test_a_key_that_a_token_can_reach_is_not_taken_for_another_schemas():
    vocabulary = toy('","#', '","#":')
    assert b'","#' not in after(vocabulary, record(a={}, b={}), '{"a":"')
    assert b'","#' in after(vocabulary, record(a={}, **{"#": {}}), '{"a":"')
    assert b'","#":' in after(vocabulary, {"type": "object"}, '{"a":"')
    assert b'","#":' not in after(vocabulary, {"type": "object"}, '{"#":"')


def test_each_of_many_names_is_allowed_where_some_are_the_start_of_others():
    vocabulary = toy("ab", "cz1")
    pairs = re.findall("(.)(.)", string.ascii_lowercase)
    names = [name for first, lone in pairs for name in (first + "z", first + "z1", lone)]
    start = compiled({"enum": names[::-1]}, vocabulary, {}).matcher()
    for matcher in (start, start.after(b'"'), start.after(b'"c')):
        passing = {i for i, data in enumerate(vocabulary.tokens) if data and matcher.after(data)}
        assert set(matcher.mask().allowed().tolist()) == passing - vocabulary.special_ids


def test_one_token_cannot_take_the_last_key_and_ask_for_another():
    vocabulary = vocabulary_for("usual")
    assert b'":"",' in after(vocabulary, {"propertyNames": {"pattern": "^[ab]$"}}, '{"a')
    assert b'":"",' not in after(vocabulary, {"propertyNames": {"pattern": "^a$"}}, '{"a')


@pytest.mark.slow
@pytest.mark.parametrize("name", VOCABULARIES)
@given(cases)
def test_the_masks_before_an_answer_do_not_depend_on_earlier_schemas(name, case):
    used = vocabulary_for(name)
    fresh = Vocabulary(used.tokens, used.eos_ids, used.special_ids)
    schema, layout = case
    compiled(schema, used, layout)

    def masks(vocabulary):
        processor = Processor(vocabulary, schema, profile="think", prompt="<think>", **layout)
        ids = vocabulary.spell(b"</think>\n")
        return [processor.mask(ids[:end]).allowed().tolist() for end in range(len(ids) + 1)]

    assert masks(used) == masks(fresh)


@pytest.mark.parametrize("name", VOCABULARIES)
@given(cases)
def test_the_quick_bound_is_no_less_than_the_shortest_answer(name, case):
    format = compiled(case[0], vocabulary_for(name), case[1])
    assert format.bound() >= format.shortest_tokens > 0


@pytest.mark.parametrize("words", [0, 5, 11, 12])
def test_a_pattern_that_counts_words_is_exact_up_to_its_last(words):
    vocabulary = toy("a b ", "a b c ", 'a "', " a")
    schema = {"type": "string", "pattern": r"^(\S+\s+){0,12}$"}
    matcher = compiled(schema, vocabulary, {}).matcher().after(b'"' + b"a " * words)
    passing = {i for i, data in enumerate(vocabulary.tokens) if data and matcher.after(data)}
    assert set(matcher.mask().allowed().tolist()) == passing - vocabulary.special_ids
    assert bool(matcher.after(b"a b ")) == (words <= 10)


def check_masks_along_a_walk(schema, start, seed):
    vocabulary, chance = vocabulary_for("long"), random.Random(seed)
    matcher, tokens = compiled(schema, vocabulary, {}).matcher().after(start), vocabulary.tokens
    ordinary = set(range(len(tokens))) - vocabulary.special_ids
    for _ in range(6):
        moved = {i: after for i in ordinary if (after := matcher.after(tokens[i]))}
        assert set(matcher.mask().allowed().tolist()) == moved.keys()
        going = [i for i in sorted(moved) if tokens[i][:1] in b"ab.-e0123456789\xc3"]
        if not going:
            break
        matcher = moved[chance.choice(going)]


@given(patterns, st.sampled_from([0, 2, 4]), st.sampled_from([4, 6, 9, 10**6]), st.integers(0, 99))
def test_tokens_of_every_length_meet_a_pattern_and_its_limits(pattern, least, most, seed):
    schema = {"type": "string", "pattern": pattern, "minLength": least, "maxLength": most}
    check_masks_along_a_walk(schema, b'"', seed)


def test_a_pattern_is_not_followed_past_the_maximum_length():
    schema = {"type": "string", "pattern": f"^(xxx{'a?b?' * 500}|y)$", "maxLength": 2}
    vocabulary = toy("xxxab")
    mask = compiled(schema, vocabulary, {}).matcher().after(b'"').mask()
    assert vocabulary.decode(mask.allowed().tolist()) == b"y"


ends = st.sampled_from([-255, -1.05, 0, 0.007, 0.5, 1, 99, 100, 255, 256.5, 10255])


@given(st.sampled_from(["integer", "number"]), ends, ends, st.integers(0, 99))
def test_digits_that_are_grouped_act_alike_in_a_range(kind, one, other, seed):
    schema = {"type": kind, "minimum": min(one, other), "maximum": max(one, other)}
    check_masks_along_a_walk(schema, b"", seed)


def test_many_long_keys_leave_room_by_their_tokens_and_not_their_bytes():
    word = "measurement"
    vocabulary = toy(word, '":')
    schema = record(**{f"{word * 3}{at}": {"type": "null"} for at in range(40)})
    matcher = compiled(schema, vocabulary, {}).matcher().after(b"{")
    ending = matcher.ending()
    assert len(vocabulary.spell(ending)) < matcher.ending_bound(0) < len(ending) / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", VOCABULARIES)
@given(cases, st.integers(0, 99))
def test_the_tightest_bound_covers_the_ending_after_any_token(name, case, seed):
    vocabulary, chance = vocabulary_for(name), random.Random(seed)
    matcher = compiled(case[0], vocabulary, case[1]).matcher()
    for _ in range(25):
        if not len(matcher.mask()):
            break
        bound = matcher.ending_bound(0)
        matcher = matcher.after(vocabulary.tokens[pick(matcher.mask(), vocabulary, chance)])
        assert len(vocabulary.spell(matcher.ending())) <= bound


def unique(items):
    return {"type": "array", "uniqueItems": True, "items": items}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("items", "is_flat"),
    [
        (record(id={"type": "integer"}, name={"type": "string"}), True),
        (record(tags={"type": "array", "items": {"type": "string"}}), True),
        ({"type": "object", "properties": {"on": {"type": "boolean"}}}, True),
        ({"type": "array", "items": {"type": "null"}}, False),
    ],
)
def test_the_quick_bound_holds_once_the_short_items_are_taken(items, is_flat):
    matcher = compiled(unique(items), vocabulary_for("usual"), {}).matcher()
    opener = b"{" if items["type"] == "object" else b"["
    for count in range(40):
        matcher = matcher.after(b"," if count else b"[")
        ending = opener + matcher.after(opener).ending()
        assert not matcher.has_room(len(ending) - 2)
        matcher = matcher.after(ending[:-1])
    assert matcher.has_room(1500) or not is_flat


@pytest.mark.parametrize("limits", [{}, {"maximum": 1.25}, {"maximum": 1.3, "multipleOf": 0.05}])
@pytest.mark.parametrize("text", [b"1.", b"1.2", b"1.25"])
def test_decimals_that_are_taken_leave_no_dead_end(limits, text):
    vocabulary = toy("25", "250", "50", "5]", "5,")
    matcher = compiled(unique({"type": "number"} | limits), vocabulary, {}).matcher()
    if matcher := matcher.after(b"[1.25," + text):
        passing = {i for i, data in enumerate(vocabulary.tokens) if data and matcher.after(data)}
        assert set(matcher.mask().allowed().tolist()) == passing - vocabulary.special_ids
    else:
        assert limits
