"""Times a command as it is, and with one compiled CPU loop replaced by torch's operators.

python benchmarks/loops.py cells -- score english FILE --per-word
python benchmarks/loops.py spans -- experiment=craft trainer.max_steps=100

Times are of the processor, on one thread, after a first run that compiles and fills caches. Of a
training command, only the training is timed.

A loop is written by hand only if some command would take a quarter longer without it. In seconds
on an AMD EPYC with AVX2, from one or two runs:

    loop    command                                    with it   without
    spans   parse english, on 34,000 words                 1.5       2.4
    cells   score english --per-word, on 5,900 words       8.2      10.3
"""

import argparse
import io
import tempfile
import time
from contextlib import ExitStack, redirect_stdout, suppress
from typing import Any
from unittest.mock import patch

import torch
from hydra import compose, initialize_config_dir
from pytorch_lightning import Trainer

from urnng.cli.main import main as urnng
from urnng.compute import span_mlp
from urnng.system.packaged import CONF
from urnng_runner.job import train

# What to replace, and by what.
PLAIN: dict[str, tuple[str, Any]] = {
    "cells": ("urnng.compute.recurrence._is_compiled", lambda _: False),
    "spans": (
        "urnng.compute.span_mlp._CpuSpanScores.apply",
        span_mlp._torch_span_scores,
    ),
    "onednn": ("urnng.compute.products._wants_onednn", lambda *_: False),
}


class Trained(BaseException):
    """Ends a run before its final figures."""


def training_seconds(overrides: list[str]) -> float:
    fit, times = Trainer.fit, []

    def timed(*arguments: Any, **options: Any) -> None:
        start = time.process_time()
        fit(*arguments, **options)
        times.append(time.process_time() - start)
        raise Trained

    with tempfile.TemporaryDirectory() as folder:
        keys = [*overrides, f"run_dir={folder}", "logger=csv", "trainer.limit_val_batches=1"]
        with initialize_config_dir(str(CONF), version_base="1.3"):
            config = compose("config", keys)
        with patch.object(Trainer, "fit", timed), suppress(Trained):
            train(config, keys)
    return times[0]


def seconds(command: list[str], without: str | None = None) -> float:
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))
        if without:
            stack.enter_context(patch(*PLAIN[without]))
        if "=" in command[0]:
            return training_seconds(command)
        start = time.process_time()
        if status := urnng(command):
            raise SystemExit(status)
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", choices=PLAIN)
    parser.add_argument("command", nargs="+", help="the arguments of urnng, or of train.py")
    options = parser.parse_args()
    torch.set_num_threads(1)
    seconds(options.command)
    ours, plain = seconds(options.command), seconds(options.command, options.kernel)
    print(f"{ours:.2f} s with it, {plain:.2f} s without: {plain / ours - 1:+.0%}")


if __name__ == "__main__":
    main()
