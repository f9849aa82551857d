import pytest

import constrained
from tests.runtimes.scripted import Scripted
from tests.runtimes.templates import OPENED, RENAMES, THINK


@pytest.fixture(scope="package")
def url():
    """A real server with the key "secret", on a random model whose prompt opens a thought."""
    from tests.runtimes.ggufs import ONE_THREAD, variant

    from .support import serving

    path = variant(tiny=True, rename=RENAMES, template=OPENED)
    with (
        constrained.load(path, context=2048, **ONE_THREAD) as model,
        serving(model, "secret") as client,
    ):
        yield f"{client.base_url}/v1"


@pytest.fixture(scope="package")
def _scripted_server():
    from .support import serving

    runtime = Scripted(THINK)
    with serving(runtime.model) as client:
        yield runtime, client


@pytest.fixture
def runtime(_scripted_server):
    """The model behind `http`. It writes its `text`, and keeps its last `prompt`."""
    runtime, _ = _scripted_server
    runtime.text, runtime.context = b"Hello", 1500  # Off its script, it goes on to the end.
    return runtime


@pytest.fixture
def http(_scripted_server, runtime):
    """A client of a real server with no key, on a scripted model."""
    return _scripted_server[1]
