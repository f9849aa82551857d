"""`constrained eval`, on a scripted model that answers what each text dictates."""

import json
import re
from pathlib import Path

import pytest

from .support import says, use
from .test_extract import rows_of

PEOPLE = [
    (says("Ann", {"name": "Ann"}), {"name": "ann", "home": None}),
    (says("Bo on 2", {"name": "Bo"}), {"name": "Bo", "home": {"floor": 2}}),
    (says("Cy", {"name": "Cy"}), {"name": "Cy"}),
    (says("Di Rex", '{"name": "R~ex"}'), {"name": "Di"}),
    (says("Ed", {"name": "Invented"}), {"name": "Ed"}),
]


@pytest.fixture
def evaluate(run, prompts):
    def evaluate(cases, *flags):
        lines = (json.dumps({"text": text, "answer": answer}) for text, answer in cases)
        Path("labelled.jsonl").write_text("\n".join(lines))
        task = () if "--labels" in flags else ("--schema", "person.json")
        prompts.clear()
        status, printed, messages = run("eval", "labelled.jsonl", *task, *flags)
        assert status == 0, messages
        return re.sub(" +", " ", printed)

    return evaluate


def test_fields_get_their_accuracy_confusions_and_wrong_cases(evaluate):
    printed = evaluate(PEOPLE, "-o", "results.jsonl")
    assert "2 of 5 records are right: 40.0% (95% interval: 11.8% to 76.9%)" in printed
    assert "home.floor 4/5 80% 37.6% to 96.4% 1 0 0" in printed
    assert "name wrong 2" in printed
    assert 'name "Di" "Rex"' in printed
    records = rows_of("results.jsonl")
    assert [record["correct"] for record in records] == [True, False, True, False, False]
    assert records[1]["mistakes"] == [{"field": "home.floor", "expected": 2, "got": None}]


def test_labels_get_their_accuracy_and_confusions(evaluate):
    pairs = [("dog", "cat"), ("dog", "cat"), ("cat", "cat"), ("dog", "dog")]
    printed = evaluate([(says("A", got), right) for got, right in pairs], "--labels", "labels.json")
    assert "cat 1/3 33%" in printed
    assert "dog 1/1 100% 20.7% to 100.0% 2" in printed
    assert "cat taken for dog 2" in printed


def test_each_of_several_labels_is_judged_by_itself(evaluate, monkeypatch):
    use(monkeypatch, lambda message: "yes" if 'label "cat"' in message else "no")
    printed = evaluate([("a", ["cat"]), ("b", ["dog"])], "--labels", "labels.json", "--multiple")
    assert "1 of 2 records are right" in printed
    assert "cat not called for 1" in printed
    assert "dog missing 1" in printed


def test_extract_leaves_to_check_what_eval_says(evaluate, run):
    printed = evaluate(PEOPLE, "--precision", 0.6, "--threshold", 0.1)
    assert (
        "3 records pass without a doubt, and 2 of those are right (66.7%). 2 of 5 are left"
        in printed
    )
    assert "--threshold 0.1, 4 of 5 records pass, and 2 of those are right" in printed
    threshold = re.search(r"give extract --threshold (\S+)", printed)[1]
    run(
        "extract",
        "labelled.jsonl",
        "-o",
        "out.csv",
        "--schema",
        "person.json",
        "--threshold",
        threshold,
    )
    assert [bool(row["_doubts"]) for row in rows_of()] == [False, False, False, True, True]
    assert "No threshold reaches a precision of 95%" in evaluate(PEOPLE)


def test_two_runs_are_compared_case_by_case(evaluate, monkeypatch):
    evaluate(PEOPLE, "-o", "first.jsonl")
    use(monkeypatch, lambda message: json.dumps({"name": "Ann" if "Ann" in message else "Di"}))
    printed = evaluate([("New", {"name": "Di"}), *PEOPLE[::-1]], "--against", "first.jsonl")
    assert "Of the 5 cases in both, that run has 2 right, and this one 2." in printed
    assert "fixes 1 and breaks 1" in printed
    assert "may be chance" in printed
    assert re.search(r"broken Cy .*\n fixed Di Rex", printed)


def test_a_corrected_answer_needs_no_model(evaluate, prompts):
    assert "0 of 1 records" in evaluate([(PEOPLE[0][0], {"name": "Typo"})], "-o", "results.jsonl")
    assert "1 of 1 records" in evaluate(PEOPLE[:1], "-o", "results.jsonl")
    assert prompts == []


def test_an_example_is_never_shown_for_its_own_text(evaluate, prompts):
    evaluate(PEOPLE[:3], "--examples", "labelled.jsonl")
    assert len(prompts) == 3
    assert all(prompt.count(text) == 1 for prompt in prompts for text, _ in PEOPLE[:3])
