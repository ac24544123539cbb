"""Finds held-out sentences that are also training sentences."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np


class Overlap:
    """Keeps a hash of each training sentence and notes its file, to compare held-out text with."""

    def __init__(self) -> None:
        self.hashes = array("q")
        self._files: list[tuple[str, int]] = []  # each with where its hashes start

    def add(self, ids: Sequence[int], file: str) -> None:
        """Record one training sentence. A file's sentences must be added one after another."""
        if not self._files or self._files[-1][0] != file:
            self._files.append((file, len(self.hashes)))
        self.hashes.append(hash(tuple(ids)))

    def compare(
        self, held_out: Mapping[str, list[tuple[int, ...]]], max_length: int | None
    ) -> tuple[float, list[tuple[str, str]]]:
        """Return the fraction of held-out sentences that occur in training, and any copied files.

        `held_out` has the sentences of each held-out file. A copy is a pair of a held-out file and
        a training file that contains all its sentences, in any format. Sentences longer than
        `max_length` are not looked for, since training leaves them out.
        """
        training = np.frombuffer(self.hashes, np.int64)
        ordered, shared, total, copies = np.sort(training), 0, 0, []
        ends = [start for _, start in self._files[1:]] + [len(training)]
        for name, sentences in held_out.items():
            trainable = (ids for ids in sentences if len(ids) <= (max_length or len(ids)))
            hashes = np.fromiter(map(hash, trainable), np.int64)
            found = ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes
            shared, total = shared + int(found.sum()), total + len(sentences)
            if len(hashes) and found.all():
                copies += [
                    (name, file)
                    for (file, start), end in zip(self._files, ends, strict=True)
                    if file != name and np.isin(hashes, training[start:end]).all()
                ]
        return shared / total, copies
