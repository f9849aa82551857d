"""Hub names and the demo model's cache. Only the repositories' listings are made up."""

import shutil

import huggingface_hub
import pytest

import constrained
from constrained import ModelError, demo
from constrained.loading import conversion, hub
from constrained.loading.sources import locate

from .ggufs import ONE_THREAD, shrunk, smollm, tiny_vision

SHARDS = [f"BF16/m-BF16-0000{n}-of-00002.gguf" for n in (1, 2)]
FILES = ["README.md", "m-Q8_0.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-IQ2_M.gguf", *SHARDS]


@pytest.mark.parametrize(
    ("files", "variant", "expected"),
    [
        (FILES, None, ["m-Q4_K_M.gguf"]),
        (FILES, "q8_0", ["m-Q8_0.gguf"]),
        (FILES, "m-UD-Q4_K_M.gguf", ["m-UD-Q4_K_M.gguf"]),
        (FILES, "BF16", SHARDS),
        (["only.gguf", "mmproj-Q8_0.gguf"], None, ["only.gguf"]),
    ],
)
def test_a_name_chooses_one_model(files, variant, expected):
    assert hub.gguf_files(files, variant) == expected


@pytest.mark.parametrize(
    ("files", "variant", "says"),
    [
        (FILES, "Q2_M", "no GGUF file matches Q2_M.*m-Q8_0.gguf"),
        (["a.gguf", "b.gguf"], None, "several models.*a.gguf, b.gguf"),
        (["pytorch_model.bin"], None, "no GGUF model"),
    ],
)
def test_an_unclear_name_lists_the_choices(files, variant, says):
    with pytest.raises(ModelError, match=says):
        hub.gguf_files(files, variant)


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route\nand advice")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", unreachable)
    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return tmp_path


def test_a_cached_gguf_repository_loads_offline_with_its_projector(offline_cache):
    root = offline_cache / "models--owner--seer-GGUF"
    for folder in ("refs", "snapshots/abc"):
        (root / folder).mkdir(parents=True)
    (root / "refs/main").write_text("abc")
    for source, name in zip(tiny_vision(), ("seer-Q8_0.gguf", "mmproj-seer.gguf"), strict=True):
        shutil.copy(source, root / "snapshots/abc" / name)

    assert locate("owner/seer-GGUF").projector.name == "mmproj-seer.gguf"
    model = constrained.load("owner/seer-GGUF:Q8_0", **ONE_THREAD)
    assert model.generate("Hi", "json", max_tokens=8).valid


def test_a_repository_that_cannot_be_reached_is_one_line(offline_cache):
    with pytest.raises(ModelError, match=r"^cannot fetch owner/name .*: no route$"):
        constrained.load("owner/name")


def test_a_mistyped_folder_is_not_blamed_on_the_hub_alone(offline_cache, monkeypatch):
    monkeypatch.chdir(offline_cache)
    (offline_cache / "models").mkdir()
    with pytest.raises(ModelError, match=r"^there is no model at models.qwen, and cannot fetch"):
        constrained.load("models/qwen")


def test_a_safetensors_repository_is_an_mlx_folder():
    pytest.importorskip("mlx_lm")
    assert (locate(demo.TEXT_REPOSITORY).path / "model.safetensors").is_file()


def test_the_demo_model_is_written_once_and_whole(tmp_path, monkeypatch, capsys):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    small = shrunk(smollm())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(conversion.Checkpoint, "read", lambda folder: small)
    with monkeypatch.context() as patch:
        patch.setattr("gguf.GGUFWriter.write_tensors_to_file", disk_full)
        with pytest.raises(ModelError, match="No space left"):
            demo.model_path()
    assert list(demo.cache_folder().iterdir()) == []

    path = demo.model_path()
    capsys.readouterr()
    assert list(demo.cache_folder().iterdir()) == [path] == [demo.model_path()]
    assert capsys.readouterr().err == ""
