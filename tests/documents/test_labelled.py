"""Reading texts with their right answers, and comparing answers with those."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from constrained.documents.comparing import find_mistakes
from constrained.documents.errors import InputError
from constrained.documents.labelled import read_labelled, with_examples
from constrained.documents.task import Task


class Place(BaseModel):
    zip: str


class Bill(BaseModel):
    total: Decimal
    count: int = 1
    due: date | None
    paid: bool = False
    place: Place | None = None
    tags: list[str]


BILLS = Task(Bill)
LABELS = Task(labels=["lost_card", "other", 3])


@pytest.fixture
def save(tmp_path):
    def save(text):
        path = tmp_path / ("in.jsonl" if text.startswith("{") else "in.csv")
        path.write_text(text, encoding="utf-8")
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        '{"text": "a", "answer": {"total": 1.5, "paid": true, "place": {"zip": "007"}}}',
        'text,answer\na,"{""total"": 1.5, ""paid"": true, ""place"": {""zip"": ""007""}}"',
        "Bills\n\nText;Total;count;due;paid;place.zip;tags;note\na;1,50;;;TRUE;007;;mine\n",
    ],
)
def test_an_answer_is_json_or_a_column_for_each_field(save, text):
    answer = {"total": 1.5, "paid": True, "place": {"zip": "007"}}
    assert [it.answer for it in read_labelled(save(text), BILLS)] == [answer]
    assert with_examples(BILLS, save(text)).examples == [("a", answer | {"due": None, "tags": []})]


def test_labels_are_matched_as_people_type_them(save):
    cases = read_labelled(save("text,label\na,Lost card \nb,3\n"), LABELS)
    assert [it.answer for it in cases] == ["lost_card", "3"]
    several = Task(labels=LABELS.labels, multiple=True)
    cases = read_labelled(save('text,answer\na,other; 3\nb,\nc,"[3]"'), several)
    assert [it.answer for it in cases] == [["other", "3"], [], ["3"]]


def test_a_row_may_name_a_file_in_place_of_a_text(save, tmp_path):
    (tmp_path / "a.txt").write_text("From a file")
    (case,) = read_labelled(save(f"_input,label,_doubts\n{tmp_path / 'a.txt'},other,\n"), LABELS)
    assert (case.document.text, case.answer) == ("From a file", "other")


@pytest.mark.filterwarnings("ignore:with no column")
@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        (LABELS, "text,answer\na,other\nb,stolen", "line 3 of .*'stolen' is none of the labels"),
        (LABELS, '{"text": "a"}', "line 1 of .*has no 'answer'"),
        (BILLS, "text;count\na;1.000,5", "'count' has '1.000,5'; write a plain number"),
        (BILLS, "text;total\na;1.200", "'1.200', which is ambiguous"),
        (BILLS, "text,due\na,03/04/2025", "line 2 of .*'due' has .*YYYY-MM-DD"),
        (BILLS, "text,tags\na,red", "'tags' must hold JSON"),
        (BILLS, "text,sum\na,1", "no column for a field"),
        (BILLS, '{"text": "a", "answer": {"totl": 1}}', "totl"),
    ],
)
def test_a_row_at_fault_names_its_line_and_cause(save, task, text, message):
    with pytest.raises(InputError, match=message):
        list(read_labelled(save(text), task))


def test_an_example_must_be_a_whole_answer(save):
    with pytest.raises(InputError, match=r"line 1 of .*total"):
        with_examples(BILLS, save('{"text": "a", "answer": {"count": 2}}'))


@pytest.mark.parametrize(
    ("answer", "expected", "wrong"),
    [
        ({"total": "1.50", "due": None, "tags": []}, {"total": 1.5}, []),
        ({"tags": ["B ", "a"]}, {"tags": ["a", "b"]}, []),
        ({"place": {"zip": "7"}, "count": 0}, {"place": {"zip": "007"}}, ["count", "place.zip"]),
        ({"paid": False, "tags": ["a", "a"]}, {"tags": ["a"]}, ["paid", "tags"]),
        (None, {"total": 1}, ["total"]),
    ],
)
def test_only_differences_of_meaning_are_mistakes(answer, expected, wrong):
    assert [it["field"] for it in find_mistakes(answer, expected, BILLS)] == wrong


def test_the_sample_schema_names_its_columns():
    schema = Path(__file__).parents[2] / "examples" / "invoice.json"
    assert list(Task(schema).columns) == ["supplier", "number", "issued", "due", "total"]
