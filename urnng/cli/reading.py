"""Reads the files that a command names."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from urnng.errors import InputError
from urnng.text.quotes import Knows
from urnng.text.reader import Reader
from urnng.text.sentence import Sentence


def sentences_in(
    path: str, arguments: Namespace, prose: bool = False, knows: Knows | None = None
) -> Iterator[Sentence]:
    options = arguments.format, arguments.encoding, arguments.skip_malformed, prose
    reader = Reader(*options, column=arguments.column, knows=knows)
    yield from reader.read(path)
    if reader.skipped:
        print(f"{path}: malformed trees skipped: {reader.skipped}", file=sys.stderr)


def trees_in(path: str, arguments: Namespace) -> Iterator[Sentence]:
    for sentence in sentences_in(path, arguments):
        if sentence.tree is not None:
            yield sentence
        elif sentence.words:
            raise InputError(
                f"{sentence.place}: trees are needed, and this file is not bracketed trees. "
                "If it should be, --format trees shows what is wrong."
            )
