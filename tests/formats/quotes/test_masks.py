"""A quote's mask allows exactly the legal spans of the source, in any vocabulary."""

import json
import random
from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from constrained import SchemaError
from constrained.formats.compile import compile_format
from constrained.formats.json import quotes
from constrained.formats.quotes.source import Source
from constrained.options import Settings
from tests.engine.support import record, toy
from tests.formats.json.test_masks import SPANNING, USUAL
from tests.formats.quotes.support import PIECES, QUOTE, legal_spans, texts

AWKWARD = [" a", " ab", "a b", "Ad", "da", ".\\", '."', '.",', '\\",', "\\\\", "\\u00", "e9"]
AWKWARD += [b" \xe6", b"\xe6\x9d", b"\xb1\xe4", b"\xf0\x9f", b"\x98\x80", b'\xa9"', "東", '":"A']

lengths = st.fixed_dictionaries(
    {}, optional={"minLength": st.integers(0, 5), "maxLength": st.integers(1, 8)}
)


@cache
def awkward():
    return toy(*USUAL, *SPANNING, *AWKWARD, "ab")


def compiled(schema, vocabulary, source, whole_words=True):
    return compile_format(schema, vocabulary, Settings(source=source, whole_words=whole_words))


def spans_of(text, limits, whole_words):
    least, most = limits.get("minLength", 1), limits.get("maxLength", 10**9)
    return legal_spans(text, whole_words=whole_words, least=least, most=most)


@given(texts)
def test_suffixes_are_sorted(text):
    text *= 7  # Repeats take the sort through several rounds.
    starts = Source(text, whole_words=False).sorted_starts.tolist()
    assert starts == sorted(range(len(text)), key=lambda start: text[start:])


@given(texts, lengths, st.booleans())
def test_the_matcher_accepts_the_legal_spans_and_no_others(text, limits, whole_words):
    legal = spans_of(text, limits, whole_words)
    if not legal:
        with pytest.raises(SchemaError, match="unsatisfiable"):
            compiled(QUOTE | limits, awkward(), text, whole_words)
        return
    format = compiled(QUOTE | limits, awkward(), text, whole_words)
    for span in {"", "zz", *legal_spans(text, whole_words=False)}:
        for answer in (json.dumps(span), json.dumps(span, ensure_ascii=False)):
            end = format.matcher().after(answer.encode())
            assert bool(end and end.complete) == (span in legal), answer
        if span in legal:
            assert format.parse(answer) == span
        else:
            with pytest.raises(ValueError, match="breaks the schema"):
                format.parse(answer)


def schemas_with(quote):
    array = {"type": "array", "items": quote, "minItems": 2}
    return [
        quote,
        record(a=quote, b={"anyOf": [quote, {"type": "null"}, {"const": "ab!"}]}),
        array,
        array | {"uniqueItems": True},
        array | {"items": {"anyOf": [quote, {"type": "string", "pattern": "^a+$"}]}},
        {"anyOf": [record(a=quote), record(a=QUOTE | {"minLength": 2}, b={"type": "null"})]},
    ]


@pytest.mark.slow
@pytest.mark.parametrize("few", [(0, 1), (3, 1), (160, 16)], ids=["trie", "skips", "few"])
@settings(max_examples=25)
@given(texts, lengths, st.booleans(), st.integers(0, 5), st.integers(0, 99))
def test_a_mask_holds_the_tokens_that_pass_one_by_one(few, text, limits, whole_words, kind, seed):
    vocabulary, chance = awkward(), random.Random(seed)
    tokens, ordinary = vocabulary.tokens, set(range(len(vocabulary))) - vocabulary.special_ids
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quotes, "_FEW", few[0])
        patch.setattr(quotes, "_SKIP_COST", few[1])
        patch.setattr(quotes, "_WINDOW", 2)
        try:
            format = compiled(schemas_with(QUOTE | limits)[kind], vocabulary, text, whole_words)
        except SchemaError:
            assume(False)
        matcher, written = format.matcher(), b""
        for _ in range(16):
            moved = {i: after for i in ordinary if (after := matcher.after(tokens[i]))}
            mask = matcher.mask()
            wrong = [tokens[i] for i in moved.keys() ^ set(mask.allowed().tolist())]
            assert not wrong, (written, wrong)
            if not moved:
                break
            room = vocabulary.count(matcher.ending()) + chance.choice([-1, 0, 2, 8, 60])
            fitting = set((matcher.fitting(room) or mask).allowed().tolist())
            for token in fitting:
                assert vocabulary.count(moved[token].ending()) <= room, (written, tokens[token])
            token = chance.choice([i for i in moved if tokens[i].strip()] or list(moved))
            matcher, written = moved[token], written + tokens[token]
            format.parse((written + matcher.ending()).decode())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "llama2"])
def test_no_legal_span_is_masked_in_a_real_vocabulary(name):
    pytest.importorskip("llama_cpp")
    from benchmarks import data

    vocabulary, chance = data.vocabulary(name), random.Random(0)
    words = [*PIECES, *(f" {word}" for word in __doc__.split())]
    for _ in range(6):
        text = "".join(chance.choices(words, k=60))
        legal = legal_spans(text)
        start = compiled(record(q=QUOTE), vocabulary, text).matcher()
        for span in chance.sample(sorted(legal), 12):
            answer = json.dumps({"q": span}, ensure_ascii=chance.random() < 0.3).encode()
            matcher, rest = start, answer
            while rest:
                # Every way to tokenize the rest must be open, not only the tokenizer's own.
                ways = set(vocabulary.prefixes_of(rest)) - vocabulary.special_ids
                assert all(token in matcher.mask() for token in ways), (answer, rest)
                piece = vocabulary.tokens[chance.choice(sorted(ways))]
                matcher, rest = matcher.after(piece), rest[len(piece) :]
            assert matcher.complete
        for _ in range(12):
            matcher, answer = start.after(b'{"q":"'), b'{"q":"'
            for _ in range(chance.randrange(8)):
                if not matcher.complete:
                    piece = vocabulary.tokens[chance.choice(matcher.mask().allowed().tolist())]
                    matcher, answer = matcher.after(piece), answer + piece
            assert json.loads(answer + matcher.ending())["q"] in legal
