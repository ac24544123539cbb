"""The class-factored softmax: p(word) = p(its class) p(word | class)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from urnng.compute.jit import Array, host, upload
from urnng.compute.softmax import log_softmax_at
from urnng.errors import InputError
from urnng.text.lines import decoded, numbered_lines
from urnng.text.sentence import split_words
from urnng.text.vocabulary import Vocabulary


def by_frequency(counts: Array, classes: int) -> Array:
    """Return a class for each word, grouping words of similar frequency.

    As far as possible, the square roots of the counts have the same sum in every class.
    """
    order = np.argsort(-counts, kind="stable")
    mass = np.sqrt(counts[order] + 1)
    bins = np.empty_like(order)
    bins[order] = (np.cumsum(mass) - mass) * classes // mass.sum()
    return np.unique(bins, return_inverse=True)[1]


def from_clusters(path: Path, vocabulary: Vocabulary) -> Array:
    """Return a class for each word, read from a file of Brown clusters.

    The words and symbols that the file lacks form one more class. If several of the file's words
    have the same id in the vocabulary, the most frequent one decides its class.
    """
    found: dict[int, tuple[int, str]] = {}
    for number, line in decoded(numbered_lines(path, "utf-8"), str(path), "utf-8"):
        fields = split_words(line)
        if not fields:
            continue
        if len(fields) not in (2, 3) or not all(count.isdecimal() for count in fields[2:]):
            raise InputError(f"{path}:{number}: a line must be a cluster, a word and its count.")
        entry = int(fields[2]) if fields[2:] else 0, fields[0]
        for word in vocabulary.encode(fields[1:2])[0]:
            if not vocabulary.is_unknown(word):
                found[word] = max(found.get(word, entry), entry)
    if not found:
        raise InputError(
            f"{path}: it has none of the training words. A line must be a cluster, a word and its "
            "count, in that order."
        )
    names = [found.get(word, (0, ""))[1] for word in range(len(vocabulary))]
    return np.unique(names, return_inverse=True)[1]


class ClassSoftmax(nn.Module):
    """Predicts a word's class, and then the word among that class's members.

    The words' output weights are the embedding table, which is passed to each call.
    """

    class_of: Tensor

    def __init__(self, vocabulary_size: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = nn.Linear(width, classes)
        self.bias = nn.Parameter(torch.empty(vocabulary_size))
        self.register_buffer("class_of", torch.arange(vocabulary_size) % classes)
        self.register_load_state_dict_post_hook(ClassSoftmax._index)
        self._index()

    def assign(self, class_of: Array) -> None:
        """Set the class [V] of every word."""
        self.class_of.copy_(torch.from_numpy(class_of))
        self._index()

    def _index(self, *_: Any) -> None:
        """Keep the classes on the host too, so that reading them never waits for a device."""
        self._class_of = host(self.class_of).copy()
        order = np.argsort(self._class_of, kind="stable")
        sizes = np.bincount(self._class_of, minlength=self.classes.out_features)
        self._members = np.split(order, np.cumsum(sizes)[:-1])
        self._place = np.argsort(order) - (np.cumsum(sizes) - sizes)[self._class_of]

    def forward(self, state: Tensor, table: Tensor, words: Array) -> Tensor:
        """Return log p [M] of each word [M], given its state vector [M, H]."""
        classes = self._class_of[words]
        order = np.argsort(classes, kind="stable")
        present, rows = np.unique(classes, return_counts=True)
        groups = [self._members[index] for index in present]
        members, wanted, places, forth, back = upload(
            state.device,
            np.concatenate(groups),
            classes,
            self._place[words[order]],
            order,
            np.argsort(order),
        )
        sizes = list(map(len, groups))
        parts = map(
            log_softmax_at,
            state.index_select(0, forth).split(rows.tolist()),
            table.index_select(0, members).split(sizes),
            self.bias.index_select(0, members).split(sizes),
            places.split(rows.tolist()),
        )
        log_p_class = log_softmax_at(state, self.classes.weight, self.classes.bias, wanted)
        return log_p_class + torch.cat(list(parts)).index_select(0, back)

    def draw(self, state: Tensor, table: Tensor, source: torch.Generator) -> Array:
        """Sample a word [M] from each state vector [M, H]."""
        classes = torch.multinomial(self.classes(state).softmax(1), 1, generator=source)
        logits = (state @ table.t() + self.bias).masked_fill(self.class_of != classes, -torch.inf)
        return host(torch.multinomial(logits.softmax(1), 1, generator=source))[:, 0]
