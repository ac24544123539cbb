"""Word embeddings that also serve as the softmax's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn

from urnng.batches import Batch
from urnng.compute.products import project
from urnng.compute.softmax import log_softmax_at, look_up


class Words(nn.Embedding):
    """One table [V, H] that both embeds words and predicts them.

    The softmax's bias [V] is passed to each call, because saved models store it among the
    model's own weights.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Map ids [...] to vectors [..., H]."""
        return look_up(self.weight, input)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Send no gradient to the table from whatever reads it in this block."""
        trains = self.weight.requires_grad
        self.weight.requires_grad_(False)
        try:
            yield
        finally:
            self.weight.requires_grad_(trains)

    def averaged(self, batch: Batch, start: int, end: int) -> Tensor:
        """Return [T, H]: each sentence's boundary symbols, and its words as their pieces' means."""
        spelt, within = batch.spelt_out(), batch.within(2)
        widths = np.pad(batch.widths(), ((0, 0), (1, 1))).clip(min=1)[within]
        owners = np.repeat(np.arange(len(widths)), widths)
        ids, rows, counts = batch.upload(
            spelt.framed(start, end)[spelt.within(2)], owners, widths[owners, None]
        )
        vectors = self(ids) * counts.to(self.weight.dtype).reciprocal()
        return vectors.new_zeros(len(widths), self.embedding_dim).index_add(0, rows, vectors)

    def log_p(self, hidden: Tensor, bias: Tensor, words: Tensor) -> Tensor:
        """Map states [M, H] and their next words [M] to log-probabilities [M]."""
        return log_softmax_at(hidden, self.weight, bias, words)

    def logits(self, hidden: Tensor, bias: Tensor) -> Tensor:
        """Map states [M, H] to every word's unnormalised score [M, V]."""
        return project(hidden, self.weight.t(), bias)
