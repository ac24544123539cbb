"""Describes the beam after each word: the predictors of Hale et al. (2018), and its best stack."""

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.models.abilities import Step
from urnng.models.binary_rnng.search import NextBeam, beams, step_by_step
from urnng.models.binary_rnng.stacks import Stacks


class _TracedBeam(NextBeam):
    """A beam that records which earlier stack each of its stacks came from, and by what actions.

    `step_by_step` makes its kth offer from the previous beam after k REDUCEs, so the number of
    offers so far is the number of REDUCEs.
    """

    def fill(self, stacks: Array, scores: Array) -> None:
        self._running = scores  # the search lowers these in place with each REDUCE
        self._tried: list[Array] = []
        # For each stack held: its column in the previous beam, and its number of REDUCEs since.
        self.origins = np.zeros((2, len(stacks), 0), np.int64)
        step_by_step(self, stacks, scores)
        self.distance = sum((tried > self.floor).sum(1) for tried in self._tried)

    def offer(self, stacks: Array, scores: Array) -> Array:
        columns = np.broadcast_to(np.arange(stacks.shape[1]), stacks.shape)
        origins = np.stack([columns, np.full(stacks.shape, len(self._tried))])
        self._tried.append(self._running.copy())
        order = super().offer(stacks, scores)
        self.origins = np.take_along_axis(np.dstack([self.origins, origins]), order[None], 2)
        return order


def analyse(pool: Stacks, batch: Batch, width: int) -> list[list[Step]]:
    """Return a `Step` for each word of each sentence, and one for its end."""
    steps: list[list[Step]] = [[] for _ in range(len(batch))]
    # The REDUCEs that each stack of a sentence's beam took before each of its words.
    histories = [np.zeros((1, 0), np.int64)] * len(batch)
    for rows, beam in beams(pool, batch, width, _TracedBeam.fill, _TracedBeam):  # type: ignore[arg-type]
        assert isinstance(beam, _TracedBeam)
        for place, row in enumerate(rows.tolist()):
            scores = beam.scores[place]
            parents, reduces = beam.origins[:, place, : len(scores)]
            histories[row] = history = np.column_stack([histories[row][parents], reduces])
            held = np.isfinite(scores)
            log_prefix = np.logaddexp.reduce(scores)
            shares = np.exp(log_shares := scores[held] - log_prefix)
            depths = min(history.shape[1], batch.lengths[row]) - history[held].sum(1)
            best = history[scores.argmax()].tolist()
            step = Step(
                log_prefix=float(log_prefix),
                distance=int(beam.distance[place]),  # type: ignore[index]
                entropy=abs(float(shares @ log_shares)),
                stack_depth=float(shares @ depths),
                nodes_closed=float(shares @ reduces[held]),
                reduces=best[1:] + [0] * (not beam.ending[place]),
            )
            steps[row].append(step)
    return steps
