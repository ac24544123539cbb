"""Reads the sentences of one split of a corpus."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from datamodules.corpora.layout import Layout
from datamodules.identities import Identities, draw, spelling
from datamodules.options import Preparation
from urnng.errors import InputError
from urnng.text import Format
from urnng.text.conllu import ROW
from urnng.text.lines import numbered_lines
from urnng.text.quotes import Knows
from urnng.text.reader import Reader
from urnng.text.sentence import MAX_WORDS, Sentence

MALFORMED, REPEATED = "malformed", "repeats of held-out sentences"
_RECURS_BY_CHANCE = 4  # words: other texts have sentences this short too, such as "Thank you."
_MOST_VALIDATED = 5000  # sentences, in a split that is drawn from the training text
# With data.context, the fewest and most sentences of a document that are held out together.
_SHORT_STRETCH, _STRETCH = 5, 50
_LONGEST_DRAWN = 200  # tokens; a longer line stays in training, where data.max_length applies
_SPARE = f"held out beyond the {_MOST_VALIDATED:,} that validate (data.valid_share)"


def _format_of_trees(path: Path) -> Format:
    rows = (line for _, line in numbered_lines(path, "utf-8") if line.strip() and line[0] != "#")
    return "conllu" if ROW.match(next(rows, "").lstrip(" ")) else "trees"


class SplitReader:
    """Yields the sentences of a split, with their words as written.

    Once they are read, `left_out` counts the others by cause, and `formats` counts the files.
    `knows` is a `Vocabulary.knows`, to respell the quotation marks of prose.
    """

    def __init__(
        self, layout: Layout, name: str, options: Preparation, knows: Knows | None = None
    ) -> None:
        self.name, self.split, self.options = name, layout.splits[name], options
        self._apart = [SplitReader(layout, other, options) for other in self.split.apart_from]
        self._layout, self._identities = layout, Identities()
        self.left_out: Counter[str] = Counter()
        self.formats: Counter[Format] = Counter()
        prose = options.format == "prose"
        self._reader = Reader(skip_malformed=options.skip_malformed)
        if not self.split.given_trees:
            self._reader = Reader(
                self.split.format if options.format == "auto" or prose else options.format,
                options.encoding or layout.encoding,
                options.skip_malformed,
                wrapped=prose,
                column=None if options.column is None else str(options.column),
                knows=knows,
                language=options.text.language,
                needs_tokens=True,
            )
        self._reader.finds_documents = bool(options.context)

    def __iter__(self) -> Iterator[Sentence]:
        sentences = self._all("reading") if self.split.pick is None else self._picked()
        if self._apart:
            sentences = self._without_copies(sentences)
        if self.split.valid_share:
            sentences = (self._undrawn if self.name == "train" else self._drawn)(sentences)
        yield from sentences
        self.left_out[MALFORMED] = self._reader.skipped
        self.left_out.update(self._reader.left_out)
        self.formats = Counter(self._reader.formats.values())

    def _all(self, task: str) -> Iterator[Sentence]:
        self._reader.skipped, task = 0, f"{task} {self.name}"
        self._reader.left_out.clear()
        for path in tqdm(self.split.files, task, unit=" files", delay=2, leave=False, disable=None):
            if self.split.given_trees:
                self._reader.format = _format_of_trees(path)
            yield from (s for s in self._reader.read_any_length(path) if s.words)

    def _without_copies(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """Yield the sentences that no split of `apart_from` has, and those that recur by chance.

        Given trees have no such exception, since a held-out sentence's tree must not be learnt.
        """
        held_out = {spelling(self._identities.of(s.words)) for other in self._apart for s in other}
        short = -1 if self.split.given_trees else _RECURS_BY_CHANCE
        copies, has_own_text = 0, False
        for sentence in sentences:
            identity = self._identities.of(sentence.words)
            if len(identity) > short and spelling(identity) in held_out:
                copies += 1
            else:
                has_own_text |= len(identity) > short
                yield sentence
        if copies and not has_own_text:
            raise InputError(
                f"{self.split.files[0]}: its sentences are those of "
                f"{' and '.join(self.split.apart_from)}, which must stay held out. Train on other "
                "text."
            )
        if self.name == "train":
            self.left_out[REPEATED] += copies

    def _stretches(self, sentences: Iterator[Sentence]) -> Iterator[list[Sentence]]:
        """Yield the runs of sentences that go to one split: without context, each by itself."""
        length = _STRETCH if self.options.context else 1
        if self.options.context and (half := self.split.valid_share / 2):
            # In a small text they are shorter, or a single one would be far over the share.
            text = SplitReader(self._layout, self.name, self.options)._all("counting")
            count = sum(1 for _ in islice(text, math.ceil(_STRETCH / half)))
            length = min(max(_SHORT_STRETCH, round(half * count)), _STRETCH)
        for _, document in groupby(sentences, lambda sentence: sentence.whole):
            while stretch := list(islice(document, length)):
                yield stretch

    def _draws(self, sentences: Iterator[Sentence]) -> Iterator[tuple[Sentence, str, float]]:
        """Yield each sentence, its spelling, and a number that holds it out if under the share."""
        for stretch in self._stretches(sentences):
            identities = [self._identities.of(sentence.words) for sentence in stretch]
            number = draw(sum(identities, ()), self.options.seed)
            for sentence, identity in zip(stretch, identities, strict=True):
                is_long = len(sentence.words) > _LONGEST_DRAWN
                yield sentence, spelling(identity), number + (1 if is_long else 0)

    def _drawn(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """Yield one copy of each held-out sentence, or of the 5,000 with the lowest numbers.

        If a tiny text has none, its lowest is held out all the same.
        """
        drawn: dict[str, tuple[float, Sentence]] = {}
        lowest = math.inf
        for sentence, spelt, number in self._draws(sentences):
            if number <= max(lowest, self.split.valid_share) and len(sentence.words) <= MAX_WORDS:
                drawn.setdefault(spelt, (number, sentence))
                lowest = min(lowest, number)
        numbers = nsmallest(_MOST_VALIDATED, (number for number, _ in drawn.values()))
        highest = max((n for n in numbers if n < self.split.valid_share), default=lowest)
        return (sentence for number, sentence in drawn.values() if number <= highest)

    def _undrawn(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """Yield the sentences that are not held out, and count those that validation lacks."""
        valid = SplitReader(self._layout, "valid", self.options)
        copies = dict.fromkeys((spelling(self._identities.of(s.words)) for s in valid), 0)
        kept = False
        for sentence, spelt, number in self._draws(sentences):
            if spelt in copies:
                self.left_out[REPEATED] += copies[spelt]
                copies[spelt] = 1
            elif number < self.split.valid_share:
                self.left_out[_SPARE] += 1
            else:
                kept = True
                yield sentence
        if copies and not kept:
            raise InputError(
                f"{self.split.files[0]}: its few sentences are all held out. Add text."
            )

    def _picked(self) -> Iterator[Sentence]:
        assert self.split.pick is not None
        sizes, numbers = array("i"), array("q")
        for stretch in self._stretches(self._all("counting")):
            sizes.append(len(stretch))
            for sentence in stretch:
                if self.split.distinct:
                    numbers.append(hash(self._identities.of(sentence.words)))
                if self.name == "train" and self.options.max_length is None:
                    sentence.check_length()
        count = sum(sizes)
        shuffled = np.random.default_rng(self.options.seed).permutation(len(sizes))
        order = np.argsort(np.argsort(shuffled).repeat(sizes), kind="stable")
        if self.split.distinct:  # the first of each sentence's copies stands for them all
            _, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
            first_copy = firsts[groups]
            order = order[first_copy[order] == order]
        picked, chosen = self.split.pick(len(order)), np.zeros(count, bool)
        chosen[order[picked.start : picked.stop]] = True
        if self.split.distinct and self.name == "train":
            chosen = chosen[first_copy]
            self.left_out[REPEATED] = int((~chosen).sum()) - (len(order) - len(picked))
        return (s for s, keep in zip(self._all("reading"), chosen, strict=True) if keep)
