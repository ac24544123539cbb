"""Spreads a network's results over all the tokens of a sentence, including those it did not see.

A model that was trained without punctuation never sees it, so its network counts positions among
the remaining words. In this module `words` is the whole sentence, and `kept` lists the positions
in it of the words that the network saw.
"""

from dataclasses import replace

import numpy as np

from urnng.compute.jit import Array
from urnng.models.abilities import Parse, TaggedParse
from urnng.results import Vectors
from urnng.trees.binary import Span, right_branching
from urnng.trees.subsets import attachments, boundaries
from urnng.trees.tree import PHRASE, TAG, Phrase, Tree


def whole_tree(
    words: tuple[str, ...], kept: list[int], parse: Parse | None, labelled: bool
) -> Tree:
    """Return the parse as a tree over every token. An unseen token joins the word before it.

    `parse` is None if the network saw no word at all, and the tree is then right-branching.
    Unless the parse is `labelled`, phrases are added so that the tree stays binary.
    """
    if parse is None:
        return Tree.from_spans(words, right_branching(len(words)))
    phrases, edges = parse.phrases, boundaries(kept, len(words))
    if len(kept) < len(words):
        moved = [Phrase(edges[i], edges[j], label) for i, j, label in phrases]
        present = {phrase[:2] for phrase in moved}
        added = [Phrase(*span, PHRASE) for span in attachments(kept, len(words))]
        if not labelled:
            moved += [phrase for phrase in added if phrase[:2] not in present]
        phrases = sorted(moved, key=lambda phrase: (phrase.start, -phrase.end))
    tree = Tree.untagged(words, phrases)
    if isinstance(parse, TaggedParse):
        tags = dict(zip(kept, parse.tags, strict=True))
        tree = replace(tree, tags=tuple(tags.get(i, TAG) for i in range(len(words))))
    if parse.marginals is None:
        return tree
    chosen = {(edges[i], edges[j]): float(parse.marginals[i, j]) for i, j, _ in parse.phrases}
    return replace(tree, probabilities={span: chosen.get(span, 1.0) for span in tree.spans})


def whole_chart(
    words: tuple[str, ...], kept: list[int], parse: Parse | None, labelled: bool
) -> Array:
    """Return each span's probability, `[N+1, N+1]`, over every token.

    Where the parse gives no probability, the spans of `whole_tree` have 1 and all others 0.
    """
    chart = np.zeros((len(words) + 1,) * 2)
    for span in whole_tree(words, kept, parse, labelled).spans:
        chart[span] = 1
    if parse is not None and parse.marginals is not None:
        edges = boundaries(kept, len(words))
        chart[np.ix_(edges, edges)] = parse.marginals[: len(edges), : len(edges)]
    return chart


def whole_vectors(
    words: tuple[str, ...], kept: list[int], states: Array, spans: dict[Span, Array]
) -> Vectors:
    """Return the network's vectors by position among all tokens. An unseen token's row is NaN."""
    edges = boundaries(kept, len(words))
    every = np.full((len(words), states.shape[1]), np.nan, states.dtype)
    every[kept] = states
    return Vectors(every, {(edges[i], edges[j]): v for (i, j), v in spans.items()})
