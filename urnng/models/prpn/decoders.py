"""Builds binary trees from syntactic distances. Distance i lies between words i-1 and i."""

from urnng.compute.jit import Array
from urnng.trees.binary import Span


def spans_from(distances: Array, original: bool) -> list[Span]:
    """Return the spans of the tree that splits each span at its greatest distance.

    With `original`, use the decoder of Shen et al. (2018). It also considers the distance before
    the span's first word, and then splits the chosen word from all that follows it. That favours
    right-branching trees (Dyer et al. 2019).
    """
    spans, pending = [], [(0, len(distances))]
    while pending:
        i, j = pending.pop()
        if j - i < 2:
            continue
        first = i if original else i + 1
        split = first + int(distances[first:j].argmax())
        spans.append((i, j))
        if original and j - split > 1:
            spans.append((split, j))
        pending += [(i, split), (split + original, j)]
    return spans
