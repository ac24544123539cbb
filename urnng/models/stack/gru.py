"""The stack GRU, in which each state follows the state below it."""

from typing import Any

import torch
from torch import Tensor, nn

from urnng.compute.products import project
from urnng.models.stack.network import StackNetwork


def _step(cell: Any, inputs: Tensor, state: Tensor) -> Tensor:
    """Do as the `nn.GRUCell` does, but with our matrix products."""
    given = project(inputs, cell.weight_ih.t(), cell.bias_ih).chunk(3, dim=1)
    held = project(state, cell.weight_hh.t(), cell.bias_hh).chunk(3, dim=1)
    reset, keep = ((given[n] + held[n]).sigmoid() for n in (0, 1))
    return torch.lerp((given[2] + reset * held[2]).tanh(), state, keep)


class StackGRU(StackNetwork, name="gru"):
    """A multi-layer GRU. A layer reads its input and its own state one entry down."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__(width, state_vectors=layers)
        self.cells = nn.ModuleList(nn.GRUCell(width, width) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def push(self, items: Tensor, below: Tensor, depths: Tensor) -> Tensor:
        states: list[Tensor] = []
        for cell, under in zip(self.cells, below[:, :, 0], strict=True):
            states.append(_step(cell, self.dropout(states[-1]) if states else items, under))
        return torch.stack(states)
