import json
import shutil

import pytest

pytest.importorskip("mlx_lm")

import mlx.core as mx
from mlx_lm.utils import load_model, quantize_model, save_config, save_model

import constrained
from constrained.cli import main
from constrained.errors import ModelError
from constrained.loading.quantization import Scheme, check_quantization
from tests.runtimes.mlx.models import read, smollm_folder, text_model, write

pytestmark = pytest.mark.slow

WIDE = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 64}
MOE = {
    "model_type": "qwen3_moe",
    "num_experts": 2,
    "num_experts_per_tok": 1,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "moe_intermediate_size": 128,
    "head_dim": 64,
    "rope_theta": 1e4,
    "norm_topk_prob": True,
}
USUAL = Scheme("affine", 4, 64)
DOWN = "model.layers.0.mlp.down_proj"
QUERY = "model.layers.0.self_attn.q_proj"


def quantize(source, folder, scheme=USUAL, predicate=None):
    """Convert with mlx-lm itself, so that the layout under test is the real one."""
    model, config = load_model(source)
    model, config = quantize_model(
        model, config, scheme.group_size, scheme.bits, scheme.mode, quant_predicate=predicate
    )
    save_model(folder, model)
    save_config(config, folder / "config.json")
    for file in source.glob("tokenizer*"):
        (folder / file.name).symlink_to(file)
    return folder


def declare(folder, changes):
    config = read(folder / "config.json")
    config["quantization"].update(changes)
    write(folder / "config.json", config)


def mixed(path, _):
    return {DOWN: {"bits": 6, "group_size": 32}, QUERY: False}.get(path, True)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("plain"), **WIDE)


@pytest.fixture
def folder(plain, tmp_path):
    return quantize(plain, tmp_path)


def test_plain_weights_pass(plain):
    found = check_quantization(plain)
    assert (found.layers, found.problems) == ({}, ())


SCHEMES = [
    *(Scheme("affine", bits, 64) for bits in (2, 3, 4, 5, 6, 8)),
    Scheme("affine", 8, 32),
    Scheme("affine", 4, 32),
    Scheme("affine", 2, 128),
    Scheme("mxfp4", 4, 32),
    Scheme("nvfp4", 4, 16),
    Scheme("mxfp8", 8, 32),
]


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_each_scheme_passes_as_itself_and_as_no_other(plain, tmp_path, scheme):
    quantize(plain, tmp_path, scheme)
    assert check_quantization(tmp_path).layers == {scheme: 9}
    for other in SCHEMES:
        declare(tmp_path, other._asdict())
        assert bool(check_quantization(tmp_path).problems) == (other != scheme), other


def test_the_refusal_names_the_tensor_and_what_it_really_holds(folder):
    declare(folder, {"bits": 8, "group_size": 32})
    with pytest.raises(ModelError, match=r"lm_head\.weight .* at 4 bits in groups of 64"):
        constrained.load(folder)


def test_mixed_precision_passes(plain, tmp_path):
    found = check_quantization(quantize(plain, tmp_path, predicate=mixed))
    assert found.layers == {Scheme("affine", 4, 64): 7, Scheme("affine", 6, 32): 1}
    assert found.problems == ()


def test_mixed_precision_loads_and_answers(tmp_path):
    source = text_model(tmp_path / "source", hidden_size=64)
    with constrained.load(quantize(source, tmp_path / "mixed", predicate=mixed)) as model:
        assert model.generate("Hi", constrained.Choice(["yes", "no"]), max_tokens=4).valid


def test_a_layer_of_another_scheme_needs_no_entry(tmp_path):
    source = text_model(tmp_path / "source", hidden_size=64)
    folder = quantize(source, tmp_path / "mixed", predicate=mixed)
    config = read(folder / "config.json")
    del config["quantization"][DOWN]
    write(folder / "config.json", config)
    assert check_quantization(folder).layers[Scheme("affine", 6, 32)] == 1
    with constrained.load(folder) as model:
        assert model.generate("Hi", constrained.Choice(["yes", "no"]), max_tokens=4).valid


def test_an_override_may_use_another_mode(plain, tmp_path):
    def affine_down(path, _):
        return {"bits": 8, "group_size": 64} if path == DOWN else True

    found = check_quantization(quantize(plain, tmp_path, Scheme("mxfp4", 4, 32), affine_down))
    assert (found.layers[Scheme("affine", 8, 64)], found.problems) == (1, ())


