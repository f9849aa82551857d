"""Tokens a second on real weights, through llama-cpp-python, as a share of no constraint."""

from __future__ import annotations

import json
import statistics
import time
from collections.abc import Callable
from itertools import chain, zip_longest

from llama_cpp import Llama, LlamaGrammar

import constrained
from constrained import demo
from constrained.llamacpp import logits_processor, vocabulary_of

from .peers import outlines_processor, outlines_vocabulary

_FIELDS = {
    "full_name": {"type": "string"},
    "age": {"type": "integer"},
    "email_address": {"type": "string"},
    "city": {"type": "string"},
    "occupation": {"type": "string"},
    "is_customer": {"type": "boolean"},
}
SCHEMA = {
    "type": "object",
    "properties": _FIELDS,
    "required": list(_FIELDS),
    "additionalProperties": False,
}
_TEXT = "Mara Lind, 36, is a nurse in Oslo and a customer of ours. Write to mara@example.com."
MESSAGES = [{"role": "user", "content": f"Extract the person as JSON, and explain: {_TEXT}"}]
_CAP = 256
_ONE_THREAD = {"n_threads": 1, "n_threads_batch": 1}


def shares(rounds: int, *, with_outlines: bool) -> dict[str, float]:
    """Each way's median ratio to an unconstrained reply of the same length, run just after it.

    The prompt is in the cache throughout, so that only generation is timed.
    """
    llm = Llama(str(demo.model_path()), n_ctx=1024, verbose=False, **_ONE_THREAD)

    def host(cap: int = _CAP, **keywords) -> int:
        result = llm.create_chat_completion(MESSAGES, max_tokens=cap, temperature=0, **keywords)
        return result["usage"]["completion_tokens"] + (
            result["choices"][0]["finish_reason"] == "stop"
        )

    def ours() -> int:
        return host(logits_processor=logits_processor(llm, SCHEMA, max_tokens=_CAP))

    def outlines() -> int:
        processor.reset()
        return host(logits_processor=[processor])

    grammar = LlamaGrammar.from_json_schema(json.dumps(SCHEMA), verbose=False)
    ways = {"constrained's processor": ours, "Built-in grammar": lambda: host(grammar=grammar)}
    if with_outlines:
        processor = outlines_processor(outlines_vocabulary(vocabulary_of(llm)), SCHEMA)
        ways["Outlines' processor"] = outlines
    results = {name: _share(way, host, rounds) for name, way in ways.items()}

    with constrained.load(**_ONE_THREAD) as model:

        def generate(cap: int = _CAP, format=None, **options) -> int:
            return model.generate(
                MESSAGES, format, max_tokens=cap, temperature=0, **options
            ).usage.completion_tokens

        def jumping() -> int:
            return generate(format=SCHEMA, separators=(", ", ": "))

        name = "`Model.generate` with jump-forward and fixed separators"
        results[name] = _share(jumping, host, rounds)
        results["The same, over `Model.generate` with no format"] = _share(
            jumping, generate, rounds
        )

        def two_streams(read: Callable) -> int:
            asked = (f"{verb} a long story." for verb in ("Tell me", "Write"))
            streams = [model.stream(it, max_tokens=32, temperature=0) for it in asked]
            return sum(1 for _ in read(streams))

        results["Two streams read in turns, over one after the other"] = _share(
            lambda: two_streams(lambda both: chain.from_iterable(zip_longest(*both))),
            lambda _: two_streams(chain.from_iterable),
            rounds,
        )
    llm.close()
    return results


def _share(way: Callable[[], int], free: Callable[[int], int], rounds: int) -> float:
    length = way()
    free(length)
    return statistics.median(_rate(way) / _rate(lambda: free(length)) for _ in range(rounds))


def _rate(generate: Callable[[], int]) -> float:
    start = time.process_time()
    return generate() / (time.process_time() - start)
