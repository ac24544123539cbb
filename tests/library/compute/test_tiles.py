import numpy as np
import pytest

from urnng.compute.tiles import multiply, scale, transpose

# Either side of a tile's edge and a block's, with each operand in turn the largest.
SHAPES = [
    (1, 30, 30),
    (2, 5, 16),
    (9, 1, 17),
    (10, 3, 15),
    (4, 0, 20),
    (0, 70, 20),
    (31, 130, 517),
    (131, 600, 30),
    (70, 29, 1030),
]


def framed(source, rows, columns, kind):
    """Small whole numbers, whose sums are exact, as a view inside a larger array."""
    whole = source.integers(-4, 5, (rows + 2, columns + 3)).astype(kind)
    return whole, whole[1:-1, 1:-2]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("turned", ["neither", "left", "right"])
def test_a_product_is_numpys_and_touches_nothing_else(kind, add, turned):
    source = np.random.default_rng(0)
    for rows, depth, columns in SHAPES:
        left, right = (
            framed(source, *shape[::-1], kind)[1].T
            if turned == side
            else framed(source, *shape, kind)[1]
            for side, shape in [("left", (rows, depth)), ("right", (depth, columns))]
        )
        whole, out = framed(source, rows, columns, kind)
        expected = whole.copy()
        expected[1:-1, 1:-2] = left @ right + add * out
        multiply(left, right, out, add)
        np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_transpose_is_numpys_and_touches_nothing_else(kind):
    source = np.random.default_rng(0)
    for rows, columns in [(8, 8), (7, 30), (30, 9), (67, 131)]:
        matrix, (whole, out) = (
            framed(source, rows, columns, kind)[1],
            framed(source, columns, rows, kind),
        )
        expected = whole.copy()
        expected[1:-1, 1:-2] = matrix.T
        transpose(matrix, out)
        np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("length", [15, 16, 30, 33])
def test_scaling_stays_within_its_vector(length):
    whole = np.ones(length + 2)
    scale(np.arange(float(length)), 3.0, whole[1:-1])
    assert whole.tolist() == [1, *range(0, 3 * length, 3), 1]
