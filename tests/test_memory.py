import ctypes
import platform
from unittest.mock import Mock

import pytest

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
