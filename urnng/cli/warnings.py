"""Warnings, which go to standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from urnng.text.vocabulary import MOSTLY_UNKNOWN


def warn(message: str) -> None:
    print(f"urnng: warning: {message}", file=sys.stderr)


def without_effect(arguments: Namespace, options: Iterable[str], why: str) -> None:
    """Warn of each of these options that the user typed."""
    for option in options:
        if option in arguments.typed:
            warn(f"--{option} has no effect {why}.")
            arguments.typed = arguments.typed - {option}  # one reason is enough


def warn_of_unknown_words(share: float, name: str) -> None:
    if share > MOSTLY_UNKNOWN:
        warn(
            f"{share:.0%} of the words of {name} are unknown to the model, so these results mean "
            "little. Check the text's language and tokenisation."
        )
