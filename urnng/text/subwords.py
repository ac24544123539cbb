"""An open vocabulary: each word is spelt in pieces, so none is unknown."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

from urnng.errors import InputError
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import SYMBOLS, SpeltWord, TextOptions, Vocabulary, pieces_of

MAX_CHARACTERS = 200  # in a word, whose pieces are read one after another
# A space after each word is the marker of its end. This is how a byte-level piece writes one.
_WORD_END = "Ġ"
_MOST_WORDS = 10_000_000  # that the pieces are learnt from; above it, all counts are scaled down


def _tokeniser(pieces: Sequence[str] = (), merges: Sequence[Sequence[str]] = ()) -> Any:
    """Byte-pair encoding over bytes, so that any text has a spelling."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    ids = {piece: number for number, piece in enumerate(pieces)}
    tokeniser = Tokenizer(models.BPE(ids, [(left, right) for left, right in merges]))
    tokeniser.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokeniser.decoder = decoders.ByteLevel()
    return tokeniser


def check_spellable(sentence: Sentence) -> None:
    if len(longest := max(sentence.words, key=len, default="")) > MAX_CHARACTERS:
        raise InputError(
            f"{sentence.place}: the word {longest[:20]!r}... has {len(longest):,} characters, and "
            f"with subwords the limit is {MAX_CHARACTERS}. Put spaces between words, or remove it."
        )


class SubwordVocabulary(Vocabulary):
    """Its `words` are pieces, commonest first. A word's id is a `SpeltWord`, which lists them."""

    def __init__(
        self, pieces: Sequence[str], merges: Sequence[Sequence[str]], options: TextOptions
    ) -> None:
        super().__init__(pieces, (), options)
        self.merges = [list(pair) for pair in merges]
        self.ends_word = [False] * len(SYMBOLS) + [p.endswith(_WORD_END) for p in pieces]

    @classmethod
    def learn(cls, counts: Mapping[str, int], options: TextOptions) -> Self:
        """Learn `options.subwords` pieces from the counts of normal forms, or as many as fit."""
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
        return self._spell(form)

    def knows(self, word: str) -> bool:
        """Whether a word is common enough to be one piece."""
        form = self.options.normalise(word)
        return form is not None and len(self.id_of(form).pieces) == 1

    def check_words(self, sentence: Sentence) -> None:
        check_spellable(sentence)

    def decode(self, ids: Sequence[int]) -> tuple[str, ...] | None:
        """Only a word's own spelling has a probability, so any other run of pieces is None."""
        from tokenizers import decoders

        words = tuple(decoders.ByteLevel().decode([self.names[i] for i in ids]).split())
        spelt = pieces_of(self.encode(words)[0])
        return words if spelt == list(ids) else None


def vocabulary_from(described: Mapping[str, Any], options: TextOptions) -> Vocabulary:
    """Return the vocabulary, of either kind, that `described` came from."""
    if options.subwords:
        return SubwordVocabulary(described["words"], described["merges"], options)
    return Vocabulary(described["words"], described["classes"], options)
