"""The report in a real browser. These tests skip where Chromium and its driver are not on PATH."""

import os
import shutil

import pytest

from constrained.documents.comparing import with_verdict
from constrained.documents.evaluation import Evaluation
from constrained.documents.inputs import Document
from constrained.documents.records import new_record, with_doubts
from constrained.documents.report import write_report
from constrained.documents.task import Task
from tests.commands.support import PERSON

pytestmark = pytest.mark.slow

TASK = Task(PERSON)
MARKUP = "</script><!-- <b id=made>bold</b> &amp; {{ 7*7 }}"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1200,800"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, tmp_path):
    """Opens a report, and gives a function that finds elements. The page must log no error."""

    def show(records, title="Report", sections=()):
        write_report(tmp_path / "report.html", records, TASK, title, sections)
        browser.get((tmp_path / "report.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield show
    assert browser.get_log("browser") == []


def record(input, text, name, confidence=0.9, **more):
    start = text.find(name)
    found = {
        "answer": {"name": name},
        "sources": {"/name": (start, start + len(name)) if start >= 0 else None},
        "confidence": {"/name": confidence},
    }
    return with_doubts(new_record(Document(input, text)) | found | more, 0.5, TASK.field_name)


def texts(elements):
    return [element.get_attribute("textContent") for element in elements]


def test_values_are_marked_where_they_came_from(page):
    answer = {"name": "Ann Lee", "pets": ["Lee", "Rex"]}
    sources = {"/name": (3, 10), "/pets/0": (7, 10), "/pets/1": (15, 18)}
    find = page([record("a", "😀😀 Ann Lee has Rex", "", answer=answer, sources=sources)])
    marks = [
        (mark.get_attribute("textContent"), mark.get_attribute("title")) for mark in find("mark")
    ]
    assert marks == [("Ann ", "name"), ("Lee", "name, pets.0"), ("Rex", "pets.1")]
    find("tr.located")[0].click()
    assert texts(find("mark.lit")) == ["Ann ", "Lee"]


def test_doubtful_records_come_first_and_can_be_filtered(page):
    error = {"code": "InputError", "message": "it is damaged"}
    find = page(
        [
            record("clear", "Ann", "Ann"),
            record("unsure", "Cy", "Cy", 0.2),
            record("invented", "Bo", "Eve"),
            new_record(Document("broken")) | {"error": error},
        ]
    )
    assert texts(find("article h2")) == ["broken", "invented", "unsure", "clear"]
    assert texts(find(".error")) == ["it is damaged"]
    find("button[value='To check']")[0].click()
    assert texts(find("article h2")) == ["broken", "invented", "unsure"]
    find("option[value='unsure']")[0].click()
    assert texts(find("article h2")) == ["unsure"]
    find("option[value='']")[0].click()
    find("#search")[0].send_keys("EVE")
    assert texts(find("article h2")) == ["invented"]


def test_text_stays_text(page):
    made = record(MARKUP, f"{MARKUP}\r\n!", MARKUP, reasoning=MARKUP, disputed={"/name": [MARKUP]})
    judged = [with_verdict(made, {"name": f"{MARKUP}?"}, TASK)]
    find = page(judged, MARKUP, list(Evaluation(TASK, judged).sections(0.9, None, None)))
    assert find("#made") == []
    assert texts(find("h1, article h2, mark, .located .value, details p")) == [MARKUP] * 5
    assert f"should be {MARKUP}?" in texts(find(".tag.bad"))
    assert "0 of 1 records are right" in find(".findings")[0].text


def test_a_long_text_is_folded_between_its_marks_and_nothing_is_lost(page):
    text = "Before. " * 400 + "Ann" + " After." * 400
    find = page([record("long", text, "Ann")])
    assert len(texts(find(".text"))[0]) < 800
    for button in find(".fold"):
        button.click()
    assert texts(find(".text")) == [text]


def test_of_a_thousand_records_only_those_in_view_are_drawn(page, browser):
    from selenium.webdriver.support.wait import WebDriverWait

    find = page(record(f"row {at}", f"Ann{at} " * 50, f"Ann{at}") for at in range(1000))
    assert (len(find("article")), texts(find("#count"))) == (25, ["1,000 of 1,000"])
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    WebDriverWait(browser, 60).until(lambda _: len(find("article")) > 25)
    find("#search")[0].send_keys("ann999")
    assert texts(find("article h2")) == ["row 999"]
