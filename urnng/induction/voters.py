"""The cues that ask a trained network: grammars, and a pretrained encoder's attention."""

from collections.abc import Sequence

import numpy as np

from urnng.compute.jit import Array
from urnng.induction.cues import Cue
from urnng.induction.view import View
from urnng.model import Model
from urnng.pretrained import Encoder
from urnng.trees.binary import spans_of

HEADS = 20  # how many of the encoder's attention heads vote
_SAMPLE = 500  # roughly how many training sentences are used to choose those heads


class Grammars(Cue):
    """Scores a span by its probability under some trained parsers, averaged over them.

    The parsers are given the words without punctuation.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models

    def charts(self, views: Sequence[View]) -> list[Array]:
        texts = [[view.typed[position] for position in view.kept] for view in views]
        each = zip(*(model.span_probabilities(texts) for model in self.models), strict=True)
        return [view.facing(np.mean(row, 0)) for view, row in zip(views, each, strict=True)]


def _ballots(trees: Array) -> Array:
    """Map REDUCE counts [heads, N] to charts [heads, N+1, N+1] with 1 at each tree's spans."""
    ballots = np.zeros((len(trees), *[trees.shape[1] + 1] * 2), np.float32)
    for ballot, tree in zip(ballots, trees.tolist(), strict=True):
        for span in spans_of(tree):
            ballot[span] = 1
    return ballots


class Attention(Cue):
    """Scores a span by the share of a pretrained encoder's attention heads that choose it.

    Each head gives a sentence one binary tree, whose phrases are runs of words that attend alike.
    Only 20 heads vote: those that agree best with all the heads, on a sample of the `training`
    sentences.
    """

    def __init__(self, encoder: Encoder, training: Sequence[View], device: str = "cpu") -> None:
        self.encoder, self.device = encoder, device
        agreement = 0.0
        for trees in self._trees(training[:: max(1, len(training) // _SAMPLE)]):
            ballots = _ballots(trees)
            agreement += (ballots * ballots.mean(0)).sum((1, 2)) / trees.shape[1]
        self.heads = np.argsort(-np.asarray(agreement), kind="stable")[:HEADS]

    def charts(self, views: Sequence[View]) -> list[Array]:
        pairs = zip(views, self._trees(views), strict=True)
        return [view.facing(_ballots(trees[self.heads]).mean(0)) for view, trees in pairs]

    def _trees(self, views: Sequence[View]) -> list[Array]:
        features = self.encoder.features([view.shown for view in views], self.device)
        return [sentence.head_trees for sentence in features]
