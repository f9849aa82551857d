"""One request's format cannot cost the others: compiles can be stopped, and caches are bounded."""

import gc
import tracemalloc
from itertools import count

import pytest

from constrained import Choice, Grammar, Processor, Regex, caching
from constrained.checkpoints import checkpoints
from tests.engine.support import record, toy, write

TEXT = {"type": "string"}
PEOPLE = {"type": "array", "items": record(name=TEXT), "uniqueItems": True, "minItems": 40}
RULES = "".join(f'r{at} ::= "(" r{at + 1} ")" | "a" root\n' for at in range(40))


class Stopped(BaseException):
    pass


@pytest.mark.parametrize(
    ("format", "options"),
    [
        (record(**{f"key{at}": TEXT | {"maxLength": at} for at in range(40)}), {}),
        (TEXT | {"pattern": "^(?=.*a)(?=.*b)(?=.*c)(?=.*stopped)[a-z]{4,12}$"}, {}),
        (PEOPLE, {}),
        (Regex("(?=.*1)(?=.*2)[0-9]{3,17}"), {}),
        (Grammar(f'root ::= r0 | "b"\n{RULES}r40 ::= "c"'), {}),
        (None, {"tools": [{"name": f"f{at}", "parameters": record(a=TEXT)} for at in range(40)]}),
    ],
    ids=["properties", "pattern", "unique items", "regex", "grammar", "tools"],
)
def test_a_compile_stops_at_a_checkpoint_and_leaves_nothing_broken(format, options):
    vocabulary, passed = toy(), count(1)
    options = {"profile": "think", "prompt": "</think>", "max_tokens": 900, **options}

    def stop_at_the_thirtieth():
        if next(passed) >= 30:
            raise Stopped

    with pytest.raises(Stopped), checkpoints(stop_at_the_thirtieth):
        Processor(vocabulary, format, **options)
    assert next(passed) == 31
    assert write(vocabulary, format, "b", **options).valid


def large(kind, number):
    prose = f"{number} " + "word " * 100_000
    labels = [f"{number} label {at}" for at in range(1500)]
    tool = {"name": "f", "description": prose, "parameters": record(a={"description": prose})}
    return {
        "description": ({"description": prose}, {}),
        "tool": (None, {"tools": [tool], "profile": "think"}),
        "properties": ({"properties": {label: {"maxLength": 9} for label in labels[:250]}}, {}),
        "enum": ({"enum": labels}, {}),
        "choice": (Choice(labels), {}),
    }[kind]


@pytest.mark.parametrize("kind", ["description", "tool", "properties", "enum", "choice"])
def test_the_budget_is_charged_at_least_what_a_large_format_keeps(kind, monkeypatch):
    vocabulary = toy()

    def request(number):
        format, options = large(kind, number)
        Processor(vocabulary, format, max_tokens=256, **options).mask([])

    request(0)
    monkeypatch.setattr(caching, "_spent", 0)
    tracemalloc.start()
    try:
        request(1)
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 100_000 < kept < 1.1 * caching._spent
