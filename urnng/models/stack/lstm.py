"""The stack LSTM, in which each state follows the state below it."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from urnng.compute.jit import Array, upload
from urnng.compute.products import prepared, project
from urnng.compute.recurrence import one_level, recur
from urnng.compute.schedule import Schedule
from urnng.models.stack.network import Entries, StackNetwork, Write


class Gates(nn.Module):
    """The weights of LSTM gates that are a linear function of two vectors.

    The matrices are [in, out], because that is the layout in which their gradients are computed.
    """

    def __init__(self, width: int, gates: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(width, gates * width))
        self.second = nn.Parameter(torch.empty(width, gates * width))
        self.bias = nn.Parameter(torch.empty(gates * width))


class StackLSTM(StackNetwork, nn.ModuleList, name="lstm"):
    """A multi-layer LSTM. A layer's gates read its input and its own state one entry down.

    The state is each layer's output and memory. In place of `push` it has compiled cells, in both
    `forward` and `writer`.
    """

    output = -2

    def __init__(self, width: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__(width, state_vectors=2 * layers)
        self.extend(Gates(width, 4) for _ in range(layers))
        self.dropout = dropout

    def layers(self) -> Iterator[Gates]:
        """Iterate over the layers' weights, from the input upwards."""
        return iter(self)  # type: ignore[arg-type]

    def forward(self, states: Schedule, vectors: Tensor, pushed: Array) -> Tensor:
        zero = torch.zeros_like(vectors[:1])
        for index, layer in enumerate(self.layers()):
            vectors = F.dropout(vectors, self.dropout, self.training) if index else vectors
            inputs = project(vectors, layer.first)
            vectors = recur(states, zero, [layer.second], layer.bias, inputs, pushed)
            pushed = np.arange(len(vectors))
        return vectors

    def writer(self) -> Write:
        """A stack or a vector that occurs several times is multiplied by the weights once."""
        layers = [(prepared(g.first), prepared(g.second), g.bias) for g in self.layers()]

        def write(
            pool: Entries, stacks: Array, vectors: Tensor, pushed: Array, out: Tensor
        ) -> None:
            distinct, slots = np.unique(stacks, return_inverse=True)
            states, (under,) = pool.states, upload(out.device, distinct)
            for index, (by_first, by_second, bias) in enumerate(layers):
                hidden, new = (
                    states[2 * index].index_select(0, under),
                    out[2 * index : 2 * index + 2],
                )
                terms = (by_first(vectors), pushed), (by_second(hidden), slots)
                one_level(*terms, bias, states[2 * index + 1], stacks[None], new)
                vectors, pushed = new[0], np.arange(len(stacks))

        return write
