"""How words go into the generator, and come out of it."""

from torch import Tensor, nn

from urnng.compute.products import matmul
from urnng.compute.softmax import log_softmax_at, look_up


class Words(nn.Embedding):
    """One table [V, H] both embeds words and predicts them.

    The bias [V] is passed in, because saved models have it among the generator's own weights.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Map ids [...] to vectors [..., H]."""
        return look_up(self.weight, input)

    def log_p(self, hidden: Tensor, bias: Tensor, words: Tensor) -> Tensor:
        """Map states [M, H] and their next words [M] to log-probabilities [M]."""
        return log_softmax_at(hidden, self.weight, bias, words)

    def logits(self, hidden: Tensor, bias: Tensor) -> Tensor:
        """Map states [M, H] to every word's unnormalised score [M, V]."""
        return matmul(hidden, self.weight.t()) + bias
