import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from .answers import located

MARKUP = '</pre><script>document.title = "ran"</script><img src=x onerror="alert(1)">{{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(ask, server, tmp_path):
    answer = located("bbox_contract", "real", frame=(1000, 1000))
    answer["objects"].append({"label": MARKUP, "bbox_2d": [1e9, 9, -5, 1]})
    server.say(json.dumps(answer) + MARKUP, reasoning=f"thought {MARKUP}\x1b\ud800")
    assert ask("--model", MARKUP, cases="bbox_contract,multi_3img").status == 0
    return tmp_path / "out/report.html"


def assert_inert(page):
    assert not {"script", "img", "link"} & {tag for tag, _ in page.elements}
    assert rf"thought {MARKUP}\x1b\ud800" in page.text


def test_markup_in_a_reply_is_text(report):
    assert_inert(Page(report.read_text("utf-8")))


def test_the_report_holds_each_image_once_and_loads_nothing(report):
    page = Page(report.read_text("utf-8"))
    links = [attributes["href"] for _, attributes in page.elements if "href" in attributes]
    assert sum(link.startswith("data:image/png") for link in links) == 3
    assert all(link.startswith(("#", "data:")) for link in links)


def test_boxes_are_drawn_in_the_pixels_of_the_image(report):
    drawn, layer = {}, None
    for tag, attributes in Page(report.read_text("utf-8").split("<section")[1]).elements:
        if tag == "g":
            layer = attributes["class"]
        elif tag == "path":
            drawn.setdefault(layer, []).append(attributes["d"])
    assert drawn["truth"][0] == "M150 130H490V390H150Z"
    assert drawn["declared"][0] == "M78 120H255V361H78Z"
    assert drawn["fit"] == drawn["truth"]
    assert drawn["unscored"] == ["M0 1H1920V9H0Z"]


def test_markup_in_the_terminal_is_text(ask, suite, tmp_path):
    ask("--model", "[bold]x[/red]\x1b[2J")
    (tmp_path / "out").rename("before")
    ask()
    assert r"[bold]x[/red]\x1b[2J → mock" in suite("compare", "before", "out").out


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_markup_is_text_in_chromium(report, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'browser'}", report.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout
    assert_inert(Page(dom.decode()))
