from collections import Counter

import numpy as np
import pytest

from constrained.masks import Mask
from constrained.runtimes.protocol import Sampling
from constrained.runtimes.sampler import Sampler

ODDS = np.array([0.05, 0.5, 0.15, 0.3, 100.0])
DRAWS = 2000


@pytest.mark.parametrize("mask", [Mask.banning(5, [4]), Mask.allowing(5, range(4))])
@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1}, ODDS[:4]),
        ({"temperature": 0.5}, ODDS[:4] ** 2),
        ({"temperature": 1, "top_k": 2}, [0, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_p": 0.9}, [0, 0.5, 0.15, 0.3]),
        ({"temperature": 1, "min_p": 0.5}, [0, 0.5, 0, 0.3]),
    ],
)
def test_draws_follow_the_distribution_within_the_mask(mask, sampling, weights):
    sampler = Sampler(Sampling(seed=0, **sampling))
    counts = Counter(sampler.draw(np.log(ODDS).astype(np.float32), mask) for _ in range(DRAWS))
    assert set(counts) == set(np.flatnonzero(weights))
    shares = [counts[token] / DRAWS for token in range(4)]
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.035)


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_scores_that_are_not_finite_still_give_an_allowed_token(score, temperature):
    sampler = Sampler(Sampling(temperature=temperature, top_p=0.9, seed=0))
    assert sampler.draw(np.full(5, score, np.float32), Mask.banning(5, [0, 4])) in (1, 2, 3)
