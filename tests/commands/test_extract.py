"""`constrained extract`, mostly on a scripted model that answers what each text dictates."""

import csv
import json
from pathlib import Path

import pytest

from constrained.commands.common import open_model
from constrained.documents.task import load_pictures

from .support import says, use

SAMPLES = Path(__file__).parents[2] / "examples" / "invoices"
ANN = says("Ann lives on floor 3", {"name": "Ann", "home": {"floor": 3}})


@pytest.fixture
def extract(run, prompts):
    def extract(texts, *flags, output="out.csv"):
        Path("in.jsonl").write_text("".join(f"{json.dumps({'text': it})}\n" for it in texts))
        task = () if {"--labels", "--type"} & set(flags) else ("--schema", "person.json")
        prompts.clear()
        extract.status, _, extract.messages = run(
            "extract", "in.jsonl", "-o", output, *task, *flags
        )
        return rows_of(output)

    return extract


def rows_of(output="out.csv"):
    with Path(output).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if output.endswith(".csv") else map(json.loads, file))


def test_a_csv_has_a_column_for_each_field(extract):
    rows = extract([ANN, says("Zoë has Rex", {"name": "Zoë", "pets": ["Rex"]})])
    assert [list(row.values()) for row in rows] == [
        ["in.jsonl#1", "Ann", "3", "", ""],
        ["in.jsonl#2", "Zoë", "", '["Rex"]', ""],
    ]
    assert (
        Path("out.csv")
        .read_bytes()
        .startswith(b"\xef\xbb\xbf_input,name,home.floor,pets,_doubts\r\n")
    )
    assert extract.status == 0
    assert "2 records, 0 to check" in extract.messages


def test_a_value_that_looks_like_a_formula_stays_text(extract):
    names = ["=1+1", "+1", "-A1", "@SUM(A1)", " =1", "\t1", "'=1"]
    rows = extract([says(it, {"name": it, "home": {"floor": -1}}) for it in names])
    assert [(row["name"], row["home.floor"]) for row in rows] == [(f"'{it}", "-1") for it in names]


def test_json_lines_has_everything_in_the_order_of_the_input(extract):
    slow = says("Bo", {"name": "Bo", "pets": ["Bo"] * 4})
    first, record = extract([slow, ANN], output="out.jsonl")
    assert (first["input"], record["version"], record["text"]) == ("in.jsonl#1", 1, ANN)
    assert record["answer"] == {"name": "Ann", "home": {"floor": 3}}
    assert record["sources"] == {"/name": [0, 3], "/home/floor": [19, 20]}
    assert record["confidence"]["/name"] > 0.99


@pytest.mark.parametrize(
    ("text", "flags", "doubt"),
    [
        (says("Ann", '{"name": "A~nn"}'), [], "name: unsure (36%)"),
        (says("Ann", {"name": "Eve"}), [], "name: not in the text"),
        (
            says("A 3", {"name": "A", "home": {"floor": 3.5}}),
            ["--no-reconsider"],
            "home.floor: overruled",
        ),
        (says("Annabel", {"name": "Annabel"}), ["--max-tokens", 15], "name: filled in at the cap"),
    ],
)
def test_a_doubt_names_its_field_and_reason(extract, text, flags, doubt):
    (row,) = extract([text], *flags)
    assert doubt in row["_doubts"].split("; ")


def test_a_respelled_value_is_one_doubt(extract):
    schema = {"type": "object", "properties": {"due": {"type": "string", "format": "date"}}}
    Path("person.json").write_text(json.dumps(schema))
    (row,) = extract([says("Due 28.12.2018", {"due": "28.12.2018"})], "--max-tokens", 200)
    assert (row["due"], row["_doubts"]) == ("2018-12-28", "due: overruled (decided again)")


@pytest.mark.slow
def test_parts_that_disagree_are_a_doubt(extract, monkeypatch):
    use(monkeypatch, lambda it: json.dumps({"name": "Ann" if "Ann" in it else "Bo"}), context=900)
    (row,) = extract(["Ann. " + "Nothing. " * 120])
    assert (row["name"], row["_doubts"]) == ("Ann", 'name: parts disagree (also "Bo")')


def test_records_can_go_to_standard_output_even_with_errors(run, prompts):
    Path("a.txt").write_text(ANN)
    status, printed, _ = run("extract", "a.txt", "gone.txt", "-o", "-", "--schema", "person.json")
    inputs = [json.loads(line)["input"] for line in printed.splitlines()]
    assert (status, inputs) == (1, ["a.txt", "gone.txt"])


def test_another_threshold_needs_no_model(extract, prompts):
    texts = [says("Ann", '{"name": "A~nn"}')]
    assert extract(texts)[0]["_doubts"]
    assert (extract(texts, "--threshold", 0.3)[0]["_doubts"], prompts) == ("", [])


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
def test_a_killed_run_goes_on(extract, prompts, output):
    texts = [says(name, {"name": name}) for name in "ABC"]
    whole = extract(texts, output=output)
    records = Path(".out.csv.jsonl" if output == "out.csv" else output)
    records.write_bytes(records.read_bytes()[:-20])
    assert (extract(texts, output=output), len(prompts)) == (whole, 1)


def test_only_what_has_changed_is_read_again(extract, prompts):
    a, b, c = (says(name, {"name": name}) for name in "ABC")
    extract([a, b])
    rows = extract([c, a])
    assert [(row["_input"][-1], row["name"]) for row in rows] == [("1", "C"), ("2", "A")]
    assert len(prompts) == 1
    extract([c, a], "--instruction", "Find the name.")
    assert [prompt.count("Find the name.") for prompt in prompts] == [1, 1]


