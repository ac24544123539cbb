"""The two kinds of item that suites have."""

from typing import NamedTuple

from urnng.evaluation.suites.formulas import Formula

Words = tuple[str, ...]
WHOLE = ""  # the part that is the category's own row


class Pair(NamedTuple):
    """Right if the first sentence is the more probable. It counts in each of `parts`."""

    suite: str
    category: str
    parts: tuple[str, ...]
    sentences: tuple[Words, Words]
    paradigm: str  # what the suite's published figure is a mean of
    name: str  # its file and its number there, which the pairs of one triple share


class Prediction(NamedTuple):
    """Right if all the formulas hold of the regions' surprisals."""

    suite: str
    category: str
    parts: tuple[str, ...]
    conditions: dict[str, dict[str, Words]]  # each condition's regions, by number, in order
    formulas: list[Formula]
    metric: str  # sum or mean, of a region's words
    name: str

    @property
    def paradigm(self) -> str:
        return self.category

    @property
    def sentences(self) -> tuple[Words, ...]:
        return tuple(sum(regions.values(), ()) for regions in self.conditions.values())


Item = Pair | Prediction
