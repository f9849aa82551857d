import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# A conftest's own hooks do not see the failure of a folder's conftest.
pytest_plugins = ["tests.skipping"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    folder = os.environ.get("CONSTRAINED_CORPORA")
    if not folder:
        pytest.skip("CONSTRAINED_CORPORA does not name the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def chat_templates(corpora):
    """The source of each template in the corpus, and of llama.cpp's as `llama.cpp/NAME`."""
    from benchmarks import data

    paths = sorted((corpora / "templates").glob("*.jinja"))
    found = {path.stem: path.read_text("utf-8") for path in paths}
    # These are for speech and translation, and take no conversation.
    others = ("-tts", "-ASR", "translategemma-4b-it")
    published = sorted(data.chat_templates().items())
    return found | {f"llama.cpp/{name}": it for name, it in published if not name.endswith(others)}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "corpora" in item.fixturenames:
            item.add_marker("corpora")
