import pytest

from constrained.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capfd.readouterr())
