"""Reads the sentences of a CoNLL-U file."""

import re
from collections.abc import Iterator

from urnng.errors import InputError
from urnng.text.lines import Line
from urnng.text.sentence import Sentence, split_words

ROW = re.compile(r"(\d+)([-.]\d+)?\t([^\t]+)(\t[^\t]*){8}\s*$")


def read_conllu(lines: Iterator[Line], name: str) -> Iterator[Sentence]:
    """Yield each sentence's words, without its annotations. `name` is the file's, for messages."""
    words: list[str] = []
    first = 0
    for number, line in lines:
        if line.startswith("#") or not line.strip():
            continue
        row = ROW.match(line.lstrip(" "))
        if row is None:
            raise InputError(
                f"{name}:{number}: a CoNLL-U row has a number, a word and eight more fields, "
                "with tabs between. Mend it, or name another format."
            )
        if row[2]:  # a multi-word token or an empty node, not a word
            continue
        if row[1] == "1" and words:
            yield Sentence(tuple(words), None, name, first)
            words = []
        if int(row[1]) != len(words) + 1:
            raise InputError(
                f"{name}:{number}: word {len(words) + 1} should come here, not word {row[1]}. "
                "Mend the numbering."
            )
        first = first if words else number
        # A form may hold spaces ("10 000"). No-break ones keep it one word in text and in trees.
        words.append("\xa0".join(split_words(row[3])) or "\xa0")
    if words:
        yield Sentence(tuple(words), None, name, first)
