"""Sentences as padded word ids, and the way to cut a list of them into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from urnng.compute.jit import Array, upload
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import END, PAD, START, SpeltWord
from urnng.trees.tree import Phrase


@dataclass(eq=False)
class Batch:
    """Ids and lengths stay on the host, where trees are planned, so reading them never syncs."""

    ids: Array  # [B, N]
    lengths: Array  # [B]
    device: torch.device
    phrases: list[list[Phrase]] | None = None  # given trees, for supervised training only
    words: list[tuple[str, ...]] | None = None  # as typed, for a network that `reads_words`
    pieces: Array | None = None  # [B, N, W] in an open vocabulary: each word's, then padding

    @classmethod
    def of(cls, sentences: Sequence[Any], device: torch.device | str = "cpu") -> "Batch":
        lengths = np.array([len(sentence) for sentence in sentences], np.int64)
        ids = np.full((len(sentences), lengths.max()), PAD, np.int64)
        for row, sentence in zip(ids, sentences, strict=True):
            row[: len(sentence)] = sentence
        batch = cls(ids, lengths, torch.device(device))
        if any(len(sentence) and isinstance(sentence[0], SpeltWord) for sentence in sentences):
            longest = max(len(word.pieces) for sentence in sentences for word in sentence)
            batch.pieces = np.full((*ids.shape, longest), PAD, np.int64)
            for rows, sentence in zip(batch.pieces, sentences, strict=True):
                for row, word in zip(rows, sentence, strict=False):
                    row[: len(word.pieces)] = word.pieces
        return batch

    def __len__(self) -> int:
        return len(self.lengths)

    def to(self, device: torch.device, **_: Any) -> "Batch":
        return replace(self, device=device)

    def select(self, rows: Any) -> "Batch":
        lengths = self.lengths[rows]
        ids = np.ascontiguousarray(self.ids[rows, : lengths.max()])
        words = self.words and [self.words[row] for row in np.arange(len(self))[rows]]
        pieces = None if self.pieces is None else self.pieces[rows, : lengths.max()]
        return Batch(ids, lengths, self.device, words=words, pieces=pieces)

    def spelling(self) -> Array:
        """Return each word's pieces [B, N, W]. A whole word is its own piece."""
        return self.ids[..., None] if self.pieces is None else self.pieces

    def widths(self) -> Array:
        """Return each word's number of pieces [B, N]; 0 past a sentence's end."""
        return (
            self.within().astype(np.int64) if self.pieces is None else (self.pieces != PAD).sum(2)
        )

    def spelt_out(self) -> "Batch":
        """Return the batch in which each piece stands as a word."""
        if self.pieces is None:
            return self
        return Batch.of([pieces[pieces != PAD] for pieces in self.pieces], self.device)

    def framed(self, start: int = START, end: int = END) -> Array:
        """The ids [B, N+2] between two boundary symbols."""
        ids = np.pad(self.ids, ((0, 0), (1, 1)), constant_values=PAD)
        ids[:, 0], ids[np.arange(len(self)), self.lengths + 1] = start, end
        return ids

    def within(self, extra: int = 0) -> Array:
        """The mask [B, N+extra] of each sentence's first length + `extra` positions."""
        return np.arange(self.ids.shape[1] + extra) < self.lengths[:, None] + extra

    def upload(self, *arrays: Array) -> list[Tensor]:
        return upload(self.device, *arrays)


@dataclass(eq=False)
class TrainingBatch:
    """One rank's part of an optimiser step, with all that derives from the step counter."""

    sentences: Batch
    seeds: Array  # [B] for tree samples, from the run's seed, the epoch and the sentence's index
    dropout_seed: int
    epochs_done: float  # before this step
    step_sentences: int  # on all ranks and in all accumulated parts together
    part: int = 0  # which of this rank's accumulated parts
    placeholder: bool = False  # this rank's share was empty: it must step, but counts for nothing

    def to(self, device: torch.device, **_: Any) -> "TrainingBatch":
        return replace(self, sentences=self.sentences.to(device))


class ValidationBatch:
    """Not a dataclass, which Lightning would search for tensors, word by word."""

    def __init__(
        self,
        sentences: list[Sentence],
        running_text: list[Sentence],
        rule: Literal["tags", "form"] | None = None,
    ) -> None:
        self.rule = rule  # by which F1 finds punctuation, as the whole split decides it
        self.sentences = sentences  # none, if this rank's share was empty
        self.running_text = running_text  # the whole split in one batch of one rank; else none


def by_length(lengths: Sequence[int], max_sentences: int, max_words: int) -> Iterator[list[int]]:
    """Group the positions of the non-empty sentences into batches of near lengths."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) == max_sentences or (len(group) + 1) * lengths[index] > max_words):
            yield group
            group = []
        if lengths[index]:
            group.append(index)
    if group:
        yield group
