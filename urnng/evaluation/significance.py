"""Confidence intervals and significance tests for means of sentence scores. All are seeded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

DRAWS = 2000


def bootstrap_interval(scores: Sequence[Sequence[float]], seed: int = 0) -> list[float]:
    """Return the 95% percentile bootstrap interval of the mean of `scores`, `[runs, sentences]`.

    Both the runs and the sentences are resampled.
    """
    table, source = np.array(scores, float), np.random.default_rng(seed)
    runs, sentences = table.shape
    means = [
        table[source.integers(runs, size=runs)]
        .mean(0)[source.integers(sentences, size=sentences)]
        .mean()
        for _ in range(DRAWS)
    ]
    return np.percentile(means, [2.5, 97.5]).tolist()


def paired_test(one: Sequence[float], other: Sequence[float], seed: int = 0) -> dict[str, Any]:
    """Compare two systems' scores on the same sentences, by a paired permutation test.

    Return the mean of `one` minus `other`, its 95% interval, and a two-sided p-value from swapping
    each sentence's two scores at random.
    """
    gaps, source = np.subtract(one, other), np.random.default_rng(seed)
    observed, draws = abs(gaps.sum()), 5 * DRAWS
    swapped = (abs(gaps @ source.choice([-1, 1], len(gaps))) for _ in range(draws))
    as_large = sum(int(total >= observed - 1e-9) for total in swapped)
    return {
        "difference": float(gaps.mean()),
        "interval": bootstrap_interval([gaps.tolist()], seed),
        "p_value": (as_large + 1) / (draws + 1),
    }
