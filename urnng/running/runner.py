"""Checks sentences, turns them into word ids, and runs a network on them in batches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

import torch

from urnng.batches import Batch, by_length
from urnng.compute.jit import Array
from urnng.errors import InputError
from urnng.models.abilities import Sampling
from urnng.models.network import Network
from urnng.system import progress
from urnng.text.documents import Contexts
from urnng.text.given import Text, as_read, given_sentences
from urnng.text.sentence import Sentence, split_words
from urnng.text.splitting import sentence_spans, with_closing_quotes
from urnng.text.vocabulary import Vocabulary

T = TypeVar("T")
BATCH_WORDS = 4096  # the most words in a batch, padding included
BATCH_TREES = 2**14  # the most trees or stacks that a batch holds at once
BATCH_TREE_WORDS = 2**20  # the limit on a batch's words times the trees held for each sentence


class Runner:
    """A network and its vocabulary. It is the base of `Model`, whose methods all need it."""

    def __init__(self, network: Network, vocabulary: Vocabulary, batch_size: int) -> None:
        self.network, self.vocabulary, self.batch_size = network, vocabulary, batch_size
        self._context = vocabulary.options.context
        network.use_vocabulary(vocabulary)

    @property
    def context(self) -> int:
        """The most earlier tokens of a passage that the model reads. You may lower it."""
        return self._context

    @context.setter
    def context(self, tokens: int) -> None:
        if tokens not in range((most := self.vocabulary.options.context) + 1):
            raise InputError(f"This model reads from 0 to {most:,} earlier tokens, not {tokens}.")
        self._context = int(tokens)

    def sampling(self, samples: int, temperature: float | None = None, seed: int = 0) -> Sampling:
        """Return these settings as a `Sampling`.

        Without a temperature, sums use the particle filter, and samples the family's own.
        """
        if temperature is None:
            return Sampling(samples, self.network.temperature, seed, particles=True)
        return Sampling(samples, temperature, seed)

    def tokens(self, words: Sequence[str]) -> tuple[str, ...]:
        """Return a sentence as the model reads it. A model of raw prose splits `sleeps.`."""
        return tuple(chain.from_iterable(as_read(words, self.vocabulary)))

    def check_length(self, sentence: Sentence) -> None:
        """Raise InputError if a sentence, or one of its words, is too long for this model.

        All models share one limit on the number of words. A family may have a lower one, for
        memory.
        """
        sentence.check_length()
        self.vocabulary.check_words(sentence)
        try:
            self.network.check_length(len(sentence.words), sentence.place)
        except InputError:  # check again without the tokens that the network never sees
            self.network.check_length(len(self.vocabulary.seen(sentence.words)), sentence.place)

    def network_as(self, ability: Callable[..., T]) -> T:
        """Return the network as `ability`, or raise InputError if its family lacks it."""
        kind: Any = ability
        if not isinstance(self.network, kind):
            raise InputError(f"This model ({self.network.family}) cannot {kind.verb}.")
        return self.network

    def in_batches(
        self,
        sentences: Sequence[Sequence[int]],
        run: Callable[[Batch], Iterable[T]],
        trees: int = 1,
        texts: Sequence[Sequence[str]] = (),
        contexts: Sequence[Array] = (),
    ) -> list[T | None]:
        """Call `run` on batches of sentences of similar length, and return its results in order.

        `sentences` are lists of word ids, and an empty one gets None. `run` returns one result for
        each sentence of its batch. `trees` is how many trees it holds for each sentence, and a
        large number makes the batches smaller. If `texts`, the same sentences as words, is given,
        each batch also has its `words`. `contexts` are the ids before each sentence.
        """
        results: list[T | None] = [None] * len(sentences)
        most = max(1, min(self.batch_size, BATCH_TREES // trees))
        budget = min(BATCH_WORDS, BATCH_TREE_WORDS // trees)
        with self.network.evaluating():
            for group in by_length([len(ids) for ids in sentences], most, budget):
                batch = Batch.of([sentences[index] for index in group], self.network.device)
                if texts:
                    batch.words = [self.vocabulary.seen(texts[index]) for index in group]
                if contexts and any(len(contexts[index]) for index in group):
                    batch = batch.after([contexts[index] for index in group])
                with progress.part(int(batch.lengths.sum())):
                    for index, result in zip(group, run(batch), strict=True):
                        results[index] = result
        return results

    def words_of(self, sentences: str | Iterable[Text]) -> list[tuple[str, ...]]:
        """Return each sentence as a tuple of words, or raise InputError if one cannot be used."""
        texts = []
        for sentence in given_sentences(sentences, self.vocabulary):
            self.check_length(sentence)
            texts.append(sentence.words)
        return texts

    def in_context(self, sentences: Iterable[Sentence]) -> list[Sentence]:
        """Return consecutive sentences, each with the `context` that this model reads."""
        return list(map(Contexts(self.vocabulary, self.context).read, sentences))

    def split_prefix(self, prefix: Text) -> tuple[Array, Text]:
        """Return the context that a prefix's earlier sentences make, and its last sentence.

        For a model that reads no context, the whole prefix is one sentence.
        """
        earlier: Sequence[Text] = []
        if self.vocabulary.options.context:
            text = prefix if isinstance(prefix, str) else " ".join(prefix)
            shown = text if isinstance(prefix, str) else with_closing_quotes(text)
            spans = sentence_spans(shown, self.vocabulary.options.language)
            parts = [" ".join(text[start:end].split()) for start, end in spans] or [""]
            *earlier, prefix = parts if isinstance(prefix, str) else map(split_words, parts)
        read = self.in_context(map(Sentence, [*self.words_of(earlier), ()]))
        return read[-1].context, prefix

    def prefix_batch(self, words: Sequence[str], context: Any = ()) -> Batch:
        """Return the start of one sentence as a batch."""
        batch = Batch.of([self.vocabulary.encode(words)[0]], self.network.device)
        return batch.after([context]) if len(context) else batch


def on_device(network: Network, device: str | torch.device) -> Network:
    """Move a network to a device, or raise InputError if that cannot be used."""
    try:
        if torch.device(device).type == "mps":
            raise RuntimeError("sums over trees need float64, which it lacks")
        network.to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"The device {device} cannot be used ({reason}). Try cpu.") from None
    return network
