"""Random walks through the masks that favour tokens which straddle a boundary.

python -m benchmarks.walks results.jsonl [--walks 100000]

Each thousand is written as it ends, and a second run goes on from there.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import warnings
from collections import Counter
from pathlib import Path

import jsonschema
import numpy as np

from constrained import FAMILIES, BudgetError, Choice, Grammar, Processor, Regex, Vocabulary

from . import data

_STRADDLES = re.compile(rb'.*(?:[][{}",:>]\s*\S|\S\s*[][{}",:<]|\s[][{}"]).*', re.DOTALL)
_TEXT, _LONG = {"type": "string"}, {"type": "string", "minLength": 2000}


def _record(required: str = "", **properties: dict) -> dict:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: dict, **keywords: object) -> dict:
    return {"type": "array", "items": items, **keywords}


FORMATS = [
    "json",
    _list(_record(a=_LONG)),
    _list(_record("a", a=_LONG)),
    _record("a", a=_TEXT, b=_LONG) | {"additionalProperties": False},
    _record("ab", a={"type": "boolean"}, b=_list(_list(_TEXT, minItems=1))),
    _record("a", a={"enum": ['"', ",", "}", "a/b", "é", 1, 1.5, None]}),
    _record(a={"type": "number", "minimum": 0, "maximum": 1}) | {"minProperties": 2},
    _list({"enum": ["", ",", ":"]}, uniqueItems=True, minItems=2),
    _list({"type": "integer", "minimum": 0, "maximum": 3}, uniqueItems=True),
    _list({"type": "string", "maxLength": 2}, uniqueItems=True, minItems=2),
    _list(_record("a", a={"type": "boolean"}) | {"maxProperties": 1}, uniqueItems=True),
    {"type": "object", "propertyNames": {"pattern": "^[,:]$"}, "minProperties": 1},
    {"anyOf": [_list(_LONG, minItems=1), _record("a", a=_TEXT), {"type": "null"}]},
    _list({"$ref": "#"}, maxItems=2),
    {"type": "string", "pattern": '^[^"]+"[,:}]{2}$'},
    {"type": "string", "minLength": 3, "maxLength": 6},
    {"type": "number", "exclusiveMinimum": 10, "multipleOf": 0.5},
    Regex(r'\[(?:"[a-z]{1,3}",){1,3}\]'),
    Choice(["<", "</b>", ' {"', "yes"]),
    Grammar('root ::= "[" (root ("," root)*)? "]"'),
]
STARTS = [
    ("none", ""),
    ("think", ""),
    ("think", "<think>"),
    ("think", "</think>"),
    ("harmony", "<|start|>assistant"),
    ("glimmer", "<|start|>assistant"),
]
LAYOUTS = [{}, {}, {"key_order": "any"}, {"separators": (", ", ": ")}, {"max_whitespace": 1}]


class Walker:
    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._straddling = np.flatnonzero([bool(_STRADDLES.match(it)) for it in vocabulary.tokens])

    def walk(self, seed: int) -> str:
        """ "valid", "refused", or else what went wrong."""
        chance, vocabulary = random.Random(seed), self._vocabulary
        format, (profile, prompt) = chance.choice(FORMATS), chance.choice(STARTS)
        cap = chance.randint(6, 24)
        options = {"profile": profile, "prompt": prompt, **chance.choice(LAYOUTS)}
        try:
            processor = Processor(vocabulary, format, max_tokens=cap, **options)
        except BudgetError:
            return "refused"
        closing = "".join(FAMILIES[profile].closings[:1]).strip().encode()
        # Half the walks write the closing themselves, but for its last byte.
        script = (vocabulary.spell(closing[:-1]) or []) * chance.randrange(2)
        ids, two_pass = [0], chance.random() < 0.3
        while len(ids) <= cap and ids[-1] not in vocabulary.eos_ids:
            mask = processor.mask(ids)
            if two_pass and (header := processor.header()):
                script = vocabulary.spell(header, special=True)
            if script and script[0] in mask:
                ids.append(script.pop(0))
                continue
            liked = mask.among(self._straddling) if chance.random() < 0.85 else ()
            ids.append(int(chance.choice(liked if len(liked) else mask.allowed())))
        reply = processor.reply(ids)
        if not reply.valid or ids[-1] not in vocabulary.eos_ids:
            return f"seed {seed}: {reply.error}: {reply.raw!r}"
        schema = format if isinstance(format, dict) else {}
        is_valid = jsonschema.Draft202012Validator(schema).is_valid(reply.parsed)
        return "valid" if is_valid else f"seed {seed}: jsonschema refuses {reply.content!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--walks", type=int, default=100_000)
    parser.add_argument("--vocabulary", default="llama3")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    total = sum(map(Counter, map(json.loads, given.results.read_text().splitlines())), Counter())
    walker = Walker(data.vocabulary(given.vocabulary))
    for first in range(total.total(), given.walks, 1000):
        outcomes = Counter(map(walker.walk, range(first, first + 1000)))
        with given.results.open("a") as file:
            print(json.dumps(outcomes), file=file)
        total += outcomes
    print(*(f"{count:,} {outcome}" for outcome, count in total.items()), sep="\n")


if __name__ == "__main__":
    main()
