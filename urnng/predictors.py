"""Measures of a parser's effort at each word, for comparing with human reading times."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from urnng.models.abilities import Step
from urnng.trees.binary import spans_of
from urnng.trees.tree import Tree


class Predictors(NamedTuple):
    """What the beam search did at one token, or at the sentence's end. From `Model.predictors`.

    The first four fields are those of `Surprisal`. An analysis is one partial parse of the words so
    far, and the beam holds the likeliest ones. Every number is NaN for a token that the model does
    not see.
    """

    word: str
    """The token as it was given, or `</s>` for the end."""
    surprisal_bits: float
    """-log2 of its probability given the words before."""
    unknown: bool
    """Whether it is outside the model's vocabulary."""
    end: bool
    """Whether this is the last row, which stands for the end of the sentence."""
    distance: float = math.nan
    """The number of analyses that the search must try in order to reach this word."""
    entropy_bits: float = math.nan
    """The entropy of the beam's analyses, once they have read this word."""
    entropy_change_bits: float = math.nan
    """That entropy, minus the entropy at the word before."""
    stack_depth: float = math.nan
    """The expected number of constituents on the stack."""
    nodes_closed: float = math.nan
    """The expected number of REDUCE actions between the word before and this one."""
    partial_tree: str | None = None
    """The constituents on the likeliest stack, as bracketed trees from left to right."""


def partial_tree(words: Sequence[str], reduces: Sequence[int]) -> str:
    """Return a stack's constituents as bracketed trees, given the REDUCE count after each word."""
    starts: list[int] = []
    for position, count in enumerate(reduces):
        starts.append(position)
        del starts[len(starts) - count :]
    trees = []
    for start, end in zip(starts, [*starts[1:], len(reduces)], strict=True):
        trees.append(Tree.from_spans(words[start:end], spans_of(reduces[start:end])))
    return " ".join(map(str, trees))


def figures_of(steps: Sequence[Step], words: Sequence[str]) -> list[dict[str, float | str]]:
    """Turn a search's steps into fields of `Predictors`, for each word seen and for the end."""
    before = [Step(0.0, 0, 0.0, 0.0, 0.0, []), *steps]
    return [
        {
            "surprisal_bits": (last.log_prefix - step.log_prefix) / math.log(2),
            "distance": step.distance,
            "entropy_bits": step.entropy / math.log(2),
            "entropy_change_bits": (step.entropy - last.entropy) / math.log(2),
            "stack_depth": step.stack_depth,
            "nodes_closed": step.nodes_closed,
            "partial_tree": partial_tree(words, step.reduces),
        }
        for last, step in zip(before, steps, strict=False)
    ]
