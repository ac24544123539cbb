"""Peak memory and time on a CPU: beside the reference, at the limits, and as each size grows."""

import argparse
import json
import multiprocessing
from pathlib import Path

from peers import Reference
from probes import peak_megabytes, resident_megabytes
from workloads import Workload, scoring, seconds, training

from urnng.compute.memory import keep_freed_memory

CASES = {
    "untrained": Workload(),
    "settled": Workload(entropy=2),
    "length 10": Workload(length=10, entropy=2),
    "length 100": Workload(length=100, entropy=2),
    "length 100, untrained": Workload(length=100),
    "80 samples": Workload(samples=80, entropy=2),
    "80 samples, untrained": Workload(samples=80),
    "3k words": Workload(types=3000, entropy=2),
    "30k words": Workload(types=30_000, entropy=2),
    "30k words, untrained": Workload(types=30_000),
    "1,000 samples of 150 words, untrained": Workload(sentences=1, length=150, samples=1000),
}


def measure(work: Workload, folder: Path | None, steps: int) -> dict[str, float]:
    """`step_mb` is the peak above a process that has run a tiny step: weights and all the rest."""
    if folder is None:
        keep_freed_memory()
    side = scoring if work.samples == 1000 else training
    build = Reference(folder, "cpu").training if folder else side
    build(Workload(width=8, q_width=4, types=20, sentences=2, length=4))()
    before, run = resident_megabytes(), build(work)
    times = [seconds(run) for _ in range(1 if side is scoring else steps)]
    peak = peak_megabytes()
    return {"seconds": min(times), "step_mb": peak - before, "process_mb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, help="a checkout of harvardnlp/urnng")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--steps", type=int, default=10, help="the peak grows over the first")
    options = parser.parse_args()
    jobs = {name: (CASES[name], None) for name in options.cases}
    if options.reference:
        jobs["reference"] = (Workload(), options.reference)
    for name, job in jobs.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = pool.apply(measure, (*job, options.steps))
        print(json.dumps({"case": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
