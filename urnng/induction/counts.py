"""What the cues count in the training text. No tree enters any of it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.view import View

_ENDING = 2  # letters by which a rare word is judged


class Lift:
    """How much likelier than usual an event is, given a word, as a natural logarithm.

    A word's rate is smoothed towards that of its last letters, and theirs towards the overall rate.
    """

    def __init__(self, observations: Iterable[tuple[str, bool]]) -> None:
        self._seen: Counter[str | tuple[str]] = Counter()
        self._hits: Counter[str | tuple[str]] = Counter()
        total = hits = 0
        for (word, hit), count in Counter(observations).items():
            total, hits = total + count, hits + hit * count
            for key in (word, (word[-_ENDING:],)):
                self._seen[key] += count
                self._hits[key] += hit * count
        self._rate = (hits + 1) / (total + 2)

    def __call__(self, words: Sequence[str]) -> Array:
        return np.array([self._of(word) for word in words])

    def _of(self, word: str) -> float:
        rate, prior = self._rate, 3 / math.sqrt(self._rate)  # a rarer event needs more evidence
        for key in ((word[-_ENDING:],), word):
            rate = (self._hits[key] + prior * rate) / (self._seen[key] + prior)
        return math.log(rate / self._rate)


class Edges(NamedTuple):
    """How much each word likes to stand just before some kind of gap, and just after it."""

    closes: Lift
    opens: Lift


class Counts:
    def __init__(self, views: Sequence[View]) -> None:
        self._words = Counter(word for view in views for word in view.words)
        self._pairs = Counter(pair for view in views for pair in pairwise(view.words))
        self._total = max(1, self._words.total())
        self.sentences = Edges(
            Lift((w, i == len(v) - 1) for v in views for i, w in enumerate(v.words)),
            Lift((w, i == 0) for v in views for i, w in enumerate(v.words)),
        )
        inner = [(view.words, view.pauses[1:-1].tolist()) for view in views]
        self.pauses = Edges(
            Lift(row for words, gaps in inner for row in zip(words, gaps, strict=False)),
            Lift(row for words, gaps in inner for row in zip(words[1:], gaps, strict=True)),
        )
        self.share_with_pauses = sum(any(gaps) for _, gaps in inner) / max(1, len(views))

    def commonness(self, words: Sequence[str]) -> Array:
        """[N]: the logarithm of each word's count per thousand words, or 0 if that is below 1."""
        return np.log([1000 * (self._words[word] + 1) / self._total for word in words]).clip(0)

    def association(self, words: Sequence[str]) -> Array:
        """[N-1]: the smoothed pointwise mutual information of each word with the next."""
        return np.log(
            [
                (self._pairs[a, b] + 0.5) / (self._words[a] * self._words[b] / self._total + 0.5)
                for a, b in pairwise(words)
            ]
        )
