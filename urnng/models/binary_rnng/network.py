"""The binary RNNG family, which joins the generator and the inference network q."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from urnng.arguments import Count, Positive, Rate, Whole
from urnng.batches import Batch
from urnng.compute.jit import Array, host
from urnng.crf import BinaryTrees, TreeCRF
from urnng.crf.transitions import Transitions
from urnng.errors import InputError
from urnng.models.abilities import (
    BEAM,
    Analyses,
    Continuation,
    Continues,
    Draw,
    Generates,
    HasLatentTrees,
    HasVectors,
    LogProbabilities,
    Measures,
    Parse,
    Parses,
    Sampling,
    Scores,
    ScoresWords,
    SumsTrees,
)
from urnng.models.binary_rnng import ancestral, search
from urnng.models.binary_rnng.agreement import check_agreement
from urnng.models.binary_rnng.analyses import MEASURES, analyse
from urnng.models.binary_rnng.continuation import continuations
from urnng.models.binary_rnng.forest import plan
from urnng.models.binary_rnng.generator import Generator, JointScore
from urnng.models.binary_rnng.importance import score_trees, sum_trees
from urnng.models.binary_rnng.inference import PretrainedSpanScorer, SpanEncoder, SpanScorer
from urnng.models.binary_rnng.stacks import Stacks
from urnng.models.binary_rnng.vectors import tree_vectors
from urnng.models.binary_rnng.walker import BinaryWalker, sure_shares
from urnng.models.network import Network, TrainingText
from urnng.models.particles import estimate
from urnng.models.stack import stack_named
from urnng.models.words import Words
from urnng.pretrained import Encoder, open_encoder
from urnng.system import progress
from urnng.text.vocabulary import END, START
from urnng.trees.binary import Span
from urnng.trees.tree import unlabelled

# The collapse table's figures are means over a corpus, so a few trees per sentence are enough.
KL_SAMPLES, PRIOR_SAMPLES = 10, 2


class BinaryRNNG(
    Network,
    Parses,
    Scores,
    SumsTrees,
    HasLatentTrees,
    ScoresWords,
    Continues,
    Generates,
    Analyses,
    HasVectors,
    family="binary_rnng",
):
    """The binary RNNG of Kim et al. (2019): a generator p(x, z) and a parser q(z | x).

    Here x is a sentence and z an unlabelled binary tree. The URNNG and the supervised RNNG are both
    this network, and differ only in how they are trained.

    - `width`: the size of the word embeddings and of the generator's states.
    - `layers`: the number of layers in the network that reads the stack.
    - `dropout`: the dropout rate in both networks.
    - `q_width`: the size of each direction of q's BiLSTM.
    - `positions`: the size of q's table of position embeddings. Later positions use its last row.
      `for_text` makes it fit the longest training sentence, unless it is given.
    - `q_start_id`, `q_end_id`: the ids of the symbols that q reads before and after a sentence.
    - `init_range`: the weights start uniform between minus and plus this value.
    - `q`: `"crf"` for the paper's `TreeCRF`, or `"transition"` for a shift-reduce parser that
      chooses each action separately.
    - `q_encoder`: a pretrained encoder for q to read, as a folder or a name on Hugging Face. It is
      frozen, and is not saved with the weights.
    - `q_encoder_revision`: that encoder's revision; by default the latest.
    - `stack`: that network: `"lstm"`, `"gru"`, `"transformer"`, or the import path of your own
      `StackNetwork`.
    - `pointer`: whether it has a `Pointer` to earlier sentences. `data.context` sets this.

    The decoder `cky` gives q's most probable tree (its greedy one, with `"transition"`), and `mbr`
    the tree with the most correct spans in expectation. `rerank` lets the generator choose among
    the `cky` tree and samples from q.

    The network is built from three parts. To replace one, subclass it with a new `family=` and
    override `build_words`, `build_generator` or `build_span_encoder`. A generator has two forms,
    `forward` and `stacks`, which must agree; see `check_forms`.
    """

    decoders = ("cky", "mbr", "rerank")
    takes_subwords = takes_context = True
    measures = MEASURES

    def __init__(
        self,
        vocabulary_size: int,
        width: Count = 650,
        layers: Count = 2,
        dropout: Rate = 0.5,
        q_width: Count = 256,
        positions: Count = 250,
        q_start_id: Whole = START,
        q_end_id: Whole = END,
        init_range: Positive = 0.1,
        q: Literal["crf", "transition"] = "crf",
        q_encoder: str | None = None,
        q_encoder_revision: str | None = None,
        stack: str = "lstm",
        pointer: bool = False,
    ) -> None:
        super().__init__(
            width=width,
            layers=layers,
            dropout=dropout,
            q_width=q_width,
            positions=positions,
            q_start_id=q_start_id,
            q_end_id=q_end_id,
            init_range=init_range,
            q=q,
            stack=stack,
            pointer=pointer,
        )
        self.encoder: Encoder | None = None
        if q_encoder is not None:
            self.encoder = open_encoder(q_encoder, q_encoder_revision)
            self.config |= {
                "q_encoder": self.encoder.name,
                "q_encoder_revision": self.encoder.revision,
            }
        self.generator = self.build_generator(self.build_words(vocabulary_size))
        ignored = {
            "model.stack": stack != "lstm" and type(self.generator.stack) is not stack_named(stack),
            "data.context": pointer and self.generator.pointer is None,
        }
        if keys := " and ".join(filter(ignored.get, ignored)):
            raise InputError(
                f"{type(self).__name__}.build_generator ignores {keys}. Give the generator the "
                "`stack` and `pointer` of `self.config`."
            )
        self.q = self.build_span_encoder()
        self.initialise_uniformly(init_range)

    def build_words(self, vocabulary_size: int) -> Words:
        """Return the table that embeds words and predicts them."""
        return Words(vocabulary_size, self.config["width"])

    def build_generator(self, words: Words) -> Generator:
        """Return the generator p(x, z), built on this table of words."""
        names = ("layers", "dropout", "stack", "pointer")
        return Generator(words, **{name: self.config[name] for name in names})

    def build_span_encoder(self) -> SpanEncoder:
        """Return the network that gives q its span scores."""
        config = self.config
        sizes = {name: config[name] for name in ("width", "q_width", "positions", "dropout")}
        sizes["boundaries"] = config["q_start_id"], config["q_end_id"]
        if self.encoder is None:
            return SpanScorer(**sizes)
        return PretrainedSpanScorer(self.encoder, **sizes)

    @property
    def reads_words(self) -> bool:
        return self.encoder is not None

    @classmethod
    def for_text(cls, text: TrainingText, **settings: Any) -> Self:
        network = super().for_text(text, **{"positions": int(text.lengths.max()) + 2} | settings)
        network.stacks()  # refuse a faulty subclass before it is trained
        return network

    def check_forms(self) -> None:
        """Raise InputError unless the generator is the same model in training and in search."""
        with self.evaluating():
            check_agreement(self.generator, self.generator.stacks())

    def stacks(self, context: Array | None = None) -> Stacks:
        """Return the generator's step-by-step form, for a batch with this `context`.

        One with a user's own parts is checked first.
        """
        if type(self) is not BinaryRNNG or "." in self.config["stack"]:
            with progress.paused():
                self.check_forms()
        pool = self.generator.stacks()
        pool.context = context
        return pool

    def posterior(self, batch: Batch, temperature: float = 1.0) -> TreeCRF | Transitions:
        """Return q(tree | sentence) for the batch, with span scores divided by `temperature`."""
        scores = self.q(batch, self.generator.embedding)
        scores = scores if temperature == 1 else scores / temperature
        if self.config["q"] == "transition":
            return Transitions(scores, batch.lengths, Sampling().seeds(batch, "estimates"))
        return TreeCRF(scores, batch.lengths)

    def log_joint(self, batch: Batch, trees: BinaryTrees) -> JointScore:
        """Return the generator's log-probabilities [B, K] of each tree's words and actions."""
        return self.generator(plan(batch, trees))

    def score_given_trees(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return log p(words), log p(actions) and log q(tree), each [B], for supervised training.

        The trees are `batch.phrases`, made binary by branching to the right.
        """
        assert batch.phrases is not None
        spans = [[phrase[:2] for phrase in tree] for tree in batch.phrases]
        trees = BinaryTrees.from_spans(spans, batch.lengths)
        joint, log_q_tree = self.log_joint(batch, trees), self.posterior(batch).log_prob(trees)
        return joint.log_p_words[:, 0], joint.log_p_actions[:, 0], log_q_tree

    def parse(self, batch: Batch, decoder: str, sampling: Sampling, marginals: bool) -> list[Parse]:
        posterior = self.posterior(batch)
        trees = posterior.mbr() if decoder == "mbr" else posterior.argmax()
        if decoder == "rerank":
            proposal = self.posterior(batch, sampling.temperature)
            drawn = proposal.sample(sampling.samples, sampling.seeds(batch))
            reduces = np.concatenate([trees.grouped, drawn.grouped], axis=1)
            joint = score_trees(self.generator, batch, BinaryTrees(reduces, batch.lengths))
            best = (joint[0] + joint[1]).argmax(1)
            trees = BinaryTrees(reduces[np.arange(len(batch)), best], batch.lengths)
        charts = host(posterior.marginals()) if marginals else [None] * len(batch)
        return [
            Parse(unlabelled(spans, length), chart)
            for spans, length, chart in zip(
                trees.spans(), batch.lengths.tolist(), charts, strict=True
            )
        ]

    def score(self, batch: Batch, sampling: Sampling) -> LogProbabilities:
        if sampling.particles:
            marginals = host(self.posterior(batch).marginals())
            walker = BinaryWalker(self.stacks(batch.context), batch, marginals)
            return estimate(walker, batch, sampling, sure_shares(batch.lengths, sampling.samples))
        proposal = self.posterior(batch, sampling.temperature)
        trees = proposal.sample(sampling.samples, sampling.seeds(batch))
        joint, log_q = score_trees(self.generator, batch, trees), host(proposal.log_prob(trees))
        return LogProbabilities.from_weights(
            joint[0] + joint[1] - log_q, joint[2] + joint[3] - log_q
        )

    def sum_trees(self, batch: Batch) -> Array:
        return sum_trees(self.generator, batch)

    def diagnose(self, batch: Batch, sampling: Sampling, prior: bool) -> dict[str, Array]:
        posterior = self.posterior(batch)
        trees = posterior.sample(min(sampling.samples, KL_SAMPLES), sampling.seeds(batch, "kl"))
        _, _, words, actions = score_trees(self.generator, batch, trees).mean(2)
        entropy = host(posterior.entropy()).astype(np.float64)
        figures = {"kl": -entropy - actions, "reconstruction": words, "entropy": entropy}
        if prior:
            seeds = sampling.seeds(batch, "prior")
            figures["prior_entropy"] = ancestral.prior_entropy(
                self.stacks(), batch, seeds, PRIOR_SAMPLES
            )
        return figures

    def word_log_probabilities(self, batch: Batch, beam: int) -> Array:
        return search.word_log_probabilities(self.stacks(batch.context), batch, beam)

    def continuation(self, prefix: Batch, beam: int) -> Continuation:
        with progress.paused():
            return next(self.continuations(prefix, beam))[1]

    def continuations(self, prefixes: Batch, beam: int) -> Iterator[tuple[int, Continuation]]:
        return continuations(self.stacks(prefixes.context), prefixes, beam)

    def draw(self, count: int, max_length: int, generator: torch.Generator) -> list[Draw | None]:
        return self.draw_after(Batch.of([[]], self.device), count, max_length, generator)

    def draw_after(
        self, prefix: Batch, count: int, max_length: int, generator: torch.Generator
    ) -> list[Draw | None]:
        pool = self.stacks(prefix.context)
        return ancestral.draw(pool, prefix, BEAM, count, max_length, generator, self.ends_word)

    def analyse(self, batch: Batch, beam: int) -> list[list[Measures]]:
        return analyse(self.stacks(batch.context), batch, beam)

    def vectors(self, batch: Batch) -> list[tuple[Array, dict[Span, Array]]]:
        return tree_vectors(self.stacks(), batch, self.posterior(batch).argmax())
