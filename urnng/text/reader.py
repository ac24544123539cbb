"""Reads sentences from a file of any known format."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from urnng.errors import InputError
from urnng.text import Format
from urnng.text.conllu import read_conllu
from urnng.text.formats import infer_format
from urnng.text.lines import Line, decoded, is_typed, name_of, numbered_lines
from urnng.text.prose import read_prose
from urnng.text.sentence import Sentence, split_words
from urnng.text.treebank import is_markup, read_treebank, without_markup
from urnng.trees.brackets import MalformedTree

log = logging.getLogger(__name__)


@dataclass
class Reader:
    format: Format = "auto"
    encoding: str = "utf-8"
    skip_malformed: bool = False
    prose: bool = False  # whether a file that is inferred to be plain text is raw prose
    skipped: int = 0  # malformed trees so far
    formats: dict[str, Format] = field(default_factory=dict)  # of each file so far

    def read(self, path: str | Path) -> Iterator[Sentence]:
        """Yield each sentence, and a wordless one for each blank line of plain text."""
        for sentence in self.read_any_length(path):
            sentence.check_length()
            yield sentence

    def read_any_length(self, path: str | Path) -> Iterator[Sentence]:
        name, lines = name_of(path), numbered_lines(path, self.encoding)
        found = self.format
        if found == "auto":
            found, lines = infer_format(name, lines, is_typed(path))
            found = "prose" if found == "text" and self.prose else found
        self.formats[name] = found
        if found == "trees":
            return self._trees(lines, name)
        lines = decoded(lines, name, self.encoding)
        if found == "conllu":
            return read_conllu(lines, name)
        if found == "prose":
            return read_prose(lines, name, warn=self.format == "auto")
        return (Sentence(split_words(line), None, name, number) for number, line in lines)

    def _trees(self, lines: Iterator[Line], name: str) -> Iterator[Sentence]:
        def on_malformed(error: MalformedTree, lost: str) -> None:
            if not self.skip_malformed:
                raise InputError(
                    f"{name}:{error.line}: {error}. Mend it, or pass --skip-malformed (in "
                    "training, data.skip_malformed=true)."
                ) from None
            self.skipped += 1
            log.warning("%s:%d: %s. Skipped %s.", name, error.line, error, lost)

        first = next((entry for entry in lines if entry[1].strip()), None)
        if first is None:
            return
        lines = chain([first], lines)
        if is_markup(first[1]):
            lines = without_markup(lines)
        for number, tree in read_treebank(decoded(lines, name, self.encoding), on_malformed):
            yield Sentence(tree.words, tree, name, number)
