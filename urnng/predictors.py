"""A parser's effort at each word, as rows that can stand beside reading times."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from urnng.models.abilities import Step
from urnng.trees.binary import spans_of
from urnng.trees.tree import Tree


class Predictors(NamedTuple):
    """The first four are `Surprisal`'s. A figure is NaN for a word that the model does not see."""

    word: str
    surprisal_bits: float
    unknown: bool
    end: bool
    distance: float = math.nan  # the analyses that the search must try to reach this word
    entropy_bits: float = math.nan  # of the beam's analyses, once they have read the word
    entropy_change_bits: float = math.nan  # since the word before
    stack_depth: float = math.nan  # the expected number of constituents on the stack
    nodes_closed: float = math.nan  # the expected REDUCEs between the word before and this one
    partial_tree: str | None = None  # the likeliest stack, bottom first


def partial_tree(words: Sequence[str], reduces: Sequence[int]) -> str:
    """Return the constituents on a stack as brackets, given the REDUCEs after each word."""
    starts: list[int] = []
    for position, count in enumerate(reduces):
        starts.append(position)
        del starts[len(starts) - count :]
    trees = []
    for start, end in zip(starts, [*starts[1:], len(reduces)], strict=True):
        trees.append(Tree.from_spans(words[start:end], spans_of(reduces[start:end])))
    return " ".join(map(str, trees))


def figures_of(steps: Sequence[Step], words: Sequence[str]) -> list[dict[str, float | str]]:
    """Return the beam's fields of `Predictors`, for each word seen and for the end."""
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
