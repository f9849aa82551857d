"""Reading files, folders and tables as documents."""

from pathlib import Path

import pytest

from constrained.documents import inputs
from constrained.documents.errors import InputError
from constrained.documents.inputs import read_file, read_inputs

SAMPLES = Path(__file__).parents[2] / "examples" / "invoices"
TEXTS = ["Héllo, world", 'Two\nlines; "quoted"']
CLEAN = 'id,text\na,"Héllo, world"\nb,"Two\nlines; ""quoted"""\n'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, data, column=None):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return [str(it.error or it.text) for it in read_inputs([Path(name)], column)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        'id\ttext\na\tHéllo, world\nb\t"Two\nlines; ""quoted"""\n'.encode("utf-16"),
        'sep=;\nid;text\na;Héllo, world\nb;"Two\nlines; ""quoted"""',
        "Messages, March,\n,\n\n" + CLEAN.replace("\nb", "\n,\n\nb") + ",\n",
        'ID, Text ,,\na, "Héllo, world",,\nb, "Two\nlines; ""quoted""",,\n',
        'text\nHéllo, world\ntext\n"Two\nlines; ""quoted"""\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert read("in.csv", data) == TEXTS


def test_a_row_is_named_by_its_id_or_its_number():
    Path("a.csv").write_text(CLEAN, encoding="utf-8")
    Path("b.jsonl").write_text('\n{"text": "one"}\n\n{"text": "two", "id": 0}\n')
    names = [it.name for it in read_inputs([Path("a.csv"), Path("b.jsonl")], None)]
    assert names == ["a.csv#a", "a.csv#b", "b.jsonl#1", "b.jsonl#0"]


def test_the_column_is_named_or_is_the_only_one():
    assert read("in.csv", "From;Body\nAnn;Hi\n", "body") == ["Hi"]
    with pytest.warns(UserWarning, match="reading the column 'Body'"):
        assert read("in.csv", "Body\nHi, you\nBye\n") == ["Hi, you", "Bye"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Title\nFrom;Body\nAnn;Hi\n", "no column named 'text'.*'From', 'Body'"),
        ("text,text\na,b\n", "more than one column"),
        ("text\n\n", "has no rows"),
        (",,\n", "is empty"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(data, message):
    with pytest.raises(InputError, match=message):
        read("in.csv", data)


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("in.csv", b"2,Hi, you", "more cells than the header"),
        ("in.csv", b"2,caf\xe9", "CSV UTF-8"),
        ("in.csv", b'2,"Hi" she said', "quotation marks"),
        ("in.csv", b"2,", "has no text"),
        ("in.jsonl", b"{", "not JSON"),
        ("in.jsonl", b'{"body": "Hi"}', "has no 'text'"),
        ("in.jsonl", b'{"text": 1}', "not a string"),
    ],
)
def test_a_bad_row_gets_its_own_error(name, row, message):
    good = b"1,ok" if name == "in.csv" else b'{"text": "ok"}'
    first, bad, last = read(name, b"\n".join([b"id,text" * (name == "in.csv"), good, row, good]))
    assert (first, last) == ("ok", "ok")
    assert message in bad
    assert f"line 3 of {name}" in bad


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", b"caf\xe9", "not UTF-8"),
        ("a.bin", b"a\0b", "zero byte"),
        ("a.md", b" \n", "has no text"),
        ("a.xlsx", b"PK", "CSV UTF-8"),
        ("a.txt", b"a" * 2_000_001, "limit of 2,000,000 characters"),
        ("a.pdf", b"%PDF-1.4 and no more", "damaged"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_that_cannot_be_read_says_why(name, data, message):
    if name == "a.pdf":
        pytest.importorskip("pypdfium2")
    assert message in read(name, data)[0]


def test_a_folder_is_read_in_order_without_its_hidden_files():
    Path("in/sub").mkdir(parents=True)
    for name in ["10.txt", "2.txt", ".DS_Store", "Thumbs.db", "out.csv", "sub/a.md", "bad.csv"]:
        Path("in", name).write_bytes(b"\xef\xbb\xbfa,b\r\nc\r\n")
    found = list(read_inputs([Path("in")], None, [Path("in/out.csv")]))
    assert [Path(it.name).name for it in found] == ["2.txt", "10.txt", "bad.csv", "a.md"]
    assert [it.text for it in found] == ["a,b\nc", "a,b\nc", "", "a,b\nc"]
    assert "no column" in str(found[2].error)


def test_a_pdf_gives_the_text_of_all_of_its_pages():
    pytest.importorskip("pypdfium2")
    document = read_file(SAMPLES / "roofing.pdf")
    assert document.text.startswith("Harrowmere Roofing Ltd\nInvoice HR-2291\n")
    assert "Total: £18,480.00" in document.text
    assert document.picture_file is None


def test_files_past_the_limits_are_refused(monkeypatch):
    pytest.importorskip("pypdfium2")
    monkeypatch.setattr("constrained.documents.pdf.MAX_PAGES", 2)
    assert "pages, and the limit is 2" in str(read_file(SAMPLES / "roofing.pdf").error)
    with Path("big.png").open("wb") as file:
        file.truncate(inputs.MAX_BYTES + 1)
    assert "limit of 100 MiB" in str(read_file(Path("big.png")).error)
