"""`Objective`, the base class that handles seeding, optimisation and checkpoints for training."""

import inspect
import math
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, Protocol, Self, TypeVar, cast

import torch
from pytorch_lightning.utilities.types import LRSchedulerConfigType, OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_modules import saving
from lightning_modules.build import Blueprint
from lightning_modules.objectives.reporting import Reporting
from lightning_modules.objectives.step_sums import Diverged, StepSums
from lightning_modules.objectives.stock_trainer import adapt_trainer, refuse_scaled_clipping
from lightning_modules.optim.classes import constructed
from lightning_modules.optim.optimisation import (
    GroupedOptimiser,
    Optimisation,
    Weights,
    clip_gradients,
    weights_by_role,
)
from lightning_modules.optim.schedulers import SCHEDULERS, HoldThenDecay, Schedule
from lightning_modules.saving import CHECKPOINT_VERSION
from urnng.batches import TrainingBatch
from urnng.errors import InputError
from urnng.evaluation.corpus import selection_perplexity
from urnng.evaluation.figure_names import PERPLEXITY_WITH_END, VALID, key
from urnng.model import Model
from urnng.models.abilities import Sampling
from urnng.models.network import Network, TrainingText
from urnng.storage.records import RUN_LENGTH

N = TypeVar("N", bound=Network)
_CHOICES = {"optimizer": "name", "scheduler": "scheduler"}  # keywords, with their keys in `optim`


class TextData(Protocol):
    """The two methods that `Objective.for_data` needs. `datamodules.TextDataModule` has them."""

    def follow_recipe(self, recipe: str) -> None:
        """Adopt the `data.*` settings of this recipe, such as its batch size."""

    def training_text(self, *, trees: bool, guided: bool, words: bool) -> TrainingText:
        """Read the training split, and return it with the vocabulary built from it."""


