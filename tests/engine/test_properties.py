import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import data
from benchmarks.stubborn import KINDS, Stubborn
from constrained import BudgetError, Processor, Vocabulary, split
from constrained.formats.compile import compile_format
from constrained.formats.guidance import GuidanceGrammar
from constrained.options import Settings

from .support import BYTES, EOS, record, toy

WIRES = {
    "think": ("<think>", "{}</think>\n\n{}"),
    "glimmer": (
        "<|start|>assistant",
        " to=self<|message|>{}<|eom|><|start|>assistant to=user<|message|>{}",
    ),
    "harmony": (
        "<|start|>assistant",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    ),
    "gemma4": ("model\n", "<|channel>thought\n{}\n<channel|>{}"),
}
thoughts = st.lists(
    st.sampled_from(["a", " ", "é", "😀", "<", "</thin", " to=", "{", "\n"]), max_size=8
)
answers = st.dictionaries(
    st.sampled_from(["k", "é"]), st.sampled_from([1, "</think>", "😀", [None]])
)
SCHEMAS = [
    {"type": "object"},
    record(text={"type": "string", "minLength": 3}, when={"type": "string", "format": "date"}),
    record(n={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
    {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"enum": [1, 2, "a", None]}},
    {"type": "array", "minItems": 3, "uniqueItems": True, "items": record(b={"type": "integer"})},
    {
        "type": "array",
        "minItems": 2,
        "uniqueItems": True,
        "items": {"type": "string", "maxLength": 1},
    },
    {"type": "object", "minProperties": 2, "maxProperties": 3, "properties": {"a": {"const": 1}}},
    {
        "type": "object",
        "patternProperties": {"^[ab]$": {"type": "null"}},
        "additionalProperties": False,
    },
    {"anyOf": [record(k={"const": 1}, a={"$ref": "#"}), record(k={"const": 2}), {"type": "null"}]},
]


@pytest.fixture(scope="module", params=["llama3", "llama2"])
def real(request):
    """A byte-level and a SentencePiece vocabulary."""
    pytest.importorskip("llama_cpp")
    return request.param


def check_agreement(vocabulary, ids, profile, thought, answer):
    prompt = WIRES[profile][0]
    processor = Processor(vocabulary, "json", profile=profile, prompt=prompt)
    events, written = [], 0
    start = len(vocabulary.decode(ids)) - len(answer.encode())
    for count, token in enumerate(ids):
        assert token in processor.mask(ids[:count])
        processor.observe(ids[: count + 1])
        events += processor.drain()
        written += len(vocabulary.tokens[token])
        content = "".join(event.text for event in events if event.kind == "content")
        assert content == answer.encode()[: max(written - start, 0)].decode(errors="ignore")
    events += processor.drain(final=True)
    reply = processor.reply([*ids, min(vocabulary.eos_ids)])
    assert (reply.reasoning, reply.content, reply.valid) == (thought.strip(), answer, True)
    assert "".join(event.text for event in events if event.kind == "reasoning") == reply.reasoning
    captured = split(reply.raw, profile)
    assert (captured.reasoning, captured.content) == (reply.reasoning, answer)


@pytest.mark.slow
@settings(max_examples=150)
@given(st.sampled_from(list(WIRES)), thoughts, answers, st.data())
def test_every_split_gives_the_same_answer(profile, thought, value, draws):
    thought, answer = "".join(thought), json.dumps(value, ensure_ascii=False)
    wire = WIRES[profile][1].format(thought, answer).encode()
    cuts = sorted({0, len(wire), *draws.draw(st.sets(st.integers(0, len(wire))))})
    pieces = [wire[start:end] for start, end in pairwise(cuts)]
    vocabulary = toy(*dict.fromkeys(pieces), control=["<eos>", "<eot>"])
    check_agreement(
        vocabulary, list(map(vocabulary.tokens.index, pieces)), profile, thought, answer
    )


@pytest.mark.slow
@given(st.sampled_from(list(WIRES)), thoughts, answers, st.randoms(use_true_random=False))
def test_every_split_into_real_tokens_gives_the_same_answer(real, profile, thought, value, rng):
    vocabulary = data.vocabulary(real)
    thought, answer = "".join(thought), json.dumps(value, ensure_ascii=False)
    rest, ids = WIRES[profile][1].format(thought, answer).encode(), []
    while rest:
        ids.append(rng.choice(sorted(set(vocabulary.prefixes_of(rest)) - vocabulary.special_ids)))
        rest = rest[len(vocabulary.tokens[ids[-1]]) :]
    check_agreement(vocabulary, ids, profile, thought, answer)


@settings(max_examples=25)
@given(st.sampled_from(SCHEMAS), st.sampled_from([None, 48]), st.integers(0, 999))
def test_a_rewound_processor_gives_the_mask_of_a_fresh_one(real, schema, cap, seed):
    vocabulary, rng = data.vocabulary(real), np.random.default_rng(seed)
    options = {"profile": "think", "prompt": "<think>", "max_tokens": cap, "think_budget": 3}
    used, ids = Processor(vocabulary, schema, **options), []
    for _ in range(50):
        if rng.random() < 0.12:
            ids = ids[: max(len(ids) - rng.integers(8), 0)]
            fresh = Processor(vocabulary, schema, **options)
            fresh.observe([])
            assert np.array_equal(used.mask(ids).flags(), fresh.mask(ids).flags())
        choices = used.mask(ids).allowed()
        closers = [token for token in choices[:600].tolist() if b'"' in vocabulary.tokens[token]]
        token = int(rng.choice(closers if closers and rng.random() < 0.5 else choices))
        ids = ids[:-3] if token in vocabulary.eos_ids else [*ids, token]


def generate(vocabulary, schema, model, seed, **options):
    processor, rng, ids = Processor(vocabulary, schema, **options), np.random.default_rng(seed), []
    while not vocabulary.eos_ids.intersection(ids[-1:]):
        ids.append(int(processor(ids, model.scores(rng, len(ids))).argmax()))
    return processor.reply(ids)


def no_repeated_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_stubborn_models_end_validly_within_the_cap(real, kind):
    vocabulary = data.vocabulary(real)
    model = Stubborn(vocabulary, kind)
    for seed, schema in enumerate(SCHEMAS):
        reply = generate(vocabulary, schema, model, seed, max_tokens=40)
        jsonschema.validate(json.loads(reply.content, object_pairs_hook=no_repeated_keys), schema)
        assert reply.valid
        assert reply.usage.completion_tokens <= 40


TANGLED = toy(
    '":', '",', '"}', '{"', '""', '","', "[[", "],[", '"a"', "1,1", "}]", " 1", '\\"', "é"
)


@settings(max_examples=300)
@given(
    st.sampled_from(SCHEMAS),
    st.integers(5, 70) | st.just(400),
    st.sampled_from([None, (", ", ": "), (" ,", " :")]),
    st.randoms(use_true_random=True),
)
def test_any_walk_through_the_masks_ends_validly(schema, cap, separators, rng):
    try:
        processor = Processor(TANGLED, schema, max_tokens=cap, separators=separators)
    except BudgetError:
        return
    ids = []
    while not TANGLED.eos_ids.intersection(ids[-1:]):
        choices = processor.mask(ids).allowed().tolist()
        telling = [token for token in choices if set(TANGLED.tokens[token]) & set(b'",[]{}a1\\')]
        ids.append(rng.choice(telling if telling and rng.random() < 0.8 else choices))
    reply = processor.reply(ids)
    assert reply.valid, reply
    assert len(ids) <= cap
    jsonschema.validate(json.loads(reply.content, object_pairs_hook=no_repeated_keys), schema)


@pytest.mark.slow
def test_threads_that_share_a_format_get_what_one_thread_gets(real):
    vocabulary = data.vocabulary(real)
    model = Stubborn(vocabulary, "random")

    def content(seed, vocabulary):
        return generate(vocabulary, SCHEMAS[seed % 4], model, seed, max_tokens=41).content

    # The threads fill caches of their own, which cannot then mislead the single thread too.
    shared = Vocabulary(vocabulary.tokens, vocabulary.eos_ids, vocabulary.special_ids)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(content, range(12), [shared] * 12))
    assert together == [content(seed, vocabulary) for seed in range(12)]


