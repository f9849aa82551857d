"""The plugin under the updates that vLLM's batch makes. vLLM itself is not needed."""

import enum
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pydantic import BaseModel
from transformers import AutoTokenizer

from benchmarks.vllm_serving import MODEL, schemas
from constrained import ConstrainedError, Processor, Regex
from constrained.transformers import vocabulary_of
from constrained.vllm import LogitsProcessor, extra_args, reply

Direction = enum.Enum("Direction", "UNIDIRECTIONAL SWAP")
FORMATS = [*schemas(4), Regex("[a-z]{2,5}!"), None]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


def plugin():
    model = SimpleNamespace(
        tokenizer=MODEL,
        tokenizer_revision=None,
        trust_remote_code=False,
        try_get_generation_config=dict,
    )
    return LogitsProcessor(SimpleNamespace(model_config=model), torch.device("cpu"), False)


def request(tokenizer, format, cap, profile=None):
    extra = format and extra_args(format, profile=profile)
    alone = format and Processor(vocabulary_of(tokenizer), format, max_tokens=cap, profile=profile)
    parameters = SimpleNamespace(extra_args=extra, max_tokens=cap)
    return SimpleNamespace(parameters=parameters, alone=alone, prompt=[1, 5], output=[])


def added(at, each):
    return at, each.parameters, each.prompt, each.output


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_each_row_gets_the_masks_that_it_gets_alone(tokenizer, seed):
    chance, ours, batch, paused, valid = random.Random(seed), plugin(), [], [], 0
    noise, width = np.random.default_rng(seed), len(tokenizer) + 40
    for _ in range(90):
        update = SimpleNamespace(removed=[], added=[], moved=[])
        for at, each in enumerate(batch):
            if (
                each.output[-1:] == [tokenizer.eos_token_id]
                or len(each.output) == each.parameters.max_tokens
            ):
                if each.alone:
                    given = each.parameters
                    result = reply(
                        tokenizer,
                        given.extra_args,
                        each.prompt,
                        each.output,
                        max_tokens=given.max_tokens,
                    )
                    assert result.valid, result.error
                    valid += 1
                batch[at] = None
            elif chance.random() < 0.02:
                paused.append(each)
                batch[at] = None
        while sum(map(bool, batch)) < 6 and chance.random() < 0.4:
            new = request(tokenizer, chance.choice(FORMATS), 44, chance.choice([None, "think"]))
            at = [*batch, None].index(None)
            batch[at : at + 1] = [paused.pop() if paused else new]
            update.added.append(added(at, batch[at]))
        update.removed = [at for at, each in enumerate(batch) if each is None]
        while None in batch:
            if (last := batch.pop()) is not None:
                update.moved.append((len(batch), batch.index(None), Direction.UNIDIRECTIONAL))
                batch[batch.index(None)] = last
        if len(batch) > 1 and chance.random() < 0.5:
            a, b = chance.sample(range(len(batch)), 2)
            batch[a], batch[b] = batch[b], batch[a]
            update.moved.append((a, b, Direction.SWAP))
        ours.update_state(update if any(vars(update).values()) else None)
        scores = noise.standard_normal((len(batch), width), dtype=np.float32)
        masked = ours.apply(torch.from_numpy(scores.copy())).numpy()
        for each, own, got in zip(batch, scores, masked, strict=True):
            assert np.array_equal(
                got, each.alone(each.prompt + each.output, own) if each.alone else own
            )
            each.output.append(int(got.argmax()))
    assert valid >= 3


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ("{", "not JSON"),
        ({"format": {"type": "colour"}}, "colour"),
        ({"format": "pyproject.toml"}, "as an object"),
        ({"format": "json", "profile": "./mine.json"}, "must be one of"),
        ({"format": "json", "regex": "a"}, "give one of"),
        ({"max_token": 3}, "did you mean max_tokens"),
        ({"tools": [{"name": "a", "parameters": {"type": "string"}}]}, "must be an object"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_scheduled(given, problem):
    with pytest.raises(ValueError, match=problem) as caught:
        LogitsProcessor.validate_params(SimpleNamespace(extra_args={"constrained": given}))
    assert isinstance(caught.value, ConstrainedError)


def test_a_request_that_fails_later_is_ended_alone(tokenizer):
    ours = plugin()
    rows = [request(tokenizer, FORMATS[0], 44) for _ in range(3)]
    rows[0].parameters.max_tokens = 2
    rows[1].output += tokenizer.encode("not json")
    ours.update_state(SimpleNamespace(removed=[], added=list(map(added, range(3), rows)), moved=[]))
    allowed = ours.apply(torch.zeros(3, len(tokenizer))).isfinite()
    assert [row.nonzero().flatten().tolist() for row in allowed[:2]] == [
        [tokenizer.eos_token_id]
    ] * 2
    assert allowed[2, tokenizer.encode("{")[0]]


def test_a_client_gets_its_own_type_back(tokenizer):
    class City(BaseModel):
        name: str

    ids = [*tokenizer.encode('{"name": "Oslo"}'), tokenizer.eos_token_id]
    assert reply(tokenizer, extra_args(City), [1], ids, format=City).parsed == City(name="Oslo")
