"""A quicker way to fill the beam of `search.py`, which finds nearly the same beam.

It saves time in three ways:

- A stack with a negligible share of the beam's probability is dropped.
- Only the best few runs of REDUCEs, the scouts, are followed for as long as they could reach the
  beam. The other runs stop sooner, on the assumption that they will give the next word no more
  probability than the best scout did.
- Most stacks score the next word with an estimate of the softmax's denominator. A few, the anchors,
  get the exact value, and each other stack is corrected by the error found at the anchor whose
  state is nearest to its own.
"""

from typing import NamedTuple

import numpy as np
import torch

from urnng.batches import Batch
from urnng.compute.jit import Array, host
from urnng.models.binary_rnng import search
from urnng.models.binary_rnng.generator import Generator
from urnng.models.binary_rnng.host_stacks import HostStacks
from urnng.models.binary_rnng.search import NextBeam
from urnng.models.binary_rnng.stacks import Stacks

NEGLIGIBLE = 12.0  # nats below the best stack; at 8, stacks that REDUCE early can be missed
SCOUTS = 4  # runs of REDUCEs per sentence that are followed in full
ANCHORS = 12  # stacks that get the exact softmax
AGREEMENT = 0.3  # nats; if the anchors' errors differ by more, every stack gets the exact softmax


class _Runs(NamedTuple):
    """Stacks that are part-way through a run of REDUCEs. Each field is [M]."""

    rows: Array  # each run's row in the beam, which is its sentence
    stacks: Array
    scores: Array

    def where(self, kept: Array) -> "_Runs":
        return _Runs(self.rows[kept], self.stacks[kept], self.scores[kept])


def _ranks(rows: Array) -> Array:
    """Number the equal entries of a sorted array from 0: [4, 4, 7] gives [0, 1, 0]."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _floor(beam: NextBeam) -> Array:
    """Return the score [B] that a stack needs to enter the beam and not be negligible there."""
    return np.maximum(beam.floor[:, 0], beam.scores.max(1, initial=-np.inf) - NEGLIGIBLE)


def _shift(beam: NextBeam, runs: _Runs, log_p_shift: Array) -> Array:
    """Offer the runs to the beam. Return the best log p [B] of SHIFT and the word among them."""
    cheapest, floor = np.full(len(beam.words), -np.inf), _floor(beam)[runs.rows]
    tried = np.flatnonzero((runs.scores + log_p_shift > floor) & ~beam.barred(*runs[:2]))
    if len(tried):
        tried = tried[np.argsort(runs.rows[tried], kind="stable")]
        rows, stacks, scores = runs.where(tried)
        log_p = log_p_shift[tried] + beam.pool.log_p_word_roughly(stacks, beam.words[rows])
        np.maximum.at(cheapest, rows, log_p)
        ranks = _ranks(rows)
        shape = len(beam.words), ranks.max() + 1
        offered = np.zeros(shape, np.int64), np.full(shape, -np.inf)
        offered[0][rows, ranks], offered[1][rows, ranks] = stacks, scores + log_p
        beam.offer(*offered)
    return cheapest


def _follow(beam: NextBeam, runs: _Runs, floor: Array) -> Array:
    """REDUCE each run for as long as it stays above `floor` [B], and try a SHIFT after each.

    The runs' scores must already include their first REDUCE. Return what `_shift` returns.
    """
    passed = []
    while len((runs := runs.where(runs.scores > floor[runs.rows])).rows):
        runs = runs._replace(stacks=beam.pool.reduce(runs.stacks))
        log_p = beam.pool.log_p_action(runs.stacks)
        passed.append((*runs, log_p[:, 0]))
        runs = runs._replace(scores=runs.scores + log_p[:, 1])
    if not passed:
        return np.full(len(floor), -np.inf)
    *columns, log_p_shift = map(np.concatenate, zip(*passed, strict=True))
    return _shift(beam, _Runs(*columns), log_p_shift)


def _anchors(beam: NextBeam) -> tuple[Array, Array]:
    """Choose probable stacks that are unlike each other, to get the exact softmax.

    Return their columns in the beam [B, <= ANCHORS], and each stack's nearest anchor.
    """
    pool, (sentences, width) = beam.pool, beam.stacks.shape
    hidden = pool.hidden(beam.stacks.ravel()).view(sentences, width, -1)
    weights = pool.upload(np.exp(beam.scores - beam.scores[:, :1])).to(hidden.dtype)
    squares, rows = hidden.square().sum(2), pool.upload(np.arange(sentences))
    chosen, gaps, nearest = [torch.zeros_like(rows)], [], torch.full_like(weights, torch.inf)
    for _ in range(min(ANCHORS, width)):
        products = (hidden[rows, chosen[-1], None] @ hidden.mT)[:, 0]
        gaps.append((squares + squares[rows, chosen[-1], None] - 2 * products).clamp(min=0))
        nearest = torch.minimum(nearest, gaps[-1])
        chosen.append((weights * nearest).argmax(1))
    return host(torch.stack(chosen[:-1], 1)), host(torch.stack(gaps, 2).argmin(2))


def _correct(beam: NextBeam) -> None:
    """Adjust the beam's scores for the error in the estimated probability of the word."""
    pool, held = beam.pool, np.isfinite(beam.scores)
    rows, errors = np.arange(len(held))[:, None], np.zeros(held.shape)

    def measure(wanted: Array) -> None:
        if wanted.any():
            asked = beam.stacks[wanted], beam.words[np.nonzero(wanted)[0]]
            errors[wanted] = pool.log_p_word(*asked) - pool.log_p_word_roughly(*asked)

    anchors, nearest = _anchors(beam)
    exact = np.zeros_like(held)
    exact[rows, anchors] = True
    measure(exact)
    known = errors[rows, anchors]
    errors[~exact] = known[rows, nearest][~exact]
    measure(held & ~exact & (np.ptp(known, axis=1, keepdims=True) > AGREEMENT))
    beam.scores += errors


def _fill(beam: NextBeam, stacks: Array, scores: Array) -> None:
    at = np.nonzero(np.isfinite(scores))
    runs, log_p = _Runs(at[0], stacks[at], scores[at]), beam.pool.log_p_action(stacks[at])
    _shift(beam, runs, log_p[:, 0])
    runs = runs._replace(scores=runs.scores + log_p[:, 1])
    runs = runs.where(np.lexsort((-runs.scores, runs.rows)))
    scouts = _ranks(runs.rows) < SCOUTS
    cheapest = _follow(beam, runs.where(scouts), _floor(beam))
    # If no scout reached a SHIFT worth trying, the other runs keep the ordinary floor.
    _follow(beam, runs.where(~scouts), _floor(beam) - np.nan_to_num(cheapest, neginf=0))
    beam.scores[beam.scores < _floor(beam)[:, None]] = -np.inf
    beam.trim()
    _correct(beam)


def word_log_probabilities(generator: Generator, batch: Batch, beam: int) -> Array:
    """Return each word's log-probability [B, N+1], and then the end's, by the pruned search."""
    pool = HostStacks(generator) if HostStacks.suits(generator) else Stacks(generator)
    return search.word_log_probabilities(pool, batch, beam, _fill)
