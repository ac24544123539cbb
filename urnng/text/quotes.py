"""Spells the quotation marks and apostrophes of raw prose as a model's training text did."""

from collections.abc import Callable

Knows = Callable[[str], bool]
_DOUBLE = {True: ("“", "``", '"'), False: ("”", "''", '"')}  # by whether the mark opens
_SINGLE = {True: ("‘", "`", "'"), False: ("’", "'")}


def respelt(token: str, opens: bool, knows: Knows) -> str:
    """Return another spelling of a token's quotation marks, if the model knows only that one.

    Otherwise return the token unchanged. `opens` says whether a straight mark opens a quotation,
    which its shape does not show.
    """
    if knows(token):
        return token
    opens = opens if token in ('"', "'") else token in ("“", "‘", "``", "`")
    others = [token.replace("’", "'"), token.replace("'", "’")]
    for marks in (_DOUBLE, _SINGLE):
        if token in marks[opens]:
            others = list(marks[opens])
    return next(filter(knows, others), token)
