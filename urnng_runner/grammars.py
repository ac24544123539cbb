"""Trains a pipeline's first stage, the grammars, in parallel if there are devices or cores."""

import os
import shutil
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from lightning_modules.callbacks.progress import say
from urnng.errors import InputError
from urnng_runner.job import run_job
from urnng_runner.launch.placement import Placement, accelerator, device_of
from urnng_runner.launch.workers import Task, run_tasks
from urnng_runner.run_folder import RunFolder

Settings = dict[str, Any]


def _copy_grammar(run: RunFolder, shared_from: str) -> bool:
    """Copy a finished grammar from another run, and return whether this process made the copy.

    Any other rank waits until the copy is complete.
    """
    source = RunFolder(RunFolder(Path(shared_from).expanduser()).stages / run.path.name)
    run.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(run.path.with_name(".copy.lock")):
        if run.path.exists():
            return False
        if not source.metrics.exists():
            raise InputError(f"{source.path} is no finished grammar. Check induce.grammars_from.")
        source.copy_to(run.path)
    return True


def _train_grammar(stage: Settings, shared_from: str | None, ranks: int) -> None:
    """Train a grammar, or copy it from the run `shared_from`, which must have the same one."""
    run = RunFolder(stage["run_dir"])
    copied = shared_from is not None and _copy_grammar(run, shared_from)
    try:
        run_job(stage, shown=False, planned_ranks=ranks)
    except InputError as error:
        if not copied:
            raise
        shutil.rmtree(run.path)
        raise InputError(f"The grammars of induce.grammars_from do not fit. {error}") from None


def train_on_one_device(stage: Settings, ranks: int) -> None:
    """Train a grammar in a worker, on one device, with the global batch of `ranks` devices."""
    trainer = stage["trainer"] | {"devices": 1, "enable_progress_bar": False}
    run_job(stage | {"trainer": trainer}, stage, shown=False, planned_ranks=ranks, fold=True)


def device_slots(trainer: Settings, ranks: int, tasks: int) -> list[dict[str, str]]:
    """Return the environment of each of up to `tasks` workers that can run at once."""
    threads = torch.get_num_threads()
    on_cpu = accelerator(trainer) == "cpu"
    count = min(tasks, max(ranks, threads) if on_cpu else ranks)
    slots = [{"OMP_NUM_THREADS": str(max(1, threads // count))} for _ in range(count)]
    for number, slot in enumerate([] if on_cpu else slots):
        index, visible = device_of(trainer, number).index, os.environ.get("CUDA_VISIBLE_DEVICES")
        slot["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
    return slots


def train_grammars(
    stages: list[Settings], shared_from: str | None, placement: Placement, ranks: int
) -> None:
    """Train each grammar in `stages` that has not finished, or copy it from `shared_from`.

    `ranks` is the number of ranks that the pipeline began on, which fixes each global batch.
    """
    waiting = [stage for stage in stages if not RunFolder(stage["run_dir"]).metrics.exists()]
    # data.batch_words is a limit for each device, so one device cannot repeat the steps of several.
    same_steps = ranks == 1 or not any(s["data"]["batch_words"] for s in waiting)
    if waiting and placement.is_alone and same_steps and shared_from is None:
        slots = device_slots(waiting[0]["trainer"], placement.ranks, len(waiting))
        if len(slots) > 1:
            say(f"Stage 1 of 4: {len(waiting)} grammars, {len(slots)} at a time")
            function = f"{__name__}:train_on_one_device"
            tasks = [Task(function, [s, ranks], s["run_dir"]) for s in waiting]
            run_tasks(tasks, slots)
            stages = [stage for stage in stages if stage not in waiting]
    for stage in stages:
        say(f"Stage 1 of 4: {Path(stage['run_dir']).name}")
        _train_grammar(stage, shared_from, ranks)
