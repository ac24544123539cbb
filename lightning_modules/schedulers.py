"""Learning-rate schedulers. Each is a torch scheduler, and works with any optimiser."""

from dataclasses import asdict, dataclass
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from urnng.arguments import Count, Share


@dataclass
class Schedule:
    """How validation perplexity has gone so far, and what the paper's rule has made of it."""

    best: float = float("inf")
    improved: bool = False  # at the latest validation
    gained: bool | None = None  # at any validation since the last epoch's end, if there was one
    epochs: int = 0
    decaying: bool = False
    finished: bool = False

    def observe(self, perplexity: float) -> None:
        self.improved = perplexity < self.best
        self.gained = self.gained or self.improved
        self.best = min(self.best, perplexity)

    def reach(self, epochs: int, optimiser: Any, rule: Any = None) -> None:
        """Act on the end of epoch number `epochs`, unless that has been done.

        `rule` has `hold_epochs`, `decay` and `min_lr`. By default it is the optimiser's settings.
        """
        if epochs <= self.epochs:
            return
        rule = rule or optimiser.settings
        self.decaying |= epochs > rule.hold_epochs and self.gained is False
        self.epochs, self.gained = epochs, None
        if self.decaying:
            for group in optimiser.param_groups:
                group["lr"] *= rule.decay
            self.finished = optimiser.param_groups[0]["lr"] < rule.min_lr


class HoldThenDecay(LRScheduler):
    """The paper's schedule: hold the rates, then multiply them by `decay` after every epoch.

    The decay starts at the first epoch after `hold_epochs` that does not improve validation
    perplexity. Training stops once the first group's rate is below `min_lr`, by default 3% of
    where it began. Our modules feed and step it; elsewhere call `progress.observe`, then `step`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        hold_epochs: int = 8,
        decay: float = 0.5,
        min_lr: float | None = None,
    ) -> None:
        self.hold_epochs, self.decay, self.progress = hold_epochs, decay, Schedule()
        self.min_lr = 0.03 * optimizer.param_groups[0]["lr"] if min_lr is None else min_lr
        super().__init__(optimizer)

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.progress.reach(self.last_epoch, self.optimizer, self)

    def get_last_lr(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.progress)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.progress, self.last_epoch = Schedule(**state_dict), state_dict["epochs"]


class WarmThenLinear(LRScheduler):
    """Raise the rates over the first steps, hold them, then lower them in a line to 0.

    `warm` and `hold` are shares of `total_steps`: the rise ends at one, and the fall starts at
    the other.
    """

    def __init__(
        self, optimizer: Optimizer, total_steps: Count, warm: Share = 0.02, hold: Share = 0.2
    ) -> None:
        self.total_steps, self.warm, self.hold = total_steps, warm, hold
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        rising = (self.last_epoch + 1) / max(1, self.warm * self.total_steps)
        falling = (self.total_steps - self.last_epoch) / max(1, (1 - self.hold) * self.total_steps)
        return [rate * max(0, min(rising, 1, falling)) for rate in self.base_lrs]
