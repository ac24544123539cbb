"""The commands `parse`, `score`, `generate` and `evaluate`, which run a model."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from operator import attrgetter
from typing import Any

from urnng.cli.reading import sentences_in
from urnng.cli.rows import write_rows
from urnng.cli.stimuli import score_table
from urnng.cli.warnings import warn, warn_of_unknown_words, without_effect
from urnng.compute.memory import keep_freed_memory
from urnng.errors import InputError
from urnng.evaluation import corpus, display
from urnng.model import Model, Score, Surprisal, load
from urnng.models.abilities import Analyses, Parses, Scores
from urnng.models.left_to_right import LeftToRight
from urnng.stimuli import PREDICTORS
from urnng.text.lines import is_typed, name_of
from urnng.text.seen import GOLD, sentence_digest
from urnng.text.sentence import Sentence
from urnng.trees.drawing import write_stacked
from urnng.trees.tree import Tree

READ_AHEAD = 1000  # lines read at once: enough to sort into batches of similar length
_SAMPLING = ("samples", "temperature", "seed")


def opened(arguments: Namespace) -> Model:
    """Load the model that the command names, with its `--device` and `--batch-size`."""
    keep_freed_memory()
    model = load(arguments.model, arguments.device)
    model.batch_size = getattr(arguments, "batch_size", model.batch_size)
    return model


def sampling_options(arguments: Namespace) -> dict[str, Any]:
    """Return `--samples`, `--temperature` and `--seed` as keyword arguments for a model."""
    return {name: getattr(arguments, name) for name in _SAMPLING}


def _chunks(model: Model, arguments: Namespace) -> Iterator[list[Sentence]]:
    """Yield the input's sentences in chunks, and warn at the end if most words were unknown."""
    vocabulary, words, unknown = model.vocabulary, 0, 0
    sentences = sentences_in(arguments.file, arguments, vocabulary)
    while chunk := list(islice(sentences, 1 if is_typed(arguments.file) else READ_AHEAD)):
        for sentence in chunk:
            model.check_length(sentence)
        for word, times in Counter(word for sentence in chunk for word in sentence.words).items():
            for known in vocabulary.encode([word])[0]:
                words, unknown = words + times, unknown + times * vocabulary.is_unknown(known)
        yield chunk
        sys.stdout.flush()
    warn_of_unknown_words(unknown / max(1, words), name_of(arguments.file))


def _warn_if_exact(model: Model, arguments: Namespace) -> None:
    if isinstance(model.network, LeftToRight):
        without_effect(
            arguments, [*_SAMPLING, "beam", "prune"], "on this model, whose scores are exact"
        )


def _trees(model: Model, arguments: Namespace) -> Iterator[Tree | None]:
    """Yield each input sentence's tree, or None for a blank line."""
    options = sampling_options(arguments) | {
        "decoder": arguments.decoder,
        "probabilities": arguments.json,
    }
    for chunk in _chunks(model, arguments):
        trees = iter(model.parse([s.words for s in chunk if s.words], **options))
        yield from (next(trees) if sentence.words else None for sentence in chunk)


def _described(tree: Tree | None) -> dict[str, Any]:
    if tree is None:
        return {"words": [], "tree": None, "spans": []}
    chances = tree.probabilities or {}
    spans = [{**p._asdict(), "probability": chances.get(p[:2])} for p in tree.phrases]
    return {"words": tree.words, "tree": str(tree), "spans": spans}


def parse(arguments: Namespace) -> None:
    """Print each sentence's tree as brackets, as a drawing or as JSON."""
    model = opened(arguments)
    model.network_as(Parses)
    if (arguments.decoder or model.default_decoder) != "rerank":
        without_effect(arguments, _SAMPLING, "without --decoder rerank")
    trees = _trees(model, arguments)
    if arguments.svg:
        write_stacked((tree.picture() for tree in trees if tree), sys.stdout)
        return
    for tree in trees:
        if arguments.json:
            print(display.as_json(_described(tree), indent=None))
        else:
            print("" if tree is None else tree.draw() + "\n" if arguments.draw else tree)


