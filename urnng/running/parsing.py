"""Parses sentences: each one's tree, or the probability of each of its spans."""

from collections.abc import Iterable

from urnng.compute.jit import Array
from urnng.errors import InputError
from urnng.models.abilities import Parse, Parses, Sampling
from urnng.running.runner import Runner
from urnng.running.unseen import whole_chart, whole_tree
from urnng.text.given import Text
from urnng.trees.tree import Tree


def _parses(
    runner: Runner,
    sentences: str | Iterable[Text],
    decoder: str | None,
    draws: Sampling,
    marginals: bool,
) -> Iterable[tuple[tuple[str, ...], list[int], Parse | None]]:
    """Return each sentence's words, the positions that the network sees, and its parse."""
    network = runner.network_as(Parses)
    decoder = decoder or network.decoders[0]
    if decoder not in network.decoders:
        raise InputError(f"This model's decoders are {', '.join(network.decoders)}.")
    texts = runner.words_of(sentences)
    if not all(texts):
        raise InputError(f"Sentence {texts.index(()) + 1} is empty, so it has no tree.")
    encoded = [runner.vocabulary.encode(words) for words in texts]
    parses = runner.in_batches(
        [ids for ids, _ in encoded],
        lambda batch: network.parse(batch, decoder, draws, marginals),
        draws.samples if decoder == "rerank" else 1,
        texts,
    )
    return zip(texts, (kept for _, kept in encoded), parses, strict=True)


def trees(
    runner: Runner,
    sentences: str | Iterable[Text],
    decoder: str | None,
    draws: Sampling,
    probabilities: bool,
) -> list[Tree]:
    """Return each sentence's tree, over all its tokens."""
    parses = _parses(runner, sentences, decoder, draws, probabilities)
    return [whole_tree(*row, runner.network_as(Parses).labelled) for row in parses]


def charts(runner: Runner, sentences: Iterable[Text]) -> list[Array]:
    """Return for each sentence the probability [N+1, N+1] that each span is a constituent."""
    parses = _parses(runner, sentences, None, runner.sampling(100), True)
    return [whole_chart(*row, runner.network_as(Parses).labelled) for row in parses]
