"""Batches of sentences as padded word ids, and the grouping of sentences into batches."""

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
    """B sentences as word ids, padded to the length N of the longest.

    The ids and lengths are NumPy arrays whatever the `device`. Trees are planned on the CPU, and
    this way reading them never waits for a GPU.
    """

    ids: Array  # [B, N]
    lengths: Array  # [B]
    device: torch.device
    phrases: list[list[Phrase]] | None = None  # given trees, or those of the guide
    words: list[tuple[str, ...]] | None = None  # as written, for a network that `reads_words`
    pieces: Array | None = None  # [B, N, W]: with subwords, each word's piece ids, padded to W
    context: Array | None = (
        None  # [B, C]: the ids or pieces before each sentence, padded on the left
    )

    @classmethod
    def of(cls, sentences: Sequence[Any], device: torch.device | str = "cpu") -> "Batch":
        """Return a batch of these sentences, each a sequence of word ids."""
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
        """Return the same batch with another `device`. Only `upload` moves any data."""
        return replace(self, device=device)

    def after(self, contexts: Sequence[Array]) -> "Batch":
        """Return the same batch, with these ids as its sentences' `context`."""
        context = np.full((len(self), max(1, *map(len, contexts))), PAD, np.int64)
        for row, ids in zip(context, contexts, strict=True):
            row[len(row) - len(ids) :] = ids
        return replace(self, context=context)

    def select(self, rows: Any) -> "Batch":
        """Return a batch of only these rows, padded to their longest and without `phrases`."""
        lengths = self.lengths[rows]
        ids = np.ascontiguousarray(self.ids[rows, : lengths.max()])
        words = self.words and [self.words[row] for row in np.arange(len(self))[rows]]
        pieces = None if self.pieces is None else self.pieces[rows, : lengths.max()]
        context = None if self.context is None else self.context[rows]
        return Batch(ids, lengths, self.device, words=words, pieces=pieces, context=context)

    def spelling(self) -> Array:
        """Return each word's piece ids, `[B, N, W]`. Without subwords, a word is its only piece."""
        return self.ids[..., None] if self.pieces is None else self.pieces

    def widths(self) -> Array:
        """Return each word's number of pieces, `[B, N]`. It is 0 past a sentence's end."""
        return (
            self.within().astype(np.int64) if self.pieces is None else (self.pieces != PAD).sum(2)
        )

    def spelt_out(self) -> "Batch":
        """Return a batch in which each subword piece counts as a word of its own."""
        if self.pieces is None:
            return self
        spelt = Batch.of([pieces[pieces != PAD] for pieces in self.pieces], self.device)
        return replace(spelt, context=self.context)

    def framed(self, start: int = START, end: int = END) -> Array:
        """Return the ids, `[B, N+2]`, with `start` before each sentence and `end` after it."""
        ids = np.pad(self.ids, ((0, 0), (1, 1)), constant_values=PAD)
        ids[:, 0], ids[np.arange(len(self)), self.lengths + 1] = start, end
        return ids

    def within(self, extra: int = 0) -> Array:
        """Return a mask, `[B, N+extra]`, true at each sentence's words and `extra` places more."""
        return np.arange(self.ids.shape[1] + extra) < self.lengths[:, None] + extra

    def upload(self, *arrays: Array) -> list[Tensor]:
        """Return these arrays as tensors on the batch's device."""
        return upload(self.device, *arrays)


@dataclass(eq=False)
class TrainingBatch:
    """The sentences that one process (rank) trains on in one step, with the step's seeds.

    It carries everything that depends on the step's number, such as the progress through training.
    """

    sentences: Batch
    seeds: Array  # [B] for tree samples, from the run's seed, the epoch and the sentence's index
    dropout_seed: int
    epochs_done: float  # before this step
    step_sentences: int  # the whole step's count, over all ranks and accumulated parts
    part: int = 0  # under gradient accumulation, which part of this rank's step it is
    placeholder: bool = False  # the rank got no sentences: it must still step, with no weight
    guided_share: float = 1.0  # of the corpus's sentences; the others have no `phrases`

    def to(self, device: torch.device, **_: Any) -> "TrainingBatch":
        """Return the same batch with its sentences bound for `device`."""
        return replace(self, sentences=self.sentences.to(device))


class ValidationBatch:
    """The held-out sentences that one process (rank) evaluates at once.

    It is not a dataclass, because Lightning would search a dataclass for tensors, word by word.
    """

    def __init__(
        self,
        sentences: list[Sentence],
        running_text: list[Sentence],
        rule: Literal["tags", "form"] | None = None,
    ) -> None:
        self.rule = rule  # how F1 finds punctuation; chosen once for the whole split
        self.sentences = sentences  # empty if this rank got no sentences
        self.running_text = running_text  # the whole split in one rank's one batch, else empty


def by_length(lengths: Sequence[int], max_sentences: int, max_words: int) -> Iterator[list[int]]:
    """Yield batches of sentences of similar length, longest first, as indices into `lengths`.

    A batch has at most `max_sentences` sentences and `max_words` words, padding included, except
    that a longer sentence gets a batch to itself. Empty sentences are left out.
    """
    order = sorted(filter(lengths.__getitem__, range(len(lengths))), key=lambda i: -lengths[i])
    start = 0
    while start < len(order):
        count = max(1, min(max_sentences, max_words // lengths[order[start]]))
        yield order[start : start + count]
        start += count
