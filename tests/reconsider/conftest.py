import pytest

import constrained
from tests.runtimes.ggufs import ONE_THREAD, variant
from tests.runtimes.templates import RENAMES, THINK


@pytest.fixture(scope="package")
def model():
    """A random model on llama.cpp, with a real tokenizer, for a `Writer` to steer."""
    path = variant(tiny=True, rename=RENAMES)
    with constrained.load(path, template=THINK, context=512, **ONE_THREAD) as loaded:
        yield loaded
