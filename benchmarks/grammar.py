"""Times a grammar's training step on one thread, in turns with the released commit.

The settings are those of `experiment=craft_pcfg`. A step has the forward and backward passes, the
clipping and the optimiser. Times are of the processor, and so leave out waits for a busy core.
"""

import argparse
import json
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import released
import torch
from probes import peak_megabytes
from tabulate import tabulate
from workloads import bare_step

from lightning_modules import Marginal
from lightning_modules.objectives.biases import edge_odds
from lightning_modules.optim.optimisation import Optimisation
from urnng.batches import Batch, TrainingBatch
from urnng.compute.jit import Array
from urnng.compute.memory import keep_freed_memory
from urnng.model import Model
from urnng.models import PCFG
from urnng.models.abilities import Sampling
from urnng.text.vocabulary import SYMBOLS, Vocabulary

TYPES, SENTENCES, LONGEST, TURN = 5000, 8, 30, 5  # the last is of steps
Sentences = list[Array]


class Steps:
    """One side's grammar, which it trains on the batches that it is given."""

    def __init__(self, types: int, batches: list[Sentences]) -> None:
        keep_freed_memory()
        torch.set_num_threads(1)
        torch.manual_seed(0)
        vocabulary = Vocabulary([f"w{i}" for i in range(len(SYMBOLS), types)])
        self.network, self.batches = PCFG(types), [Batch.of(batch) for batch in batches]
        adam = Optimisation("adam", lr=2e-3, clip=3.0, betas=[0.75, 0.999])
        module = Marginal(Model(self.network, vocabulary), adam, Sampling())
        sentences = [sentence for batch in batches for sentence in batch]
        lengths = np.array([len(sentence) for sentence in sentences])
        text = SimpleNamespace(
            vocabulary=vocabulary, tokens=np.concatenate(sentences), lengths=lengths
        )
        self.step = bare_step(module)
        module._odds = edge_odds(text)  # as `setup` does, which needs a real Trainer

    def seconds(self, numbers: range) -> float:
        start = time.process_time()
        for batch in (self.batches[number] for number in numbers):
            self.step(TrainingBatch(batch, np.zeros(len(batch), np.uint64), 0, 0.0, len(batch)))
        return time.process_time() - start

    def values(self) -> tuple[Array, Array]:
        """The longest batch's log-probabilities, and their gradient."""
        log_p = self.network.lower_bound(max(self.batches, key=lambda b: b.ids.size))[0]
        slopes = torch.autograd.grad(log_p.sum(), list(self.network.parameters()))
        return log_p.detach().numpy(), torch.cat([slope.flatten() for slope in slopes]).numpy()

    def megabytes(self) -> float:
        return peak_megabytes()


def generated(count: int) -> tuple[int, list[Sentences]]:
    """Zipfian words, and as many batches of each length, which is near to what CRAFT has."""
    source = np.random.default_rng(0)
    lengths = source.permutation(np.arange(count) % LONGEST + 1)
    ranks = [(TYPES - len(SYMBOLS)) ** source.random((SENTENCES, length)) for length in lengths]
    return TYPES, [list(batch.astype(np.int64) + len(SYMBOLS) - 1) for batch in ranks]


def from_craft(root: str, count: int) -> tuple[int, list[Sentences]]:
    from datamodules.cache import open_corpus
    from datamodules.corpora import LAYOUTS
    from datamodules.options import Batching, Preparation
    from datamodules.plans import SentencePlan

    preparation = Preparation(
        max_length=LONGEST,
        vocabulary_size=TYPES,
        unknown="berkeley",
        lowercase=True,
        fold_numbers=True,
        keep_punctuation=False,
    )
    corpus = open_corpus(LAYOUTS["craft"](root), preparation)
    batches = map(corpus.batch, SentencePlan(corpus, Batching(SENTENCES), 1).steps(1, 0)[:count])
    return len(corpus.vocabulary), [
        [ids[:length] for ids, length in zip(b.ids, b.lengths, strict=True)] for b in batches
    ]


def compare(types: int, batches: list[Sentences]) -> dict[str, float]:
    """Values come from processes of their own, so the timed ones find their loops compiled."""
    with released.unpacked() as folder, ExitStack() as stack:
        values, sides = [], []
        for root in (released.OURS, folder):
            with released.side(root, Steps, types, batches) as call:
                values.append(call("values"))
            sides.append(stack.enter_context(released.side(root, Steps, types, batches)))
        turns = [range(len(batches))[i : i + TURN] for i in range(0, len(batches), TURN)]
        times = np.array([[call("seconds", turn) for call in sides] for turn in turns[:4] + turns])
        ours, theirs = times[-len(turns) :].sum(0) / len(batches)
        peaks = [call("megabytes") for call in sides]
    (log_p, gradient), (their_log_p, their_gradient) = values
    gap = np.linalg.norm(gradient - their_gradient) / np.linalg.norm(their_gradient)
    return {
        "seconds": ours,
        "released_seconds": theirs,
        "speedup": theirs / ours,
        "peak_mb": peaks[0],
        "released_peak_mb": peaks[1],
        "relative_log_p_difference": float(np.abs(log_p / their_log_p - 1).max()),
        "relative_gradient_difference": float(gap),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--craft", help="the CRAFT repository; without it, words are generated")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    text = from_craft(options.craft, options.steps) if options.craft else generated(options.steps)
    result = compare(*text)
    print(json.dumps(result, indent=2) if options.json else tabulate(result.items()))


if __name__ == "__main__":
    main()
