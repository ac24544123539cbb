"""The cues that need only counts of words. Each is described for a head-initial language."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.counts import Counts, Edges
from urnng.induction.view import View


class Cue(ABC):
    """One kind of evidence about which spans are phrases."""

    @abstractmethod
    def charts(self, views: Sequence[View]) -> list[Array]:
        """Scores [N+1, N+1] for each sentence. Higher is more like a phrase."""


class SentenceCue(Cue):
    """A cue that looks at one sentence at a time."""

    @abstractmethod
    def chart(self, view: View) -> Array:
        """Scores that broadcast to [N+1, N+1]: a row for each start, a column for each end."""

    def charts(self, views: Sequence[View]) -> list[Array]:
        return [np.broadcast_to(self.chart(view), (len(view) + 1,) * 2) for view in views]


def _at_gaps(inner: Array, outer: float = 0) -> Array:
    """Add the sentence's two edges to values [N-1] of the gaps between its words."""
    return np.concatenate([[outer], inner, [outer]])


def _strongest_inside(inner: Array) -> Array:
    """[N+1, N+1]: the greatest of these values [N-1] among the gaps inside each span."""
    size = len(inner) + 2
    start, end = np.ogrid[:size, :size]
    values = np.where(end - start > 1, np.concatenate([[0, 0], inner]), -np.inf)
    return np.nan_to_num(np.maximum.accumulate(values, axis=1), neginf=0)


def _ends_at_strongest(inner: Array) -> Array:
    """From -1 to 1: by how much the gap at a span's end is stronger than all those inside it."""
    return np.tanh(_at_gaps(inner, np.inf) - _strongest_inside(inner))


class EdgeCue(SentenceCue):
    """A cue from the words that stand beside sentences' edges, or beside punctuation."""

    def __init__(self, edges: Edges) -> None:
        self.closes, self.opens = edges


class LastWord(EdgeCue):
    """A phrase does not end in a word that seldom closes, like "the"."""

    def chart(self, view: View) -> Array:
        return _at_gaps(self.closes(view.words[:-1]).clip(max=0))


class FirstWord(EdgeCue):
    """A phrase may well start with such a word."""

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.closes(view.words[1:]).clip(max=0))[:, None]


class NextWord(EdgeCue):
    """A phrase may well end before a word that seldom opens, like "of"."""

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.opens(view.words[1:]).clip(max=0))


class Connective(EdgeCue):
    """A word that often opens, as "and" does after a comma, stands outside the phrase after it."""

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.opens(view.words[1:]).clip(min=0))[:, None]


class Complement(EdgeCue):
    """A phrase follows a word that needs a continuation more than the phrase's own words do."""

    def chart(self, view: View) -> Array:
        closes = self.closes(view.words[:-1])
        return np.tanh(_strongest_inside(closes) - _at_gaps(closes, np.inf)[:, None])


class Break(EdgeCue):
    """A phrase ends at a gap that is more like one between sentences than any inside it."""

    def chart(self, view: View) -> Array:
        return _ends_at_strongest(self.closes(view.words[:-1]) + self.opens(view.words[1:]))


class Cohesion(SentenceCue):
    """A phrase ends where two words go together less than any two neighbours inside it."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def chart(self, view: View) -> Array:
        return _ends_at_strongest(-self.counts.association(view.words))


class Chunk(SentenceCue):
    """A step from a rare word to a common one starts a new phrase: a span pays for holding one."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def chart(self, view: View) -> Array:
        return -_strongest_inside(np.diff(self.counts.commonness(view.words)))


class Brevity(SentenceCue):
    """A short span is likelier to be a phrase than a long one."""

    def chart(self, view: View) -> Array:
        start, end = np.ogrid[: len(view) + 1, : len(view) + 1]
        return -np.log((end - start).clip(1))
