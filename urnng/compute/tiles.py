"""Matrix products and transposes for compiled loops, which cannot call torch's.

They work on tiles that fit the vector registers, and read their operands in place. A matrix library
would first copy the operands into its own layout, which takes about as long as the arithmetic when
one side has only tens of rows.
"""

import numpy as np
import torch
from torch import Tensor

from urnng.compute.jit import Array, kernel, vector_kernel
from urnng.compute.vectors import (
    LANES,
    SQUARE,
    borrowed,
    fetch,
    product_tile,
    scale_lanes,
    transpose_square,
)

MOST_THREADS = 4  # with more threads, torch's operators are preferred, because they use them all
ROWS = 6  # of a tile: in float32, twelve of AVX2's sixteen registers
_SHORT, _MEDIUM, _LONG = 64, 128, 512  # sides of the blocks that stay in the cache
_CACHED = 2**15  # entries of an operand that is not worth fetching ahead


def prefers_loops(tensor: Tensor) -> bool:
    """Return whether to use the one-thread compiled loops: on a CPU, if torch has few threads."""
    return tensor.is_cpu and torch.get_num_threads() <= MOST_THREADS


@kernel
def _by_tiles(left: Array, right: Array, out: Array, add: bool) -> None:
    """Multiply block by block, prefetching the larger operand's next block meanwhile."""
    (rows, columns), depth = out.shape, len(right)
    run = _SHORT if columns > _MEDIUM else 2 * _MEDIUM
    span = _MEDIUM if rows <= depth else _LONG
    far_right = right.size > max(left.size, out.size, _CACHED)
    far_left = left.size > max(right.size, out.size, _CACHED) and left.strides[1] == left.itemsize
    share = run * ROWS // rows + 1 if far_right else 0
    for k in range(0, depth, run):
        a, b, adding = left[:, k : k + run], right[k : k + run], add or k > 0
        for block in range(0, columns, span):
            for top in range(0, rows, ROWS):
                for first in range(block, min(block + span, columns), LANES):
                    for row in range(top // ROWS * share, min((top // ROWS + 1) * share, len(b))):
                        fetch(b, row, first + span)
                    for column in range(first, len(b) * far_left, (columns + LANES - 1) & -LANES):
                        for row in range(top + ROWS, top + 2 * ROWS):
                            fetch(a, row, column)
                    _tile(a, b, out, top, first, adding)


@vector_kernel
def _tile(left: Array, right: Array, out: Array, top: int, first: int, add: bool) -> None:
    if len(out) - top > 3:
        product_tile(left, right, out, top, first, add, ROWS)
    elif len(out) - top > 1:
        product_tile(left, right, out, top, first, add, 3)
    else:
        product_tile(left, right, out, top, first, add, 1)


@kernel
def _multiply(left: Array, right: Array, out: Array, add: bool) -> None:
    (rows, columns), depth = out.shape, len(right)
    if columns < LANES or not depth or not right.strides[1] == out.strides[1] == out.itemsize:
        for row in range(rows):
            for column in range(columns):
                total = out[row, column] if add else out.dtype.type(0)
                for k in range(depth):
                    total += left[row, k] * right[k, column]
                out[row, column] = total
    elif max(rows, columns, depth) <= _SHORT:
        for top in range(0, rows, ROWS):
            for first in range(0, columns, LANES):
                _tile(left, right, out, top, first, add)
    elif rows:
        _by_tiles(left, right, out, add)


@kernel
def _transpose(matrix: Array, out: Array) -> None:
    rows, columns = matrix.shape
    if min(rows, columns) < SQUARE or not matrix.strides[1] == out.strides[1] == out.itemsize:
        for column in range(columns):
            for row in range(rows):
                out[column, row] = matrix[row, column]
        return
    for block in range(0, rows, _SHORT):
        for first in range(0, columns, SQUARE):
            for top in range(block, min(block + _SHORT, rows), SQUARE):
                transpose_square(matrix, out, min(top, rows - SQUARE), min(first, columns - SQUARE))


@kernel
def multiply(left: Array, right: Array, out: Array, add: bool) -> None:
    """Write `left @ right` to `out`, or add it to `out` if `add` is true.

    It is fast if the rows of `right` and `out` are contiguous.
    """
    _multiply(borrowed(left), borrowed(right), borrowed(out), bool(add))


@kernel
def transpose(matrix: Array, out: Array) -> None:
    """Write `matrix.T` to `out`."""
    _transpose(borrowed(matrix), borrowed(out))


@vector_kernel
def scale(vector: Array, factor: float, out: Array) -> None:
    """Write `factor * vector` to `out`, which must be another array.

    numba's own loop would not be vectorised for a short vector.
    """
    if len(out) < LANES:
        for index in range(len(out)):
            out[index] = factor * vector[index]
    else:
        for first in range(0, len(out), LANES):
            scale_lanes(vector, factor, out, min(first, len(out) - LANES))


def product(left: Array, right: Array) -> Array:
    """Return `left @ right` as a new array."""
    out = np.empty((len(left), right.shape[1]), right.dtype)
    multiply(left, right, out, False)
    return out


def turned(matrix: Array) -> Array:
    """Return `matrix.T` as a new contiguous array."""
    out = np.empty(matrix.shape[::-1], matrix.dtype)
    transpose(matrix, out)
    return out
