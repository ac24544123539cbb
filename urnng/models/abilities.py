"""What a family can do. Commands and metrics are written against these alone."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch

from urnng.arguments import require_count
from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.errors import InputError
from urnng.trees.binary import Span
from urnng.trees.tree import Phrase


@dataclass(frozen=True)
class Sampling:
    """How to draw trees from a proposal: how many, and by what its scores are divided."""

    samples: int = 1000
    temperature: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_count(self.samples, "samples")
        if not 0 < self.temperature < float("inf"):
            raise InputError(f"The temperature must be above 0, not {self.temperature}.")

    def seeds(self, batch: Batch, purpose: str = "") -> Array:
        """A seed per sentence from its words, so that no batching or sharding changes a figure."""
        salt = f"{self.seed} {purpose} ".encode()
        digests = (
            hashlib.blake2b(salt + ids[:length].astype("<i8").tobytes(), digest_size=8).digest()
            for ids, length in zip(batch.ids, batch.lengths, strict=True)
        )
        return np.frombuffer(b"".join(digests), "<u8").copy()


class Parse(NamedTuple):
    phrases: list[Phrase]  # parents first
    marginals: Array | None = None  # [N+1, N+1], where the family has them and they were asked for


class TaggedParse(Parse):
    """A parse whose words have tags. `Parse` itself keeps its two fields."""

    tags: Sequence[str]

    def __new__(cls, phrases: list[Phrase], marginals: Array | None, tags: Sequence[str]) -> Self:
        parse = super().__new__(cls, phrases, marginals)
        parse.tags = tags
        return parse


class LogProbabilities(NamedTuple):
    """Natural logarithms [B]."""

    with_end: Array
    without_end: Array | None  # None in a family with no end symbol
    effective_samples: Array | None = None  # None where the figures are exact

    @classmethod
    def from_weights(cls, with_end: Array, without_end: Array | None) -> "LogProbabilities":
        """Estimate by importance sampling, from log(p / proposal) [B, K]."""
        total = np.logaddexp.reduce
        log_count = np.log(with_end.shape[1])
        return cls(
            with_end=total(with_end, axis=1) - log_count,
            without_end=None if without_end is None else total(without_end, axis=1) - log_count,
            effective_samples=np.exp(2 * total(with_end, axis=1) - total(2 * with_end, axis=1)),
        )


class Draw(NamedTuple):
    ids: list[int]
    phrases: list[Phrase] | None = None


class Step(NamedTuple):
    """What a beam holds once it has read a word. Logarithms are natural."""

    log_prefix: float
    distance: int
    entropy: float
    stack_depth: float
    nodes_closed: float
    reduces: list[int]  # after each word so far, in the likeliest analysis


class Parses(ABC):
    verb: ClassVar[str] = "parse"
    decoders: ClassVar[tuple[str, ...]]  # the first is the default
    labelled: ClassVar[bool] = False

    @abstractmethod
    def parse(self, batch: Batch, decoder: str, sampling: Sampling, marginals: bool) -> list[Parse]:
        """One tree per sentence."""


class Scores(ABC):
    verb: ClassVar[str] = "score sentences"

    @abstractmethod
    def score(self, batch: Batch, sampling: Sampling) -> LogProbabilities:
        """The probability of each sentence."""


class SumsTrees(ABC):
    verb: ClassVar[str] = "sum over every tree"

    @abstractmethod
    def sum_trees(self, batch: Batch) -> Array:
        """[B]: exact log-probabilities with the end. The cost is exponential in the length."""


class HasLatentTrees(ABC):
    verb: ClassVar[str] = "describe a posterior over trees"

    @abstractmethod
    def diagnose(self, batch: Batch, sampling: Sampling, prior: bool) -> dict[str, Array]:
        """Per sentence: `kl`, `reconstruction`, `entropy` and, if `prior`, `prior_entropy`."""


class ScoresWords(ABC):
    verb: ClassVar[str] = "score word by word"

    @abstractmethod
    def word_log_probabilities(self, batch: Batch, beam: int) -> Array:
        """[B, N+1]: each word given those before it, then at `length` the end."""


class Prunes(ABC):
    verb: ClassVar[str] = "prune its search"

    @abstractmethod
    def pruned_word_log_probabilities(self, batch: Batch, beam: int) -> Array:
        """Nearly what `ScoresWords` gives, in less time."""


class Analyses(ABC):
    verb: ClassVar[str] = "give a parser's predictors"

    @abstractmethod
    def analyse(self, batch: Batch, beam: int) -> list[list[Step]]:
        """For each sentence, a step for each word and then one for the end."""


class HasVectors(ABC):
    verb: ClassVar[str] = "give vectors"

    @abstractmethod
    def vectors(self, batch: Batch) -> list[tuple[Array, dict[Span, Array]]]:
        """For each sentence, its state [N, H] after each word, and any constituents' vectors."""


class ScoresRunningText(ABC):
    verb: ClassVar[str] = "score running text"

    @abstractmethod
    def score_running_text(self, sentences: Iterable[Sequence[int]]) -> float | None:
        """The log-probability of the sentences as one text; None if it was not trained that way."""


class Generates(ABC):
    verb: ClassVar[str] = "generate"

    @abstractmethod
    def draw(self, count: int, max_length: int, generator: torch.Generator) -> list[Draw | None]:
        """Try `count` times; None for a try that ran too long or did not end in one tree."""
