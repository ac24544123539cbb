"""The cues that look for the boundary between a subject and its predicate.

They find a text's finite verbs with no list of words. Such a verb is often a sentence's second
word, after a one-word subject. Elsewhere it follows words that could end a sentence, as the last
word of a longer subject could. And it seldom starts a sentence. A noun after "the" fails the second
test, and a preposition the first.
"""

from abc import abstractmethod

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.counts import Counts
from urnng.induction.cues import SentenceCue
from urnng.induction.view import View


class VerbCue(SentenceCue):
    """A cue that is silent on a head-final text, whose verbs do not stand next to the subject."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def chart(self, view: View) -> Array:
        return self.head_initial(view) if view.step == 1 else np.zeros(1)

    @abstractmethod
    def head_initial(self, view: View) -> Array:
        """Return the chart of a head-initial sentence, as `SentenceCue.chart` does."""

    def first_verbs(self, view: View) -> Array:
        """Return the chance [N+1, N+1] that word j is the first finite verb after word i."""
        counts, words = self.counts, view.words
        tests = counts.second(words), 2 * counts.attaches(words), -counts.sentences.opens(words)
        log_not = np.append(-2 * np.min(tests, axis=0).clip(0), 0)
        upto = np.cumsum(log_not)
        none_between = np.exp((upto - log_not - upto[:, None]).clip(max=0))
        return np.triu(none_between * -np.expm1(log_not), 1)


class Subject(VerbCue):
    """Rewards a span that has no finite verb inside it, and ends just before one."""

    def head_initial(self, view: View) -> Array:
        return self.first_verbs(view)


class SubjectAfterPause(VerbCue):
    """Rewards the span from a pause, or the start of the sentence, up to the next finite verb."""

    def head_initial(self, view: View) -> Array:
        return self.first_verbs(view) * view.pauses[:, None]


class Predicate(VerbCue):
    """Rewards a span that starts at the first finite verb after a pause, and ends at a pause."""

    def head_initial(self, view: View) -> Array:
        return self.first_verbs(view)[view.pauses].max(0)[:, None] * view.pauses


class Attachment(VerbCue):
    """Rewards a span before a word that follows whole phrases, like "of" or "is"."""

    def head_initial(self, view: View) -> Array:
        return np.append(self.counts.attaches(view.words), 0)


class Opener(VerbCue):
    """Rewards a span whose first word seldom follows a whole phrase, like "the"."""

    def head_initial(self, view: View) -> Array:
        return -np.append(self.counts.attaches(view.words), 0)[:, None]
