"""Draws trees from the discriminative parser. Draws that agree so far share one state."""

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array, uniforms
from urnng.models.labelled_rnng.actions import NONE
from urnng.models.labelled_rnng.machine import Machine
from urnng.models.labelled_rnng.transducer import Transducer


def choose(log_p: Array, chances: Array) -> Array:
    """Sample an action from each row of `log_p`, using that row's uniform number in [0, 1)."""
    totals = np.exp(log_p).cumsum(1)
    return (totals <= chances[:, None] * totals[:, -1:]).sum(1)


def propose(
    parser: Transducer, batch: Batch, seeds: Array, samples: int, temperature: float, greedy: bool
) -> tuple[Array, Array]:
    """Sample trees from the parser. Return actions [B, K, T] and log-probabilities [B, K].

    If `greedy`, each sentence's first tree takes the likeliest action at every step.
    """
    machine, ids = Machine(parser), np.pad(batch.ids, ((0, 0), (0, 1)))
    buffers, rows = parser.read_buffers(batch, parser.embed(batch))
    states, draws = machine.start(len(batch)), np.arange(len(batch) * samples)
    state_of, log_q = draws // samples, np.zeros(len(draws))
    steps: list[Array] = []
    while len(draws):
        at = states.sentence, states.position
        buffer = buffers.index_select(0, batch.upload(rows[at])[0])
        left = batch.lengths[states.sentence] - states.position
        log_p = machine.choices(states, buffer, left, temperature)[1][state_of]
        chances = uniforms(seeds[draws // samples], (draws % samples << 32) + len(steps))
        actions = np.where(greedy & (draws % samples == 0), log_p.argmax(1), choose(log_p, chances))
        log_q[draws] += log_p[np.arange(len(draws)), actions]
        steps.append(np.full(len(log_q), NONE, np.int32))
        steps[-1][draws] = actions
        going = (states.opened[state_of] > 1) | (left[state_of] > 0)
        draws, kinds = draws[going], log_p.shape[1]
        pairs, state_of = np.unique((state_of * kinds + actions)[going], return_inverse=True)
        if len(draws):
            before = pairs // kinds
            states = machine.advance(states.take(before), pairs % kinds, ids[at][before])
            states = machine.keep_only(states)
    shape = len(batch), samples
    return np.stack(steps, axis=1).reshape(*shape, -1), log_q.reshape(shape)
