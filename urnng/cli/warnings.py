"""Warnings, which go to standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable


def warn(message: str) -> None:
    print(f"urnng: warning: {message}", file=sys.stderr)


def without_effect(arguments: Namespace, options: Iterable[str], why: str) -> None:
    """Warn of each of these options that the user typed."""
    for option in options:
        if option in arguments.typed:
            warn(f"--{option} has no effect {why}.")
            arguments.typed = arguments.typed - {option}  # one reason is enough
