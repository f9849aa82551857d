"""Strings that are not in JSON's quotes: their masks against reading each token."""

import jsonschema
import numpy as np
import pytest

from benchmarks import data
from constrained import GenerationError, Processor
from tests.engine.support import ids_of, record, toy

from .support import PIECES
from .test_arguments import TEXT, options

VOCABULARY = toy(
    *PIECES,
    *("():\n", '"}\n\n', "a\n</", "\\n", "\\'", "a\\", "\\x", "\\u", "d83d", "b'", "b')", ">a"),
    *('<|"|>', 'a<|"', b"a\xc3", b"\xa9'", b"\xa9\n"),
)
AROUND = {
    "tagged": (
        "<tool_call>\n<function=f>\n<parameter=v>\n",
        "\n</parameter>\n</function>\n</tool_call>",
    ),
    "gemma4": ('<|tool_call>call:f{v:<|"|>', '<|"|>}<tool_call|>'),
    "pythonic": ("<|tool_call_start|>[f(v='", "')]<|tool_call_end|>"),
}
ROOMY = [{}, {"minLength": 1}, {"maxLength": 2000}]
TIGHT = [{"minLength": 3, "maxLength": 4}, {"pattern": "^[a-d\\n'é]{2,9}$"}, {"format": "date"}]
CODE = 'def main():\n    print("hello")\n    return {"a": "é"}\n\nmain()'


def reads(processor, ids):
    try:
        processor.clone().observe(ids)
    except GenerationError:
        return False
    return True


def liking(random):
    is_odd = [len(it) > 1 or it in b"\\'\n<" for it in VOCABULARY.tokens]
    return random.normal(size=len(VOCABULARY)) + 2 * np.array(is_odd)


@pytest.mark.slow
@pytest.mark.parametrize("name", AROUND)
@pytest.mark.parametrize("limits", ROOMY + TIGHT)
def test_a_mask_allows_only_what_can_be_read_and_far_from_a_limit_all_of_it(name, limits):
    processor = Processor(VOCABULARY, None, **options(name, record(v=TEXT | limits)))
    processor.observe([])
    random, ids = np.random.default_rng(len(str(limits))), ids_of(VOCABULARY, AROUND[name][0])
    tokens = set(range(len(VOCABULARY))) - VOCABULARY.eos_ids
    while len(ids) < len(AROUND[name][0]) + 8 and 0 not in (mask := processor.mask(ids)):
        legal = {token for token in tokens if reads(processor, [*ids, token])}
        allowed = set(mask.allowed().tolist())
        assert allowed == legal if limits in ROOMY else allowed <= legal, VOCABULARY.decode(ids)
        ids.append(int(processor(ids, liking(random)).argmax()))


@pytest.mark.slow
@pytest.mark.parametrize("name", AROUND)
@pytest.mark.parametrize("limits", ROOMY + TIGHT)
def test_a_string_ends_valid_within_the_cap(name, limits):
    parameters = record(v=TEXT | limits)
    for seed in range(6):
        cap = len("".join(AROUND[name])) + 12 + seed
        processor = Processor(VOCABULARY, None, **options(name, parameters), max_tokens=cap)
        processor.observe([])
        random, ids = np.random.default_rng(seed), ids_of(VOCABULARY, AROUND[name][0])
        while not processor.finished:
            ids.append(int(processor(ids, liking(random)).argmax()))
            processor.observe(ids)
        reply = processor.reply(ids)
        assert reply.tool_calls, reply.raw
        jsonschema.validate(reply.tool_calls[0].arguments, parameters)


def arguments_in_llama3_tokens(name, parameters, text):
    pytest.importorskip("llama_cpp")
    vocabulary, ids = data.vocabulary("llama3"), data.encode("llama3", text)
    processor = Processor(vocabulary, None, **options(name, parameters))
    masked = [
        vocabulary.tokens[it] for at, it in enumerate(ids) if it not in processor.mask(ids[:at])
    ]
    assert not masked
    return processor.reply([*ids, min(vocabulary.eos_ids)]).tool_calls[0].arguments


@pytest.mark.parametrize("name", AROUND)
@pytest.mark.parametrize("limits", ROOMY)
def test_code_keeps_its_own_tokens(name, limits):
    text = CODE.join(AROUND[name])
    assert arguments_in_llama3_tokens(name, record(v=TEXT | limits), text) == {"v": CODE}


def test_undeclared_keys_keep_their_own_tokens():
    text = "<|tool_call_start|>[f(a='x', user_agent='y')]<|tool_call_end|>"
    parameters = {"type": "object", "additionalProperties": TEXT}
    assert arguments_in_llama3_tokens("pythonic", parameters, text) == {"a": "x", "user_agent": "y"}
