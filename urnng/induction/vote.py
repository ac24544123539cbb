"""The vote: the tree whose spans have the highest weighted sum of the cues' scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from urnng.compute.jit import Array
from urnng.induction import cues, punctuation
from urnng.induction.counts import Counts
from urnng.induction.cues import Cue
from urnng.induction.view import View
from urnng.trees.tree import Tree


def counted_cues(counts: Counts) -> dict[str, Cue]:
    """Every cue that needs no network, by the name of its weight."""
    return {
        "last_word": cues.LastWord(counts.sentences),
        "first_word": cues.FirstWord(counts.sentences),
        "next_word": cues.NextWord(counts.sentences),
        "complement": cues.Complement(counts.sentences),
        "break": cues.Break(counts.sentences),
        "cohesion": cues.Cohesion(counts),
        "chunk": cues.Chunk(counts),
        "brevity": cues.Brevity(),
        "pause_last_word": cues.LastWord(counts.pauses),
        "pause_next_word": cues.NextWord(counts.pauses),
        "pause_complement": cues.Complement(counts.pauses),
        "pause_connective": cues.Connective(counts.pauses),
        "stretch": punctuation.Stretch(),
        "hyphen": punctuation.Hyphen(),
        "pairs": punctuation.Pairs(),
    }


CUE_NAMES = ("grammar", "attention", *counted_cues(Counts([])))


class Vote:
    """The cues that have a weight take part."""

    def __init__(self, cues: Mapping[str, Cue], weights: Mapping[str, float]) -> None:
        self.cues = {name: cue for name, cue in cues.items() if weights.get(name)}
        self.weights = np.array([weights[name] for name in self.cues], np.float32)

    def evidence(self, views: Sequence[View]) -> list[Array]:
        """Each sentence's charts [cues, N+1, N+1]. Every sentence must have a word."""
        stacks = [np.empty((len(self.cues), *[len(v) + 1] * 2), np.float32) for v in views]
        for index, cue in enumerate(self.cues.values()):
            for stack, chart in zip(stacks, cue.charts(views), strict=True):
                stack[index] = chart
        return stacks

    def scores(self, views: Sequence[View]) -> list[Array]:
        return [np.tensordot(self.weights, charts, 1) for charts in self.evidence(views)]

    def parse(self, views: Sequence[View]) -> list[Tree]:
        scores = iter(self.scores([view for view in views if len(view)]))
        return [view.best_tree(next(scores) if len(view) else np.zeros(0)) for view in views]
