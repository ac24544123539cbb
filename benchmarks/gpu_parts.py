"""The parts of `gpu.py`. Each notes its rows as it goes, and imports only what it needs."""

import json
import os
import platform
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from urnng.compute.memory import keep_freed_memory
from urnng.compute.precision import float32_precision

ROOT = Path(__file__).resolve().parents[1]
TESTS = (
    "golden forest crf device_work precision search pcfg prpn inference labelled_rnng training "
    "subwords"
)
TOP_OPERATORS = 25


@dataclass
class Setting:
    device: str
    tiny: bool
    rows: Path

    @property
    def on_cuda(self) -> bool:
        return self.device == "cuda"

    def note(self, **row: Any) -> None:
        with self.rows.open("a") as file:
            print(json.dumps(row), file=file)

    def workload(self) -> Any:
        from workloads import Workload

        work = Workload(entropy=2, device=self.device)
        return replace(work, width=8, q_width=4, types=30, length=5) if self.tiny else work


def machine(setting: Setting) -> None:
    setting.note(
        gpu=torch.cuda.get_device_name() if setting.on_cuda else None,
        cuda=torch.version.cuda,
        torch=torch.__version__,
        python=platform.python_version(),
        cores=os.cpu_count(),
        threads=torch.get_num_threads(),
    )


def timings(family: str, setting: Setting) -> None:
    """Median seconds of a step in IEEE float32, at doubling batches until one does not fit."""
    from families import training_step
    from workloads import seconds

    def measure(work: Any) -> dict[str, float]:
        step = training_step(family, work)
        times = [seconds(step) for _ in range(3 if setting.tiny else 7)]
        median = statistics.median(times[2:])  # the first compile kernels and fill caches
        return {"seconds": median, "words_per_second": work.sentences * work.length / median}

    for size in [2, 4] if setting.tiny else [16, 32, 64, 128, 256, 512]:
        if setting.on_cuda:
            torch.cuda.reset_peak_memory_stats()
        try:
            with float32_precision("ieee"):
                row = measure(replace(setting.workload(), sentences=size))
        except torch.OutOfMemoryError:
            setting.note(batch=size, out_of_memory=True)
            return
        peak = torch.cuda.max_memory_allocated() / 2**20 if setting.on_cuda else None
        setting.note(batch=size, **row, peak_mb=peak)


def profile(setting: Setting) -> None:
    """One URNNG step at batch 16: what takes longest on the device, and on the host."""
    from workloads import seconds, training

    step = training(setting.workload())
    kinds = torch.profiler.ProfilerActivity
    with float32_precision("ieee"):
        for _ in range(2):
            seconds(step)
        with torch.profiler.profile(activities=[kinds.CPU, *[kinds.CUDA] * setting.on_cuda]) as run:
            taken = seconds(step)
    events = run.key_averages()
    on_device = [event for event in events if event.device_type == torch.autograd.DeviceType.CUDA]
    launched = [event for event in on_device if not event.is_user_annotation]  # which span kernels
    setting.note(
        seconds=taken,
        launches=sum(event.count for event in launched),
        device_seconds=sum(event.self_device_time_total for event in launched) / 1e6,
    )
    for side, among, field in [("device", launched, "device"), ("host", events, "cpu")]:
        costs = [(getattr(e, f"self_{field}_time_total") / 1e6, e.key, e.count) for e in among]
        for cost, name, calls in sorted(costs, reverse=True)[:TOP_OPERATORS]:
            setting.note(side=side, name=name, calls=calls, seconds=cost)


def lightning(setting: Setting) -> None:
    """The URNNG on the sample corpus under a stock Trainer. The rows are those that it logs."""
    from pytorch_lightning import Trainer
    from stand_in.lightning import strategy

    from datamodules import TextDataModule
    from lightning_modules import ELBO

    data = TextDataModule(name="sample", sentences=20 if setting.tiny else 2000)
    sizes = {"width": 8, "q_width": 4} if setting.tiny else {"size": "paper"}
    module = ELBO.for_data(data, recipe="paper", **sizes)
    where = {"accelerator": "cuda", "devices": 1} if setting.on_cuda else {"strategy": strategy()}
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    try:
        Trainer(max_epochs=2, **where, **quiet).fit(module, data)
    finally:
        for row in module.history:
            setting.note(**row)


def tests(setting: Setting) -> None:
    import pytest

    class Notes:
        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call" or not report.passed:
                setting.note(test=report.nodeid, outcome=report.outcome, why=report.longreprtext)

    names = TESTS.split()[: 1 if setting.tiny else None]
    files = [str(next(ROOT.glob(f"tests/**/test_{name}.py"))) for name in names]
    chosen = ["-m", "gpu"] if setting.on_cuda else ["--stand-in"]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    sys.exit(pytest.main([*chosen, *options, *files], [Notes()]))


def main(name: str, device: str, size: str, rows: str) -> None:
    setting = Setting(device, size == "tiny", Path(rows))
    if setting.on_cuda and not torch.cuda.is_available():
        sys.exit("torch sees no GPU here. To rehearse, pass --device standin --tiny.")
    if not setting.on_cuda and name != "tests":  # pytest registers it
        from stand_in import register

        register()
    keep_freed_memory()
    parts: dict[str, Callable[[Setting], None]] = {
        part.__name__: part for part in (machine, profile, lightning, tests)
    }
    parts.get(name, partial(timings, name))(setting)


if __name__ == "__main__":
    main(*sys.argv[1:])
