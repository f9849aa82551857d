"""A mask is kept in one of three forms, by how much it allows. All act like their flags."""

import numpy as np
import pytest

from constrained.masks import MOST_LISTED, Mask, Unions

SIZE = 4 * MOST_LISTED + 3
SHARES = [0.01, 0.5, 0.99]


def flags_of(share, seed=0):
    return np.random.default_rng(seed).random(SIZE) < share


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("width", [SIZE - 5, SIZE, SIZE + 70])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_applying_keeps_the_allowed_scores_and_bans_the_rest(share, width, dtype):
    flags = flags_of(share)
    allowed = np.concatenate([flags, np.zeros(70, dtype=bool)])[:width]
    scores = np.random.default_rng(1).standard_normal(width).astype(dtype)
    expected = np.where(allowed, scores, -np.inf)
    mask = Mask.from_flags(flags)
    mask.apply(scores)
    assert np.array_equal(scores, expected)
    assert np.array_equal(mask.flags(width), allowed)

    scores = np.where(allowed, -np.inf, 1).astype(dtype)
    mask.apply(scores)
    assert np.array_equal(scores, np.where(allowed, 0, -np.inf))


@pytest.mark.parametrize("share", SHARES)
def test_the_operations_of_a_set(share):
    flags, others = flags_of(share), flags_of(0.001, seed=2)
    mask, ids = Mask.from_flags(flags), np.flatnonzero(others)
    assert len(mask) == flags.sum()
    assert [token in mask for token in [-1, *ids, SIZE]] == [False, *flags[ids], False]
    assert np.array_equal(mask.among(ids), np.flatnonzero(flags & others))
    assert np.array_equal(mask.plus(ids).flags(), flags | others)
    assert np.array_equal(mask.minus(ids.tolist()).flags(), flags & ~others)
    assert mask.plus(mask.among(ids)) is mask


@pytest.mark.parametrize("first", SHARES)
@pytest.mark.parametrize("second", SHARES)
def test_a_union_of_any_two_forms(first, second):
    one, other = flags_of(first), flags_of(second, seed=3)
    expected = one | other
    expected[[7, 8, 9]] = True, False, False
    parts = Mask.from_flags(one), Mask.from_flags(other), 7, 8
    assert np.array_equal(Unions(SIZE)[parts, (8, 9)].flags(), expected)