def _score_rows(model: Model, arguments: Namespace) -> Iterator[tuple[Any, ...]]:
    numbers = count(1)
    for chunk in _chunks(model, arguments):
        texts = [sentence.words for sentence in chunk if sentence.words]
        if arguments.per_word:
            tables: Any  # for each sentence, a list of Predictors or of Surprisal
            if arguments.predictors or arguments.partial_trees:
                tables = model.predictors(texts, beam=arguments.beam)
            else:
                tables = model.surprisal(texts, beam=arguments.beam, prune=arguments.prune)
            cells = attrgetter(*_word_columns(arguments))
            for rows, number in zip(tables, numbers, strict=False):
                yield from ((number, position, *cells(row)) for position, row in enumerate(rows, 1))
        else:
            for words, row in zip(
                texts, model.score(texts, **sampling_options(arguments)), strict=True
            ):
                yield (next(numbers), *row, " ".join(words))


def _word_columns(arguments: Namespace) -> list[str]:
    wanted = [*PREDICTORS * arguments.predictors, *["partial_tree"] * arguments.partial_trees]
    return [*Surprisal._fields, *wanted]


def score(arguments: Namespace) -> None:
    """Write a table of each sentence's log-probability, or each word's or region's surprisal."""
    model, analysed = opened(arguments), arguments.predictors or arguments.partial_trees
    if arguments.group_by and not arguments.column:
        raise InputError("--group-by joins the rows of a table. Name its text with --column.")
    arguments.per_word |= analysed and not arguments.group_by
    if analysed:
        model.network_as(Analyses)
        without_effect(arguments, ["prune"], "on predictors, which describe the whole beam")
    if arguments.per_word or arguments.group_by:
        model.surprisal([], prune=arguments.prune)  # fails before the header, if it is going to
        flag = "--group-by" if arguments.group_by else "--per-word"
        without_effect(arguments, _SAMPLING, f"with {flag}, which searches by --beam")
        header = ["sentence", "position", *_word_columns(arguments)]
    else:
        model.network_as(Scores)
        without_effect(arguments, ["beam", "prune"], "without --per-word")
        header = ["sentence", *Score._fields, "text"]
    _warn_if_exact(model, arguments)
    if arguments.column is None:
        write_rows(header, _score_rows(model, arguments), arguments)
        return
    names = (*_SAMPLING, "beam", "prune", "predictors", "partial_trees")
    score_table(model, arguments, {name: getattr(arguments, name) for name in names})


def generate(arguments: Namespace) -> None:
    """Print sentences sampled from a model."""
    model = opened(arguments)
    if arguments.trees:
        model.network_as(Parses)
    drawn = model.generate(arguments.count, seed=arguments.seed, max_length=arguments.max_length)
    for sentence in drawn:
        print((sentence.tree or model.parse([sentence.words])[0]) if arguments.trees else sentence)
    redraws = sum(sentence.redraws for sentence in drawn)
    print(f"Ill-formed or overlong sentences drawn again: {redraws}", file=sys.stderr)


def evaluate(arguments: Namespace) -> None:
    """Print a model's perplexities on a file and, if the file has gold trees, its F1."""
    model = opened(arguments)
    sampling = model.sampling(**sampling_options(arguments))
    sentences = [s for chunk in _chunks(model, arguments) for s in chunk if s.words]
    read = len(sentences)
    if model.gold_sentences:
        sentences = [s for s in sentences if sentence_digest(s.words) not in model.gold_sentences]
        print(f"Sentences left out, as {GOLD}: {read - len(sentences):,}", file=sys.stderr)
    if not any(model.vocabulary.encode(sentence.words)[0] for sentence in sentences):
        raise InputError(f"{name_of(arguments.file)}: it has no words to score. Check the file.")
    if arguments.decoder:
        model.network_as(Parses)
    _warn_if_exact(model, arguments)
    rule = None if arguments.punctuation == "auto" else arguments.punctuation
    tally = corpus.evaluate(model, sentences, sampling, decoder=arguments.decoder, rule=rule)
    result = corpus.corpus_figures(tally, sampling, arguments.decoder or model.default_decoder)
    if model.gold_sentences:
        result["sentences_seen_as_gold"] = read - len(sentences)
    if warning := corpus.branching_warning(result):
        warn(warning)
    if arguments.json:
        print(display.as_json(result))
    else:
        print(display.headline_table({"": result}, f1=False))
        if "f1" in result:
            print("\n" + display.f1_tables(result["f1"]))
