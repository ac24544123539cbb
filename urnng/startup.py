"""Sets up a process that one of the project's commands owns, before torch is imported."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_SPINS = 300


def share_cores() -> None:
    """Have torch's idle threads soon sleep. It must be called before torch is imported.

    By default they spin for milliseconds. Beside any other busy process they then keep the core
    from the very thread that they are waiting for. A user's own OpenMP setting is left alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would search the growing heap of modules many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
