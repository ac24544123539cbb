"""Finds held-out sentences that are also training sentences."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np


class Overlap:
    """Keeps a hash of each training sentence, by file."""

    def __init__(self) -> None:
        self.hashes = array("q")
        self._files: list[tuple[str, int]] = []  # each with where its hashes start

    def add(self, ids: Sequence[int], file: str) -> None:
        if not self._files or self._files[-1][0] != file:
            self._files.append((file, len(self.hashes)))
        self.hashes.append(hash(tuple(ids)))

    def compare(
        self, held_out: Mapping[str, list[tuple[int, ...]]], max_length: int | None
    ) -> tuple[float, list[tuple[str, str]]]:
        """The share of these files' sentences that are in training, and the copies among them.

        A copy is a held-out file with a training file that holds all of it, however it is saved.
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
