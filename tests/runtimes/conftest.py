import pytest

import constrained

from .ggufs import ONE_THREAD, variant
from .templates import MARKERS, RENAMES

_SLOW_RUNTIMES = [pytest.param(name, marks=pytest.mark.slow) for name in ("mlx", "transformers")]


@pytest.fixture(scope="session", params=["llama.cpp", *_SLOW_RUNTIMES])
def runtime(request):
    pytest.importorskip("llama_cpp" if request.param == "llama.cpp" else "mlx_lm")
    pytest.importorskip("torch" if request.param == "transformers" else "numpy")
    return request.param


@pytest.fixture(scope="session")
def load_tiny(runtime, tmp_path_factory):
    """Loads a random model with SmolLM2's tokenizer, in which most markers are single tokens."""
    if runtime != "llama.cpp":
        from tests.runtimes.mlx.models import text_model

        source = text_model(tmp_path_factory.mktemp("tiny"), markers=MARKERS)
        options = {"runtime": runtime, "n_threads": 1}
    else:
        source, options = variant(tiny=True, rename=RENAMES), ONE_THREAD
    return lambda **keywords: constrained.load(source, **{"context": 512, **options, **keywords})


@pytest.fixture(scope="session")
def tiny(load_tiny):
    """The same, kept for each template."""
    models = {}

    def model_for(template=None):
        if template not in models:
            models[template] = load_tiny(template=template)
        return models[template]

    yield model_for
    for model in models.values():
        model.close()
