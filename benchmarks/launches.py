"""Counts kernels and waits on the stand-in device, and prints them as JSON.

`stand_in/costs.py` says what counts as each. The figures do not depend on the machine.
"""

import json
from dataclasses import replace

import stand_in
import torch
from families import training_step
from workloads import Work, Workload, training

SETTLED = Workload(entropy=2, device=stand_in.NAME)
SEARCH = replace(SETTLED, width=128, types=5000, sentences=1)
BEAM = 100


def second_call(work: Work) -> stand_in.Count:
    """The first also makes the optimiser's state."""
    work()
    with stand_in.counting() as count:
        work()
    return count


def search() -> Work:
    """Surprisal of one sentence, under an untrained binary RNNG of the small size."""
    model = SEARCH.model()
    text = [model.vocabulary.names[i] for i in SEARCH.batch().ids[0]]
    return lambda: model.surprisal([text], beam=BEAM)


def main() -> None:
    stand_in.register()
    torch.manual_seed(0)
    works = training(SETTLED), training_step("pcfg", SETTLED), search()
    step, grammar, beam = map(second_call, works)
    figures = {
        "kernels": step.kernels.total(),
        "waits": step.waits.total(),
        "peak_mb": round(step.peak_bytes / 2**20, 1),
        "pcfg_kernels": grammar.kernels.total(),
        "pcfg_waits": grammar.waits.total(),
        "beam_waits_per_word": beam.waits.total() / SEARCH.length,
        "operators": dict(step.kernels.most_common()),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
