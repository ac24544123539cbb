"""A vocabulary that spells each word in subword pieces, so that no word is unknown."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

from urnng.errors import InputError
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import SYMBOLS, SpeltWord, TextOptions, Vocabulary, pieces_of

MAX_CHARACTERS = 200  # in a word; limited because its pieces are read one after another
# A space is added after each word to mark its end. Byte-level pieces write a space like this.
_WORD_END = "Ġ"
_MOST_WORDS = 10_000_000  # to learn pieces from; a larger corpus has its counts scaled down


def _tokeniser(pieces: Sequence[str] = (), merges: Sequence[Sequence[str]] = ()) -> Any:
    """Return a byte-pair tokeniser. It works on bytes, so that it can spell any text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    ids = {piece: number for number, piece in enumerate(pieces)}
    tokeniser = Tokenizer(models.BPE(ids, [(left, right) for left, right in merges]))
    tokeniser.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokeniser.decoder = decoders.ByteLevel()
    return tokeniser


def check_spellable(sentence: Sentence) -> None:
    """Raise InputError if a word of the sentence has more than `MAX_CHARACTERS` characters."""
    if len(longest := max(sentence.words, key=len, default="")) > MAX_CHARACTERS:
        raise InputError(
            f"{sentence.place}: the word {longest[:20]!r}... has {len(longest):,} characters, and "
            f"with subwords the limit is {MAX_CHARACTERS}. Put spaces between words, or remove it."
        )


class SubwordVocabulary(Vocabulary):
    """A vocabulary of byte-pair pieces, which can spell any word.

    Its `words` are the pieces, commonest first. A word's id is a `SpeltWord`, which lists the ids
    of its pieces.
    """

    def __init__(
        self, pieces: Sequence[str], merges: Sequence[Sequence[str]], options: TextOptions
    ) -> None:
        super().__init__(pieces, (), options)
        self.merges = [list(pair) for pair in merges]
        self.ends_word = [False] * len(SYMBOLS) + [p.endswith(_WORD_END) for p in pieces]

    @classmethod
    def learn(cls, counts: Mapping[str, int], options: TextOptions) -> Self:
        """Learn a vocabulary from the counts of normalised words.

        It has `options.subwords` pieces, or fewer if the text does not have enough repeated pairs.
        """
        from tokenizers import pre_tokenizers, trainers

        scale = min(1.0, _MOST_WORDS / sum(counts.values()))

        def words() -> Iterator[list[str]]:
            for form in sorted(counts):
                yield [f"{form} "] * round(counts[form] * scale)

        trainer = trainers.BpeTrainer(
            vocab_size=options.subwords or 0,
            min_frequency=2,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        (tokeniser := _tokeniser()).train_from_iterator(words(), trainer)
        used: Counter[str] = Counter()
        for form, count in counts.items():
            for piece in tokeniser.encode(f"{form} ").tokens:
                used[piece] += count
        pieces = sorted(tokeniser.get_vocab(), key=lambda piece: (-used[piece], piece))
        return cls(pieces, json.loads(tokeniser.to_str())["model"]["merges"], options)

    def described(self) -> dict[str, Any]:
        return super().described() | {"merges": self.merges}

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_spell"}

    @cached_property
    def _spell(self) -> Any:
        tokeniser = _tokeniser(self.words, self.merges)

        @lru_cache(2**18)
        def spell(form: str) -> SpeltWord:
            pieces = tuple(len(SYMBOLS) + number for number in tokeniser.encode(f"{form} ").ids)
            digest = hashlib.blake2b(form.encode(), digest_size=7).digest()
            return SpeltWord(len(self) + int.from_bytes(digest), pieces)

        return spell

    def id_of(self, form: str) -> SpeltWord:
        """Return the id of a normalised word, which carries the ids of its pieces."""
        return self._spell(form)

    def knows(self, word: str) -> bool:
        """Return whether a word is common enough to be a single piece."""
        form = self.options.normalise(word)
        return form is not None and len(self.id_of(form).pieces) == 1

    def check_words(self, sentence: Sentence) -> None:
        """Raise InputError if a word of the sentence is too long to spell."""
        check_spellable(sentence)

    def decode(self, ids: Sequence[int]) -> tuple[str, ...] | None:
        """Return the words that these pieces spell, or None if `encode` would spell them otherwise.

        A word is only ever scored in its own spelling, so any other run of pieces is not a word.
        """
        from tokenizers import decoders

        words = tuple(decoders.ByteLevel().decode([self.names[i] for i in ids]).split())
        spelt = pieces_of(self.encode(words)[0])
        return words if spelt == list(ids) else None


def vocabulary_from(described: Mapping[str, Any], options: TextOptions) -> Vocabulary:
    """Rebuild a vocabulary, of words or of subwords, from the output of its `described` method."""
    if options.subwords:
        return SubwordVocabulary(described["words"], described["merges"], options)
    return Vocabulary(described["words"], described["classes"], options)
