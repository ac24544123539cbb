"""`Objective`, the base class of every objective: all that a LightningModule needs but the loss."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, Protocol, Self, TypeVar, cast

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import LRSchedulerConfigType, OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_modules import saving
from lightning_modules.build import ModuleConfig
from lightning_modules.objectives.metrics import HeldOutMetrics, is_validation
from lightning_modules.objectives.step_sums import Diverged, StepSums
from lightning_modules.objectives.stock_trainer import (
    adapt_trainer,
    has_scaler,
    refuse_scaled_clipping,
)
from lightning_modules.optim.optimisation import (
    GroupedOptimiser,
    Optimisation,
    Weights,
    clip_gradients,
    scheduler_for,
    weights_by_role,
)
from lightning_modules.optim.schedulers import HoldThenDecay, Schedule
from lightning_modules.ranks import gather
from urnng.batches import TrainingBatch, ValidationBatch
from urnng.compute.memory import limit_kept_memory
from urnng.errors import InputError
from urnng.evaluation import metric_names as names
from urnng.evaluation.metric_names import TEST, TRAIN, VALID
from urnng.evaluation.reports.panels import SHOWN
from urnng.model import Model
from urnng.models.abilities import PARTICLES, Parses, Sampling
from urnng.models.network import Network, TrainingText
from urnng.results import Score
from urnng.running.scoring import scores
from urnng.trees.tree import Tree

N = TypeVar("N", bound=Network)
_GROWING_BATCHES = 300  # by then, the process has the memory that a usual batch needs
_PACKAGES = ("lightning_modules.", "urnng.")
_UNFETCHED_STEPS = 50  # the most steps between checks that the loss is still finite
_ON_BAR = (*names.logged(TRAIN, *SHOWN[TRAIN]), names.key(VALID, names.PERPLEXITY_WITH_END))


class Predictions(list[Tree | Score]):
    """One batch's trees or scores."""

    def to(self, *_: Any, **__: Any) -> Self:
        """Return the list unchanged. Without this, Lightning searches each tree for tensors."""
        return self


class TextData(Protocol):
    """What `Objective.for_data` needs of its data, such as a `datamodules.TextDataModule`."""

    def training_text(self, *, recipe: str, trees: bool, guided: bool, words: bool) -> TrainingText:
        """Read the training split, and return it with the vocabulary built from it."""


