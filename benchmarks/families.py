"""A training step of each family at its paper's size."""

import numpy as np
import torch
from workloads import Work, Workload, bare_step, training

from lightning_modules import Marginal, NextWord, Supervised
from lightning_modules.optim.optimisation import Optimisation
from urnng import TreeCRF
from urnng.batches import TrainingBatch
from urnng.model import Model
from urnng.models import PCFG, PRPN, RNNLM, BinaryRNNG, LabelledRNNG
from urnng.models.abilities import Sampling
from urnng.text.vocabulary import SYMBOLS, Vocabulary
from urnng.trees.tree import unlabelled

SGD, ADAM = Optimisation(lr=0.1), Optimisation(name="adam", lr=1e-3)
# Besides the URNNG, whose step is a workload of its own.
FAMILIES = {
    "rnng": (BinaryRNNG, Supervised, SGD, {}),
    "labelled_rnng": (LabelledRNNG, Supervised, SGD, {}),
    "pcfg": (PCFG, Marginal, ADAM, {"bias_epochs": 0}),
    "prpn": (PRPN, NextWord, ADAM, {}),
    "rnnlm": (RNNLM, NextWord, SGD, {}),
}


def training_step(family: str, work: Workload) -> Work:
    """Each network has its own default sizes, unless the workload's width is not the paper's.

    Given trees are binary, and drawn uniformly.
    """
    if family == "urnng":
        return training(work)
    kind, objective, optimisation, options = FAMILIES[family]
    torch.manual_seed(0)
    network = kind(work.types, **{} if work.width == Workload.width else {"width": work.width})
    vocabulary = Vocabulary([f"w{i}" for i in range(len(SYMBOLS), work.types)])
    module = objective(Model(network, vocabulary), optimisation, Sampling(), **options)
    batch, size, seeds = work.batch(), work.length + 1, np.arange(work.sentences)
    trees = TreeCRF(torch.zeros(len(batch), size, size)).sample(1, seeds)
    batch.phrases = [unlabelled(spans, work.length) for (spans,) in trees.spans()]
    step = bare_step(module.to(work.device))
    return lambda: step(TrainingBatch(batch, seeds, 0, 0.0, len(batch)))
