import json
from pathlib import Path

import pytest

from constrained.cli import main

from .support import PERSON, dictated, use


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capfd.readouterr())


@pytest.fixture
def prompts(run, monkeypatch):
    """Saves a schema and labels, and gives the commands a model that answers what a text says."""
    Path("person.json").write_text(json.dumps(PERSON))
    Path("labels.json").write_text('{"cat": "Purrs", "dog": "Barks"}')
    return use(monkeypatch, dictated)
