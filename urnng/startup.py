"""Sets up a process that one of the project's commands owns, before torch is imported."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would search the growing heap of modules many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
