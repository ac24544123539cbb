"""Three ways to compute a grammar's rule probabilities from embeddings of its symbols."""

import torch
from torch import Tensor, nn

from urnng.compute import products
from urnng.compute.products import project
from urnng.models.pcfg.inside import FullRules, SplitRules


class Linear(products.Linear):
    """A linear layer that runs as one operator on a GPU, and for a few rows on a CPU."""

    def forward(self, rows: Tensor) -> Tensor:
        flat = rows.reshape(-1, rows.shape[-1])
        if flat.is_cpu and len(flat) >= 16:
            return super().forward(rows)
        return torch.addmm(self.bias, flat, self.weight).view(*rows.shape[:-1], -1)


class Residual(nn.Module):
    """A few linear layers with ReLUs, whose output is added to their input."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(width, width) for _ in range(layers))

    def forward(self, rows: Tensor) -> Tensor:
        change = rows
        for layer in self.layers:
            change = layer(change).relu()
        return rows + change


class Softmax(nn.Module):
    """Gives each of `count` symbols a distribution over `outputs` outcomes.

    It reads the symbol's embedding and the latent vector z [B, latent], which may have no columns.
    The network is a residual MLP if `deep`, and otherwise one linear layer.
    """

    def __init__(self, count: int, width: int, latent: int, outputs: int, deep: bool) -> None:
        super().__init__()
        self.symbols = nn.Parameter(torch.empty(count, width))
        hidden = [Linear(width + latent, width), Residual(width, 2), Residual(width, 2)]
        last = Linear(width if deep else width + latent, outputs)
        self.layers = nn.Sequential(*(hidden if deep else []), last)

    def forward(self, z: Tensor) -> Tensor:
        """Return the log-probabilities [B, count, outputs]."""
        return self.logits(z).log_softmax(2)

    def probabilities(self, z: Tensor) -> Tensor:
        """Return the probabilities [B, count, outputs]."""
        return self.logits(z).softmax(2)

    def logits(self, z: Tensor) -> Tensor:
        """Return the unnormalised scores [B, count, outputs]."""
        symbols = self.symbols.expand(len(z), -1, -1)
        if z.shape[1]:
            symbols = torch.cat([symbols, z[:, None].expand(-1, len(self.symbols), -1)], dim=2)
        return self.layers(symbols)


class Neural(nn.Module):
    """The rules of Kim, Dyer and Rush (2019): one for each parent and pair of children."""

    def __init__(self, nonterminals: int, symbols: int, width: int, latent: int) -> None:
        super().__init__()
        self.root = Softmax(1, width, latent, symbols, deep=True)
        self.pairs = Softmax(nonterminals, width, latent, symbols**2, deep=False)

    def forward(self, z: Tensor) -> FullRules:
        """Return the rule probabilities for each latent vector z [B, latent]."""
        root = self.root.probabilities(z).squeeze(1)
        return FullRules(root, self.pairs.probabilities(z).unflatten(2, (root.shape[1], -1)))


class Simple(nn.Module):
    """The rules of Liu et al. (2023), in which a parent draws its two children independently.

    A symbol has one embedding, which serves it as a parent and as either child.
    """

    def __init__(self, nonterminals: int, symbols: int, width: int) -> None:
        super().__init__()
        self.nonterminals = nonterminals
        self.root = Softmax(1, width, 0, symbols, deep=True)
        self.symbols = nn.Parameter(torch.empty(symbols, width))
        self.parent, self.left, self.right = (Residual(width, 1) for _ in range(3))

    def forward(self, z: Tensor) -> SplitRules:
        """Return the rule probabilities. `z` is [1, 0], as this grammar has no latent vector."""
        parents = self.parent(self.symbols[: self.nonterminals])
        sides = [project(parents, side(self.symbols).t()) for side in (self.left, self.right)]
        return SplitRules(self.root.probabilities(z).squeeze(1), torch.cat(sides).softmax(1)[None])


class LowRank(nn.Module):
    """The rules of Yang et al. (2021): a parent draws one of `rank` states, which draws children.

    The state draws each child independently. So once the nonterminals are summed out, this is a
    simple grammar whose parents are the states.
    """

    def __init__(self, nonterminals: int, symbols: int, width: int, rank: int) -> None:
        super().__init__()
        self.nonterminals = nonterminals
        self.root = Softmax(1, width, 0, symbols, deep=True)
        self.symbols = nn.Parameter(torch.empty(symbols, width))
        self.parent, self.left, self.right = (
            nn.Sequential(Linear(width, width), nn.ReLU(), Linear(width, rank)) for _ in range(3)
        )

    def forward(self, z: Tensor) -> SplitRules:
        """Return the rule probabilities over states. `z` is [1, 0], as in `Simple`."""
        count = self.nonterminals
        states = self.parent(self.symbols[:count]).softmax(1)
        sides = torch.cat([self.left(self.symbols), self.right(self.symbols)], dim=1).t().softmax(1)

        def over_states(rows: Tensor) -> Tensor:
            return torch.cat(
                [project(rows[:, :count].contiguous(), states), rows[:, count:]], dim=1
            )

        return SplitRules(
            over_states(self.root.probabilities(z).squeeze(1)), over_states(sides)[None]
        )
