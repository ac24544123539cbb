"""Times a training step beside a busy core, here and at the released commit.

`slowdown` is the time with the default threads beside a busy core, over that of one thread on an
idle machine. Run it with nothing else running.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import released
from tabulate import tabulate

SIZES: dict[str, dict[str, Any]] = {
    "small": {"width": 128, "layers": 1, "q_width": 64, "types": 5000},
    "paper": {},
}


class Steps:
    """Starts as the commands do, so nothing may import torch before it."""

    def __init__(self, size: str) -> None:
        with suppress(ImportError):  # the released commit has none
            from urnng.system.startup import share_cores

            share_cores()
        import torch
        from workloads import Workload, training

        from urnng.compute.memory import keep_freed_memory

        keep_freed_memory()
        self.threads, self.set_threads = torch.get_num_threads(), torch.set_num_threads
        self.step = training(Workload(**SIZES[size], entropy=2))
        self.step()

    def seconds(self, one_thread: bool, patience: float) -> float:
        """Return the mean time of the steps that fit in `patience` seconds, after a first."""
        self.set_threads(1 if one_thread else self.threads)
        self.step()
        start, steps = time.perf_counter(), 0
        while not steps or time.perf_counter() - start < patience:
            self.step()
            steps += 1
        return (time.perf_counter() - start) / steps


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--seconds", type=float, default=2, help="for each timing, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)  # the default is what is measured
    result: dict[str, float] = {}
    with ExitStack() as stack:
        roots = {"": released.OURS, "released_": stack.enter_context(released.unpacked())}
        sides = {
            p: stack.enter_context(released.side(r, Steps, options.size)) for p, r in roots.items()
        }
        for case in ["one_thread", "alone", "beside_busy_core"] * options.rounds:
            with busy_core() if case == "beside_busy_core" else nullcontext():
                for prefix, call in sides.items():
                    seconds = call("seconds", case == "one_thread", options.seconds)
                    result[prefix + case] = result.get(prefix + case, 0) + seconds / options.rounds
    for prefix in roots:
        result[f"{prefix}slowdown"] = (
            result[f"{prefix}beside_busy_core"] / result[f"{prefix}one_thread"]
        )
    print(json.dumps(result, indent=2) if options.json else tabulate(sorted(result.items())))


if __name__ == "__main__":
    main()
