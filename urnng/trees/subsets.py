"""Converts spans between a whole sentence and a subset of its words, such as non-punctuation.

Throughout, `kept` lists the positions of the subset's words in the whole sentence, in order.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from urnng.trees.binary import Span
from urnng.trees.tree import Phrase


def restrict(phrases: Iterable[Phrase], kept: Sequence[int]) -> list[Phrase]:
    """Return the phrases renumbered over only the `kept` words, dropping those left empty."""
    moved = (Phrase(bisect_left(kept, i), bisect_left(kept, j), label) for i, j, label in phrases)
    return [phrase for phrase in moved if phrase.end > phrase.start]


def boundaries(kept: Sequence[int], length: int) -> list[int]:
    """Return where each boundary of the kept words, from 0 to `len(kept)`, falls in the sentence.

    A removed token goes with the word before it or, at the start, with the word after it.
    """
    return [0, *kept[1:], length]


def attachments(kept: Sequence[int], length: int) -> list[Span]:
    """Return the spans that attach each removed token to its word, so that a tree stays binary."""
    ends = boundaries(kept, length)[1:]
    after = [(i, j) for i, end in zip(kept, ends, strict=True) for j in range(i + 2, end + 1)]
    return [(i, ends[0]) for i in range(kept[0])] + after
