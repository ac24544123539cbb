"""The commands' warnings, which go to standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from urnng.text.vocabulary import MOSTLY_UNKNOWN


def warn(message: str) -> None:
    """Print a warning to standard error."""
    print(f"urnng: warning: {message}", file=sys.stderr)


def without_effect(arguments: Namespace, options: Iterable[str], why: str) -> None:
    """Warn that each of these options has no effect, and `why`, if the user typed it."""
    for option in options:
        if option in arguments.typed:
            warn(f"--{option} has no effect {why}.")
            arguments.typed = arguments.typed - {option}  # one reason is enough


def warn_of_unknown_words(share: float, name: str) -> None:
    """Warn if most words of the file `name` are unknown. `share` is their fraction, from 0 to 1."""
    if share > MOSTLY_UNKNOWN:
        warn(
            f"{share:.0%} of the words of {name} are unknown to the model, so these results mean "
            "little. Check the text's language and tokenisation."
        )
