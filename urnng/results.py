"""The named values that a model's methods return."""

from typing import NamedTuple

from urnng.compute.jit import Array
from urnng.trees.binary import Span
from urnng.trees.tree import Tree


class Score(NamedTuple):
    """Natural logarithms; NaN for a sentence in which the model sees no word."""

    log_p: float  # with the end
    log_p_without_end: float
    words: int  # that the model saw
    unknown: int
    effective_samples: float  # NaN where the score is exact


class Surprisal(NamedTuple):
    word: str
    surprisal_bits: float  # NaN for punctuation that the model does not see
    unknown: bool
    end: bool


class Generated(NamedTuple):
    words: tuple[str, ...]
    tree: Tree | None
    redraws: int  # the tries thrown away before this one

    def __str__(self) -> str:
        return " ".join(self.words)


class Vectors(NamedTuple):
    """One sentence's. A row of `words` is NaN for punctuation that the model does not see."""

    words: Array  # [words, width]: the state from which the model goes on after each word
    constituents: dict[Span, Array]  # [width] for each span of its tree, and for each word
