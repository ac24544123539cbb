"""Times the labelled RNNG beside aistairc/rnng-pytorch, alternately in one run.

Both train a stack-only generator with a full softmax on the same batches of CRAFT. Each then
searches the same sentences with the model that it trained, since search depends on the weights.
"""

import argparse
import importlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from workloads import bare_step, seconds

from datamodules.cache import open_corpus
from datamodules.corpora import LAYOUTS
from datamodules.corpus import Corpus
from datamodules.options import Batching, Preparation
from datamodules.plans import SentencePlan
from lightning_modules import Supervised
from lightning_modules.optim.optimisation import Optimisation
from urnng.batches import Batch, TrainingBatch
from urnng.compute.memory import keep_freed_memory
from urnng.model import Model
from urnng.models import LabelledRNNG
from urnng.models.abilities import Sampling
from urnng.models.labelled_rnng.actions import oracle
from urnng.models.labelled_rnng.search import WORD_SHARE

WIDTH, LAYERS, DROPOUT, BEAM = 256, 2, 0.3, 100  # the peer's default sizes


class GeneratorAlone(Supervised):
    """The peer has no discriminative parser."""

    def training_step(self, batch: TrainingBatch, batch_idx: int) -> torch.Tensor:
        planned = self.network.plan_given_trees(batch.sentences)
        return self.loss(batch, sum(self.network.generator(batch.sentences, planned))[:, 0])


class Ours:
    def __init__(self, corpus: Corpus, training: type[Supervised]) -> None:
        sizes = {"width": WIDTH, "layers": LAYERS, "dropout": DROPOUT}
        self.network = LabelledRNNG.for_text(corpus, **sizes, stack_only=True, classes=1)
        model, adam = Model(self.network, corpus.vocabulary), Optimisation("adam", 1e-3)
        self.step = bare_step(training(model, adam, Sampling()))

    def prepare(self, batch: Batch) -> TrainingBatch:
        seed = int(batch.ids.sum())
        return TrainingBatch(batch, np.zeros(len(batch), np.int64), seed, 0.0, len(batch))

    def search(self, batch: Batch) -> float:
        with self.network.evaluating():
            log_p = self.network.word_log_probabilities(batch, BEAM)
        return float((log_p[:, :-1] * batch.within()).sum())


class Peer:
    """Its batched model, which `--fixed_stack` selects. Its oracles are made off the clock."""

    def __init__(self, folder: Path, corpus: Corpus, labels: dict[str, int]) -> None:
        sys.path.append(str(folder))
        sys.dont_write_bytecode = True
        self.labels = labels
        self.depth = importlib.import_module("utils").get_top_down_max_stack_size
        self.actions = importlib.import_module("action_dict").TopDownActionDict(list(labels))
        self.network = importlib.import_module("fixed_stack_models").FixedStackRNNG(
            self.actions, len(corpus.vocabulary), 0, WIDTH, WIDTH, LAYERS, DROPOUT
        )
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)

    def prepare(self, batch: Batch) -> tuple[Any, ...]:
        names = self.actions.i2a[1:]  # after its padding, it numbers the actions as we do
        trees = zip(batch.phrases, batch.lengths.tolist(), strict=True)
        walks = [[names[action] for action in oracle(*tree, self.labels)] for tree in trees]
        words, depth = torch.from_numpy(batch.ids), max(map(self.depth, walks))
        return words, self.actions.mk_action_tensor(walks), None, depth, words > 0

    def step(self, inputs: tuple[Any, ...]) -> None:
        self.optimiser.zero_grad()
        (self.network(*inputs)[0] / len(inputs[0])).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5)
        self.optimiser.step()

    @torch.no_grad()
    def search(self, batch: Batch) -> float:
        words, widths = torch.from_numpy(batch.ids), (BEAM, BEAM // WORD_SHARE, BEAM // 100)
        _, surprisals = self.network.word_sync_beam_search(words, words > 0, *widths, -1)
        return -float(sum(map(sum, surprisals)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--craft", help="the CRAFT repository; default: download it")
    parser.add_argument("--reference", type=Path, help="a checkout of aistairc/rnng-pytorch")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--sentences", type=int, default=30, help="to search, ten at a time")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    preparation = Preparation(vocabulary_size=5000, max_length=40)
    corpus = open_corpus(LAYOUTS["craft"](options.craft), preparation, None, True)
    sides: dict[str, Any] = {"ours": Ours(corpus, GeneratorAlone)}
    if options.reference:
        sides["reference"] = Peer(options.reference, corpus, sides["ours"].network.labels)
    trainers = sides | {"ours_with_parser": Ours(corpus, Supervised)}
    steps = SentencePlan(corpus, Batching(), 1).steps(1, 0)[: options.steps]
    times = []
    for batch in map(corpus.batch, steps):
        work = [(side.step, side.prepare(batch)) for side in trainers.values()]
        times.append([seconds(lambda step=step, given=given: step(given)) for step, given in work])
    training = dict(zip(trainers, np.mean(times[3:], axis=0).tolist(), strict=True))

    held_out = [corpus.vocabulary.encode(s.words)[0] for s in corpus.held_out("valid")]
    texts = sorted([ids for ids in held_out if len(ids) <= 40][: options.sentences], key=len)
    search, log_p = dict.fromkeys(sides, 0.0), dict.fromkeys(sides, 0.0)
    for side in sides.values():
        side.search(Batch.of(texts[:2]))
    for start in range(0, len(texts), 10):
        for name, side in sides.items():
            batch, found = Batch.of(texts[start : start + 10]), []
            search[name] += seconds(lambda: found.append(side.search(batch)))  # noqa: B023
            log_p[name] += found[0]
    words = sum(map(len, texts))
    for row in (training, search):
        row["speedup"] = row["reference"] / row["ours"] if options.reference else None
    perplexities = {name: math.exp(-total / words) for name, total in log_p.items()}
    search |= {"words": words, "perplexity": perplexities}
    print(json.dumps({"training_step": training, "search": search}, indent=2))


if __name__ == "__main__":
    main()
