import pytest


@pytest.fixture(scope="session")
def thinker_folder(tmp_path_factory):
    from .models import THINKING_TEMPLATE, text_model

    folder = tmp_path_factory.mktemp("thinker")
    return text_model(folder, template=THINKING_TEMPLATE, markers=["<think>", "</think>"])


@pytest.fixture(scope="session")
def thinker(thinker_folder):
    """A random model and its tokenizer, whose template opens a thought."""
    import mlx_lm

    return mlx_lm.load(str(thinker_folder))


@pytest.fixture(scope="session")
def stranger_folder(tmp_path_factory):
    """Another random model with the thinker's tokenizer, so a draft that is always wrong."""
    from .models import text_model

    return text_model(tmp_path_factory.mktemp("stranger"), markers=["<think>", "</think>"], seed=1)


@pytest.fixture(scope="session")
def stranger(stranger_folder):
    import mlx_lm

    return mlx_lm.load(str(stranger_folder))[0]
