"""A frozen pretrained encoder: words in, a vector for each word and a tree for each head out."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from urnng.batches import Batch, by_length
from urnng.compute.jit import Array
from urnng.pretrained import loading, windows
from urnng.pretrained.heads import head_trees
from urnng.pretrained.store import Features, Store, Words
from urnng.text.vocabulary import is_punctuation
from urnng.trees.escapes import plain

_WORDS_AT_ONCE = 4096


class Encoder:
    """It is not a torch module, so that no saved model, checkpoint or optimiser ever holds it.

    `name` is a folder or a name on Hugging Face. Its weights are loaded only once they are needed.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        self._folder, self.revision = loading.locate(name, revision)
        self.name = str(self._folder.resolve()) if Path(name).expanduser().is_dir() else name
        self._config = loading.load_config(name, self._folder)
        self.width: int = self._config.hidden_size
        self._store: Store | None = None
        self._latest: dict[Words, Features] = {}  # a batch is often asked for several times

    def __deepcopy__(self, memo: object) -> "Encoder":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return open_encoder, (self.name, self.revision)

    def cache_in(self, folder: Path) -> None:
        """From now on, keep all features in this folder."""
        self._store = Store(folder, self.revision)

    def features(
        self, sentences: Sequence[Sequence[str]], device: torch.device | str = "cpu"
    ) -> list[Features]:
        texts = [tuple(map(plain, words)) for words in sentences]
        found = {words: self._latest[words] for words in texts if words in self._latest}
        if self._store is not None:
            found |= self._store.get([words for words in texts if words not in found])
        missing = [words for words in dict.fromkeys(texts) if words not in found]
        for group in by_length(list(map(len, missing)), _WORDS_AT_ONCE, _WORDS_AT_ONCE):
            found |= (fresh := self._compute([missing[index] for index in group], device))
            if self._store is not None:
                self._store.put(fresh)
        self._latest = found
        return [found[words] for words in texts]

    def vectors(self, batch: Batch) -> Array:
        """[B, N+2, D]: the words' vectors, between zeros for the two boundary symbols."""
        assert batch.words is not None
        padded = np.zeros((len(batch), batch.ids.shape[1] + 2, self.width), np.float16)
        for row, (vectors, _) in zip(padded, self.features(batch.words, batch.device), strict=True):
            row[1 : len(vectors) + 1] = vectors
        return padded

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return loading.load_network(self.name, self._folder, self._config)

    def _compute(self, texts: list[Words], device: torch.device | str) -> dict[Words, Features]:
        tokenizer, network = self._loaded
        read = windows.read(tokenizer, network.to(device), texts)
        # Rounded whether or not there is a cache, so that having one changes no figure.
        return {
            words: Features(
                vectors.half().numpy(),
                head_trees(attention.numpy()[:, [not is_punctuation(word) for word in words]]),
            )
            for words, (vectors, attention) in zip(texts, read, strict=True)
        }


_OPEN: dict[tuple[str, str | None], Encoder] = {}


def open_encoder(name: str, revision: str | None = None) -> Encoder:
    """The process's one copy of this encoder. With no revision, its latest."""
    if (name, revision) not in _OPEN or Path(name).expanduser().is_dir():
        encoder = Encoder(name, revision)
        _OPEN[name, revision] = _OPEN.setdefault((encoder.name, encoder.revision), encoder)
    return _OPEN[name, revision]
