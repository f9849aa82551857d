"""Runs the examples of the README and the docs, a page at a time, and the scripts in examples/.

They run in an empty folder, so they import the installed package.

- A block after `<!-- file: NAME -->` is saved under that name, and one after
  `<!-- not run: WHY -->` is left out.
- Of a shell block, the project's own commands are run. One that ends in `&` is a server, which
  runs until the page is done.
- An output is the rest of a `console` block, or a `text` block that directly follows a block that
  is run or `<!-- output -->`. The page must print it. `[...]` stands for any text.
"""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<note>file|not run|output):? ?(?P<name>.*?) -->\n)?"
    r"```(?P<language>\w*)\n(?P<body>(?:.*\n)*?)```"
)
COMMAND = re.compile(r"(?:^(?:\$ )?|\.venv/bin/)(constrained(?:-suite)? .*)", re.MULTILINE)
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


@dataclass
class Examples:
    files: dict = field(default_factory=dict)
    commands: list = field(default_factory=list)
    source: str = ""
    outputs: list = field(default_factory=list)


def examples(text):
    found, run_until = Examples(), None
    for block in BLOCK.finditer(text):
        note, name, language, body = block.groups()
        follows_a_run = run_until is not None and not text[run_until : block.start()].strip()
        if note == "file":
            found.files[name] = body
        elif note == "not run":
            continue
        elif language == "text" and (note == "output" or follows_a_run):
            found.outputs.append(body)
        elif language == "python":
            found.source += body + "\n"
            run_until = block.end()
        elif language in ("sh", "console"):
            body = body.replace("\\\n", " ")
            found.commands += COMMAND.findall(body)
            run_until = block.end()
            if language == "console":
                found.outputs += re.split(r"^\$ .*\n", body, flags=re.MULTILINE)
    return found


def is_printed(output, printed):
    pieces = (" ".join(piece.split()) for piece in output.split("[...]"))
    return re.search(".*".join(map(re.escape, pieces)), " ".join(printed.split())) is not None


def run(command, folder):
    result = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}"
    return result.stdout


@contextmanager
def serving(command, folder):
    address = "127.0.0.1", int(re.search(r"--port (\d+)", command)[1])
    with subprocess.Popen(f"exec {command}", shell=True, cwd=folder, env=ENVIRONMENT) as server:
        try:
            while not is_listening(address):
                assert server.poll() is None, command
                time.sleep(0.2)
            yield
        finally:
            server.kill()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


EXAMPLES = {page.name: examples(page.read_text(encoding="utf-8")) for page in PAGES}


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", [name for name, it in EXAMPLES.items() if it.commands or it.source]
)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path):
    found = EXAMPLES[page]
    pytest.importorskip("llama_cpp")
    for package in re.findall(r"^(?:import|from) (\w+)", found.source, re.MULTILINE):
        if not package.startswith("constrained"):
            pytest.importorskip(package)
    for name, body in {**found.files, "example.py": found.source}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(body, encoding="utf-8")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = ""
    with ExitStack() as servers:
        for command in [*found.commands, "python example.py"]:
            if command.endswith("&"):
                servers.enter_context(serving(command[:-1], tmp_path))
            else:
                printed += run(command, tmp_path)
    for output in found.outputs:
        assert is_printed(output, printed), f"The page shows\n{output}\nbut prints\n{printed}"


@pytest.mark.docs
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_a_script_prints_what_its_docstring_shows(script, tmp_path):
    pytest.importorskip("llama_cpp")
    docstring = script.read_text(encoding="utf-8").split('"""')[1]
    _, output = docstring.split("it prints:")
    printed = run(f'python "{script}"', tmp_path)
    assert is_printed(output, printed), printed


def test_an_output_that_differs_is_noticed():
    found = examples("```python\nprint(1 + 1, 'ok')\n```\n\n```text\n3 [...]\n```\n")
    assert found.outputs == ["3 [...]\n"]
    assert not is_printed(found.outputs[0], "2 ok\n")
    assert is_printed(found.outputs[0], "3 ok\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
