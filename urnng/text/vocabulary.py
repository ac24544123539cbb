"""What a model makes of a word: its normal form, then its id."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from urnng.text.sentence import Sentence
from urnng.text.unknown import berkeley_class
from urnng.trees.escapes import plain

PAD, UNKNOWN, START, END = range(4)
SYMBOLS = ("<pad>", "<unk>", "<s>", "</s>")
MOSTLY_UNKNOWN = 0.5  # the share of a text's words above which a warning is given
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# Unicode calls these punctuation, but they are read aloud. The apostrophe is the possessive's.
SPOKEN_SYMBOLS = frozenset("%％‰&＆#＃@＠§′″'’")


def is_punctuation(word: str, braces: bool = True) -> bool:
    return all(c == "`" or unicodedata.category(c).startswith("P") for c in plain(word, braces))


@dataclass(frozen=True)
class TextOptions:
    """How a model treats text. They are saved with it."""

    lowercase: bool = False
    fold_numbers: bool = False
    keep_punctuation: bool = True
    unknown: Literal["single", "berkeley"] = "single"
    prose: bool = False
    keep_symbols: bool = False  # where punctuation is removed, keep `SPOKEN_SYMBOLS`
    unescape_braces: bool = False  # whether -LCB- is the same word as {
    subwords: int | None = None  # the number of pieces that words are spelt in; None: whole words
    language: str = "en"  # the code of the blank spaCy pipeline that splits prose

    def normalise(self, word: str) -> str | None:
        """The form that the model sees, or None if it never sees this word."""
        kept = self.keep_punctuation or (self.keep_symbols and word in SPOKEN_SYMBOLS)
        if not kept and is_punctuation(word, self.unescape_braces):
            return None
        word = unicodedata.normalize("NFC", plain(word, self.unescape_braces))
        if self.lowercase:
            word = word.lower()
        return _NUMBER.sub("N", word) if self.fold_numbers else word


class SpeltWord(int):
    """A word of an open vocabulary: a number that tells it from other words, and its pieces' ids.

    The number lies past every table, so code that overlooks the pieces fails and cannot mislead.
    """

    pieces: tuple[int, ...]

    def __new__(cls, number: int, pieces: tuple[int, ...] = ()) -> Self:
        word = super().__new__(cls, number)
        word.pieces = pieces
        return word


def pieces_of(ids: Iterable[int]) -> list[int]:
    """Return the ids of these words' pieces, in order. A whole word is its own piece."""
    return [piece for word in ids for piece in getattr(word, "pieces", (word,))]


class Vocabulary:
    """Ids run through the four symbols, the unknown-word classes, then the words.

    Of the symbols only `<unk>` can be typed. A typed `<s>` is a word like any other.
    """

    def __init__(
        self, words: Sequence[str], classes: Sequence[str] = (), options: TextOptions | None = None
    ) -> None:
        self.words, self.classes = list(words), list(classes)
        self.options = options or TextOptions()
        self.names = [*SYMBOLS, *classes, *words]
        self.first_word = len(SYMBOLS) + len(classes)
        self._class_ids = {name: i for i, name in enumerate(classes, len(SYMBOLS))}
        self._word_ids = {word: i for i, word in enumerate(words, self.first_word)}
        self._word_ids[SYMBOLS[UNKNOWN]] = UNKNOWN

    @classmethod
    def build(
        cls, counts: Mapping[str, int], options: TextOptions, size: int | None, min_count: int
    ) -> "Vocabulary":
        """Keep the `size` most frequent normal forms that occur at least `min_count` times."""
        seen = [word for word, count in counts.items() if count and word != SYMBOLS[UNKNOWN]]
        ranked = sorted(seen, key=lambda word: (-counts[word], word))
        words = [word for word in ranked[:size] if counts[word] >= min_count]
        classes = set()
        if options.unknown == "berkeley":
            known = set(words)
            classes = {berkeley_class(word, known) for word in ranked[len(words) :]}
        return cls(words, sorted(classes), options)

    def described(self) -> dict[str, Any]:
        """Return it as plain data, apart from its options."""
        return {"classes": self.classes, "words": self.words}

    def __len__(self) -> int:
        return len(self.names)

    def id_of(self, form: str) -> int:
        """The id of a normal form. A class that training never met falls back to `<unk>`."""
        known = self._word_ids.get(form)
        if known is not None:
            return known
        if not self.classes:
            return UNKNOWN
        return self._class_ids.get(berkeley_class(form, self._word_ids), UNKNOWN)

    def is_unknown(self, word_id: int) -> bool:
        return word_id < self.first_word

    def knows(self, word: str) -> bool:
        """Whether a word, as typed, has an id of its own."""
        return self.options.normalise(word) in self._word_ids

    def seen(self, words: Sequence[str]) -> tuple[str, ...]:
        """The words that the model sees, as they were typed."""
        return tuple(word for word in words if self.options.normalise(word) is not None)

    def encode(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the ids of the words that the model sees, and those words' positions."""
        forms = [self.options.normalise(word) for word in words]
        ids = [self.id_of(form) for form in forms if form is not None]
        return ids, [position for position, form in enumerate(forms) if form is not None]

    def decode(self, ids: Sequence[int]) -> tuple[str, ...] | None:
        """Return the words that a model has drawn, or None if they are not well formed."""
        return tuple(self.names[i] for i in ids)

    def check_words(self, sentence: Sentence) -> None:
        """Refuse a sentence with a word that cannot be encoded. Here any word can be."""