class Objective(Reporting, Generic[N]):
    """The base class of the LightningModules that train a network, one for each objective.

    Build one with `for_data` or `load_from_checkpoint`, and give it to a Lightning `Trainer`. It
    sets up the optimiser, the learning-rate schedule, gradient clipping, validation and logging.

    To add an objective, subclass this and write a `training_step(batch, batch_idx)` that returns
    `self.loss(batch, objective)`. The subclass's constructor must take `model`, `optimisation` and
    `validation` first. Any further arguments become its `objective.*` settings.

    A module has these attributes:

    - `model`: the `urnng.Model` being trained, which can parse, score and be saved.
    - `network`: that model's torch module. `N` is its type, as in `Objective[BinaryRNNG]`.
    - `optimisation`: the `optim.*` settings.
    - `validation`: the number of samples and the temperature that validation uses.
    - `evaluation`: the same for `trainer.test` and `trainer.predict`.
    - `history`: a dictionary of figures for each logged step and each validation so far.

    A subclass may set these class attributes:

    - `needs_trees`: whether training batches must come with their trees.
    - `default_model`: the choice of `model=` whose settings `for_data` starts from.
    - `network_method`: the name of a method that the objective calls on the network. `for_data` and
      `load_from_checkpoint` refuse a network that lacks it.
    """

    needs_trees: ClassVar[bool] = False
    default_model: ClassVar[str] = "urnng"  # the `model=` choice that `for_data` starts from
    network_method: ClassVar[str] = "parameters"  # the objective needs a network with this method

    _cuda_is_seeded = False

    def __init__(self, model: Model, optimisation: Optimisation, validation: Sampling) -> None:
        super().__init__(model, validation)
        self.save_hyperparameters(ignore=["model", "optimisation", "validation"])
        self.optimisation, self.seed = optimisation, 1
        # A loaded network is in evaluation mode, and Lightning would train it without dropout.
        self.network = cast(N, model.network.train())
        self.schedule = Schedule()
        self._plateaus: list[ReduceLROnPlateau] = []
        self._planned_length: int | None = None  # set if the scheduler depends on the run's length
        self._resumed: dict[str, Any] = {}

    @classmethod
    def for_data(cls, data: TextData, **settings: Any) -> Self:
        """Return a module with a new, untrained network, and a vocabulary built from `data`.

        The settings start from the defaults of `python train.py`, and keywords change them:

        - Any key of `model.*`, `objective.*` or `optim.*` can be given by its last part, such as
          `width=128`. So can `seed`.
        - `model="prpn"`, `size="paper"` and `recipe="paper"` choose a group of settings, as on the
          command line. `model` may also be a `Network` subclass.
        - A dictionary sets several keys of one section, as in `evaluation={"samples": 20}`.
        - `optimizer` sets `optim.name`. It and `scheduler` may also be functions, which map a list
          of weights to an optimiser, and an optimiser to a scheduler.

        An unknown keyword or an invalid value raises `InputError`.
        """
        from lightning_modules.defaults import default_settings  # only this needs Hydra

        plan = Blueprint[Any](chosen := default_settings(cls, settings), Objective)
        data.follow_recipe(chosen["recipe"])
        text = data.training_text(
            trees=plan.needs_trees, guided=plan.is_guided, words=plan.reads_words
        )
        return cast(Self, plan.module(Model(plan.network(text), text.vocabulary)))

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path | IO[bytes],
        map_location: Any = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **changes: Any,
    ) -> Self:
        """Return the module saved in a checkpoint, on the CPU unless `map_location` is given.

        Only plain data is read, whatever `weights_only` says, so the file cannot run any code.

        Further keywords replace the objective's saved arguments. A checkpoint cannot hold a custom
        `optimizer` or `scheduler`: to go on training with one, pass it again as `for_data` takes
        it.
        """
        checkpoint = saving.read_checkpoint(checkpoint_path, map_location or "cpu")
        saving.migrate(checkpoint)
        if (described := checkpoint.get("module")) is None:
            raise InputError(
                f"{checkpoint_path} does not describe its model. "
                "Its train.py command resumes it, and urnng.load opens the run's model."
            )
        state = checkpoint["state_dict"]
        weights = {k.removeprefix("network."): state[k] for k in state if k.startswith("network.")}
        factories = {key: changes.pop(word) for word, key in _CHOICES.items() if word in changes}
        model = saving.described_model(described, weights)
        if not hasattr(model.network, cls.network_method):
            raise InputError(
                f"{checkpoint_path} holds a {model.network.family}, which {cls.__name__} does not "
                "train. Load it with the class that saved it."
            )
        taken = inspect.signature(cls).parameters
        saved = checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
            saved = {name: value for name, value in saved.items() if name in taken}
        module = cls(
            model,
            saving.described_optimisation(described, factories),
            Sampling(**described["validation"]),
            **saved | changes,
        )
        module.evaluation, module.seed = Sampling(**described["evaluation"]), described["seed"]
        module.on_load_checkpoint(checkpoint)
        module.load_state_dict(state, strict=module.strict_loading if strict is None else strict)
        return module.to(next(iter(weights.values())).device)

    def loss(
        self, batch: TrainingBatch, objective: Tensor, beta: float | None = None, **parts: Tensor
    ) -> Tensor:
        """Return the loss to minimise, given the value to maximise for each sentence.

        `objective` has shape `[B]`, one value for each sentence of the batch. The loss is scaled so
        that a step follows the mean over all its sentences, however they are divided between
        devices and accumulated batches.

        Each further keyword is a tensor `[B]`, whose mean per sentence is logged as `train/NAME`.
        `beta` is only logged, as `train/beta`: it does not change the loss.
        """
        weight = float(not batch.placeholder)
        # DDP and accumulation average their parts, which is wrong when those differ in size.
        averaged = self.trainer.world_size * self.trainer.accumulate_grad_batches
        loss = objective.sum() * (-weight * averaged / batch.step_sentences)
        lengths = [] if batch.placeholder else batch.sentences.lengths.tolist()
        self.sums.add_batch(loss, parts, lengths, beta)
        return loss

    def setup(self, stage: str) -> None:
        """Check that the Trainer suits these models, and clear the history before a new fit."""
        adapt_trainer(self.trainer)
        # Convert here, or Lightning would load a checkpoint into float32 weights and round it.
        if self.trainer.precision == "64-true":
            self.double()
        if stage == "fit" and self.global_step == 0:  # Lightning loads any checkpoint after this
            self.schedule, self.history, self.sums, self._resumed = Schedule(), [], StepSums(), {}

    def on_train_batch_start(self, batch: TrainingBatch, batch_idx: int) -> None:
        """Seed dropout from the batch, so that a resumed run draws the same masks."""
        if batch.part == 0:  # Lightning would keep the old gradients through the forward pass
            self.network.zero_grad()
        torch.default_generator.manual_seed(batch.dropout_seed)
        if self.device.type == "cuda" and not self._cuda_is_seeded:
            torch.cuda.manual_seed(batch.dropout_seed)
            # Each seed makes cuDNN rebuild the state of its own dropout, so that is seeded once.
            parts = self.network.modules()
            self._cuda_is_seeded = any(isinstance(m, torch.nn.RNNBase) and m.dropout for m in parts)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Return the results of `build_optimiser` and `build_scheduler` in Lightning's format."""
        optimiser = self.build_optimiser()
        scheduler = cast(LRSchedulerConfigType, self.build_scheduler(optimiser))
        return {"optimizer": optimiser, "lr_scheduler": scheduler}

    def build_optimiser(self) -> Optimizer:
        """Return the optimiser that the `optim.*` settings describe.

        It is one torch optimiser, even if it uses SGD for some weights and Adam for others. It also
        trains any weights that a subclass has outside the network.
        """
        settings = self.optimisation
        if settings.follows_run:
            trainer: Any = self.trainer
            width = self.network.config.get("width")
            sentences, steps = trainer.datamodule.step_size()
            settings = settings.for_run(sentences, steps, width)
        return GroupedOptimiser(self.network, settings, self._own_weights())

    def build_scheduler(self, optimiser: Optimizer) -> dict[str, Any]:
        """Return the configured scheduler for `optimiser`, as Lightning's `lr_scheduler` entry.

        The dictionary has the scheduler under `"scheduler"`.
        """
        settings, make = self.optimisation, self.optimisation.scheduler
        if make == "paper":
            # `min_lr` is meant for `optim.lr`. Scale it, so that an optimiser with another rate
            # stops after the same number of decays.
            rate = optimiser.param_groups[0]["lr"]
            floor = settings.min_lr and settings.min_lr * (rate / (settings.lr or rate))
            scheduler = HoldThenDecay(optimiser, settings.hold_epochs, settings.decay, floor)
            scheduler.load_state_dict(asdict(self.schedule))
            return {"scheduler": scheduler}
        if isinstance(make, str):
            path, options = SCHEDULERS.get(make, (make, {}))
            options = options | settings.scheduler_options
            interval = options.pop("interval", "epoch")
            if interval not in ("step", "epoch"):
                raise InputError(f"A scheduler's interval is step or epoch, not {interval}.")
            spanning = [key for key, value in options.items() if value == RUN_LENGTH]
            self._planned_length = self._run_length(interval) if spanning else None
            options |= dict.fromkeys(spanning, self._planned_length)
            own = constructed(path, optimiser, options, "optim.scheduler")
            made = {"scheduler": own, "interval": interval}
        else:
            made = made if isinstance(made := make(optimiser), dict) else {"scheduler": made}
        if isinstance(plateau := made["scheduler"], ReduceLROnPlateau) and "monitor" not in made:
            self._plateaus = [plateau]  # Lightning would step it after the checkpoint is saved
            made |= {"monitor": key(VALID, PERPLEXITY_WITH_END), "frequency": 2**62}
        return made

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Clip q's gradient norm to `optim.q_clip`, and that of the rest to `optim.clip`.

        If the Trainer has a `gradient_clip_val`, Lightning's own clipping is used in their place.
        """
        if gradient_clip_val is not None:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
            return
        refuse_scaled_clipping(self.trainer, optimizer)
        roles = getattr(optimizer, "roles", None) or weights_by_role(
            self.network, self.optimisation, self._own_weights()
        )
        self.sums.add_norms(clip_gradients(roles, self.optimisation))

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step any scheduler but `HoldThenDecay`, which `follow_schedule` steps."""
        if not isinstance(scheduler, HoldThenDecay):  # it must wait for the epoch's validation
            super().lr_scheduler_step(scheduler, metric)

    def on_train_start(self) -> None:
        """On resuming, check that the run's length still fits, and run any missed validation."""
        super().on_train_start()
        now = {"steps_per_epoch": self.steps_per_epoch, "planned_length": self._planned_length}
        saving.refuse_other_plan(self._resumed, now)
        for scheduler in self._paper_schedulers():
            self.schedule = scheduler.progress
        if self._resumed:
            self.make_up_validation()
            self.follow_schedule()

    def on_validated(self, figures: dict[str, float]) -> None:
        """Pass validation perplexity to the schedulers, or raise `Diverged` if it is not finite."""
        perplexity = selection_perplexity(figures)
        if not math.isfinite(perplexity):
            raise Diverged(self.global_step)
        self.schedule.observe(perplexity)
        for scheduler in self._plateaus:
            scheduler.step(perplexity)
        # Step the schedule here, because a callback may save straight after the validation.
        if self.global_step % self.steps_per_epoch == 0:
            self.follow_schedule()

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.follow_schedule()

    def follow_schedule(self) -> None:
        """Bring `HoldThenDecay` up to the last completed epoch, and stop if it has finished.

        It is safe to call this more than once in an epoch.
        """
        for scheduler in self._paper_schedulers():
            scheduler.step(self.global_step // self.steps_per_epoch)
        self.trainer.should_stop |= self.schedule.finished

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the vocabulary, settings and history, so that the module can be rebuilt."""
        self.collect()
        checkpoint["format_version"] = CHECKPOINT_VERSION
        checkpoint["schedule"], checkpoint["history"] = asdict(self.schedule), self.history
        checkpoint["module"] = saving.describe(
            self.model, self.optimisation, self.validation, self.evaluation, self.seed
        )
        plain = {name: value for name, value in self.hparams.items() if saving.is_plain(value)}
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain
        if math.isfinite(self.trainer.num_training_batches):  # it is infinite before any training
            checkpoint["steps_per_epoch"] = self.steps_per_epoch
            checkpoint["planned_length"] = self._planned_length
            saving.align_counters(checkpoint, self.trainer.accumulate_grad_batches)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore the schedule and history. Under a Trainer, refuse another run's checkpoint.

        The vocabulary must be the module's own, and to resume a fit the seed must be too.
        """
        saving.migrate(checkpoint)
        self.schedule, self.history = Schedule(**checkpoint["schedule"]), checkpoint["history"]
        if self._trainer is None:
            return
        saving.refuse_other_vocabulary(checkpoint, self.model)
        if self.trainer.state.fn == "fit":
            if (seed := checkpoint.get("module", {}).get("seed", self.seed)) != self.seed:
                raise InputError(f"This checkpoint's run has seed={seed}. Resume it with that.")
            self._resumed = saving.saved_plan(checkpoint)
            if "steps_per_epoch" in checkpoint:  # the number of batches in a step may have changed
                saving.align_counters(checkpoint, self.trainer.accumulate_grad_batches)
            self.trainer.should_stop |= self.schedule.finished

    def _own_weights(self) -> Weights:
        theirs = set(self.network.parameters())
        return [weight for weight in self.parameters() if weight not in theirs]

    def _paper_schedulers(self) -> list[HoldThenDecay]:
        schedulers = (config.scheduler for config in self.trainer.lr_scheduler_configs)
        return [scheduler for scheduler in schedulers if isinstance(scheduler, HoldThenDecay)]

    def _run_length(self, interval: str) -> int:
        """Return the number of steps or of epochs that the Trainer will run."""
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise InputError(
                "This scheduler needs the run's length. Set max_epochs or max_steps, or use "
                "optim.scheduler=paper."
            )
        return int(steps) if interval == "step" else math.ceil(steps / self.steps_per_epoch)
