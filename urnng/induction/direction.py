"""Guesses from plain text whether a language's phrases start with their heads, or end with them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from urnng.induction.view import Direction, View

_ENDING = 3  # last letters compared, so that an inflection is treated like a function word
_MARGIN = 1.0  # bits; in a narrow genre, sentences can end alike whatever the language


def _entropy(counts: Counter[str]) -> float:
    total = counts.total()
    return sum(count / total * math.log2(total / count) for count in counts.values())


def read_direction(sentences: Iterable[Sequence[str]]) -> Direction:
    """Return the text's direction, from the entropies of its first and last words' endings.

    A sentence's outermost head is usually a function word or an inflection, of which a language has
    few. So a text is taken as head-final if its sentences end far more predictably than they begin.
    """
    views = (View(words, "head_initial", punctuation=False) for words in sentences)
    edges = [(view.words[0], view.words[-1]) for view in views if len(view) > 2]
    first, last = (_entropy(Counter(edge[side][-_ENDING:] for edge in edges)) for side in (0, 1))
    return "head_final" if first - last > _MARGIN else "head_initial"
