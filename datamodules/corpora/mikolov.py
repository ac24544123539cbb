"""Mikolov's version of the Penn Treebank, a common benchmark for language models.

It has one sentence a line and no trees. The text is lower-cased, punctuation is removed, numbers
are `N`, and rare words are already `<unk>`, which a model reads as its own unknown word.
"""

from datamodules.corpora.layout import Layout, Split, existing_root, release_files
from urnng.errors import InputError

_FILES = {split: f"ptb.{split}.txt" for split in ("train", "valid", "test")}


def mikolov(root: str | None = None) -> Layout:
    """Return the layout of `ptb.train.txt`, `ptb.valid.txt` and `ptb.test.txt` under `root`.

    `root` may be their folder or one above it, such as `simple-examples`. The `ptb.char.*` files
    beside them are ignored.
    """
    found = release_files(existing_root(root, "mikolov"), lambda name: name in _FILES.values())
    for name in _FILES.values():
        if name not in found:
            raise InputError(
                f"{root}: {name} is missing. Point data.root at simple-examples or its data "
                "folder; for files with other names use data=files data.min_count=1."
            )
    return Layout(
        {split: Split([found[name]], format="text") for split, name in _FILES.items()},
        without_trees="Mikolov's PTB has none: give a parser's output as data.trees=FILES.",
    )
