"""`Model`, which runs a trained network on sentences, and `load`, which opens a saved one."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
import torch

from urnng.arguments import require_count
from urnng.batches import Batch, by_length
from urnng.compute.jit import Array
from urnng.errors import InputError
from urnng.models.abilities import (
    BEAM,
    PARTICLES,
    Analyses,
    Continues,
    Draw,
    Generates,
    HasVectors,
    Parse,
    Parses,
    Sampling,
    Scores,
    ScoresWords,
)
from urnng.models.network import Network
from urnng.predictors import NODE_COUNTS, Predictors, combined
from urnng.reading.frames import score_frame
from urnng.reading.next_word import likeliest_words
from urnng.reading.stimuli import Scoring
from urnng.results import Generated, Prediction, Score, Surprisal, Vectors
from urnng.running.generation import usable_sentences
from urnng.running.unseen import whole_chart, whole_tree, whole_vectors
from urnng.storage import folder
from urnng.storage.hub import model_path
from urnng.storage.records import is_run
from urnng.system import progress
from urnng.text.given import Text, as_read, given_sentences
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import END, SYMBOLS, Vocabulary
from urnng.trees.counts import node_counts
from urnng.trees.tree import Tree

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["Generated", "Model", "Score", "Surprisal", "load"]
T = TypeVar("T")
BATCH_WORDS = 4096  # the most words in a batch, padding included
BATCH_TREE_WORDS = 2**20  # the limit on a batch's words times the trees held for each sentence


class Model:
    """A network and its vocabulary, ready to parse, score and generate. Get one from `urnng.load`.

    Given one string, a method returns one result. Given a list of sentences, it returns a list in
    the same order. Each sentence in a list is a string or a list of words, so the single sentence
    `["the", "owl"]` must be wrapped in another list. A string is split at spaces, or tokenised if
    the model was trained on raw prose, and such a model scores a word like `sleeps.` by its tokens.
    A sentence may have up to 1,000 words.

    A model that was trained without punctuation does not see it: its trees still cover those
    tokens, but they add nothing to a score. Not every family of model has every method, and one
    that it lacks raises `InputError`. `batch_size` is the most sentences that are run at once.
    """

    def __init__(self, network: Network, vocabulary: Vocabulary, batch_size: int = 256) -> None:
        self.network, self.vocabulary, self.batch_size = network, vocabulary, batch_size
        # Hashes of the sentences whose gold trees it was trained on. Evaluation leaves them out.
        self.gold_sentences: frozenset[str] = frozenset()
        self.saved_card = ""  # the text of the card in the folder that it was loaded from
        network.use_vocabulary(vocabulary)

    def card(self) -> str:
        """Return the model's card in Markdown: its data, recipe, figures and limits."""
        return folder.card_for(self.network, self.vocabulary, self.saved_card)

    def save(self, path: str | Path) -> None:
        """Write the model to the folder `path`, which `urnng.load` can open.

        Raise `InputError` if that is a run's folder or its `model/`, whose figures would not fit.
        """
        target = Path(path).expanduser()
        real = target.resolve()
        if (target / "model" / folder.CONFIG).is_file() or (
            real.name == "model" and is_run(real.parent)
        ):
            raise InputError(f"{path} holds a run's model already. Save to a new folder.")
        folder.save(target, self.network, self.vocabulary, self.gold_sentences, self.saved_card)

    # A str is also an Iterable[str], so in each pair of overloads the one for a str comes first.
    @overload
    def parse(  # type: ignore[overload-overlap]
        self,
        sentences: str,
        *,
        decoder: str | None = ...,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
        probabilities: bool = ...,
    ) -> Tree: ...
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
        """Return each sentence's `Tree`, which covers all of its tokens, spelt as they were given.

        `decoder` names the way that the tree is chosen, and the default is the family's first. A
        binary RNNG has `cky`, the most probable tree under its parser q; `mbr`, the tree with the
        most expected correct spans; and `rerank`, the generator's favourite among q's best tree and
        trees sampled from q. `samples`, `temperature` and `seed` control that sampling, as in
        `score`.

        With `probabilities`, each tree's `probabilities` field is filled in, if the family can give
        them. An empty sentence raises `InputError`.
        """
        sampling = self.sampling(samples, temperature, seed)
        parses = self._parses(sentences, decoder, sampling, probabilities)
        trees = [whole_tree(*row, self.network_as(Parses).labelled) for row in parses]
        return trees[0] if isinstance(sentences, str) else trees

    def span_probabilities(self, sentences: Iterable[Text]) -> list[Array]:
        """Return for each sentence the probability that each span is a constituent.

        For a sentence of N tokens the array is `[N+1, N+1]`, and entry `(i, j)` is for
        `words[i:j]`. If the family gives no probabilities, the spans of its best tree have 1 and
        all others 0.
        """
        parses = self._parses(sentences, None, self.sampling(100), True)
        return [whole_chart(*row, self.network_as(Parses).labelled) for row in parses]

    @overload
    def score(  # type: ignore[overload-overlap]
        self,
        sentences: str,
        *,
        samples: int = ...,
        temperature: float | None = ...,
        seed: int = ...,
    ) -> Score: ...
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
        samples: int = PARTICLES,
        temperature: float | None = None,
        seed: int = 0,
    ) -> Score | list[Score]:
        """Return each sentence's `Score`, which holds its log-probability.

        An RNNG cannot sum over all trees, so it estimates the sum with a particle filter that holds
        `samples` partial trees. Given a `temperature`, it uses the papers' importance sampling
        instead: `samples` trees from its parser, whose scores are first divided by that. A
        sentence's draws depend on `seed` and its own words, not on the other sentences. Families
        with exact scores ignore these options.
        """
        network, sampling = self.network_as(Scores), self.sampling(samples, temperature, seed)

        def rows(batch: Batch) -> Iterable[tuple[float, ...]]:
            columns = network.score(batch, sampling)
            if columns.prefix is None and isinstance(network, ScoresWords):
                words = network.word_log_probabilities(batch, BEAM)[:, :-1]
                columns = columns._replace(prefix=(words * batch.within()).sum(1))
            filled = [[math.nan] * len(batch) if c is None else c.tolist() for c in columns]
            return zip(*filled, strict=True)

        texts = list(map(self.tokens, self._words(sentences)))
        encoded = [self.vocabulary.encode(words)[0] for words in texts]
        scores = []
        found = self.in_batches(encoded, rows, sampling.trees_held, texts)
        for ids, row in zip(encoded, found, strict=True):
            with_end, without_end, effective, prefix = row or (math.nan,) * 4
            unknown = sum(map(self.vocabulary.is_unknown, ids))
            scores.append(Score(with_end, without_end, len(ids), unknown, effective, prefix))
        return scores[0] if isinstance(sentences, str) else scores

    @overload
    def surprisal(  # type: ignore[overload-overlap]
        self, sentences: str, *, beam: int = ...
    ) -> list[Surprisal]: ...
    @overload
    def surprisal(self, sentences: Iterable[Text], *, beam: int = ...) -> list[list[Surprisal]]: ...
    def surprisal(
        self, sentences: str | Iterable[Text], *, beam: int = BEAM
    ) -> list[Surprisal] | list[list[Surprisal]]:
        """Return each sentence's list of `Surprisal`: one for each token, then one for the end.

        A word's surprisal is -log2 of its probability given the words before it. An RNNG
        approximates it by beam search, and a larger `beam` is slower and more exact. It has no
        effect on a family whose surprisals are exact, such as the LSTM.
        """
        search = self.network_as(ScoresWords).word_log_probabilities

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
        self, sentences: str | Iterable[Text], *, beam: int = BEAM
    ) -> list[Predictors] | list[list[Predictors]]:
        """Return each sentence's list of `Predictors`: one for each token, then one for the end.

        They hold what `surprisal` gives, and the other measures that `predictor_names` lists.
        """
        texts = self._words(sentences)
        if isinstance(network := self.network, Analyses):
            tables: Any = self._by_word(texts, beam, lambda b: network.analyse(b, beam), Predictors)
        else:
            tables = [[Predictors(*row) for row in t] for t in self.surprisal(texts, beam=beam)]
        if isinstance(network, Parses):
            with progress.paused():
                trees = iter(self.parse([words for words in texts if words]))
            for rows in (rows for rows in tables if len(rows) > 1):
                for index, counts in enumerate([*node_counts(next(trees)), (0, 0, 0)]):
                    rows[index] = rows[index]._replace(
                        **dict(zip(NODE_COUNTS, counts, strict=True))
                    )
        return tables[0] if isinstance(sentences, str) else tables

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The fields of `Predictors`, after the first four, that this model's family gives."""
        given = {*getattr(self.network, "measures", ()), *NODE_COUNTS * bool(self.default_decoder)}
        return tuple(name for name in Predictors._fields if name in given)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, prefixes: str, top: int = ..., *, beam: int = ...
    ) -> list[Prediction]: ...
    @overload
    def predict(
        self, prefixes: Iterable[Text], top: int = ..., *, beam: int = ...
    ) -> list[list[Prediction]]: ...
    def predict(
        self, prefixes: str | Iterable[Text], top: int = 10, *, beam: int = BEAM
    ) -> list[Prediction] | list[list[Prediction]]:
        """Return for each prefix of a sentence its `top` likeliest next words, best first.

        A word's probability is the one that `surprisal` would give it, with the same `beam`.
        """
        network, found = self.network_as(Continues), []
        require_count(top, "top")
        require_count(beam, "beam")
        for words in map(self.tokens, self._words(prefixes)):
            with self.network.evaluating():
                after = network.continuation(self._prefix(words), beam)
                found.append(likeliest_words(after, self.vocabulary, top))
            progress.advance(len(words))
        return found[0] if isinstance(prefixes, str) else found

    def _prefix(self, words: Sequence[str]) -> Batch:
        return Batch.of([self.vocabulary.encode(words)[0]], self.network.device)

    def score_table(
        self,
        table: "DataFrame",
        column: str,
        *,
        group_by: str | Sequence[str] | None = None,
        order_by: str | None = None,
        **options: Any,
    ) -> "DataFrame":
        """Score the text in one column of a pandas DataFrame, and return a copy with scores added.

        By default each row is a text, and each of its sentences gets a row with the fields of
        `Score`. With `group_by`, each row is a word or a region, and gets its surprisal: rows that
        agree in those columns are one text, in the order of the numbers in `order_by` or else in
        their own. A new column whose name is taken gets the prefix `urnng_`.

        Among the options, `per_word=True` gives a row for each word. For words or regions,
        `predictors=True` adds the numbers of `Predictors`, and `partial_trees=True` its
        `partial_tree`. `raw=True` tokenises every cell, and `raw=False` only splits at spaces. The
        options of `score` and `surprisal` are accepted too.
        """
        return score_frame(self, table, column, group_by, order_by, Scoring(**options))

    @overload
    def vectors(self, sentences: str) -> Vectors: ...  # type: ignore[overload-overlap]
    @overload
    def vectors(self, sentences: Iterable[Text]) -> list[Vectors]: ...
    def vectors(self, sentences: str | Iterable[Text]) -> Vectors | list[Vectors]:
        """Return each sentence's `Vectors`: the network's hidden states, for probing.

        An RNNG reads the sentence along the tree that `parse` gives, so later words can affect a
        state through that tree.
        """
        network, texts = self.network_as(HasVectors), self._words(sentences)
        encoded = [self.vocabulary.encode(words) for words in texts]
        found = self.in_batches([ids for ids, _ in encoded], network.vectors, texts=texts)
        results = []
        for words, (_, kept), vectors in zip(texts, encoded, found, strict=True):
            states, spans = vectors or (np.zeros((0, self.network.config.get("width", 0))), {})
            results.append(whole_vectors(words, kept, states, spans))
        return results[0] if isinstance(sentences, str) else results

    def generate(
        self, count: int = 10, *, seed: int = 0, max_length: int = 100, prefix: Text = ""
    ) -> list[Generated]:
        """Sample `count` sentences that begin with `prefix`, each of at most `max_length` words.

        A sample that is empty, ill-formed or too long is thrown away, and counted in the next
        result's `redraws`. If a sentence takes over 1,000 tries on average, raise `InputError`.
        With the same `seed`, a larger `count` only adds sentences at the end.
        """
        network = self.network_as(Generates)
        require_count(max_length, "max_length")
        source = torch.Generator(self.network.device).manual_seed(seed)
        start = self.vocabulary.seen(self.tokens(self._words([prefix])[0]))
        if len(start) > max_length:
            raise InputError(f"The prefix has over {max_length} words. Raise the length limit.")

        def sample(tries: int, longest: int) -> list[Draw | None]:
            with self.network.evaluating():
                if not start:
                    return network.draw(tries, longest, source)
                going_on = self.network_as(Continues)
                return going_on.draw_after(self._prefix(start), tries, longest, source)

        return usable_sentences(sample, self.vocabulary, count, max_length, start)

    @property
    def default_decoder(self) -> str | None:
        """The decoder that `parse` uses by default, or None if the model cannot parse."""
        return self.network.decoders[0] if isinstance(self.network, Parses) else None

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
    ) -> list[T | None]:
        """Call `run` on batches of sentences of similar length, and return its results in order.

        `sentences` are lists of word ids, and an empty one gets None. `run` returns one result for
        each sentence of its batch. `trees` is how many trees it holds for each sentence, and a
        large number makes the batches smaller. If `texts`, the same sentences as words, is given,
        each batch also has its `words`.
        """
        results: list[T | None] = [None] * len(sentences)
        budget = min(BATCH_WORDS, BATCH_TREE_WORDS // trees)
        with self.network.evaluating():
            for group in by_length([len(ids) for ids in sentences], self.batch_size, budget):
                batch = Batch.of([sentences[index] for index in group], self.network.device)
                if texts:
                    batch.words = [self.vocabulary.seen(texts[index]) for index in group]
                with progress.part(int(batch.lengths.sum())):
                    for index, result in zip(group, run(batch), strict=True):
                        results[index] = result
        return results

    def _by_word(
        self,
        sentences: str | Iterable[Text],
        beam: int,
        figures: Callable[[Batch], Iterable[list[dict[str, Any]]]],
        kind: Callable[..., T],
    ) -> list[T] | list[list[T]]:
        """Return for each sentence a row of type `kind` for each token, and one for the end.

        `figures` gives the rows' fields for the words that the network sees. Other tokens get NaN.
        """
        require_count(beam, "beam")
        given = self._words(sentences)
        texts = list(map(self.tokens, given))
        encoded = [self.vocabulary.encode(words) for words in texts]
        # Each item of the beam holds a whole stack, so it is budgeted as several trees.
        found = self.in_batches([ids for ids, _ in encoded], figures, 8 * beam, texts)
        tables = []
        for words, (ids, kept), seen in zip(texts, encoded, found, strict=True):
            rows: list[Any] = [kind(word, math.nan, False, False) for word in words]
            rows.append(kind(SYMBOLS[END], math.nan, False, True))
            for index, position in enumerate([*kept, len(words)] if ids else []):
                assert seen is not None
                unknown = index < len(ids) and self.vocabulary.is_unknown(ids[index])
                rows[position] = rows[position]._replace(unknown=unknown, **seen[index])
            tables.append(rows)
        for number, words in enumerate(given):
            if words != texts[number]:
                tables[number] = self._as_given(words, tables[number])
        return tables[0] if isinstance(sentences, str) else tables

    def _as_given(self, words: Sequence[str], rows: list[Any]) -> list[Any]:
        """Return a row for each word as it was given, from the rows of its tokens and the end."""
        columns, rest, joined = (
            [f for f in rows[0]._fields if f not in ("word", "end")],
            iter(rows),
            [],
        )
        for word, parts in zip(words, as_read(words, self.vocabulary), strict=True):
            own = [(row, 1.0) for row in islice(rest, len(parts))]
            joined.append(rows[0]._replace(word=word, **combined(own, columns)))
        return [*joined, rows[-1]]

    def _parses(
        self, sentences: str | Iterable[Text], decoder: str | None, draws: Sampling, marginals: bool
    ) -> Iterable[tuple[tuple[str, ...], list[int], Parse | None]]:
        """Return each sentence's words, the positions that the network sees, and its parse."""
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
        """Return each sentence as a tuple of words, or raise InputError if one cannot be used."""
        texts = []
        for sentence in given_sentences(sentences, self.vocabulary):
            self.check_length(sentence)
            texts.append(sentence.words)
        return texts


def load(path: str | Path, device: str | torch.device = "cpu") -> Model:
    """Open a trained model, and put it on `device`, such as `"cpu"` or `"cuda"`.

    `path` is `"english"` for the model that comes with urnng, a model folder, the folder of a
    training run, or `hf://OWNER/NAME` for a model on Hugging Face. An existing folder wins over a
    name. The files are JSON and safetensors, so opening them runs no code from the folder.
    Raise `InputError` if the model is missing or damaged, or if the device cannot be used.
    """
    path = model_path(path)
    network, vocabulary = folder.restore(path)
    try:
        if torch.device(device).type == "mps":
            raise RuntimeError("sums over trees need float64, which it lacks")
        network.to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"The device {device} cannot be used ({reason}). Try cpu.") from None
    model = Model(network, vocabulary)
    model.gold_sentences, model.saved_card = folder.gold_sentences(path), folder.read_card(path)
    return model
