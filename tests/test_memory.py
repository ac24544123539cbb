import ctypes
import platform
from unittest.mock import Mock

import numpy as np
import pytest

from urnng.compute import span_mlp
from urnng.compute.memory import keep_freed_memory


@pytest.mark.parametrize("threshold", [None, "2097152"])
def test_the_allocator_is_tuned_unless_the_user_has_tuned_it(monkeypatch, threshold):
    libc = Mock()
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: libc)
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    if threshold:
        monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", threshold)
    keep_freed_memory()
    assert libc.mallopt.called == (threshold is None)


@pytest.mark.parametrize("width", [8, 16, 24, 32])
def test_span_scores_round_alike_wherever_the_heap_puts_their_arrays(width):
    rng = np.random.default_rng(0)
    u, weights, slopes = (
        rng.standard_normal(s, "f") for s in ((2, 6, width), (3, width), (2, 6, 6))
    )
    given, litter, results = (u, weights, np.full(2, 5), 0.5, 1), [None] * 300, set()
    for _ in range(5000):
        for place, size in rng.integers((0, 16), (len(litter), 400), (12, 2)):
            litter[place] = np.empty(size, np.uint8)
        arrays = span_mlp._forward(*given), *span_mlp._backward(*given, slopes)
        results.add(b"".join(array.tobytes() for array in arrays))
    assert len(results) == 1
