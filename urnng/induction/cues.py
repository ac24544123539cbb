"""The base classes of all cues, and the cues that need only counts of words.

Each cue is written and described for a head-initial language, such as English. `View` mirrors a
head-final sentence, so the same cue serves both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.counts import Counts, Edges
from urnng.induction.view import View


class Cue(ABC):
    """One kind of evidence about which spans of a sentence are phrases.

    To write a cue, subclass `SentenceCue` if it looks at one sentence at a time, or this class if
    it gains from seeing many at once. Then give it to `Vote`, under a name that has a weight.
    """

    @abstractmethod
    def charts(self, views: Sequence[View]) -> list[Array]:
        """Return a chart of scores [N+1, N+1] for each sentence of N words.

        Entry (i, j) scores `view.words[i:j]`, and a higher score means more like a phrase. Only
        entries with i < j affect the tree, but keep all of them finite. A chart that was computed
        in the order of the text must be passed through `view.facing`. Every view has at least one
        word.
        """


class SentenceCue(Cue):
    """A cue that looks at one sentence at a time. A subclass implements `chart`."""

    @abstractmethod
    def chart(self, view: View) -> Array:
        """Return one sentence's scores, in any shape that broadcasts to [N+1, N+1].

        Entry (i, j) scores `view.words[i:j]`, as in `Cue.charts`. So an array [N+1] scores each
        span by where it ends, and an array [N+1, 1] by where it starts.
        """

    def charts(self, views: Sequence[View]) -> list[Array]:
        return [np.broadcast_to(self.chart(view), (len(view) + 1,) * 2) for view in views]


class Mirrored(SentenceCue):
    """A cue that reads each sentence backwards, since no language keeps to one direction.

    Build `cue` from `Counts.mirrored()`.
    """

    def __init__(self, cue: SentenceCue) -> None:
        self.cue = cue

    def chart(self, view: View) -> Array:
        return self.cue.charts([view.mirrored])[0][::-1, ::-1].T


def _at_gaps(inner: Array, outer: float = 0) -> Array:
    """Pad the values [N-1] of the gaps between words to [N+1], with `outer` at both edges."""
    return np.concatenate([[outer], inner, [outer]])


def _strongest_inside(inner: Array) -> Array:
    """Return, for each span [N+1, N+1], the greatest of the gap values [N-1] inside it, or 0."""
    size = len(inner) + 2
    start, end = np.ogrid[:size, :size]
    values = np.where(end - start > 1, np.concatenate([[0, 0], inner]), -np.inf)
    return np.nan_to_num(np.maximum.accumulate(values, axis=1), neginf=0)


def _ends_at_strongest(inner: Array) -> Array:
    """Score each span, from -1 to 1, by how far the gap at its end exceeds all those inside it."""
    return np.tanh(_at_gaps(inner, np.inf) - _strongest_inside(inner))


class EdgeCue(SentenceCue):
    """A cue based on which words stand next to sentence edges, or next to punctuation.

    Build it from `Counts.sentences` for the former, or from `Counts.pauses` for the latter. A word
    *closes* when it stands just before such a gap, and *opens* when it stands just after one.
    """

    def __init__(self, edges: Edges) -> None:
        self.closes, self.opens = edges


class LastWord(EdgeCue):
    """Penalises a span whose last word seldom ends a sentence or precedes a pause, like "the"."""

    def chart(self, view: View) -> Array:
        return _at_gaps(self.closes(view.words[:-1]).clip(max=0))


class FirstWord(EdgeCue):
    """Rewards a span whose first word seldom ends a sentence or precedes a pause, like "the"."""

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.closes(view.words[1:]).clip(max=0))[:, None]


class NextWord(EdgeCue):
    """Rewards a span before a word that seldom starts a sentence or follows a pause, like "of"."""

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.opens(view.words[1:]).clip(max=0))


class Connective(EdgeCue):
    """Penalises a span whose first word often follows a pause or starts a sentence.

    Such a word, like "and" after a comma, usually stands outside the phrase that follows it.
    """

    def chart(self, view: View) -> Array:
        return -_at_gaps(self.opens(view.words[1:]).clip(min=0))[:, None]


class Complement(EdgeCue):
    """Rewards a span that follows a word in need of a continuation, such as a preposition.

    A word needs a continuation if it seldom ends a sentence or precedes a pause. The span scores
    well if the word before it does so less often than some word inside it, not counting the last.
    """

    def chart(self, view: View) -> Array:
        closes = self.closes(view.words[:-1])
        return np.tanh(_strongest_inside(closes) - _at_gaps(closes, np.inf)[:, None])


class Break(EdgeCue):
    """Rewards a span that ends at a stronger break than any inside it.

    A gap is a strong break if the word before it often ends a sentence and the word after it often
    starts one (or, with `Counts.pauses`, if they often stand around a pause).
    """

    def chart(self, view: View) -> Array:
        return _ends_at_strongest(self.closes(view.words[:-1]) + self.opens(view.words[1:]))


class Cohesion(SentenceCue):
    """Rewards a span whose last word is only loosely tied to the word after it.

    The tie is pointwise mutual information. It is compared with the weakest tie between two
    neighbours inside the span.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def chart(self, view: View) -> Array:
        return _ends_at_strongest(-self.counts.association(view.words))


class Chunk(SentenceCue):
    """Penalises a span in which a rare word is followed by a common one.

    Such a step, as from a noun to a preposition, usually starts a new phrase. The score is minus
    the greatest rise in `Counts.commonness` between two neighbours in the span.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def chart(self, view: View) -> Array:
        return -_strongest_inside(np.diff(self.counts.commonness(view.words)))


class Brevity(SentenceCue):
    """Prefers short spans: the score is minus the logarithm of the span's length."""

    def chart(self, view: View) -> Array:
        start, end = np.ogrid[: len(view) + 1, : len(view) + 1]
        return -np.log((end - start).clip(1))
