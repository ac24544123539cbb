"""How far a mean of sentences' scores can be trusted. The draws are seeded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

DRAWS = 2000


def bootstrap_interval(scores: Sequence[Sequence[float]], seed: int = 0) -> list[float]:
    """The 95% percentile interval of the mean of scores [runs, sentences], redrawing both."""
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
    """Compare two systems' scores on the same sentences.

    The p-value is two-sided, from swapping each sentence's two scores at random.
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
