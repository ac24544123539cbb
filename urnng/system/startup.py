"""Process-wide settings that the project's own commands make before they import torch."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_SPINS = 300


def share_cores() -> None:
    """Make torch's idle threads go to sleep quickly. Call this before torch is imported.

    By default an idle thread spins for milliseconds. If another process is busy too, it then takes
    the core from the very thread that it is waiting for. A user's own OpenMP setting is left alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector during large imports, which it would slow by repeated scans."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
