"""Opens a prepared corpus. Its entry in the cache is keyed by the files' contents and options."""

import json
from collections.abc import Collection
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from datamodules.cache import CHECKSUMS, entry
from datamodules.corpora.layout import Layout
from datamodules.corpus import Corpus
from datamodules.options import Preparation
from datamodules.preparation import Preparer, training_sentences
from urnng.system.atomic import write_json
from urnng.system.checksums import digest, file_digest
from urnng.text.vocabulary import Vocabulary

VERSION = 9  # raise it whenever the same files and options would be read differently
_SPLITTERS = ("spacy", "sentencex", "rjieba")
_DESCRIPTION = "description.json"


def described_splits(layout: Layout, options: Preparation, names: Collection[str]) -> list[Any]:
    """Return the contents of these splits and the versions of their readers, for a cache's key."""
    splits = {name: layout.splits[name] for name in names}
    paths = {path for split in splits.values() for path in split.files}
    sources = {path: ("".join(path.suffixes).lower(), file_digest(path)) for path in paths}
    return [
        [VERSION, options.format == "prose" and [*map(version, _SPLITTERS)], layout.encoding],
        {
            name: [[sources[path] for path in s.files], s.note, s.format, s.apart_from]
            for name, s in splits.items()
        },
    ]


def open_corpus(
    layout: Layout,
    options: Preparation,
    vocabulary: Vocabulary | None = None,
    trees: bool = False,
    words: bool = False,
) -> Corpus:
    """Return the prepared corpus, reading the files only if the cache has no intact copy.

    A vocabulary is built from the training text unless `vocabulary` is given. With `trees`,
    training batches include their trees, and with `words`, their words as they were written.
    Quotation marks in training prose are spelt as any given vocabulary spells them.
    """
    key = {
        "splits": described_splits(layout, options, layout.splits),
        "options": [asdict(options), trees, words],
        "vocabulary": None if vocabulary is None else vocabulary.described(),
    }

    def write(folder: Path) -> None:
        described = Preparer(layout, options, folder).write(vocabulary, trees, words)
        write_json(folder / _DESCRIPTION, described)

    with entry("tokens", key, write) as folder:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        contents = json.loads((folder / CHECKSUMS).read_bytes())
        # The fingerprint covers only the data that the model sees, so it stays the same if the
        # format of the description changes.
        fingerprint = digest([contents | {_DESCRIPTION: None}, description["words"]])[:16]
        notes = {name: split.note for name, split in layout.splits.items()}
        notes["text"] = options.changes(own_vocabulary=vocabulary is None)
        read_again = partial(training_sentences, layout, options)
        return Corpus(folder, description, options.text, notes, fingerprint, read_again)
