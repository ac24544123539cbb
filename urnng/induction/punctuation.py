"""The cues that read a sentence's own punctuation."""

import unicodedata

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.cues import SentenceCue
from urnng.induction.view import View, opens


class Stretch(SentenceCue):
    """A span scores 1 for holding no pause, and 1 more if it then ends at one."""

    def chart(self, view: View) -> Array:
        upto = np.cumsum(view.pauses)
        unbroken = (upto - view.pauses) == upto[:, None]
        return unbroken * (1.0 + view.pauses)


class Hyphen(SentenceCue):
    """A phrase does not start just after a hyphen or a slash."""

    def chart(self, view: View) -> Array:
        return -1.0 * view.joins[:, None]


class Pairs(SentenceCue):
    """A phrase does not cross a pair of brackets or of quotation marks."""

    def chart(self, view: View) -> Array:
        start, end = np.ogrid[: len(view) + 1, : len(view) + 1]
        crossing = np.zeros((len(view) + 1,) * 2, bool)
        opened: list[tuple[str, int]] = []
        for gap, marks in enumerate(view.marks):
            for mark in marks:
                closes = mark in ('"', "''") or unicodedata.category(mark[0]) in ("Pe", "Pf")
                if opens(mark) or (mark == '"' and all(other != mark for other, _ in opened)):
                    opened.append((mark, gap))
                elif closes and opened:
                    first = opened.pop()[1]
                    crossing |= (start < first) & (first < end) & (end < gap)
                    crossing |= (first < start) & (start < gap) & (gap < end)
        return -1.0 * view.facing(crossing)