class Objective(LightningModule, Generic[N]):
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
    - `recipe`: the recipe whose batches a `TextDataModule` serves it. Unless `for_data` built the
      module, this follows from its scheduler.
    - `validation`: the number of samples and the temperature that validation uses.
    - `evaluation`: the same for `trainer.test` and `trainer.predict`.
    - `history`: a dictionary of metrics for each logged step and each validation so far.

    A subclass may set these class attributes:

    - `needs_trees`: whether training batches must come with their trees.
    - `default_model`: the choice of `model=` whose settings `for_data` starts from.
    - `network_method`: the name of a method that the objective calls on the network. `for_data` and
      `load_from_checkpoint` refuse a network that lacks it.
    """

    needs_trees: ClassVar[bool] = False
    default_model: ClassVar[str] = "urnng"
    network_method: ClassVar[str] = "parameters"

    def __init__(self, model: Model, optimisation: Optimisation, validation: Sampling) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["model", "optimisation", "validation"])
        self.model, self.optimisation, self.seed = model, optimisation, 1
        self.validation, self.evaluation = validation, model.sampling(PARTICLES)
        self.recipe = "paper" if optimisation.scheduler == "paper" else "fast"
        # A loaded network is in evaluation mode, and Lightning would train it without dropout.
        self.network = cast(N, model.network.train())
        self.schedule, self.sums, self._held_out = Schedule(), StepSums(), HeldOutMetrics()
        self.history: list[dict[str, float]] = []
        self._plateau: ReduceLROnPlateau | None = None
        self._planned_length: int | None = None  # set if the scheduler depends on the run's length
        self._resumed: dict[str, Any] = {}
        self._cuda_is_seeded, self._batches_run = False, 0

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

        settings = default_settings(cls, settings)
        config = ModuleConfig[Any](settings, Objective)
        recipe = settings["recipe"]
        text = data.training_text(
            recipe=recipe,
            trees=config.needs_trees,
            guided=config.is_guided,
            words=config.reads_words,
        )
        module = config.module(Model(config.network(text), text.vocabulary))
        module.recipe = recipe
        return cast(Self, module)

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
        return cast(Self, saving.load_module(cls, checkpoint_path, map_location, strict, changes))

    def loss(
        self, batch: TrainingBatch, objective: Tensor, beta: float | None = None, **parts: Tensor
    ) -> Tensor:
        """Return the loss to minimise, given the value to maximise for each sentence.

        `objective` has shape `[B]`, one value for each sentence of the batch. The loss is scaled so
        that a step follows the mean over all its sentences, however they are divided between
        devices and accumulated batches.

        Each further keyword is a tensor `[B]`, whose mean per sentence is logged as `train/NAME`.
        `beta` is only logged, as `train/beta`: it does not change the loss. A step may add up the
        results of several calls.
        """
        for name, part in parts.items():
            if part.shape != (len(batch.sentences),):
                raise InputError(
                    f"{name} has shape {list(part.shape)}. Give one value for each of the "
                    f"{len(batch.sentences)} sentences."
                )
        weight = float(not batch.placeholder)
        # DDP and accumulation average their parts, which is wrong when those differ in size.
        averaged = self.trainer.world_size * self.trainer.accumulate_grad_batches
        loss = objective.sum() * (-weight * averaged / batch.step_sentences)
        self.sums.add_loss(loss, {} if batch.placeholder else parts, beta)
        return loss

    def skips_weights(self) -> bool:
        """Return whether some step may give a weight no gradient, so that DDP must look for it."""
        return False

    # The optimiser and the scheduler.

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
        return GroupedOptimiser(self.network, self._scaled_optimisation(), self._own_weights())

    def build_scheduler(self, optimiser: Optimizer) -> dict[str, Any]:
        """Return the configured scheduler for `optimiser`, as Lightning's `lr_scheduler` entry.

        The dictionary has the scheduler under `"scheduler"`.
        """
        entry = scheduler_for(optimiser, self.optimisation, self._plan_length)
        scheduler = entry["scheduler"]
        if self.optimisation.scheduler == "paper":
            scheduler.load_state_dict(asdict(self.schedule))
        if isinstance(scheduler, ReduceLROnPlateau) and "monitor" not in entry:
            self._plateau = scheduler  # Lightning would step it after the checkpoint is saved
            entry |= {"monitor": names.key(VALID, names.PERPLEXITY_WITH_END), "frequency": 2**62}
        return entry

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

    def follow_schedule(self) -> None:
        """Bring `HoldThenDecay` up to the last completed epoch, and stop if it has finished.

        It is safe to call this more than once in an epoch.
        """
        for scheduler in self._paper_schedulers():
            scheduler.step(self.global_step // self.steps_per_epoch)
        self.trainer.should_stop |= self.schedule.finished

    @property
    def learning_rate(self) -> float | None:
        """The generator's rate, after any scaling to the run. `Tuner.lr_find` sets it."""
        return self._scaled_optimisation().lr

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        settings = self._scaled_optimisation()
        if callable(settings.name):
            raise InputError(
                "Your optimizer sets its own rate. Give it the new one, which "
                "lr_find(update_attr=False).suggestion() returns."
            )
        floor = settings.min_lr and settings.min_lr * rate / (settings.lr or rate)
        self.optimisation = replace(
            settings, lr=rate, min_lr=floor, reference_batch=None, reference_width=None
        )

    def _scaled_optimisation(self) -> Optimisation:
        trainer: Any = self._trainer
        if not (trainer and self.optimisation.follows_run):
            return self.optimisation
        sentences, steps = trainer.datamodule.step_size()
        return self.optimisation.for_run(sentences, steps, self.network.config.get("width"))

    def _own_weights(self) -> Weights:
        theirs = set(self.network.parameters())
        return [weight for weight in self.parameters() if weight not in theirs]

    def _paper_schedulers(self) -> list[HoldThenDecay]:
        schedulers = (config.scheduler for config in self.trainer.lr_scheduler_configs)
        return [scheduler for scheduler in schedulers if isinstance(scheduler, HoldThenDecay)]

    def _plan_length(self, interval: str) -> int:
        """Return the number of steps or of epochs that the Trainer will run, and remember it."""
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise InputError(
                "This scheduler needs the run's length. Set max_epochs or max_steps, or use "
                "optim.scheduler=paper."
            )
        length = steps if interval == "step" else math.ceil(steps / self.steps_per_epoch)
        self._planned_length = int(length)
        return self._planned_length

    # Training.

    @property
    def steps_per_epoch(self) -> int:
        """The number of optimiser steps in one epoch."""
        return math.ceil(self.trainer.num_training_batches / self.trainer.accumulate_grad_batches)

    def setup(self, stage: str) -> None:
        """Check that the Trainer suits these models, and clear the history before a new fit."""
        # Nothing says that a step uses every weight of a user's own objective or network.
        ours = all(type(part).__module__.startswith(_PACKAGES) for part in (self, self.network))
        adapt_trainer(self.trainer, may_skip_weights=not ours or self.skips_weights())
        # Convert here, or Lightning would load a checkpoint into float32 weights and round it.
        if self.trainer.precision == "64-true":
            self.double()
        if stage == "fit" and self.global_step == 0:  # Lightning loads any checkpoint after this
            self.schedule, self.history, self.sums, self._resumed = Schedule(), [], StepSums(), {}

    def on_train_start(self) -> None:
        """On resuming, check that the run's length still fits, and run any missed validation."""
        self.sums.restart()  # Lightning skips the next hook when it resumes in mid-epoch
        for scheduler in self._paper_schedulers():
            self.schedule = scheduler.progress
        if self._resumed:
            saving.refuse_other_plan(self._resumed, self.steps_per_epoch, self._planned_length)
            if self._validation_was_due() and not self.is_validated:
                self.validate_now()
            self.follow_schedule()

    def on_train_epoch_start(self) -> None:
        self.sums.restart()

    def on_train_batch_start(self, batch: TrainingBatch, batch_idx: int) -> None:
        """Seed dropout from the batch, so that a resumed run draws the same masks."""
        if batch.part == 0:  # Lightning would keep the old gradients through the forward pass
            self.network.zero_grad()
        self._batches_run += 1
        if self._batches_run == _GROWING_BATCHES:
            limit_kept_memory()
        self.sums.add_words(0 if batch.placeholder else int(batch.sentences.lengths.sum()))
        torch.default_generator.manual_seed(batch.dropout_seed)
        if self.device.type == "cuda" and not self._cuda_is_seeded:
            torch.cuda.manual_seed(batch.dropout_seed)
            # Each seed makes cuDNN rebuild the state of its own dropout, so that is seeded once.
            parts = self.network.modules()
            self._cuda_is_seeded = any(isinstance(m, torch.nn.RNNBase) and m.dropout for m in parts)

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        """Take an optimiser step, then check for divergence and log the metrics that are due.

        Both are done here so that they come before any callback can save the new weights.
        """
        super().optimizer_step(*arguments, **options)
        trainer: Any = self.trainer
        step, every = trainer.global_step + 1, trainer.log_every_n_steps
        due = (every and step % every == 0) or step % self.steps_per_epoch == 0
        waiting = self.sums.end_step(step)
        # On a CPU, fetching the sums costs nothing. A GPU would sit idle, so there it is rare.
        if due or self.device.type == "cpu" or waiting >= _UNFETCHED_STEPS:
            self.collect()
        if due:
            rate = {names.LEARNING_RATE: trainer.optimizers[0].param_groups[0]["lr"]}
            for key, value in self.record(TRAIN, self.sums.means() | rate, step).items():
                mean = torch.tensor(value, dtype=torch.float64)
                self.log(key, mean, prog_bar=key in _ON_BAR, logger=False, batch_size=1)

    def collect(self) -> None:
        """Copy the latest steps' sums to the CPU, and raise `Diverged` if one is not finite."""
        self.sums.fetch(has_scaler(self.trainer))

    def record(self, stage: str, metrics: Mapping[str, float], step: int) -> dict[str, float]:
        """Add a row to `history`, send it to the loggers, and return it by its logged names.

        `self.log` would go on repeating a metric that has ended, such as a frozen q's gradient
        norm. So it serves only the callbacks and the progress bar.
        """
        row = {names.key(stage, name): float(value) for name, value in metrics.items()}
        epoch = {"epoch": step / self.steps_per_epoch}
        self.history.append({"step": step} | epoch | row)
        for logger in self.loggers:
            logger.log_metrics(epoch | row, step)
            logger.save()
        return row

    def on_train_epoch_end(self) -> None:
        self.follow_schedule()

    # Validation, testing and prediction.

    @property
    def is_validated(self) -> bool:
        """Whether the weights have been validated since their last step."""
        last = self.history[-1] if self.history else {}
        return last.get("step") == self.global_step and is_validation(last)

    def on_validation_start(self) -> None:
        self.collect()

    def validation_step(self, batch: ValidationBatch, batch_idx: int) -> None:
        self._held_out.update(self.model, batch, self.validation)

    def on_validation_epoch_end(self) -> None:
        metrics, fitting = self._held_out.finish(), self.trainer.state.fn == "fit"
        if not self.trainer.sanity_checking:
            self._log_held_out(VALID, metrics, logger=not fitting)
            if fitting:
                self.on_validated(metrics)

    def validate_now(self) -> None:
        """Validate during a fit, at a step at which Lightning would not."""
        trainer: Any = self.trainer
        loader, limit = trainer.datamodule.val_dataloader(), trainer.limit_val_batches
        for batch in islice(loader, limit if isinstance(limit, int) else int(limit * len(loader))):
            self._held_out.update(self.model, batch, self.validation)
        self.on_validated(self._held_out.finish())

    def on_validated(self, metrics: dict[str, float]) -> None:
        """Record a validation and tell the schedulers, or raise `Diverged` if it is not finite."""
        self.record(VALID, metrics, self.global_step)
        perplexity = self.optimisation.monitored(metrics)
        if not math.isfinite(perplexity):
            raise Diverged(self.global_step)
        self.schedule.observe(perplexity)
        if self._plateau is not None:
            self._plateau.step(perplexity)
        # Step the schedule here, because a callback may save straight after the validation.
        if self.global_step % self.steps_per_epoch == 0:
            self.follow_schedule()

    def _validation_was_due(self) -> bool:
        """Return whether a validation follows the last step. Lightning skips it on resuming."""
        trainer: Any = self.trainer
        epoch, step = divmod(self.global_step - 1, self.steps_per_epoch)
        batches = min((step + 1) * trainer.accumulate_grad_batches, trainer.num_training_batches)
        epochs, every = trainer.check_val_every_n_epoch, trainer.val_check_batch
        if not (self.global_step and trainer.enable_validation and every):
            return False
        done = batches if epochs else epoch * trainer.num_training_batches + batches
        return bool(done % every == 0 and (epoch + 1) % (epochs or 1) == 0)

    def test_step(self, batch: ValidationBatch, batch_idx: int) -> None:
        self._held_out.update(self.model, batch, self.evaluation)

    def on_test_epoch_end(self) -> None:
        self._log_held_out(TEST, self._held_out.finish(), logger=True)

    def _log_held_out(self, stage: str, metrics: Mapping[str, float], logger: bool) -> None:
        # The ranks already agree, so the maximum changes nothing. Lightning warns unless it syncs.
        values = torch.tensor([*metrics.values()], dtype=torch.float64).to(self.device)
        logged = None if logger else False  # True would warn in a Trainer that has no logger
        for key, value in zip(names.logged(stage, *metrics), values, strict=True):
            self.log(key, value, key in _ON_BAR, logged, sync_dist=True, reduce_fx="max")

    def predict_step(self, batch: ValidationBatch, batch_idx: int) -> Predictions:
        """Return each sentence's tree, or its score if the family cannot parse."""
        texts, draws = [sentence.words for sentence in batch.sentences], self.evaluation
        if isinstance(self.network, Parses):
            return Predictions(self.model.parse(texts))
        contexts = [sentence.context for sentence in batch.sentences]
        return Predictions(scores(self.model, texts, draws, contexts))

    def on_predict_epoch_end(self) -> None:
        """Make `trainer.predict` return one flat list in the split's order, on every rank."""
        batches = self.trainer.predict_loop.predictions
        if batches and all(isinstance(batch, Predictions) for batch in batches):
            in_order = chain.from_iterable(zip_longest(*gather(batches), fillvalue=()))
            batches[:] = list(chain.from_iterable(in_order))

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the vocabulary, settings and history, so that the module can be rebuilt."""
        self.collect()
        checkpoint["format_version"] = saving.CHECKPOINT_VERSION
        checkpoint["schedule"], checkpoint["history"] = asdict(self.schedule), self.history
        checkpoint["module"] = saving.describe(self)
        plain = {name: value for name, value in self.hparams.items() if saving.is_plain(value)}
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain
        if math.isfinite(self.trainer.num_training_batches):  # it is infinite before any training
            checkpoint["steps_per_epoch"] = self.steps_per_epoch
            checkpoint["planned_length"] = self._planned_length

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
