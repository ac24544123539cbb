"""A network with its vocabulary: words in; trees, scores and sentences out."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
import torch

from urnng import folder
from urnng.arguments import require_count
from urnng.batches import Batch, by_length
from urnng.compute.jit import Array
from urnng.errors import InputError
from urnng.generation import MAX_TRIES as MAX_TRIES  # the first release has it here
from urnng.generation import usable_sentences
from urnng.hub import model_path
from urnng.models.abilities import (
    Analyses,
    Draw,
    Generates,
    HasVectors,
    Parse,
    Parses,
    Prunes,
    Sampling,
    Scores,
    ScoresWords,
)
from urnng.models.left_to_right import LeftToRight
from urnng.models.network import Network
from urnng.predictors import Predictors, figures_of
from urnng.results import Generated, Score, Surprisal, Vectors
from urnng.stimuli import score_frame
from urnng.text.given import Text, given_sentences
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import END, SYMBOLS, Vocabulary
from urnng.trees.tree import Tree
from urnng.unseen import whole_chart, whole_tree, whole_vectors

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["Generated", "Model", "Score", "Surprisal", "load"]
T = TypeVar("T")
Row = TypeVar("Row", Surprisal, Predictors)
BATCH_WORDS = 4096  # the most words in a batch, padding included
BATCH_TREE_WORDS = 2**20  # the limit on a batch's words times the trees held for each sentence


class Model:
    """Methods take a list of sentences and return a list, or take one string and return one result.

    A sentence in a list is a string, split at spaces, or a list of words.
    """

    def __init__(self, network: Network, vocabulary: Vocabulary, batch_size: int = 256) -> None:
        self.network, self.vocabulary, self.batch_size = network, vocabulary, batch_size
        self.gold_sentences: frozenset[str] = frozenset()  # digests of those seen as gold trees
        self.saved_card = ""  # the one that it was loaded with
        network.use_vocabulary(vocabulary)

    def card(self) -> str:
        """Return the model's card in Markdown: its data, recipe, figures and limits."""
        return folder.card_for(self.network, self.vocabulary, self.saved_card)

    def save(self, path: str | Path) -> None:
        """Write a model folder, which `urnng.load` opens."""
        parts = self.network, self.vocabulary, self.gold_sentences, self.saved_card
        folder.save(Path(path).expanduser(), *parts)

    # A str is also an Iterable[str], so in each pair of overloads the one for a str comes first.
    @overload
    def parse(
        self,
        sentences: str,
        *,
        decoder: str | None = ...,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
        probabilities: bool = ...,
    ) -> Tree: ...  # type: ignore[overload-overlap]
    @overload
    def parse(
        self,
        sentences: Iterable[Text],
        *,
        decoder: str | None = ...,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
        probabilities: bool = ...,
    ) -> list[Tree]: ...
    def parse(
        self,
        sentences: str | Iterable[Text],
        *,
        decoder: str | None = None,
        samples: int = 100,
        temperature: float | None = None,
        seed: int = 0,
        probabilities: bool = False,
    ) -> Tree | list[Tree]:
        """A `Tree` over every word given, as typed. `probabilities` adds each span's."""
        sampling = self.sampling(samples, temperature, seed)
        parses = self._parses(sentences, decoder, sampling, probabilities)
        trees = [whole_tree(*row, self.network_as(Parses).labelled) for row in parses]
        return trees[0] if isinstance(sentences, str) else trees

    def span_probabilities(self, sentences: Iterable[Text]) -> list[Array]:
        """[N+1, N+1] over all of a sentence's words. With no marginals, its tree's spans have 1."""
        parses = self._parses(sentences, None, self.sampling(100), True)
        return [whole_chart(*row, self.network_as(Parses).labelled) for row in parses]

    @overload
    def score(
        self,
        sentences: str,
        *,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
    ) -> Score: ...  # type: ignore[overload-overlap]
    @overload
    def score(
        self,
        sentences: Iterable[Text],
        *,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
    ) -> list[Score]: ...
    def score(
        self,
        sentences: str | Iterable[Text],
        *,
        samples: int = Sampling.samples,
        temperature: float | None = None,
        seed: int = 0,
    ) -> Score | list[Score]:
        """A `Score` per sentence, by importance sampling in the families that need it."""
        network, sampling = self.network_as(Scores), self.sampling(samples, temperature, seed)

        def rows(batch: Batch) -> Iterable[tuple[float, ...]]:
            columns = network.score(batch, sampling)
            filled = [[math.nan] * len(batch) if c is None else c.tolist() for c in columns]
            return zip(*filled, strict=True)

        texts = self._words(sentences)
        encoded = [self.vocabulary.encode(words)[0] for words in texts]
        scores = []
        for ids, row in zip(encoded, self.in_batches(encoded, rows, samples, texts), strict=True):
            with_end, without_end, effective = row or (math.nan,) * 3
            unknown = sum(map(self.vocabulary.is_unknown, ids))
            scores.append(Score(with_end, without_end, len(ids), unknown, effective))
        return scores[0] if isinstance(sentences, str) else scores

    @overload
    def surprisal(
        self, sentences: str, *, beam: int = ..., prune: bool = ...
    ) -> list[Surprisal]: ...  # type: ignore[overload-overlap]
    @overload
    def surprisal(
        self, sentences: Iterable[Text], *, beam: int = ..., prune: bool = ...
    ) -> list[list[Surprisal]]: ...
    def surprisal(
        self, sentences: str | Iterable[Text], *, beam: int = 100, prune: bool = False
    ) -> list[Surprisal] | list[list[Surprisal]]:
        """Per sentence, a `Surprisal` for each word and then one for the end.

        `prune` makes a search quicker and slightly less exact. It does nothing where there is none.
        """
        search = self._word_scorer(prune)

        def figures(batch: Batch) -> Iterable[Any]:
            bits = (-search(batch, beam) / math.log(2)).tolist()
            return ([{"surprisal_bits": value} for value in row] for row in bits)

        return self._by_word(sentences, beam, figures, Surprisal)

    @overload
    def predictors(self, sentences: str, *, beam: int = ...) -> list[Predictors]: ...  # type: ignore[overload-overlap]
    @overload
    def predictors(
        self, sentences: Iterable[Text], *, beam: int = ...
    ) -> list[list[Predictors]]: ...
    def predictors(
        self, sentences: str | Iterable[Text], *, beam: int = 100
    ) -> list[Predictors] | list[list[Predictors]]:
        """Like `surprisal`, but each row is `Predictors`, which also describes the beam."""
        network = self.network_as(Analyses)

        def figures(batch: Batch) -> Iterable[Any]:
            assert batch.words is not None
            return map(figures_of, network.analyse(batch, beam), batch.words)

        return self._by_word(sentences, beam, figures, Predictors)

    def score_table(
        self,
        table: "DataFrame",
        column: str,
        *,
        group_by: str | Sequence[str] | None = None,
        **options: Any,
    ) -> "DataFrame":
        """Return a pandas DataFrame with our scores beside its own columns.

        A row is a sentence or, with `group_by`, a region of one. The options are `per_word`,
        `predictors`, `partial_trees`, `raw`, and those of `score` and `surprisal`.
        """
        return score_frame(self, table, column, group_by, **options)

    @overload
    def vectors(self, sentences: str) -> Vectors: ...  # type: ignore[overload-overlap]
    @overload
    def vectors(self, sentences: Iterable[Text]) -> list[Vectors]: ...
    def vectors(self, sentences: str | Iterable[Text]) -> Vectors | list[Vectors]:
        """Return `Vectors` for each sentence. An RNNG reads it with the tree that `parse` gives."""
        network, texts = self.network_as(HasVectors), self._words(sentences)
        encoded = [self.vocabulary.encode(words) for words in texts]
        found = self.in_batches([ids for ids, _ in encoded], network.vectors, texts=texts)
        results = []
        for words, (_, kept), vectors in zip(texts, encoded, found, strict=True):
            states, spans = vectors or (np.zeros((0, self.network.config["width"])), {})
            results.append(whole_vectors(words, kept, states, spans))
        return results[0] if isinstance(sentences, str) else results

    def generate(self, count: int = 10, *, seed: int = 0, max_length: int = 100) -> list[Generated]:
        """Draw sentences. One that is empty, ill-formed or too long is drawn again, and counted."""
        network = self.network_as(Generates)
        require_count(max_length, "max_length")
        source = torch.Generator(self.network.device).manual_seed(seed)

        def sample(tries: int, longest: int) -> list[Draw | None]:
            with self.network.evaluating():
                return network.draw(tries, longest, source)

        return usable_sentences(sample, self.vocabulary, count, max_length)

    @property
    def default_decoder(self) -> str | None:
        """None if the model cannot parse."""
        return self.network.decoders[0] if isinstance(self.network, Parses) else None

    def sampling(self, samples: int, temperature: float | None = None, seed: int = 0) -> Sampling:
        """With no temperature given, the family's own."""
        own = self.network.temperature
        return Sampling(samples, own if temperature is None else temperature, seed)

    def check_length(self, sentence: Sentence) -> None:
        """Refuse a sentence that is too long for any model, or for this one's memory."""
        sentence.check_length()
        self.vocabulary.check_words(sentence)
        try:
            self.network.check_length(len(sentence.words), sentence.place)
        except InputError:  # the words that it never sees do not count
            self.network.check_length(len(self.vocabulary.seen(sentence.words)), sentence.place)

    def network_as(self, ability: Callable[..., T]) -> T:
        """Return the network as `ability`, or raise InputError if its family lacks it."""
        kind: Any = ability
        if not isinstance(self.network, kind):
            raise InputError(f"This model ({self.network.family}) cannot {kind.verb}.")
        return self.network

    able = network_as  # its name in the first release

    def _word_scorer(self, prune: bool) -> Callable[[Batch, int], Array]:
        """The network's method for surprisal, if it has one that can do as asked."""
        network = self.network_as(ScoresWords)
        if prune and not isinstance(network, LeftToRight):
            return self.network_as(Prunes).pruned_word_log_probabilities
        return network.word_log_probabilities

    def in_batches(
        self,
        sentences: Sequence[Sequence[int]],
        run: Callable[[Batch], Iterable[T]],
        trees: int = 1,
        texts: Sequence[Sequence[str]] = (),
    ) -> list[T | None]:
        """Run batches of near lengths; return the results in order, None for an empty sentence.

        `sentences` are ids. Given the `texts` that they came from, a batch also has its `words`.
        """
        results: list[T | None] = [None] * len(sentences)
        budget = min(BATCH_WORDS, BATCH_TREE_WORDS // trees)
        with self.network.evaluating():
            for group in by_length([len(ids) for ids in sentences], self.batch_size, budget):
                batch = Batch.of([sentences[index] for index in group], self.network.device)
                if texts:
                    batch.words = [self.vocabulary.seen(texts[index]) for index in group]
                for index, result in zip(group, run(batch), strict=True):
                    results[index] = result
        return results

    def _by_word(
        self,
        sentences: str | Iterable[Text],
        beam: int,
        figures: Callable[[Batch], Iterable[list[dict[str, Any]]]],
        kind: type[Row],
    ) -> list[Row] | list[list[Row]]:
        """Make a row of this `kind` for each word and the end, with the figures of those seen."""
        require_count(beam, "beam")
        texts = self._words(sentences)
        encoded = [self.vocabulary.encode(words) for words in texts]
        # A hypothesis holds a whole stack.
        found = self.in_batches([ids for ids, _ in encoded], figures, 8 * beam, texts)
        tables = []
        for words, (ids, kept), seen in zip(texts, encoded, found, strict=True):
            rows = [kind(word, math.nan, False, False) for word in words]
            rows.append(kind(SYMBOLS[END], math.nan, False, True))
            for index, position in enumerate([*kept, len(words)] if ids else []):
                assert seen is not None
                unknown = index < len(ids) and self.vocabulary.is_unknown(ids[index])
                rows[position] = rows[position]._replace(unknown=unknown, **seen[index])
            tables.append(rows)
        return tables[0] if isinstance(sentences, str) else tables

    def _parses(
        self, sentences: str | Iterable[Text], decoder: str | None, draws: Sampling, marginals: bool
    ) -> Iterable[tuple[tuple[str, ...], list[int], Parse | None]]:
        """Each sentence's words, the positions of those that the network sees, and its parse."""
        network = self.network_as(Parses)
        decoder = decoder or network.decoders[0]
        if decoder not in network.decoders:
            raise InputError(f"This model's decoders are {', '.join(network.decoders)}.")
        texts = self._words(sentences)
        if not all(texts):
            raise InputError(f"Sentence {texts.index(()) + 1} is empty, so it has no tree.")
        encoded = [self.vocabulary.encode(words) for words in texts]
        parses = self.in_batches(
            [ids for ids, _ in encoded],
            lambda batch: network.parse(batch, decoder, draws, marginals),
            draws.samples if decoder == "rerank" else 1,
            texts,
        )
        return zip(texts, (kept for _, kept in encoded), parses, strict=True)

    def _words(self, sentences: str | Iterable[Text]) -> list[tuple[str, ...]]:
        texts = []
        for sentence in given_sentences(sentences, self.vocabulary):
            self.check_length(sentence)
            texts.append(sentence.words)
        return texts


def load(path: str | Path, device: str | torch.device = "cpu") -> Model:
    """Open a model folder, a run's folder, or `hf://OWNER/NAME` on Hugging Face."""
    path = model_path(path)
    network, vocabulary = folder.restore(path)
    try:
        network.to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"The device {device} cannot be used ({reason}). Try cpu.") from None
    model = Model(network, vocabulary)
    model.gold_sentences, model.saved_card = folder.gold_sentences(path), folder.read_card(path)
    return model
