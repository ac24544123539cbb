"""`Network`, the base class of every model family, and the registry of families by name."""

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
    """What a family may read about the training corpus, to size or to check a network.

    - `vocabulary`: the vocabulary with which the corpus was encoded.
    - `lengths`: the length of each training sentence.
    - `labels`: the phrase labels of the training trees; empty in an unsupervised run.
    """

    vocabulary: Vocabulary
    lengths: Array
    labels: list[str]

    @property
    def tokens(self) -> Array:
        """The ids of all the sentences, end to end."""

    def deepest_nesting(self) -> int:
        """Return the greatest number of phrases that contain one word, in any training tree."""


class Network(nn.Module):
    """The base class of every model family: a torch module that can be saved and rebuilt.

    To add a family, subclass this class and the abilities that the family has (see
    `urnng.models.abilities`), and give it a name, as in
    `class Bigram(Network, LeftToRight, family="bigram")`. A saved model records that name.

    The constructor takes `vocabulary_size` first. Its other arguments must be plain values, such as
    numbers and strings, with type annotations, against which the user's settings are checked. Pass
    those on by keyword to `super().__init__`. They are kept in `config`, saved with the model, and
    given to the constructor again when the model is loaded.

    A family may override these class attributes:

    - `retunable`: the arguments that affect no weight's shape, and that a run which starts from
      saved weights may therefore change.
    - `temperature`: the default temperature of the distribution from which it samples trees.
    - `bucketed`: whether a training batch may be made of sentences of similar length.
    - `takes_subwords`: whether it accepts a subword vocabulary, by reading `Batch.pieces`.
      A `LeftToRight` family does.
    - `takes_context`: whether it can read `Batch.context`. Its constructor then takes `pointer`.
    """

    family: ClassVar[str]
    retunable: ClassVar[tuple[str, ...]] = ("dropout", "init_range")
    temperature: ClassVar[float] = 2.0
    bucketed: ClassVar[bool] = True
    takes_subwords: ClassVar[bool]
    takes_context: ClassVar[bool] = False

    def __init_subclass__(cls, family: str | None = None) -> None:
        super().__init_subclass__()
        if family is not None:
            cls.family = family
            FAMILIES[family] = cls
        elif not any(getattr(x, "__isabstractmethod__", False) for x in vars(cls).values()):
            raise TypeError(f'{cls.__name__} needs a name, as in family="mine".')

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config
        self.ends_word: Array | None = None  # with subwords: whether each piece [V] ends a word

    def use_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Check the vocabulary and, if it has subwords, record which pieces end a word."""
        self.check_vocabulary(vocabulary)
        if isinstance(vocabulary, SubwordVocabulary):
            self.ends_word = np.array(vocabulary.ends_word)

    @classmethod
    def check_vocabulary(cls, vocabulary: Vocabulary) -> None:
        """Raise `InputError` if the text has subwords or a context, and this family cannot."""
        if vocabulary.options.subwords and not getattr(cls, "takes_subwords", False):
            raise InputError(
                f"The {cls.family} family needs whole words. Drop data.subwords, or use a binary "
                "RNNG, rnnlm or transformer."
            )
        if vocabulary.options.context and not cls.takes_context:
            raise InputError(
                f"The {cls.family} family reads one sentence at a time. Drop data.context, or use "
                "a binary RNNG, rnnlm or transformer."
            )

    @classmethod
    def for_text(cls, text: TrainingText, **settings: Any) -> Self:
        """Return an untrained network for this corpus, built with these constructor arguments.

        Override it if the family's sizes or initial weights depend on the corpus.
        """
        family: Any = cls
        if text.vocabulary.options.context and cls.takes_context:
            settings["pointer"] = True
        return family(len(text.vocabulary), **settings)

    def check_text(self, text: TrainingText) -> None:
        """Raise `InputError` if this network, new or loaded, cannot train on the corpus.

        By default every corpus is accepted.
        """

    def check_length(self, words: int, place: str) -> None:
        """Raise `InputError` if a sentence of this many words is too long for this network.

        The message should start with `place`, which says where the sentence is. By default every
        length is accepted.
        """

    @property
    def reads_words(self) -> bool:
        """Whether its batches need `Batch.words`, the words as written, as well as their ids."""
        return False

    @property
    def device(self) -> torch.device:
        """The device that holds the network's weights."""
        return next(self.parameters()).device

    def initialise_uniformly(self, bound: float) -> None:
        """Set every parameter to random values drawn uniformly from `-bound` to `bound`."""
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn off dropout, gradients and reduced precision inside a `with` block.

        The results then depend on the weights alone, and not on the training settings. The earlier
        mode is restored afterwards.
        """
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
