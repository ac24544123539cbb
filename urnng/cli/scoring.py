"""The commands `score` and `predict`, which write a model's probabilities as a table."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import count
from typing import Any

from urnng.cli.names import named_models
from urnng.cli.rows import Row, TableWriter
from urnng.cli.warnings import UnknownWords, without_effect
from urnng.cli.with_model import SAMPLING, chunks, load_model, warn_if_exact
from urnng.errors import InputError
from urnng.model import Model
from urnng.models.abilities import Continues, Scores, ScoresWords
from urnng.models.causal_lm import CausalLM
from urnng.reading.by_word import with_counts
from urnng.reading.incomplete import refuse_marks
from urnng.reading.next_word import after_contexts
from urnng.reading.passages import Passage
from urnng.reading.stimuli import ScoredTable, Scoring, side_by_side, unclashed
from urnng.results import Prediction, Score
from urnng.system import progress
from urnng.text.cells import Table, words_of
from urnng.text.documents import Contexts
from urnng.text.sentence import Sentence
from urnng.text.tables import read_table
from urnng.text.tokens import tokenise

_RAW = {"auto": None, "prose": True, "text": False}


def _models(arguments: Namespace) -> dict[str, Model]:
    """Load the models that MODEL lists, and name each by its folder."""
    return {
        name: load_model(arguments, path) for name, path in named_models(arguments.model).items()
    }


def _table(arguments: Namespace) -> Table:
    if arguments.format not in _RAW:
        raise InputError(f"A table's cells are read as text or prose, not {arguments.format}.")
    return read_table(arguments.file, arguments.column, arguments.encoding)


def _padded(table: Table, rows: Iterable[tuple[Row, Row]]) -> Iterator[Row]:
    return ([*own, *[""] * (len(table.header) - len(own)), *new] for own, new in rows)


def _score_table(
    models: dict[str, Model], scoring: Scoring, out: TableWriter, given: Namespace
) -> None:
    table, keys = _table(given), given.group_by.split(",") if given.group_by else []
    scored = ScoredTable(models, table, keys, given.order_by, scoring, given.text, given.encoding)
    out.write([*table.header, *scored.columns], _padded(table, scored.rows()))
    for model, sentences in zip(models.values(), scored.sentences, strict=True):
        unknown = UnknownWords(model.vocabulary)
        unknown.count(sentences)
        unknown.warn(table.name)


def _tokeniser(model: Model, form: str) -> object:
    """Return a value that two models share if they read a file as the same tokens."""
    options, marks = model.vocabulary.options, "“‘a’” — … \"'a'\" -- ..."
    if form == "prose" or (form == "auto" and options.prose):
        return options.language, *tokenise(marks, model.vocabulary.knows)
    return None


def _score_file(
    models: dict[str, Model], scoring: Scoring, out: TableWriter, given: Namespace
) -> None:
    ours = [model for model in models.values() if not isinstance(model.network, CausalLM)]
    if len({_tokeniser(model, given.format) for model in ours}) > 1:
        raise InputError(
            "These models split text into different tokens, so their rows would not line up. Score "
            "them one at a time, or put the text in a table and name its --column."
        )
    columns = {name: scoring.word_columns(model) for name, model in models.items()}
    if not scoring.per_word:
        columns = dict.fromkeys(models, list(Score._fields))
    score: Any = scoring.by_token if scoring.per_word else scoring.by_sentence

    def rows() -> Iterator[Row]:
        # Only prose is running text. In any other file, each line may be a separate stimulus.
        numbers, is_prose = count(1), given.format == "prose"
        readers = {m: Contexts(m.vocabulary, m.context if is_prose else 0) for m in models.values()}
        for chunk in chunks(list(models.values()), given):
            chunk = [sentence for sentence in chunk if sentence.words]
            texts = [sentence.words for sentence in chunk]
            each = (score(m, texts, [r.read(s).context for s in chunk]) for m, r in readers.items())
            scores = zip(*each, strict=True)
            for sentence, own, number in zip(chunk, scores, numbers, strict=False):
                if not scoring.per_word:
                    yield number, *(value for row in own for value in row), " ".join(sentence.words)
                    continue
                if sentence.tree and scoring.predictors:
                    own = tuple(with_counts(tokens, sentence.tree) for tokens in own)
                for position, tokens in enumerate(zip(*own, strict=True), 1):
                    pairs = zip(tokens, columns.values(), strict=True)
                    values = [getattr(token, name) for token, names in pairs for name in names]
                    yield number, position, tokens[0].word, *values[:2], tokens[0].end, *values[2:]

    names = side_by_side(columns)
    by_word = ["sentence", "position", "word", *names[:2], "end", *names[2:]]
    out.write(by_word if scoring.per_word else ["sentence", *names, "text"], rows())


def score(arguments: Namespace) -> None:
    """Write a table of each sentence's log-probability, or each word's or region's surprisal."""
    joined = "--text" if arguments.text else "--group-by" if arguments.group_by else None
    if (joined or arguments.order_by) and not arguments.column:
        flag = joined or "--order-by"
        raise InputError(f"{flag} is for the rows of a table. Name their words with --column.")
    sources = filter(None, [arguments.file, arguments.text])
    out = TableWriter(arguments.output, arguments.json, *sources)
    models = _models(arguments)
    arguments.per_word |= (arguments.predictors or arguments.partial_trees) and not joined
    by_word = arguments.per_word or joined
    for model in models.values():
        model.network_as(ScoresWords if by_word else Scores)
    if arguments.partial_trees and not any(
        "partial_tree" in m.predictor_names for m in models.values()
    ):
        raise InputError("--partial-trees needs a binary RNNG. Drop it, or choose such a model.")
    if by_word:
        flag = joined or "--per-word"
        without_effect(arguments, SAMPLING, f"with {flag}, which searches by --beam")
    else:
        without_effect(arguments, ["beam"], "without --per-word")
    if arguments.context and arguments.column is None and arguments.format != "prose":
        without_effect(arguments, ["context"], "without --format prose: each line is read apart")
    warn_if_exact(models.values(), arguments)
    options: dict[str, Any] = vars(arguments) | {"raw": _RAW.get(arguments.format)}
    scoring = Scoring(**{field.name: options[field.name] for field in fields(Scoring)})
    (_score_file if arguments.column is None else _score_table)(models, scoring, out, arguments)


