"""torchmetrics that add up validation's sums (`Tally` objects) over batches and ranks.

Their states are float64 sums, so the total is right even if ranks have unequal or empty shares of
the data, and a NaN is never dropped. They stay on the CPU, where the tallies are made.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any, ClassVar

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_modules.ranks import gather
from urnng.evaluation import figure_names
from urnng.evaluation.corpus import language_figures
from urnng.evaluation.f1 import f1_figures
from urnng.evaluation.tally import Tally


def _gathered(state: Tensor, group: Any) -> list[Tensor]:
    return gather(state)


class TallyMetric(Metric):
    """A metric that adds up those entries of a tally that are listed in `names`."""

    names: ClassVar[tuple[str, ...]]
    full_state_update = False
    sums: Tensor
    seen: Tensor

    def __init__(self) -> None:
        super().__init__(dist_sync_fn=_gathered)
        for state in ("sums", "seen"):
            self.add_state(state, torch.zeros(len(self.names), dtype=torch.float64), "sum")

    def update(self, tally: Mapping[str, float]) -> None:
        """Add one batch's tally to the totals."""
        # Not in place: the states may have been made in inference mode, by `trainer.validate`.
        self.sums = self.sums + self.sums.new_tensor([tally.get(name, 0) for name in self.names])
        self.seen = self.seen + torch.tensor([name in tally for name in self.names])

    def tally(self) -> Tally:
        """Return the totals so far, without the entries that no batch has had."""
        rows = zip(self.names, self.sums.tolist(), self.seen.tolist(), strict=True)
        return Tally({name: total for name, total, seen in rows if seen})


class Perplexity(TallyMetric):
    """The perplexities with and without the end symbol, and over running text."""

    names = ("words", "sentences", "with_end", "without_end", "running_text")

    def compute(self) -> dict[str, Any]:
        return language_figures(self.tally())


class Posterior(TallyMetric):
    """KL, q's entropy, reconstruction perplexity, and the shape of the trees."""

    names = (
        "words",
        "sentences",
        figure_names.KL,
        figure_names.ENTROPY,
        "reconstruction",
        "left",
        "right",
        "branches",
        "like/sentences",
        "like/left",
        "like/right",
    )

    def compute(self) -> dict[str, Any]:
        return language_figures(self.tally())


class F1(TallyMetric):
    """The three unlabelled F1s, the same for right-branching trees, and any labelled F1."""

    names = tuple(
        f"f1/{system}/{count}"
        for system in [
            *map("/".join, product(("model", "right_branching"), ("evalb", "spans", "binary"))),
            "labelled",
        ]
        for count in ("matched", "gold", "predicted", "f1", "sentences")
    )

    def compute(self) -> dict[str, Any]:
        if not (tally := self.tally()):
            return {}
        ours = f1_figures(tally.under("f1/"))
        baseline = ours["baselines"]["right_branching"]
        headlines = {"evalb": "f1", "spans": "sentence_f1", "binary": "sentence_f1"}
        return {
            names[protocol]: figures[protocol][key]
            for names, figures in [
                (figure_names.F1, ours),
                (figure_names.RIGHT_BRANCHING_F1, baseline),
            ]
            for protocol, key in headlines.items()
        } | {figure_names.LABELLED_F1: ours.get("labelled", {}).get("f1")}