def test_a_fixed_separator_cannot_begin_once_the_keys_have_run_out():
    schema = {"type": "object", "patternProperties": {"^[ab]$": {}}, "additionalProperties": False}
    processor = Processor(BYTES, schema, separators=(", ", ": "), prompt="")
    spell, comma = BYTES.spell, BYTES.spell(b",")[0]
    processor.observe([])
    assert comma in processor.mask(spell(b'{"a": null'))
    assert comma not in processor.mask(spell(b'{"a": null, "b": null'))


def test_a_leading_space_is_allowed_before_json(real):
    vocabulary = data.vocabulary(real)
    first = Processor(vocabulary, "json").mask([EOS])
    assert all(token in first for text in (b'{"', b" {") for token in vocabulary.ids_of(text))


def test_characters_stream_whole():
    processor = Processor(BYTES, {"type": "string"})
    ids = [BYTES.tokens.index(bytes([byte])) for byte in '"😀"'.encode()]
    texts = []
    for count in range(len(ids) + 1):
        processor.observe(ids[:count])
        texts += [event.text for event in processor.drain()]
    assert texts == ['"', "😀", '"']


def test_forced_text_allows_every_tokenization(real):
    vocabulary = data.vocabulary(real)
    text = '{"information":"2024-02-29","of the":"international"}'
    schema = record(
        information={"type": "string", "format": "date"},
        **{"of the": {"enum": ["international", "internal"]}},
    )
    ours = compile_format(schema, vocabulary, Settings()).matcher()
    theirs = GuidanceGrammar(vocabulary, f"start: %json {json.dumps(schema)}").masker()
    for end in [*range(2, 13), *range(29, 35), *range(38, 51)]:
        start = text.encode()[:end]
        assert np.array_equal(ours.after(start).mask().allowed(), theirs(start).allowed()), start
