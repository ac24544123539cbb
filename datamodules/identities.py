"""Says when two sentences count as the same one, so that no split repeats another."""

from urnng.text.vocabulary import TextOptions

# Two sentences are one if any setting could make them so. The split then suits every model.
_LOOSEST = TextOptions(lowercase=True, fold_numbers=True, keep_punctuation=False)


class Identities(dict[str, str | None]):
    """Gives sentences a number that ignores case, punctuation and the values of numbers.

    The numbers hold within one process.
    """

    def __missing__(self, word: str) -> str | None:
        return self.setdefault(word, _LOOSEST.normalise(word))

    def of(self, words: tuple[str, ...]) -> int:
        """Return the sentence's number."""
        return hash(tuple(filter(None, map(self.__getitem__, words))))
