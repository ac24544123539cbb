"""`Model`, which runs a trained network on sentences, and `load`, which opens a saved one."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import torch

from urnng.compute.jit import Array
from urnng.models.abilities import (
    BEAM,
    PARTICLES,
    Parses,
)
from urnng.models.network import Network
from urnng.predictors import Predictors
from urnng.reading import by_word, next_word
from urnng.reading.frames import score_frame
from urnng.reading.stimuli import Scoring
from urnng.results import Generated, Prediction, Score, Surprisal, Vectors
from urnng.running import generation, parsing, scoring
from urnng.running.runner import Runner, on_device
from urnng.storage import folder
from urnng.storage.hub import model_path
from urnng.text.given import Text
from urnng.text.vocabulary import Vocabulary
from urnng.trees.tree import Tree

if TYPE_CHECKING:
    from pandas import DataFrame


class Model(Runner):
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
        super().__init__(network, vocabulary, batch_size)
        # Hashes of the sentences whose gold trees it was trained on. Evaluation leaves them out.
        self.gold_sentences: frozenset[str] = frozenset()
        self.saved_card = ""  # the text of the card in the folder that it was loaded from

    def card(self) -> str:
        """Return the model's card in Markdown: its data, recipe, figures and limits."""
        return folder.card_for(self.network, self.vocabulary, self.saved_card)

    def save(self, path: str | Path) -> None:
        """Write the model to the folder `path`, which `urnng.load` can open.

        Raise `InputError` if that is a run's folder or its `model/`, whose figures would not fit.
        """
        target = folder.outside_runs(path)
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
        trees = parsing.trees(self, sentences, decoder, sampling, probabilities)
        return trees[0] if isinstance(sentences, str) else trees

    def span_probabilities(self, sentences: Iterable[Text]) -> list[Array]:
        """Return for each sentence the probability that each span is a constituent.

        For a sentence of N tokens the array is `[N+1, N+1]`, and entry `(i, j)` is for
        `words[i:j]`. If the family gives no probabilities, the spans of its best tree have 1 and
        all others 0.
        """
        return parsing.charts(self, sentences)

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
        scores = scoring.scores(self, sentences, self.sampling(samples, temperature, seed))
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
        tables = by_word.surprisals(self, sentences, beam)
        return tables[0] if isinstance(sentences, str) else tables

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
        tables = by_word.predictors(self, sentences, beam)
        return tables[0] if isinstance(sentences, str) else tables

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The fields of `Predictors`, after the first four, that this model's family gives."""
        return by_word.predictor_names(self.network)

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

        A word's probability is the one that `surprisal` would give it, with the same `beam`. A
        model with `context` divides a prefix into sentences, as `score_table` does a cell.
        """
        found = next_word.predictions(self, prefixes, top, beam)
        return found[0] if isinstance(prefixes, str) else found

    def score_table(
        self,
        table: "DataFrame",
        column: str,
        *,
        group_by: str | Sequence[str] | None = None,
        order_by: str | None = None,
        text: str | Path | None = None,
        **options: Any,
    ) -> "DataFrame":
        """Score the text in one column of a pandas DataFrame, and return a copy with scores added.

        By default each row is a text, and each of its sentences gets a row with the fields of
        `Score`. With `group_by`, each row is a word or a region, and gets its surprisal: rows that
        agree in those columns are one text, in the order of the numbers in `order_by` or else in
        their own. A new column whose name is taken gets the prefix `urnng_`.

        If the rows are only some of a text's words, `text` names the column or the UTF-8 file that
        has the whole of it, as prose or as trees. Rows are placed in it, and get its figures.

        Among the options, `per_word=True` gives a row for each word. For words or regions,
        `predictors=True` adds the numbers of `Predictors`, and `partial_trees=True` its
        `partial_tree`. `raw=True` tokenises every cell, and `raw=False` only splits at spaces. The
        options of `score` and `surprisal` are accepted too.
        """
        return score_frame(self, table, column, group_by, order_by, Scoring(**options), text)

    @overload
    def vectors(self, sentences: str) -> Vectors: ...  # type: ignore[overload-overlap]
    @overload
    def vectors(self, sentences: Iterable[Text]) -> list[Vectors]: ...
    def vectors(self, sentences: str | Iterable[Text]) -> Vectors | list[Vectors]:
        """Return each sentence's `Vectors`: the network's hidden states, for probing.

        An RNNG reads the sentence along the tree that `parse` gives, so later words can affect a
        state through that tree.
        """
        results = scoring.vectors(self, sentences)
        return results[0] if isinstance(sentences, str) else results

    def generate(
        self, count: int = 10, *, seed: int = 0, max_length: int = 100, prefix: Text = ""
    ) -> list[Generated]:
        """Sample `count` sentences that begin with `prefix`, each of at most `max_length` words.

        A sample that is empty, ill-formed or too long is thrown away, and counted in the next
        result's `redraws`. If a sentence takes over 1,000 tries on average, raise `InputError`.
        With the same `seed`, a larger `count` only adds sentences at the end. A model with
        `context` reads a prefix's earlier sentences as that, and returns only the last, completed.
        """
        return generation.sentences(self, count, seed, max_length, prefix)

    @property
    def default_decoder(self) -> str | None:
        """The decoder that `parse` uses by default, or None if the model cannot parse."""
        return self.network.decoders[0] if isinstance(self.network, Parses) else None


def load(path: str | Path, device: str | torch.device = "cpu") -> Model:
    """Open a trained model, and put it on `device`, such as `"cpu"` or `"cuda"`.

    `path` is the name of a model that comes with urnng, such as `"english"`, a model folder, the
    folder of a training run, a `.ckpt` file, or `hf://OWNER/NAME` for a model on Hugging Face. An
    existing folder wins over a name. A causal language model of `transformers`, such as GPT-2,
    opens too, but only scores. Opening a model runs no code from its files.
    Raise `InputError` if the model is missing or damaged, or if the device cannot be used.
    """
    network, vocabulary, gold_sentences, card = folder.open_model(model_path(path))
    model = Model(on_device(network, device), vocabulary)
    model.gold_sentences, model.saved_card = gold_sentences, card
    return model
