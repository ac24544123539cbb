"""A sentence as the cues see it: its words, with its punctuation moved into the gaps between."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from urnng.compute.jit import Array
from urnng.crf.charts import cky
from urnng.text.vocabulary import SPOKEN_SYMBOLS, TextOptions
from urnng.trees.binary import right_branching, spans_of
from urnng.trees.escapes import plain
from urnng.trees.tree import Tree

Direction = Literal["head_initial", "head_final"]
_FORMS = TextOptions(
    lowercase=True, fold_numbers=True, keep_punctuation=False, unescape_braces=True
)
_JOINERS = SPOKEN_SYMBOLS | frozenset("-‐‑–/・·")  # they bind their neighbours, and make no pause


def opens(mark: str) -> bool:
    return mark in ("`", "``", "¿", "¡") or unicodedata.category(mark[0]) in ("Ps", "Pi")


class View:
    """A head-final sentence is mirrored, so that each cue is written for one direction alone.

    Its N words have N+1 gaps, and a chart's entry (i, j) is the span from gap i to gap j.
    Without `punctuation`, every gap looks empty.
    """

    def __init__(self, typed: Sequence[str], direction: Direction, punctuation: bool) -> None:
        self.typed, self.punctuation = tuple(typed), punctuation
        self.step = -1 if direction == "head_final" else 1
        forms = [_FORMS.normalise(word) for word in typed]
        self.kept = [position for position, form in enumerate(forms) if form is not None]
        self.words = [form for form in forms if form is not None][:: self.step]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def marks(self) -> list[list[str]]:
        """The punctuation in each gap, in the order of the text."""
        gaps = pairwise([-1, *self.kept, len(self.typed)])
        return [[plain(m) for m in self.typed[i + 1 : j]] * self.punctuation for i, j in gaps]

    @cached_property
    def pauses(self) -> Array:
        """[N+1]: whether a gap is an edge of the sentence, or has a mark such as a comma."""
        pauses = np.array([not _JOINERS.issuperset(marks) for marks in self.marks])
        pauses[[0, -1]] = True
        return pauses[:: self.step]

    @cached_property
    def joins(self) -> Array:
        """[N+1]: whether a gap has only marks such as a hyphen."""
        return np.array([bool(marks) for marks in self.marks])[:: self.step] & ~self.pauses

    @property
    def shown(self) -> tuple[str, ...]:
        """The tokens that a pretrained encoder may read."""
        return self.typed if self.punctuation else tuple(self.typed[i] for i in self.kept)

    def facing(self, chart: Array) -> Array:
        """Turn a chart from the text's order to this view's, or back."""
        return chart if self.step == 1 else chart[::-1, ::-1].T

    def best_tree(self, scores: Array) -> Tree:
        """The tree over all the tokens whose spans have the highest total.

        An opening quote or bracket joins the word after it, and any other mark the word before.
        """
        size, length = len(self), len(self.typed)
        if not size:
            return Tree.from_spans(self.typed, right_branching(length))
        chart = np.ascontiguousarray(scores[None], np.float64)
        spans = spans_of(cky(chart, np.array([size]))[0].tolist())
        if self.step == -1:
            spans = [(size - j, size - i) for i, j in spans]
        edges = [0]
        for before, edge in pairwise(self.kept):
            while edge - 1 > before and opens(plain(self.typed[edge - 1])):
                edge -= 1
            edges.append(edge)
        edges.append(length)
        spans = [(edges[i], edges[j]) for i, j in spans]
        for word, (start, end) in zip(self.kept, pairwise(edges), strict=True):
            spans += [(word, j) for j in range(word + 2, end + 1)]
            spans += [(i, end) for i in range(start, word)]
        return Tree.from_spans(self.typed, spans)
