"""Reading images, and placing them in a prompt in both runtimes."""

import base64
import io

import numpy as np
import pytest
from llama_cpp import Llama, mtmd_cpp
from llama_cpp.llama_chat_format import MTMDChatHandler
from PIL import Image, ImageDraw, ImageFont

import constrained
from constrained import Choice, ModelError, OptionError, demo
from constrained.llamacpp import logits_processor
from constrained.model.images import read_image

from .examples import ADA, PARSED_ADA, Person, user
from .ggufs import ONE_THREAD, tiny_vision
from .steering import Script, Watcher

pytestmark = pytest.mark.slow


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


RED, BLUE = (encoded(Image.new("RGB", (40, 30), colour)) for colour in ("red", "blue"))


@pytest.fixture(scope="module")
def model(runtime):
    if runtime == "transformers":
        pytest.skip("this runtime takes text alone")
    if runtime == "mlx":
        from tests.runtimes.mlx.models import tiny_vision_folder

        return constrained.load(tiny_vision_folder())
    path, projector = tiny_vision()
    return constrained.load(path, projector=projector, **ONE_THREAD)


def first_step(model, messages, **request):
    """The prompt's ids, and the scores that follow them."""
    seen = []

    def watch(input_ids, scores):
        seen.append((input_ids.tolist(), np.ravel(scores.tolist())))
        return scores

    model.generate(messages, max_tokens=1, logits_processors=[watch], **request)
    return seen[0]


def test_every_way_to_give_an_image_is_the_same(model, tmp_path):
    path = tmp_path / "red square.png"
    path.write_bytes(RED)
    question = {"type": "text", "text": "What?"}
    ids, scores = first_step(model, "What?", images=[RED])
    for messages, images in [
        ("What?", [path]),
        ("What?", str(path)),
        ("What?", [Image.open(path)]),
        ([{"role": "user", "content": "What?", "images": [base64.b64encode(RED).decode()]}], []),
        (user([{"type": "image"}, question]), [RED]),
        (user([{"type": "image", "image": path}, question]), []),
        (user([{"type": "image_url", "image_url": {"url": data_url(RED)}}, question]), []),
        (user([{"type": "image_url", "image_url": path.as_uri()}, question]), []),
    ]:
        other_ids, other_scores = first_step(model, messages, images=images)
        assert other_ids == ids
        assert np.allclose(other_scores, scores, atol=0.02)


def test_another_image_of_the_same_size_is_not_taken_from_the_cache(model):
    red, blue, again = (first_step(model, "What?", images=[image])[1] for image in (RED, BLUE, RED))
    assert np.abs(again - red).max() < np.abs(blue - red).max() / 10


@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
def test_a_thought_about_two_images_then_an_answer(model, mode):
    script = Script(model.vocabulary, f"<think>Red.</think>{ADA}")
    reply = model.generate(
        "Who?", Person, images=[RED, BLUE], profile="think", mode=mode, logits_processors=[script]
    )
    assert (reply.reasoning, reply.parsed) == ("Red.", PARSED_ADA)
    assert reply.usage.prompt_tokens > len(first_step(model, "Who?", images=[RED])[0])


def test_text_stays_text_beside_an_image(model):
    def control_tokens(text):
        ids = first_step(model, text, images=[RED])[0]
        assert text.encode() in model.vocabulary.decode(ids)
        return [token for token in ids if token in model.vocabulary.special_ids or token < 0]

    assert control_tokens("a <image> <__media__> <end_of_utterance> b") == control_tokens("a b")


