"""One progress bar for a long job, on standard error, which the code far below it can move."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

QUIET_SECONDS = 2  # before the bar first shows
LOG_SECONDS = 20  # the same, and between updates, when standard error is not a terminal
_bar: ContextVar[Any] = ContextVar("bar", default=None)


def say(message: str) -> None:
    """Print a message to standard error. On a terminal it goes above any progress bar."""
    (tqdm.write if sys.stderr.isatty() else print)(message, file=sys.stderr)


@contextmanager
def showing(total: int | None, unit: str = "words") -> Iterator[None]:
    """Show a bar while the block runs. Inside another such block, that one's bar is used."""
    if _bar.get() is not None:
        yield
        return
    watched = sys.stderr.isatty()
    delay, interval = (QUIET_SECONDS, 0.2) if watched else (LOG_SECONDS, LOG_SECONDS)
    with tqdm(
        total=total, unit=f" {unit}", delay=delay, mininterval=interval, miniters=1, leave=False
    ) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def advance(count: int) -> None:
    """Move the bar, if there is one."""
    if (bar := _bar.get()) is not None:
        bar.update(count)


@contextmanager
def paused() -> Iterator[None]:
    """Keep the bar still over this block, whose work is not what it counts."""
    token = _bar.set(None)
    try:
        yield
    finally:
        _bar.reset(token)


@contextmanager
def part(size: int) -> Iterator[None]:
    """Have the bar move by `size` in all over this block, even if the block moves it by less."""
    bar = _bar.get()
    start = 0 if bar is None else bar.n
    yield
    if bar is not None:
        bar.update(start + size - bar.n)
