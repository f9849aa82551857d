"""Runs the examples of the README and the docs, a page at a time, on the demo models.

A block after `<!-- file: NAME -->` is saved under that name, and one after `<!-- not run: WHY -->`
is left out. Of a shell block, the project's own commands are run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (file|not run): (.*?) -->\n)?```(\w*)\n((?:.*\n)*?)```")
COMMAND = re.compile(r"(?:^(?:\$ )?|\.venv/bin/)(constrained(?:-suite)? .*)", re.MULTILINE)


def examples(page):
    """Files to write, shell commands, and Python source."""
    files, commands, source = {}, [], []
    for note, name, language, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if note == "file":
            files[name] = body
        elif not note and language == "python":
            source.append(body)
        elif not note and language in ("sh", "console"):
            commands += COMMAND.findall(body.replace("\\\n", " "))
    return files, commands, "\n".join(source)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    pytest.importorskip("llama_cpp")
    files, commands, source = examples(page)
    if "mlx" in source:
        pytest.importorskip("mlx_lm")
    for name, body in {**files, "example.py": source}.items():
        (tmp_path / name).write_text(body, encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in [*commands, "python example.py"]:
        result = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
