"""Words a second over each epoch of a real run, and the share that is not the step itself.

Takes the overrides of train.py. The step is the forward pass, the backward pass, the clipping and
the optimiser; the rest is Lightning, the loader, the callbacks and the logger.
"""

import contextlib
import csv
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from hydra import compose, initialize_config_dir

from lightning_modules import ELBO
from lightning_modules.optim.optimisation import GroupedOptimiser
from urnng.system.packaged import CONF
from urnng_runner.command import train

spent: Counter[str] = Counter()
epochs: list[dict[str, float]] = []


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **options)
        spent[name] += time.perf_counter() - start
        return result

    return wrapper


def instrument() -> None:
    step = timed("step", ELBO.training_step)

    def training_step(self: ELBO, batch: Any, batch_idx: int) -> torch.Tensor:
        if batch_idx == 0:
            spent.clear()
            spent["start"] = time.perf_counter()
        spent["words"] += int(batch.sentences.lengths.sum())
        return step(self, batch, batch_idx)

    def on_validation_start(self: ELBO) -> None:
        total = time.perf_counter() - spent["start"]
        rate, overhead = spent["words"] / total, 1 - spent["step"] / total
        epochs.append({"seconds": total, "words_per_second": rate, "overhead": overhead})

    ELBO.training_step, ELBO.on_validation_start = training_step, on_validation_start
    torch.Tensor.backward = timed("step", torch.Tensor.backward)
    GroupedOptimiser.clip = timed("step", GroupedOptimiser.clip)
    for optimiser in (torch.optim.SGD, torch.optim.Adam):
        optimiser.step = timed("step", optimiser.step)


if __name__ == "__main__":
    instrument()
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            overrides = [f"run_dir={scratch}", *sys.argv[1:]]
            config = compose("config", overrides)
        train(config, overrides)
        with Path(config.run_dir, "history.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["train/entropy"]]
    for number, epoch in enumerate(epochs):
        within = [row for row in rows if number < float(row["epoch"]) <= number + 1]
        epoch["entropy"] = statistics.fmean(float(row["train/entropy"]) for row in within)
    print(json.dumps(epochs, indent=2))
