"""How near a paper-size step comes to this CPU's matrix-product rate, and where the rest goes."""

import argparse
import json
import math
import statistics
from collections import Counter

import torch
from workloads import Workload, seconds, training

from urnng.compute.memory import keep_freed_memory
from urnng.compute.products import matmul

PRODUCTS = {"mkldnn::_linear_pointwise": 0, "aten::mm": 0, "aten::addmm_": 1}  # the first factor
KINDS = {
    "matrix products": tuple(PRODUCTS),
    "q's BiLSTM": ("aten::mkldnn_rnn",),
    "LSTM gates": ("_Recur",),
    "softmax": ("_LogSoftmaxAt", "aten::amax", "aten::addmv_"),
    "span scores, CRF and dropout": ("_CpuSpan", "_Known", "_Masked"),
    "packing and copies": (
        "mkldnn::_reorder",
        "aten::copy_",
        "aten::cat",
        "aten::fill_",
        "_Project",
    ),
}


def best_rate() -> float:
    """GFLOP/s of the best large product, from torch's default library or from oneDNN."""
    rates = []
    for rows, inner, columns in [(2048, 2048, 2048), (2048, 640, 2560), (1024, 650, 10_000)]:
        a, b = torch.randn(rows, inner), torch.randn(columns, inner).t()
        for multiply in (torch.mm, matmul):
            times = [seconds(lambda: multiply(a, b)) for _ in range(6)]  # noqa: B023
            rates.append(2e-9 * rows * inner * columns / statistics.median(times[1:]))
    return max(rates)


def analyse(work: Workload) -> dict[str, object]:
    run = training(work)
    for _ in range(12):  # until the heap has nearly stopped growing
        run()
    rounds = [(seconds(run), seconds(run), best_rate()) for _ in range(5)]
    step, rate = statistics.median(t for r in rounds for t in r[:2]), max(r[2] for r in rounds)
    with torch.profiler.profile(record_shapes=True) as profile:
        run()
    flops, spent = 0, Counter[str]()
    for event in profile.events():
        if event.name in PRODUCTS:
            rows, matrix = event.input_shapes[PRODUCTS[event.name] :][:2]
            flops += 2 * rows[0] * math.prod(matrix)
        kinds = (kind for kind, names in KINDS.items() if event.name.startswith(names))
        spent[next(kinds, "optimiser, sums and the rest")] += event.self_cpu_time_total
    # Both of q's LSTMs: a forward product and two backward ones, which the library does inside.
    positions = work.sentences * (work.length + 2)
    flops += 2 * 3 * 2 * positions * (work.width + work.q_width) * 4 * work.q_width
    return {
        "gflop": flops / 1e9,
        "seconds": step,
        "best_gflops": rate,
        "share_of_best": flops / 1e9 / step / rate,
        "share_of_time": {kind: round(t / spent.total(), 3) for kind, t in spent.most_common()},
    }


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    keep_freed_memory()
    cases = {"untrained": Workload(), "settled": Workload(entropy=2)}
    print(json.dumps({name: analyse(work) for name, work in cases.items()}, indent=2))
