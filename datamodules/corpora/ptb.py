"""The Wall Street Journal sections of the Penn Treebank."""

import re
from collections.abc import Iterable
from typing import Literal

from datamodules.corpora.layout import Layout, Split, existing_root, release_files
from urnng.errors import InputError


def ptb(root: str | None = None, valid_section: Literal[22, 24] = 22) -> Layout:
    """Return the usual splits: sections 2 to 21 to train, `valid_section`, and 23 to test."""
    found = release_files(existing_root(root, "ptb"), re.compile(r"wsj_\d{4}\.mrg").fullmatch)

    def sections(numbers: Iterable[int]) -> Split:
        paths = []
        for number in numbers:
            section = [path for name, path in found.items() if int(name[4:6]) == number]
            if not section:
                raise InputError(
                    f"{root}: section {number:02} is missing (wsj_{number:02}NN.mrg). "
                    "Point data.root at the release or its parsed/mrg/wsj folder; for three files "
                    "of trees use data=files."
                )
            paths += section
        return Split(paths, format="trees")

    wanted = {"train": range(2, 22), "valid": [valid_section], "test": [23]}
    return Layout({name: sections(numbers) for name, numbers in wanted.items()})
