"""Intervals, thresholds and the sign test."""

import random

import pytest

from constrained.documents.statistics import pick_threshold, sign_test, thresholds, wilson_interval


def test_the_figures_are_those_of_the_textbook():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert (sign_test(8, 2), sign_test(0, 0)) == (pytest.approx(0.1094, abs=1e-4), 1)
    assert sign_test(3000, 2000) < 1e-9


def test_the_threshold_passes_the_most_right_records_that_the_precision_allows():
    cases = [(0.9, True), (0.8, False), (0.71239, True), (0.71238, True), (0.3, False)]
    assert pick_threshold(thresholds(cases), 0.5) == (0.7123, 4, 3)
    assert pick_threshold(thresholds(cases), 0.8) == (0.9, 1, 1)
    assert pick_threshold(thresholds(cases[1:]), 0.8) is None


@pytest.mark.parametrize("size", [50, 400])
def test_a_threshold_holds_on_new_records_within_its_interval(size):
    draw = random.Random(0)

    def sample():
        confidences = [draw.betavariate(3, 1) for _ in range(size)]
        return [(confidence, draw.random() < confidence) for confidence in confidences]

    held = []
    for _ in range(200):
        if picked := pick_threshold(thresholds(sample()), 0.9):
            passed = [right for confidence, right in sample() if confidence >= picked.confidence]
            low, high = picked.next_interval
            held.append(not passed or low <= sum(passed) / len(passed) <= high)
    assert sum(held) / len(held) >= 0.9
