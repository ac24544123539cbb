"""The commands that run a model."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from urnng.cli.reading import sentences_in
from urnng.compute.memory import keep_freed_memory
from urnng.errors import InputError
from urnng.evaluation import corpus, display
from urnng.evaluation.suites import read_suites, score_suites
from urnng.model import Model, Score, Surprisal, load
from urnng.models.abilities import Parses, Scores, ScoresWords
from urnng.text.lines import is_typed, name_of
from urnng.text.sentence import Sentence
from urnng.trees.drawing import write_stacked
from urnng.trees.tree import Tree

READ_AHEAD = 1000  # lines; enough to sort into batches of near lengths


def _load(arguments: Namespace) -> Model:
    keep_freed_memory()
    model = load(arguments.model, arguments.device)
    model.batch_size = getattr(arguments, "batch_size", model.batch_size)
    return model


def _sampling(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("samples", "temperature", "seed")}


def _chunks(model: Model, arguments: Namespace) -> Iterator[list[Sentence]]:
    sentences = sentences_in(arguments.file, arguments, model.vocabulary.options.prose)
    while chunk := list(islice(sentences, 1 if is_typed(arguments.file) else READ_AHEAD)):
        yield chunk
        sys.stdout.flush()


def _trees(model: Model, arguments: Namespace) -> Iterator[Tree | None]:
    """None for a blank line."""
    options = _sampling(arguments) | {"decoder": arguments.decoder, "probabilities": arguments.json}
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
    model = _load(arguments)
    model.able(Parses)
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
            for rows in model.surprisal(texts, beam=arguments.beam):
                number = next(numbers)
                yield from ((number, position, *row) for position, row in enumerate(rows, 1))
        else:
            for words, row in zip(texts, model.score(texts, **_sampling(arguments)), strict=True):
                yield (next(numbers), *row, " ".join(words))


def score(arguments: Namespace) -> None:
    model = _load(arguments)
    if arguments.per_word:
        model.able(ScoresWords)
        header = ["sentence", "position", *Surprisal._fields]
    else:
        model.able(Scores)
        header = ["sentence", *Score._fields, "text"]
    rows = _score_rows(model, arguments)
    first = list(islice(rows, 1))  # so that an unreadable file prints no header
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    if not arguments.json:
        table.writerow(header)
    for part in (first, rows):
        for row in part:
            if arguments.json:
                print(display.as_json(dict(zip(header, row, strict=True)), indent=None))
            else:
                table.writerow(map(display.as_cell, row))


def generate(arguments: Namespace) -> None:
    model = _load(arguments)
    if arguments.trees:
        model.able(Parses)
    drawn = model.generate(arguments.count, seed=arguments.seed, max_length=arguments.max_length)
    for sentence in drawn:
        print((sentence.tree or model.parse([sentence.words])[0]) if arguments.trees else sentence)
    redraws = sum(sentence.redraws for sentence in drawn)
    print(f"Ill-formed or overlong sentences drawn again: {redraws}", file=sys.stderr)


def evaluate(arguments: Namespace) -> None:
    model = _load(arguments)
    sampling = model.sampling(**_sampling(arguments))
    sentences = [s for chunk in _chunks(model, arguments) for s in chunk if s.words]
    if not any(model.vocabulary.encode(sentence.words)[0] for sentence in sentences):
        raise InputError(f"{name_of(arguments.file)}: it has no words to score. Check the file.")
    if arguments.decoder:
        model.able(Parses)
    tally = corpus.evaluate(model, sentences, sampling, decoder=arguments.decoder)
    result = corpus.corpus_figures(tally, sampling)
    if arguments.json:
        print(display.as_json(result))
    else:
        print(display.headline_table({"": result}, f1=False))
        if "f1" in result:
            print("\n" + display.f1_tables(result["f1"]))


def syntax(arguments: Namespace) -> None:
    model = _load(arguments)
    sampling = model.sampling(**_sampling(arguments))
    items = read_suites(Path(arguments.suite))
    result = score_suites(model, items, sampling, arguments.beam, arguments.known_only)
    print(display.as_json(result) if arguments.json else display.syntax_table(result))
