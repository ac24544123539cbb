"""The two kinds of test item: a minimal pair, and a prediction about surprisals."""

from typing import NamedTuple

from urnng.evaluation.suites.formulas import Formula

Words = tuple[str, ...]
WHOLE = ""  # the name of the part that stands for the whole category


class Pair(NamedTuple):
    """A good sentence and a bad one. A model is right if it finds the first more probable.

    The result counts towards each of `parts`, which are the subdivisions of its category.
    """

    suite: str
    category: str
    parts: tuple[str, ...]
    sentences: tuple[Words, Words]
    paradigm: str  # its group; a suite's published figure is the mean over these groups
    name: str  # its file and its number there, which the pairs of one triple share


class Prediction(NamedTuple):
    """A SyntaxGym item: one sentence in several conditions, each divided into regions.

    A model is right if its surprisals for the regions make all the formulas true.
    """

    suite: str
    category: str
    parts: tuple[str, ...]
    conditions: dict[str, dict[str, Words]]  # each condition's regions, by number, in order
    formulas: list[Formula]
    metric: str  # how the surprisals of a region's words are combined: sum or mean
    name: str

    @property
    def paradigm(self) -> str:
        return self.category

    @property
    def sentences(self) -> tuple[Words, ...]:
        return tuple(sum(regions.values(), ()) for regions in self.conditions.values())


Item = Pair | Prediction
