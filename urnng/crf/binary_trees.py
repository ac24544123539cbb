"""Batches of binary trees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnng.compute.jit import Array
from urnng.trees.binary import Span, actions_of, reduces_of, spans_of


@dataclass(frozen=True, eq=False)
class BinaryTrees:
    """A batch of unlabelled binary trees: one for each of B sentences, or K for each.

    A tree is stored as the actions of a shift-reduce parser. SHIFT pushes the next word onto a
    stack, and REDUCE joins the top two constituents, so it is enough to count the REDUCEs that
    follow each word. The tree `((a b) c)` is `[0, 1, 1]`, and `(a (b c))` is `[0, 0, 2]`.

    - `reduces`: those counts, [B, N] or [B, K, N], with 0 past a sentence's end.
    - `lengths`: the number of words in each sentence, [B].
    """

    reduces: Array
    lengths: Array

    @classmethod
    def from_spans(
        cls, spans: Sequence[Iterable[Span]], lengths: Sequence[int] | Array
    ) -> "BinaryTrees":
        """Build one tree for each sentence from its spans, where (i, j) covers `words[i:j]`.

        A phrase with more than two children is made binary by branching to the right. The span of
        the whole sentence may be left out.
        """
        reduces = np.zeros((len(spans), max(lengths)), np.int32)
        for row, tree, length in zip(reduces, spans, lengths, strict=True):
            row[:length] = reduces_of(tree, length)
        return cls(reduces, np.asarray(lengths, np.int64))

    @property
    def shape(self) -> tuple[int, ...]:
        """`(B,)` if each sentence has one tree, and `(B, K)` if each has K."""
        return self.reduces.shape[:-1]

    @property
    def grouped(self) -> Array:
        """The REDUCE counts as [B, K, N], with K = 1 if each sentence has one tree."""
        return np.ascontiguousarray(self.reduces.reshape(len(self.lengths), -1, self.width))

    @property
    def width(self) -> int:
        """N, the number of words to which the sentences are padded."""
        return self.reduces.shape[-1]

    def spans(self) -> list[Any]:
        """Return each tree's spans (i, j) of two or more words, with parents before children.

        `result[b]` is the list of spans of sentence b. If each sentence has K trees, `result[b][k]`
        is that of its kth tree.
        """
        return self._each(spans_of)

    def actions(self) -> list[Any]:
        """Return each tree as a string of S (SHIFT) and R (REDUCE), such as `"SSRSR"`.

        `result[b]` is the string of sentence b. If each sentence has K trees, `result[b][k]` is
        that of its kth tree.
        """
        return self._each(actions_of)

    def _each(self, convert: Callable[[list[int]], Any]) -> list[Any]:
        groups = [
            [convert(tree) for tree in trees[:, :length].tolist()]
            for trees, length in zip(self.grouped, self.lengths, strict=True)
        ]
        return groups if self.reduces.ndim == 3 else [group[0] for group in groups]
