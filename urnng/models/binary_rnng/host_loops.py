"""The compiled loops behind `host_stacks.py`.

`entries` [E, 1+L, 2, H] is always `StackPool.vectors`. An entry's level 0 has the tree LSTM's (h,
c), and its levels 1 to L have those of the stack LSTM's layers.
"""

import math
from typing import Any

import numpy as np

from urnng.compute.cells_cpu import _add, _sigmoid, _tanh
from urnng.compute.jit import Array, exp, kernel, vector_kernel
from urnng.compute.tiles import ROWS, multiply, scale

BLOCK = 8 * ROWS  # stacks processed at once: few enough that their gates stay in the CPU's cache


@kernel
def _gather(entries: Array, chosen: Array, level: int, out: Array) -> Array:
    for index in range(len(chosen)):
        scale(entries[chosen[index], level, 0], entries.dtype.type(1), out[index])
    return out[: len(chosen)]


@kernel
def remember(
    entries: Array, older: Array, level: int, matrix: Array, slots: Array, table: Array, known: int
) -> int:
    """Cache in `table` the product with `matrix` of each entry of `older` that has none yet.

    `slots` maps an entry to its row of `table`, or to -1. `known` rows are in use before the call;
    return how many are in use after it.
    """
    fresh, count = np.empty_like(older), 0
    for entry in older:
        if slots[entry] < 0:
            fresh[count], slots[entry] = entry, known + count
            count += 1
    rows = _gather(entries, fresh[:count], level, np.empty((count, len(matrix)), matrix.dtype))
    multiply(rows, matrix, table[known : known + count], False)
    return known + count


@vector_kernel
def _keep(forget: Array, child: Array, memory: Array) -> None:
    for j in range(len(memory)):
        memory[j] += _sigmoid(forget[j]) * child[j]


@vector_kernel
def cells(
    entries: Array, inputs: Any, weights: Any, table: Array, slots: Array, place: Any
) -> None:
    """Compute (h, c) at one level of M new entries. `place` is (the first entry, the level).

    `inputs` has the entries [M] whose vectors are the cells' input, the level to read those from,
    and the cells' children [A, M]. The gates are the input times the matrix in `weights`, plus its
    bias, plus the first child's cached row of `table`.
    """
    (newer, source, children), (matrix, bias), (first, level) = inputs, weights, place
    width = len(matrix)
    rows, block = np.empty((BLOCK, width), bias.dtype), np.empty((BLOCK, len(bias)), bias.dtype)
    for start in range(0, len(newer), BLOCK):
        given = _gather(entries, newer[start : start + BLOCK], source, rows)
        multiply(given, matrix, block[: len(given)], False)
        for index in range(start, start + len(given)):
            gates, hidden = block[index - start], entries[first + index, level, 0]
            memory, output, candidate = (
                entries[first + index, level, 1],
                gates[width:],
                gates[2 * width :],
            )
            _add(gates, bias)
            _add(gates, table[slots[children[0, index]]])
            for j in range(width):
                memory[j] = _sigmoid(gates[j]) * _tanh(candidate[j])
            for role in range(len(children)):
                _keep(gates[(3 + role) * width :], entries[children[role, index], level, 1], memory)
            for j in range(width):
                hidden[j] = _sigmoid(output[j]) * _tanh(memory[j])


@vector_kernel
def log_p_actions(entries: Array, stacks: Array, weights: Array, bias: float) -> Array:
    """Return log p [M, 2] of SHIFT and of REDUCE for each stack, as if neither were forced."""
    log_p = np.empty((len(stacks), 2))
    for index in range(len(stacks)):
        hidden, logit = entries[stacks[index], -1, 0], bias
        for j in range(len(weights)):
            logit += hidden[j] * weights[j]
        shared = math.log1p(math.exp(-abs(logit)))
        log_p[index, 0], log_p[index, 1] = -max(logit, 0) - shared, min(logit, 0) - shared
    return log_p


@vector_kernel
def log_sums(logits: Array, peaks: Array, out: Array) -> None:
    """Write each row's log-sum-exp to `out`. `peaks` has each row's maximum."""
    for index in range(len(logits)):
        row, peak, total = logits[index], peaks[index], logits.dtype.type(0)
        for j in range(len(row)):
            total += exp(row[j] - peak)
        out[index] = peak + math.log(total)
