"""Exactly which public schemas are not enforced. docs/schemas.md gives the reasons."""

from collections import Counter

import pytest

from benchmarks import data
from benchmarks.conformance import Outcome, judge, official_suite

from .test_generation import STRICT, spell

# The groups of the official suite that do not pass, by their file and their position in it.
REFUSED = {
    "allOf": [4, 5],
    "anyOf": [4],
    "boolean_schema": [1],
    "contains": [0, 1, 4, 6],
    "defs": [0],
    "dynamicRef": [11, 12, 13, 14, 15, 16, 17, 19, 20],
    "enum": [14],
    "format": [2, 5],
    "maxContains": [1, 2, 3],
    "minContains": [1, 2, 3, 4, 7],
    "not": [0, 1, 4, 5],
    "oneOf": [0, 2, 4, 5, 6],
    "ref": [6, 10],
    "refRemote": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14],
    "unevaluatedItems": [22, 23],
}
REJECT_A_VALID_INSTANCE = {
    "const": [10, 11, 13],
    "enum": [9, 10, 11, 12],
    "format": [0, 1, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18],
    "type": [0],
    "vocabulary": [0],
}


def test_the_official_suite(corpora):
    positions, failures = Counter(), {}
    for group in official_suite(corpora):
        file = group["name"].partition(":")[0]
        if (outcome := judge(STRICT, group, spell)) is not Outcome.PASS:
            failures.setdefault(outcome, {}).setdefault(file, []).append(positions[file])
        positions[file] += 1
    assert failures == {Outcome.REFUSED: REFUSED, Outcome.REJECTS_VALID: REJECT_A_VALID_INSTANCE}


@pytest.mark.usefixtures("corpora")
def test_a_sample_of_maskbench():
    outcomes = {row["name"]: judge(STRICT, row, spell) for row in data.maskbench(50)}
    assert {name: it for name, it in outcomes.items() if it is not Outcome.PASS} == {
        "Github_easy---o78062": Outcome.REFUSED,
        "JsonSchemaStore---xs-app": Outcome.REFUSED,
    }