@pytest.mark.parametrize(
    ("layer", "entry", "complaint"),
    [
        (DOWN, True, "at 6 bits in groups of 32"),
        (DOWN, {"bits": 3, "group_size": 64}, "at 6 bits in groups of 32"),
        (DOWN, False, "declared not to be"),
        (DOWN, "q4", "unknown scheme 'q4'"),
        (DOWN, {"mode": "nf4"}, "unknown mode 'nf4'"),
        (DOWN, {"bits": 7}, "bits 7"),
        (DOWN, {"bits": "6"}, "bits '6'"),
        (DOWN, {"mode": "mxfp4", "bits": 8}, "no mxfp4 with bits 8"),
        (QUERY, {"bits": 4}, "holds F32 values"),
    ],
)
def test_a_wrong_override_blames_its_own_layer(plain, tmp_path, layer, entry, complaint):
    declare(quantize(plain, tmp_path, predicate=mixed), {layer: entry})
    (problem,) = check_quantization(tmp_path).problems
    assert problem.startswith(f"{layer}.weight ")
    assert complaint in problem


def test_an_override_is_found_under_the_other_runtimes_prefix(plain, tmp_path):
    config = read(quantize(plain, tmp_path, predicate=mixed) / "config.json")
    config["quantization"][f"language_model.{DOWN}"] = config["quantization"].pop(DOWN)
    write(tmp_path / "config.json", config)
    assert check_quantization(tmp_path).problems == ()


def test_stacked_experts(tmp_path):
    folder = quantize(text_model(tmp_path / "source", **WIDE, **MOE), tmp_path / "moe")
    found = check_quantization(folder)
    assert (len(found.layers), found.problems) == (2, ())  # mlx-lm gives the router 8 bits
    declare(folder, {"group_size": 32})
    assert any("switch_mlp.up_proj" in problem for problem in check_quantization(folder).problems)


def test_a_layer_may_span_shards_and_a_missing_shard_is_named(folder):
    weights = mx.load(str(folder / "model.safetensors"))
    for shard, scales in enumerate([True, False], 1):
        part = {name: w for name, w in weights.items() if name.endswith("scales") == scales}
        mx.save_safetensors(str(folder / f"model-0000{shard}-of-00002.safetensors"), part)
    (folder / "model.safetensors").unlink()
    assert check_quantization(folder).layers == {Scheme("affine", 4, 64): 9}
    (folder / "model-00001-of-00002.safetensors").unlink()
    with pytest.raises(ModelError, match="only 1 of the 2 files"):
        check_quantization(folder)


@pytest.mark.parametrize("part", ["scales", "biases"])
def test_a_missing_part(folder, part):
    weights = mx.load(str(folder / "model.safetensors"))
    mx.eval(weights)
    del weights[f"{DOWN}.{part}"]
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    (problem,) = check_quantization(folder).problems
    assert problem.startswith(DOWN)
    assert problem.endswith(f"has no {part}")


def test_packed_weights_with_nothing_declared(plain, folder):
    shutil.copy(plain / "config.json", folder)
    with pytest.raises(ModelError, match=r"\.weight is quantized, but no quantization is declared"):
        constrained.load(folder)


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ({"quantization": {"bits": 4, "group_size": 64}}, "is not quantized"),
        ({"quantization_config": {"quant_method": "hqq"}}, "has the unknown quant_method 'hqq'"),
    ],
)
def test_plain_weights_with_something_declared(tmp_path, declared, complaint):
    with pytest.raises(ModelError, match=rf"_proj\.weight {complaint}"):
        constrained.load(text_model(tmp_path, **WIDE, **declared))


def test_a_layout_that_the_runtime_repacks_is_reported_as_unchecked(tmp_path):
    text_model(tmp_path, **WIDE, quantization_config={"quant_method": "awq"})
    assert check_quantization(tmp_path).repacked_from == "awq"


def test_the_command_passes_real_weights_until_their_config_is_edited(tmp_path, capsys):
    arguments = ["probe", str(quantize(smollm_folder(), tmp_path)), "--json", "--no-generate"]
    capsys.readouterr()
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out)["quantization"] == {
        "schemes": [{"mode": "affine", "bits": 4, "group_size": 64, "layers": 211}],
        "overrides": 0,
        "repacked_from": None,
        "problems": [],
    }
    declare(tmp_path, {"bits": 8})
    assert main(arguments) == 1
    output = capsys.readouterr()
    assert len(json.loads(output.out)["quantization"]["problems"]) == 211
    assert "model.embed_tokens.weight is declared affine, 8 bits" in output.err
