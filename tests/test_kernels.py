"""The C kernels do just what the NumPy ones do, on any row that a host may pass."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.kernels import portable

native = pytest.importorskip("constrained.kernels.native", reason="it was not compiled")

# Around the widths of a byte, a word, the lanes and a block.
sizes = st.sampled_from([1, 7, 8, 31, 33, 64, 100, 4095, 4096, 4163, 9001])
shares = st.sampled_from([0, 0.002, 0.5, 1])
seeds = st.integers(0, 999)
ODD_SCORES = [-np.inf, np.nan, -np.nan, 0.0, -0.0, 3.0, -1e30, np.inf]
LAYOUTS = {
    "flat": lambda row: row.copy(),
    "off a cache line": lambda row: np.concatenate([row[:1], row])[1:],
    "strided": lambda row: np.repeat(row, 2)[::2],
    "big-endian": lambda row: row.astype(">f4"),
    "float64": lambda row: row.astype(np.float64),
}
layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)


@st.composite
def rows(draw, odd_scores=ODD_SCORES):
    random, size = np.random.default_rng(draw(seeds)), draw(sizes)
    row = draw(st.sampled_from([1, 40])) * random.standard_normal(size, dtype=np.float32)
    odd = draw(st.lists(st.sampled_from(odd_scores), min_size=1, max_size=2))
    return np.where(random.random(size) < draw(shares), random.choice(odd, size), row).astype("f4")


def flags_of(size, share, seed):
    return np.random.default_rng(seed).random(size) < share


@pytest.mark.parametrize("name", ["keep_ids", "ban_ids", "ban_bits"])
@given(rows(), layouts, shares, seeds)
def test_masking(name, row, layout, share, seed):
    allowed = flags_of(len(row), share, seed)
    mask = {
        "keep_ids": np.flatnonzero(allowed),
        "ban_ids": np.flatnonzero(~allowed),
        "ban_bits": np.packbits(allowed, bitorder="little"),
    }[name]
    expected = np.where(allowed, row, -np.inf)
    for kernels in (portable, native):
        scores = layout(row)
        assert getattr(kernels, name)(scores, mask) is bool((expected > -np.inf).any())
        assert np.array_equal(scores, expected, equal_nan=True)


@given(rows(), layouts)
def test_the_top_token(row, layout):
    expected = np.where(np.isnan(row), -np.inf, row).argmax()
    assert native.top_token(layout(row)) == portable.top_token(layout(row)) == expected


@given(rows(ODD_SCORES[:-1]), layouts)
def test_exponentials(row, layout):
    row[0] = 2
    highest = float(np.nanmax(row))
    expected = np.nan_to_num(np.exp(row.astype(np.float64) - highest))
    for kernels in (portable, native):
        weights = np.empty(len(row), np.float32)
        total = kernels.exponentiate(layout(row), weights, highest)
        assert total == pytest.approx(expected.sum(), rel=1e-4)
        assert np.allclose(weights, expected, rtol=2e-5, atol=1e-37)


@given(sizes, shares, shares, st.booleans(), seeds)
def test_bits(size, share, changed_share, to, seed):
    flags, changed = flags_of(size, share, seed), flags_of(size, changed_share, seed + 1)
    expected = np.flatnonzero(np.where(changed, to, flags))
    for kernels in (portable, native):
        bits = np.packbits(flags, bitorder="little")
        kernels.write_bits(bits, np.flatnonzero(changed)[::-1].copy(), to)
        assert kernels.count_bits(bits) == len(expected)
        for count in (len(expected), len(expected) // 2):
            kernels.list_bits(bits, ids := np.empty(count, np.intp))
            assert np.array_equal(ids, expected[:count])


def test_arguments_that_do_not_fit_raise_and_write_nothing():
    row, bits, frozen = np.zeros(64, np.float32), np.zeros(4, np.uint8), np.zeros(64, np.float32)
    frozen.flags.writeable = False
    for kernel, *arguments in [
        (native.keep_ids, row, np.array([64])),
        (native.ban_ids, row, np.array([-65])),
        (native.ban_ids, frozen, np.array([1])),
        (native.ban_bits, row, bits),
        (native.write_bits, bits, np.array([32]), True),
        (native.list_bits, bits, np.empty(2, np.intp)),
        (native.exponentiate, row, np.empty(8, np.float32), 0.0),
        (native.top_token, row[:0]),
    ]:
        with pytest.raises((IndexError, ValueError)):
            kernel(*arguments)
    assert not any(array.any() for array in (row, bits, frozen))
