"""The cues that read a sentence's own punctuation."""

import unicodedata

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.cues import SentenceCue
from urnng.induction.view import View, opens


class Stretch(SentenceCue):
    """Rewards a span that lies between pauses, such as commas.

    A span scores 1 if it has no pause inside it, and 2 if it also ends at a pause or at the end of
    the sentence. Any other span scores 0.
    """

    def chart(self, view: View) -> Array:
        upto = np.cumsum(view.pauses)
        unbroken = (upto - view.pauses) == upto[:, None]
        return unbroken * (1.0 + view.pauses)


class Enclosed(SentenceCue):
    """Gives 1 to a span that has a pause, or an edge of the sentence, on each side."""

    def chart(self, view: View) -> Array:
        return 1.0 * (view.pauses[:, None] & view.pauses)


class Hyphen(SentenceCue):
    """Gives -1 to a span that starts just after a joining mark, such as a hyphen or a slash."""

    def chart(self, view: View) -> Array:
        return -1.0 * view.joins[:, None]


class Pairs(SentenceCue):
    """Gives -1 to a span that crosses a pair of brackets or of quotation marks."""

    def chart(self, view: View) -> Array:
        enclosed: list[tuple[int, int]] = []
        opened: list[tuple[str, int]] = []
        for gap, marks in enumerate(view.marks):
            for mark in marks:
                closes = mark in ('"', "''") or unicodedata.category(mark[0]) in ("Pe", "Pf")
                if opens(mark) or (mark == '"' and all(other != mark for other, _ in opened)):
                    opened.append((mark, gap))
                elif closes and opened:
                    enclosed.append((opened.pop()[1], gap))
        return -1.0 * view.crossing(enclosed)