def test_labels_give_one_column(extract, monkeypatch):
    rows = extract(
        [says("Woof", "dog"), says("Hm", "~cat")], "--labels", "labels.json", "--threshold", 0.999
    )
    assert [(row["label"], row["_doubts"][:13]) for row in rows] == [
        ("dog", ""),
        ("cat", "label: unsure"),
    ]
    use(monkeypatch, lambda _: "yes")
    assert extract(["Both"], "--labels", "labels.json", "--multiple")[0]["label"] == "cat; dog"


def test_a_type_is_imported_and_its_validators_run(extract, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("my_people.py").write_text(
        "import pydantic\n"
        "class Person(pydantic.BaseModel):\n"
        "    name: str\n"
        "    def model_post_init(self, _):\n"
        "        assert self.name != 'Eve', 'not Eve'\n"
    )
    ann, eve = extract(
        [says(it, {"name": it}) for it in ("Ann", "Eve")], "--type", "my_people:Person"
    )
    assert (ann["name"], ann["_doubts"], extract.status) == ("Ann", "", 1)
    assert eve["_doubts"].startswith("error: ")
    assert "not Eve" in eve["_doubts"]


def test_a_bad_file_gets_an_error_row_and_the_rest_go_on(run, prompts):
    Path("a.txt").write_bytes(b"\xff")
    Path("b.txt").write_text(ANN)
    for _ in range(2):  # The second run must not take the first one's outputs for inputs.
        Path("labels.json").unlink(missing_ok=True)
        flags = "--schema", "person.json", "--report", "r.html"
        status, _, messages = run("extract", ".", "gone.txt", "-o", "out.csv", *flags)
        bad, good, gone = rows_of()
        assert (status, good["name"]) == (1, "Ann")
        assert "error: a.txt is not UTF-8" in bad["_doubts"]
        assert "No such file" in gone["_doubts"]
        assert "2 of 3 records have an error" in messages


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.txt -o out.csv", "give one of --schema, --type and --labels"),
        ("a.txt -o out.xlsx --schema person.json", "must end in .csv or .jsonl"),
        ("a.txt -o out.csv --schema person.json --report a.txt", "must not be the input"),
        ("a.txt -o out.csv --schema person.json --report -", "is no file"),
        ("a.txt -o no/out.csv --schema person.json", "there is no folder no"),
        ("b.txt -o out.csv --schema person.json", "there is no file or folder b.txt"),
        ("a.txt -o out.csv --type nowhere:Person", "cannot import nowhere:Person"),
        ("a.txt -o out.csv --labels person.json", "person.json: the description of the label"),
        ("a.txt -o out.csv --labels labels.json --examples a.txt", "a.txt"),
    ],
)
@pytest.mark.filterwarnings("ignore:a.txt")
def test_what_cannot_work_is_refused_before_any_reading(run, prompts, arguments, message):
    Path("a.txt").write_text(ANN)
    status, _, messages = run("extract", *arguments.split())
    assert (status > 0, prompts, Path("out.csv").exists()) == (True, [], False)
    assert message in messages


@pytest.fixture
def scans(run):
    """An image, a PDF that is a scan, and a PDF with a page of text and a scanned one."""
    pdfium, images = pytest.importorskip("pypdfium2"), pytest.importorskip("PIL.Image")
    for name in ("photo.png", "scan.pdf"):
        images.new("RGB", (60, 80), "red").save(name)
    with (
        pdfium.PdfDocument(SAMPLES / "druckerei.pdf") as pdf,
        pdfium.PdfDocument("scan.pdf") as scan,
    ):
        pdf.import_pages(scan)
        pdf.save("mixed.pdf")
    return "photo.png", "scan.pdf", "mixed.pdf"


def test_each_page_of_a_tiff_file_is_a_picture(run):
    images = pytest.importorskip("PIL.Image")
    pages = [images.new("L", (4, 4), shade) for shade in (10, 20)]
    pages[0].save("scan.tif", save_all=True, append_images=pages[1:])
    assert [it.getpixel((0, 0))[0] for it in load_pictures(Path("scan.tif"), ())] == [10, 20]


def test_a_text_model_says_what_it_cannot_read(run, prompts, scans, monkeypatch):
    use(monkeypatch, lambda _: '{"name": "Kunde"}')
    assert run("extract", *scans, "-o", "out.csv", "--schema", "person.json")[0] == 1
    assert [row["_doubts"] for row in rows_of()] == [
        "error: photo.png is an image; only a vision model can read it",
        "error: scan.pdf is a scan, and has no text; only a vision model can read it",
        "not read (scanned page 2)",
    ]


@pytest.mark.weights
def test_a_vision_model_is_shown_images_and_scans(run, prompts, scans, monkeypatch):
    from tests.runtimes.ggufs import tiny_vision

    model, projector = tiny_vision()
    monkeypatch.setattr("constrained.commands.requesting.open_model", open_model)
    flags = "--model", model, "--projector", projector, "--threads", 1, "--context", 2048
    task = "--schema", "person.json", "--max-tokens", 12, "--report", "r.html"
    Path("plain.txt").write_text("Hi")
    assert run("extract", "plain.txt", *scans, "-o", "out.jsonl", *flags, *task)[0] == 0
    plain, *records = rows_of("out.jsonl")
    assert all(it["usage"]["prompt_tokens"] > plain["usage"]["prompt_tokens"] for it in records)
    assert not {"not read", "not in the text"} & {
        d["reason"] for it in records for d in it["doubts"]
    }
    assert Path("r.html").read_text(encoding="utf-8").count("data:image/jpeg") == 3