def test_images_must_fit_their_places(model):
    with pytest.raises(OptionError, match="places for 1 images, not 2"):
        model.stream(user([{"type": "image"}]), images=[RED, BLUE])
    with pytest.raises(OptionError, match="need a user message"):
        model.stream([{"role": "system", "content": "Hi"}], images=[RED])


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("absent.png", "absent.png: No such file"),
        (b"not an image", "no known image format"),
        (RED[:60], "truncated"),
        ("data:image/png;base64,a", "not base64"),
        ("https://example.invalid/a.png", "not fetched"),
        (7, "not int"),
        (Image.new("RGB", (0, 0)), "no pixels"),
    ],
    ids=["missing", "junk", "cut", "base64", "remote", "number", "empty"],
)
def test_a_bad_image_is_named(source, says):
    with pytest.raises(OptionError, match=says):
        read_image(source)


def test_images_are_read_as_a_viewer_shows_them():
    exif = Image.Exif()
    exif[0x0112] = 6  # Taken with the camera on its side.
    assert read_image(encoded(Image.new("RGB", (4, 2)), "JPEG", exif=exif)).size == (2, 4)
    assert read_image(encoded(Image.new("RGBA", (1, 1)))).getpixel((0, 0)) == (255, 255, 255)
    assert read_image(encoded(Image.new("I;16", (1, 1), 0x8000))).getpixel((0, 0)) == (128,) * 3


def test_a_raw_gguf_prompt_places_images_with_llama_cpp_s_marker():
    model = constrained.load(tiny_vision()[0], projector=tiny_vision()[1], **ONE_THREAD)
    prompt = "<|im_start|>User: <__media__>What?<end_of_utterance>\nAssistant:"
    raw = first_step(model, prompt, raw=True, images=[RED])
    assert raw[0] == first_step(model, "What?", images=[RED])[0]
    with pytest.raises(OptionError, match="one <__media__> for each"):
        model.stream("What?", raw=True, images=[RED])


def test_the_wrong_projector_is_one_error(capfd):
    path, _ = tiny_vision()
    with pytest.raises(ModelError, match="not this model's projector"):
        constrained.load(path, projector=path, **ONE_THREAD)
    assert capfd.readouterr() == ("", "")


def test_the_drop_in_processor_ignores_stale_ids_at_image_positions():
    path, projector = tiny_vision()
    handler = MTMDChatHandler(str(projector), verbose=False)
    llm = Llama(str(path), chat_handler=handler, verbose=False, **ONE_THREAD)
    processor, watcher = logits_processor(llm, Person, profile="think", max_tokens=40), Watcher()
    script = Script(constrained.llamacpp.vocabulary_of(llm), ADA)
    parts = [{"type": "text", "text": "Who?"}, {"type": "image_url", "image_url": data_url(RED)}]
    for stale in (llm.tokenize(b"<think>"), [llm.token_eos()], [-7, 2**31 - 1]):
        llm.input_ids[:] = np.resize(stale, len(llm.input_ids))
        llm.create_chat_completion(user(parts), logits_processor=[watcher, script, processor])
        assert set(stale) <= set(watcher.histories[-1])
        assert (processor.reply().reasoning, processor.reply().parsed) == ("", PARSED_ADA)


def test_smolvlm_reads_a_picture_and_encodes_it_once(monkeypatch, capfd):
    image = Image.new("RGB", (640, 400), "white")
    ImageDraw.Draw(image).text((60, 150), "HELLO 42", "black", ImageFont.load_default(90))
    tiles, encode = [], mtmd_cpp.mtmd_encode_chunk
    monkeypatch.setattr(mtmd_cpp, "mtmd_encode_chunk", lambda *a: tiles.append(a) or encode(*a))
    demo.vision_paths()
    capfd.readouterr()

    with constrained.load("demo-vision", **ONE_THREAD) as model:
        number = model.generate("What number is written?", {"type": "integer"}, images=[image])
        model.generate("Hi", max_tokens=1)
        words = Choice(["GOODBYE", "HELLO", "THANKS"])
        word = model.generate("What word is written?", words, images=[image], mode="two-pass")

    assert (number.parsed, word.parsed) == (42, "HELLO")
    assert len(tiles) == 2
    assert capfd.readouterr() == ("", "")
