"""What every model family is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import nn

from urnng.compute.jit import Array
from urnng.compute.precision import float32_precision
from urnng.errors import InputError
from urnng.text.subwords import SubwordVocabulary
from urnng.text.vocabulary import Vocabulary

FAMILIES: dict[str, type["Network"]] = {}


class TrainingText(Protocol):
    vocabulary: Vocabulary
    lengths: Array
    labels: list[str]  # of the given trees; none in an unsupervised run

    @property
    def tokens(self) -> Array:
        """The ids of all the sentences, end to end."""

    def deepest_nesting(self) -> int:
        """The most phrases of a given tree that hold one word."""


class Network(nn.Module):
    """A family subclasses this, with `family="name"`, and the abilities that it has.

    Its constructor takes `vocabulary_size`, then annotated plain values, which it hands on here
    as its `config` to be saved.
    """

    family: ClassVar[str]
    # Arguments that shape no weight, so that a run from saved weights may set them afresh.
    retunable: ClassVar[tuple[str, ...]] = ("dropout", "init_range")
    temperature: ClassVar[float] = 2.0  # the default for its proposals
    bucketed: ClassVar[bool] = True  # whether a training batch may be chosen by length
    takes_subwords: ClassVar[bool] = False  # whether it reads a batch's `pieces`

    def __init_subclass__(cls, family: str) -> None:
        super().__init_subclass__()
        cls.family = family
        FAMILIES[family] = cls

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config
        self.ends_word: Array | None = None  # [V], in an open vocabulary: whether a piece does

    def use_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Note where an open vocabulary's words end."""
        self.check_vocabulary(vocabulary)
        if isinstance(vocabulary, SubwordVocabulary):
            self.ends_word = np.array(vocabulary.ends_word)

    @classmethod
    def check_vocabulary(cls, vocabulary: Vocabulary) -> None:
        if vocabulary.options.subwords and not cls.takes_subwords:
            raise InputError(
                f"The {cls.family} family needs whole words. Drop data.subwords, or use a binary "
                "RNNG or rnnlm."
            )

    @classmethod
    def for_text(cls, text: TrainingText, **settings: Any) -> Self:
        """A fresh network. A family overrides this if sizes or weights follow from the text."""
        family: Any = cls
        return family(len(text.vocabulary), **settings)

    def check_text(self, text: TrainingText) -> None:
        """Raise an `InputError` if this network, fresh or saved, cannot train on the text."""

    def check_length(self, words: int, place: str) -> None:
        """Raise an `InputError` that names the place, if a sentence this long would not fit."""

    @property
    def reads_words(self) -> bool:
        """Whether its batches need `words`, as they were typed, besides their ids."""
        return False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def initialise_uniformly(self, bound: float) -> None:
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout, no graph and full precision, so that figures depend on the weights alone."""
        training = self.training
        try:
            with (
                torch.no_grad(),
                torch.autocast(self.device.type, enabled=False),
                float32_precision("ieee"),
            ):
                self.eval()
                yield
        finally:
            self.train(training)
