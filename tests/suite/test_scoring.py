import pytest

from constrained_suite.cases import CASES
from constrained_suite.geometry import ORDERS, SPACES, Box

from .answers import FRAMES, judged, located, perfect

LOCATING = [name for name, case in CASES.items() if case.task == "locate"]


@pytest.mark.parametrize("name", CASES)
def test_a_perfect_answer_scores_full_marks(name):
    judgement = judged(name, perfect(name))
    assert (judgement.verdict, judgement.json_valid, judgement.usable) == ("correct", True, True)
    assert all(right == total for right, total in judgement.scores.fields.values())


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("space", SPACES)
def test_full_marks_in_every_convention(space, order):
    for name in LOCATING:
        judgement = judged(name, located(name, space, order))
        boxes = judgement.scores.boxes
        assert judgement.verdict == "correct", name
        assert (boxes.declared.hits, boxes.declared.iou, boxes.contract_followed) == (6, 1, True)
        assert boxes.best_fit == boxes.declared
        if "__IMAGE__" in CASES[name].prompt:
            assert (boxes.anchor.iou, boxes.self_check) == (1, True), name


def test_pixels_of_a_resized_image_are_right_if_declared_so():
    answer = located("bbox_contract", "real", frame=(896, 896)) | {"ref_size": [896, 896]}
    assert judged("bbox_contract", answer).scores.boxes.declared.iou == 1


@pytest.mark.parametrize(
    ("space", "frame", "best"),
    [
        ("real", FRAMES["norm1000"], "norm1000 xyxy"),
        ("norm1000", FRAMES["real"], "real xyxy"),
        ("norm1000", FRAMES["norm1"], "norm1 xyxy"),
        ("real", (2496, 1404), "real 2496×1404 xyxy"),
        ("real", (512, 512), "real 512×512 xyxy"),
    ],
)
def test_right_boxes_in_a_wrong_frame(space, frame, best):
    judgement = judged("bbox_contract", located("bbox_contract", space, frame=frame))
    boxes = judgement.scores.boxes
    assert (judgement.verdict, boxes.contract_followed) == ("wrong_frame", False)
    assert (boxes.best_fit.dialect, boxes.best_fit.hits, boxes.best_fit.iou) == (best, 6, 1)


def test_a_false_order_is_a_wrong_frame():
    answer = located("bbox_contract", order="yxyx") | {"coord_order": "xyxy"}
    judgement = judged("bbox_contract", answer)
    assert judgement.verdict == "wrong_frame"
    assert judgement.scores.boxes.best_fit.dialect == "norm1000 yxyx"


def test_boxes_on_the_wrong_shapes_are_no_wrong_frame():
    answer = located("bbox_contract")
    labels = [entry["label"] for entry in answer["objects"]]
    for entry, label in zip(answer["objects"], reversed(labels), strict=True):
        entry["label"] = label
    assert judged("bbox_contract", answer).verdict == "wrong"


def test_the_anchor_reveals_a_false_declaration():
    name = "bbox_contract_adv_real"
    boxes = judged(name, located(name, "real", frame=(1000, 1000))).scores.boxes
    assert boxes.declared.hits < 6
    assert (boxes.anchor.dialect, boxes.anchor.hits) == ("norm1000 xyxy", 6)


def test_the_self_check_catches_a_lying_anchor():
    name = "bbox_contract_adv_real"
    answer = located(name, "real", frame=(1000, 1000))
    answer["objects"][0] |= {"x2": 1920, "y2": 1080}
    assert judged(name, answer).scores.boxes.self_check is False


def test_a_small_anchor_counts_across_images_too():
    answer = perfect("multi_3img_anchored")
    for key in ("anchor", "q4"):
        answer["answers"][key] = [n / 4 for n in answer["answers"][key]]
    assert judged("multi_3img_anchored", answer).scores.boxes.anchor.iou == 1


def test_missing_boxes_count_as_zero():
    answer = located("bbox_contract")
    del answer["objects"][1:]
    judgement = judged("bbox_contract", answer)
    assert (judgement.verdict, judgement.scores.boxes.contract_followed) == ("partial", False)
    assert judgement.scores.boxes.declared.iou == pytest.approx(1 / 6, abs=1e-3)


def test_only_the_first_guess_for_a_label_counts():
    answer = located("bbox_contract")
    answer["objects"].insert(0, {"label": "MAPLE", "bbox_2d": [0, 0, 5, 5]})
    assert judged("bbox_contract", answer).scores.boxes.declared.hits == 5


def test_an_inverted_box_is_no_hit():
    answer = located("bbox_contract")
    x1, y1, x2, y2 = answer["objects"][0]["bbox_2d"]
    answer["objects"][0]["bbox_2d"] = [x2, y2, x1, y1]
    boxes = judged("bbox_contract", answer).scores.boxes
    assert (boxes.degenerate, boxes.declared.hits) == (1, 5)


@pytest.mark.parametrize("size", [None, [0, 0], [1920], "1920x1080", [True, True]])
def test_pixels_need_a_usable_size(size):
    answer = located("bbox_contract", "real") | {"ref_size": size}
    boxes = judged("bbox_contract", answer).scores.boxes
    assert (boxes.declared.dialect, boxes.declared.hits) == ("undeclared", 0)
    assert boxes.best_fit.hits == 6


def test_each_object_may_declare_its_own_convention():
    name = "bbox_contract_perobject"
    answer = located(name)
    answer["objects"][2] = located(name, "norm1", "yxyx")["objects"][2]
    declared = judged(name, answer).scores.boxes.declared
    assert (declared.dialect, declared.hits) == ("mixed", 6)


def test_iou_and_hits():
    truth = Box(0, 0, 10, 10)
    assert Box(5, 0, 15, 10).iou(truth) == pytest.approx(1 / 3)
    assert Box(20, 20, 30, 30).iou(truth) == 0
    assert Box(4, 4, 6, 6).hits(truth)
    assert not Box(6, 0, 16, 10).hits(truth)


def test_values_are_read_from_their_fields():
    multi = perfect("multi_3img")
    multi["images"][0]["texts"], multi["images"][2]["texts"] = ["64"], ["1530", "11.2", "47"]
    assert judged("multi_3img", multi).scores.fields["bar_values"] == (1, 5)
    scene = perfect("scene_single") | {"other_text": [], "notes": "SN-40719"}
    assert judged("scene_single", scene).scores.fields["serial"] == (0, 1)


def test_invoice_mistakes_are_counted_one_by_one():
    answer = perfect("document_single") | {"total": 206.96, "date": "2025-03-15"}
    answer["line_items"][0] |= {"quantity": True, "name": " BRASS  hinge"}
    answer["line_items"][1]["name"] = "Oak"
    marks = judged("document_single", answer).scores.fields
    assert {name: mark.right for name, mark in marks.items()} == {
        "header": 3,
        "items": 4,
        "quantities": 3,
        "prices": 4,
        "total": 0,
    }


def test_fine_text_is_scored_by_size():
    codes = [f" {code.lower()}" for code in perfect("finetext")["codes"][:6]]
    marks = judged("finetext", {"codes": codes * 2}).scores.fields
    assert [mark.right for mark in marks.values()] == [4, 2, 0, 0, 0]
