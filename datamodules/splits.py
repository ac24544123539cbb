"""Reads the sentences of one split of a corpus."""

from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from datamodules.corpora.layout import Layout
from datamodules.identities import Identities
from datamodules.options import Preparation
from urnng.text import Format
from urnng.text.conllu import ROW
from urnng.text.lines import numbered_lines
from urnng.text.quotes import Knows
from urnng.text.reader import Reader
from urnng.text.sentence import Sentence

MALFORMED, REPEATED = "malformed", "repeats of held-out sentences"


def _format_of_trees(path: Path) -> Format:
    rows = (line for _, line in numbered_lines(path, "utf-8") if line.strip() and line[0] != "#")
    return "conllu" if ROW.match(next(rows, "").lstrip(" ")) else "trees"


class SplitReader:
    """Yields the sentences of a split, with their words as typed.

    Once they are read, `left_out` counts the others by cause, and `formats` counts the files.
    `knows` is a `Vocabulary.knows`, to respell the quotation marks of prose.
    """

    def __init__(
        self, layout: Layout, name: str, options: Preparation, knows: Knows | None = None
    ) -> None:
        self.name, self.split, self.options = name, layout.splits[name], options
        self._apart = [SplitReader(layout, other, options) for other in self.split.apart_from]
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
            )

    def __iter__(self) -> Iterator[Sentence]:
        identities = Identities()
        held_out = {identities.of(sentence.words) for other in self._apart for sentence in other}
        for sentence in self._all("reading") if self.split.pick is None else self._picked():
            if held_out and identities.of(sentence.words) in held_out:
                self.left_out[REPEATED] += 1
            else:
                yield sentence
        self.left_out[MALFORMED] = self._reader.skipped
        self.formats = Counter(self._reader.formats.values())

    def _all(self, task: str) -> Iterator[Sentence]:
        self._reader.skipped, task = 0, f"{task} {self.name}"
        for path in tqdm(self.split.files, task, unit=" files", delay=2, leave=False, disable=None):
            if self.split.given_trees:
                self._reader.format = _format_of_trees(path)
            yield from (s for s in self._reader.read_any_length(path) if s.words)

    def _picked(self) -> Iterator[Sentence]:
        assert self.split.pick is not None
        count, numbers, identities = 0, array("q"), Identities()
        for sentence in self._all("counting"):
            count += 1
            if self.split.distinct:
                numbers.append(identities.of(sentence.words))
            if self.name == "train" and self.options.max_length is None:
                sentence.check_length()
        order = np.random.default_rng(self.options.seed).permutation(count)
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
