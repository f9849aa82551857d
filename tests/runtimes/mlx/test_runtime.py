"""What is particular to MLX under `Model`. tests/runtimes holds the contract of both runtimes."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("mlx_lm")

import mlx.core as mx
import mlx_lm
import mlx_vlm
from mlx_lm.models import llama
from mlx_vlm.models import idefics3
from PIL import Image

import constrained
from constrained.errors import ModelError, OptionError
from constrained.mlx import generate
from constrained.runtimes.mlx.context import Context
from constrained.runtimes.mlx.vision import VisionContext, VisionInputs

from .models import read, text_model, tiny_folder, tiny_qwen_vl, tiny_vision_folder, write
from .steering import PROMPT, SCHEMA

pytestmark = pytest.mark.slow

RED, BLUE = (Image.new("RGB", (64, 64), colour) for colour in ("red", "blue"))
WINDOWED = {
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 24,
}
RECURRENT = {
    "model_type": "mamba",
    "state_size": 4,
    "conv_kernel": 2,
    "use_bias": False,
    "use_conv_bias": True,
    "time_step_rank": 2,
}


def watch(monkeypatch, kind):
    """The (model, first argument) of each call to a model of this class."""
    calls, call = [], kind.__call__

    def recording(self, *args, **options):
        calls.append((self, args[0] if args else options["inputs"]))
        return call(self, *args, **options)

    monkeypatch.setattr(kind, "__call__", recording)
    return calls


def evaluated(calls):
    return [token for _, inputs in calls for token in inputs[0].tolist()]


@pytest.fixture(scope="module")
def model(thinker_folder):
    return constrained.load(thinker_folder)


@pytest.fixture(scope="module")
def seeing():
    return constrained.load(tiny_vision_folder(), split_images=False)


def test_the_loop_agrees_with_mlx_lms(model, thinker):
    ours = model.generate(PROMPT, SCHEMA, raw=True, max_tokens=40, jump_forward=False)
    assert ours == generate(*thinker, PROMPT, SCHEMA, max_tokens=40)


@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
def test_no_token_is_evaluated_twice_and_forced_ones_share_a_pass(
    thinker_folder, monkeypatch, mode
):
    model, calls = constrained.load(thinker_folder), watch(monkeypatch, llama.Model)
    options = {"mode": mode, "max_tokens": 90, "think_budget": 4, "separators": (", ", ": ")}
    reply = model.generate(PROMPT, SCHEMA, raw=True, **options)
    assert (PROMPT + reply.raw).encode().startswith(model.vocabulary.decode(evaluated(calls)))
    assert len(calls) < reply.usage.completion_tokens - 3


def test_the_next_request_evaluates_only_what_differs(model, monkeypatch):
    model.generate("A long way to say hello to the cat", max_tokens=3)
    calls = watch(monkeypatch, llama.Model)
    model.generate("A long way to say hello to the dog", max_tokens=3)
    assert model.vocabulary.decode(evaluated(calls)).startswith(b" dog")


def test_interleaved_streams_keep_their_own_caches(model, monkeypatch):
    expected = [model.generate(text, max_tokens=8) for text in ("One", "Two")]
    calls = watch(monkeypatch, llama.Model)
    streams = [model.stream(text, max_tokens=8) for text in ("One", "Two")]
    replies = {}
    while len(replies) < 2:
        for index, stream in enumerate(streams):
            if (event := next(stream, None)) and event.reply:
                replies[index] = event.reply
    assert [replies[0], replies[1]] == expected
    assert len(evaluated(calls)) <= 2 * (expected[0].usage.prompt_tokens + 8)


def test_threads_share_a_model(model):
    def ask(seed):
        return model.generate("Hi", SCHEMA, max_tokens=24, temperature=1, seed=seed)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ask, range(4))) == list(map(ask, range(4)))


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1, "seed": 3}])
def test_a_draft_saves_passes_and_changes_nothing(
    model, thinker_folder, stranger_folder, monkeypatch, sampling
):
    options = {"mode": "two-pass", "max_tokens": 48, "think_budget": 16, **sampling}
    expected = model.generate("Hi", SCHEMA, **options)
    for draft in (stranger_folder, thinker_folder):
        drafting = constrained.load(thinker_folder, draft_model=draft, num_draft_tokens=3)
        calls = watch(monkeypatch, llama.Model)
        assert drafting.generate("Hi", SCHEMA, **options) == expected
    target_passes = sum(called is calls[0][0] for called, _ in calls)
    assert sampling or target_passes < expected.usage.completion_tokens - 10


@pytest.mark.parametrize("config", [{}, WINDOWED, RECURRENT], ids=["full", "window", "recurrent"])
def test_any_kind_of_cache_scores_any_history_as_a_cold_one_does(tmp_path, config):
    network = mlx_lm.load(str(text_model(tmp_path, **config)))[0]
    context, long = Context(network), list(range(100, 150))
    for history in (long[:10], long[:13], long[:8], long, long, [*long[:40], 7], [9, 9]):
        cold = network(mx.array([history]))[:, -1:]
        assert mx.allclose(context.score(history), cold, atol=1e-4)


def test_drafting_stops_where_a_window_could_not_take_it_back(tmp_path, monkeypatch):
    folder = text_model(tmp_path, **WINDOWED)
    expected = constrained.load(folder).generate("Hi", raw=True, max_tokens=50)
    drafting = constrained.load(folder, draft_model=tiny_folder())
    calls = watch(monkeypatch, llama.Model)
    assert drafting.generate("Hi", raw=True, max_tokens=50) == expected
    assert max(inputs.shape[1] for _, inputs in calls) <= 3


def test_an_interrupted_pass_leaves_no_half_written_cache(model, monkeypatch):
    expected, call = model.generate("Hi", max_tokens=6), llama.Model.__call__

    def interrupted(*args, **options):
        call(*args, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(llama.Model, "__call__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.generate("Hi", max_tokens=6)
    assert model.generate("Hi", max_tokens=6) == expected


def test_images_give_what_mlx_vlm_gives(seeing):
    network, processor = mlx_vlm.load(str(tiny_vision_folder()))
    processor.image_processor.do_image_splitting = False
    prompt = "<|im_start|>User:<image>Hi<end_of_utterance>\nAssistant:"
    replies = [seeing.generate("Hi", images=[image], max_tokens=8) for image in (RED, BLUE)]
    for image, reply in zip((RED, BLUE), replies, strict=True):
        theirs = mlx_vlm.generate(network, processor, prompt, [image], max_tokens=8)
        assert reply.raw.encode() == seeing.vocabulary.decode(theirs.token_ids)
        assert reply.usage.prompt_tokens == theirs.prompt_tokens
    assert replies[0].raw != replies[1].raw


def test_an_image_is_encoded_once_over_both_passes_and_the_next_question(seeing, monkeypatch):
    seeing.generate("No image", max_tokens=2)
    calls = watch(monkeypatch, idefics3.VisionModel)
    options = {"images": [RED], "mode": "two-pass", "max_tokens": 40}
    options["profile"] = constrained.Profile(["</think>"])
    assert seeing.generate("Hi", SCHEMA, **options).interventions[0] == "thinking_closed"
    warm = seeing.generate("And now?", SCHEMA, **options)
    assert len(calls) == 1
    seeing.generate("No image", max_tokens=2)
    assert seeing.generate("And now?", SCHEMA, **options) == warm
    assert len(calls) == 2


def test_images_are_split_unless_that_is_turned_off(seeing):
    whole = seeing.generate("Hi", images=[RED], max_tokens=1).usage.prompt_tokens
    tiled = constrained.load(tiny_vision_folder()).generate("Hi", images=[RED], max_tokens=1)
    assert tiled.usage.prompt_tokens >= whole + 4 * 4


def test_text_beside_an_image_stays_text(seeing):
    text, shown = "<image> and <end_of_utterance> are words", []
    record = [lambda ids, logits: shown.append(ids.tolist()) or logits]
    seeing.generate(text, images=[RED], max_tokens=1, logits_processors=record)
    assert text.encode() in seeing.vocabulary.decode(shown[0])
    assert (shown[0].count(49190), shown[0].count(49279)) == (4, 1)


def test_positions_after_an_image_survive_another_request():
    """Qwen's vision models number an image's tokens in two dimensions, and remember the offset."""
    network = tiny_qwen_vl()
    ids, forced = [5, 90, *[91] * 16, 6, 7], [8, 9, 10]
    tensors = {"pixel_values": mx.random.normal((64, 24)), "image_grid_thw": mx.array([[1, 8, 8]])}
    cold, warm, other = (VisionContext(network) for _ in range(3))
    cold.expect(VisionInputs(ids + forced, tensors, b"image"))
    expected = cold.score(ids + forced)
    warm.expect(VisionInputs(ids, tensors, b"image"))
    warm.score(ids)
    other.expect(VisionInputs([1, 2, 3]))
    other.score([1, 2, 3])
    assert mx.allclose(warm.score(ids + forced), expected, atol=1e-4)


def test_published_sampling_leaves_out_what_cannot_work(tmp_path):
    published = {"temperature": 0.6, "top_k": 20, "top_p": None, "min_p": 7, "do_sample": True}
    write(text_model(tmp_path) / "generation_config.json", published)
    assert constrained.load(tmp_path).published_sampling == {"temperature": 0.6, "top_k": 20}


def test_an_adapter_changes_the_reply(tmp_path):
    lora = {"rank": 2, "scale": 10, "dropout": 0, "keys": ["mlp.down_proj"]}
    write(tmp_path / "adapter_config.json", {"num_layers": 1, "lora_parameters": lora})
    weights = {"model.layers.0.mlp.down_proj.lora_b": mx.ones((2, 32))}
    mx.save_safetensors(str(tmp_path / "adapters.safetensors"), weights)
    plain, adapted = (
        constrained.load(tiny_folder(), adapter_path=path).generate("Hi", max_tokens=4)
        for path in (None, tmp_path)
    )
    assert plain.raw != adapted.raw


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_with_a_bom_and_crlf(tmp_path, encoding):
    write(text_model(tmp_path) / "generation_config.json", {"eos_token_id": [2, 9], "top_k": 5})
    for name in ("config.json", "generation_config.json", "tokenizer_config.json"):
        text = json.dumps(read(tmp_path / name), indent=1)
        (tmp_path / name).write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    model, clean = constrained.load(tmp_path), constrained.load(tiny_folder())
    assert (model.vocabulary.eos_ids, model.published_sampling) == ({2, 9}, {"top_k": 5})
    assert model.generate("Hi", max_tokens=4) == clean.generate("Hi", max_tokens=4)


def configure(**changes):
    return lambda folder: write(folder / "config.json", read(folder / "config.json") | changes)


def truncate(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100_000])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").write_text("{"), "config.json is not JSON"),
        (lambda folder: (folder / "config.json").write_text("[]"), "must hold a JSON object"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "tokenizer.json"),
        (truncate, "model.safetensors is damaged or incomplete"),
        (configure(model_type=None), "has no model_type"),
        (configure(model_type="no_such_kind"), "no_such_kind not supported"),
        (
            configure(model_type="mllama", vision_config={"a": 1}, is_encoder_decoder=True),
            "every step",
        ),
        (configure(hidden_size=64), "embed_tokens"),
        (configure(num_hidden_layers=9), "Missing 72 parameters"),
    ],
)
def test_a_broken_folder_gets_one_line(tmp_path, damage, message):
    damage(shutil.copytree(tiny_folder(), tmp_path / "model"))
    with pytest.raises(ModelError, match=message) as caught:
        constrained.load(tmp_path / "model")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("source", [tiny_folder, tiny_vision_folder])
def test_a_folders_code_is_not_run(tmp_path, source):
    folder = shutil.copytree(source(), tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    configure(model_file="custom.py")(folder)
    with pytest.raises(ModelError, match="trust_remote_code"):
        constrained.load(folder)
    assert not (tmp_path / "ran").exists()


def test_a_vision_model_that_only_mlx_lm_knows_loads_for_text(tmp_path):
    folder = text_model(tmp_path, model_type="xverse", vision_config={"hidden_size": 8})
    with pytest.warns(UserWarning, match="loaded for text only"):
        model = constrained.load(folder)
    assert model.generate("Hi", SCHEMA, max_tokens=20).valid


def test_bad_options(model):
    with pytest.raises(OptionError, match="no option 'n_gpu_layers'"):
        constrained.load(tiny_folder(), n_gpu_layers=1)
    with pytest.raises(OptionError, match="num_draft_tokens"):
        constrained.load(tiny_folder(), num_draft_tokens=0)
    with pytest.raises(OptionError, match="trust_remote_code must be True or False"):
        constrained.load(tiny_folder(), trust_remote_code="no")
    with pytest.raises(OptionError, match="draft_model must be a path or a name, not a Model"):
        constrained.load(tiny_folder(), draft_model=model)
    with pytest.raises(ModelError, match="another tokenizer"):
        constrained.load(tiny_vision_folder(), draft_model=tiny_folder())
    with pytest.raises(OptionError, match="must return an MLX array"):
        model.generate("Hi", logits_processors=[lambda ids, logits: None])