def predict(arguments: Namespace) -> None:
    """Write each prefix's likeliest next words, with their probabilities."""
    out = TableWriter(arguments.output, arguments.json, arguments.file)
    model = load_model(arguments)
    model.network_as(Continues)
    warn_if_exact([model], arguments)
    names = ["rank", *Prediction._fields]
    passage_so_far = Contexts(model.vocabulary, model.context)

    def after(prefixes: list[Sentence]) -> list[list[Row]]:
        distinct = {prefix.as_scored: prefix.context for prefix in prefixes}
        texts, contexts = [words for words, _ in distinct], [*distinct.values()]
        found = after_contexts(model, texts, contexts, arguments.top, arguments.beam)
        ranked: dict[Any, list[Row]] = {
            key: [(rank, *word) for rank, word in enumerate(best, 1)] or [[None] * len(names)]
            for key, best in zip(distinct, found, strict=True)
        }
        return [ranked[prefix.as_scored] for prefix in prefixes]

    def as_prefix(line: Sentence) -> Sentence:
        if arguments.format == "prose":
            return passage_so_far.read(line)
        context, last = model.split_prefix(line.words)
        return Sentence(tuple(last), context=context)

    def rows() -> Iterator[Row]:
        for chunk in chunks([model], arguments):
            lines = [sentence for sentence in chunk if sentence.words]
            for line, own in zip(lines, after(list(map(as_prefix, lines))), strict=True):
                yield from ((" ".join(line.words), *row) for row in own)

    if arguments.column is None:
        out.write(["prefix", *names], rows())
        return
    table, given, prefixes = _table(arguments), [], []
    for line, row in table.rows:
        cell = words_of(row[table.column], f"{table.name}:{line}")
        if arguments.format == "auto":
            refuse_marks(cell, f"{table.name}:{line}")
        passage = Passage([cell], model.vocabulary, _RAW[arguments.format])
        sentences = (
            Sentence(words, None, table.name, line) for words in [(), *passage.sentences()]
        )
        model.check_length(prefix := model.in_context(sentences)[-1])
        given.append(row)
        prefixes.append(prefix)
    with progress.showing(sum(len(words) for words, _ in {p.as_scored for p in prefixes})):
        pairs = ((row, new) for row, own in zip(given, after(prefixes), strict=True) for new in own)
        out.write([*table.header, *unclashed(names, table.header)], _padded(table, pairs))
