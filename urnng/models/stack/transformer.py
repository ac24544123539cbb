"""The stack Transformer, in which each item attends to itself and to the items below it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from urnng.compute.jit import Array, kernel, upload
from urnng.compute.products import Linear, project
from urnng.compute.schedule import Schedule, reorder
from urnng.models.stack.network import StackNetwork

HEAD_WIDTH = 32  # or the nearest above it that divides the network's width
BLOCK = 32  # states that attend together in training
# Every product is scaled by this, so that the Transformer can share the LSTM's initial range and
# learning rate, which would otherwise be too large for it.
GAIN = 0.35
# A head that has learnt to attend sharply passes back subnormal numbers, which Intel's processors
# multiply very slowly. Gradients below this count as 0.
NEGLIGIBLE = 1e-30


@kernel
def _depth_first(parents: Array) -> tuple[Array, Array]:
    """Number a tree's nodes depth first. Also return the number after each node's descendants.

    Node 0 is the root, and every other node must come after its parent.
    """
    sizes, firsts = np.ones_like(parents), np.zeros_like(parents)
    for node in range(len(parents) - 1, 0, -1):
        sizes[parents[node]] += sizes[node]
    free = np.ones_like(parents)
    for node in range(1, len(parents)):
        firsts[node] = free[parents[node]]
        free[parents[node]] += sizes[node]
        free[node] = firsts[node] + 1
    return firsts, firsts + sizes


def _blocks(states: Schedule) -> tuple[Array, Array, Array, Array]:
    """Cut the states into blocks, in depth-first order, and find what each block can attend to.

    In that order, whatever lies below a block's states is either in the block or below its first
    state, so the cost is linear in the number of states. Return each state's place, the blocks'
    states [G, Q], their keys' states [G, K], and how far below [G, Q, K] each key is, or -1.
    """
    (parents,), levels = states.children, states.levels
    places, ends = _depth_first(parents)
    depths = np.repeat(np.arange(len(levels) - 1), np.diff(levels))
    order = reorder(np.arange(len(places)), places)
    queries = np.pad(order, (0, -len(order) % BLOCK)).reshape(-1, BLOCK)
    columns, under = [queries], queries[:, :1]
    while (under := parents[under]).any():
        columns.append(under)
    keys = np.concatenate(columns, axis=1)
    query, key = queries[:, :, None], keys[:, None]
    is_below = (places[key] <= places[query]) & (places[query] < ends[key])
    # State 0 is the empty stack, and pads. Only it attends to itself, so that no row is empty.
    is_seen = is_below & (key > 0) | (query == 0)
    return places, queries, keys, np.where(is_seen, abs(depths[query] - depths[key]), -1)


def _normalised(vectors: Tensor) -> Tensor:
    return F.rms_norm(vectors, vectors.shape[-1:], eps=1e-6)


class _Scaled(Linear):
    def forward(self, rows: Tensor) -> Tensor:
        if len(rows) < self.weight.shape[1]:  # scale whichever is smaller
            return project(GAIN * rows, self.weight, self.bias)
        return project(rows, GAIN * self.weight, self.bias)


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention, self.attended = _Scaled(width, 3 * width), _Scaled(width, width)
        self.expand, self.contract = _Scaled(width, 3 * width), _Scaled(3 * width, width)


class StackTransformer(StackNetwork, name="transformer"):
    """A Transformer over the stack. Its state is each layer's key and value, and the output.

    A layer's inputs are RMS-normalised, and its feed-forward part is three times as wide. It has no
    position embeddings. Instead each head is biased towards the top of the stack, by a slope of its
    own (ALiBi; Press et al. 2022), so it can read deeper stacks than it was trained on.
    """

    reads_whole_stack = True

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__(width, state_vectors=2 * layers + 1)
        self.heads = max(n for n in range(1, max(1, width // HEAD_WIDTH) + 1) if width % n == 0)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.out, self.dropout = _Scaled(width, width), nn.Dropout(dropout)

    def _read(self, items: Tensor, attend: Callable[[int, Tensor], Tensor]) -> Tensor:
        """Return the outputs [M, H]. `attend` takes a layer's queries, keys and values [M, 3H]."""
        stream = _normalised(items)
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, _Layer)
            found = attend(number, layer.attention(_normalised(stream))).to(stream.dtype)
            stream = stream + self.dropout(layer.attended(found))
            inner = F.gelu(layer.expand(_normalised(stream)))
            stream = stream + self.dropout(layer.contract(inner))
        return self.out(_normalised(stream))

    def _bias(self, distances: Tensor, like: Tensor) -> Tensor:
        """Map distances [G, Q, K], negative for unseen keys, to biases [G, heads, Q, K]."""
        slopes = torch.logspace(0, -5, self.heads, 2, dtype=like.dtype, device=like.device)
        distances = distances[:, None]
        return torch.where(distances < 0, -torch.inf, -slopes[:, None, None] * distances)

    def _attention(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Map queries [G, Q, H], and keys and values [G, K, H], to results [G * Q, H]."""
        by_head = (
            x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in (queries, keys, values)
        )
        with torch.autocast("cpu", enabled=False):  # bfloat16 is five times slower there
            found = F.scaled_dot_product_attention(*by_head, attn_mask=bias)  # type: ignore[misc]
        return found.transpose(1, 2).reshape(-1, self.width)

    def push(self, items: Tensor, below: Tensor, depths: Tensor) -> Tensor:
        distances = torch.arange(below.shape[2] + 1, device=items.device)
        bias = self._bias(torch.where(distances <= depths[:, None], distances, -1)[:, None], items)
        state: list[Tensor] = []

        def attend(layer: int, projected: Tensor) -> Tensor:
            query, *own = projected[:, None].chunk(3, dim=2)
            state.extend(vector[:, 0] for vector in own)
            keys, values = (torch.cat([own[n], below[2 * layer + n]], dim=1) for n in (0, 1))
            return self._attention(query, keys, values, bias)

        output = self._read(items, attend)
        return torch.stack([*state, output])

    def forward(self, states: Schedule, vectors: Tensor, pushed: Array) -> Tensor:
        rows, places, queries, keys, distances = upload(vectors.device, pushed, *_blocks(states))
        bias = self._bias(distances, vectors)

        def attend(layer: int, projected: Tensor) -> Tensor:
            if projected.requires_grad and projected.is_cpu:
                projected.register_hook(partial(F.hardshrink, lambd=NEGLIGIBLE))
            asked, held = projected.split([self.width, 2 * self.width], dim=1)
            pairs = F.embedding(keys, held).chunk(2, dim=2)
            found = self._attention(F.embedding(queries, asked), pairs[0], pairs[1], bias)
            return found.index_select(0, places)

        return self._read(vectors.index_select(0, rows), attend)
