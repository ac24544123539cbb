"""Scores a table of experimental stimuli: by sentence, by region, or by space-separated word."""

import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from urnng.errors import InputError
from urnng.models.abilities import Sampling
from urnng.results import Score
from urnng.text.prose import tokenise_spaced
from urnng.text.sentence import Sentence, split_words
from urnng.text.vocabulary import Vocabulary, is_punctuation

if TYPE_CHECKING:
    from pandas import DataFrame

    from urnng.model import Model

log = logging.getLogger(__name__)

Tokens = tuple[str, ...]
Figures = dict[str, Any]
CLASH_PREFIX = "urnng_"
# These describe the state after a token, so a word or region takes its last token's value.
# The other figures are summed over its tokens.
_STATES = ("entropy_bits", "stack_depth", "partial_tree")
PREDICTORS = ("distance", "entropy_bits", "entropy_change_bits", "stack_depth", "nodes_closed")


class Scored(NamedTuple):
    """The columns to add to a table, their values, and the share of words that were unknown."""

    columns: list[str]
    rows: list[tuple[int, list[Any]]]  # a row's index in the table, and its values for `columns`
    unknown_rate: float


class Stimulus(NamedTuple):
    """One sentence, and the rows of the table that it was joined from."""

    words: list[tuple[int, str, Tokens]]  # each one's row, its spelling as typed, and its tokens
    rows: list[int]

    @property
    def tokens(self) -> Tokens:
        return tuple(token for *_, tokens in self.words for token in tokens)


def split_stimulus(text: str, vocabulary: Vocabulary, raw: bool | None) -> list[tuple[str, Tokens]]:
    """Split `text` at spaces, and return each word with the tokens that the model gets for it.

    `raw` says whether the text needs tokenising. If it is None, a model that was trained on raw
    prose tokenises everything. Any other model only splits the punctuation off words that it does
    not know.
    """
    if raw is False:
        return [(word, (word,)) for word in split_words(text)]
    always = raw or vocabulary.options.prose

    def stays_whole(word: str) -> bool:
        marked = is_punctuation(word[0]) or is_punctuation(word[-1]) or {*"'’"} & {*word}
        return not always and (vocabulary.knows(word) or not marked)

    text = unicodedata.normalize("NFC", text)  # spaCy does not take a separate accent for a letter
    spaced = tokenise_spaced(text, vocabulary.knows, vocabulary.options.language)
    return [(word, (word,) if stays_whole(word) else tokens) for word, tokens in spaced]


def stimuli_of(
    texts: Sequence[str],
    groups: Sequence[Hashable] | None,
    split: Callable[[str], list[tuple[str, Tokens]]],
) -> list[Stimulus]:
    """Join the rows of each group into a sentence, in order. With no groups, each row is one."""
    members: dict[Hashable, list[int]] = defaultdict(list)
    for row, key in enumerate(range(len(texts)) if groups is None else groups):
        members[key].append(row)
    stimuli = []
    for rows in members.values():
        words = [(row, *word) for row in rows for word in split(texts[row])]
        stimuli.append(Stimulus(words, rows))
    return stimuli


def group_keys(
    cells: Sequence[Sequence[str]], names: Sequence[str], places: Sequence[tuple[str, int]]
) -> list[Tokens]:
    """Return each row's key, from its cells in the columns `names`. None of them may be empty."""
    keys = [tuple(cell.strip() for cell in row) for row in cells]
    spellings: dict[str, set[Tokens]] = defaultdict(set)
    for key, (source, line) in zip(keys, places, strict=True):
        if not all(key):
            raise InputError(
                f"{source}:{line}: a cell of {','.join(names)} is empty, so it is unclear which "
                "sentence this region belongs to. Fill it in on every row."
            )
        alike = spellings[unicodedata.normalize("NFKC", "\t".join(key)).casefold()]
        if alike and key not in alike:
            log.warning(
                "%s:%d: %s is spelt almost as an earlier row's key, but starts another sentence.",
                source,
                line,
                ",".join(key),
            )
        alike.add(key)
    return keys


def _warn_of_several_sentences(sentences: Sequence[Sentence]) -> None:
    """Warn once. A model that was trained on single sentences is very surprised by a second."""
    for sentence in sentences:
        if any(a in (".", "!", "?") and b[0].isalpha() for a, b in pairwise(sentence.words)):
            log.warning(
                "%s: this stimulus seems to have several sentences, and is scored as one. Put each "
                "in its own row or, if its rows were joined by mistake, group by more columns.",
                sentence.place,
            )
            return


def _combined(tokens: Sequence[Figures], columns: Sequence[str]) -> Figures:
    """Combine the figures of several tokens into one set, skipping those the model does not see."""
    seen = [token for token in tokens if not math.isnan(token["surprisal_bits"])]
    if not seen:
        return dict.fromkeys(columns)
    combined = {
        c: seen[-1][c] if c in _STATES else sum(token[c] for token in seen) for c in columns
    }
    return combined | {"unknown": bool(combined["unknown"])}


def by_word(
    stimulus: Stimulus, tokens: Sequence[Figures], columns: Sequence[str]
) -> Iterator[tuple[int, Figures]]:
    """Yield the table row and the figures of each word. A row with no word gets empty figures."""
    start = 0
    for position, (row, word, parts) in enumerate(stimulus.words, 1):
        own, start = tokens[start : start + len(parts)], start + len(parts)
        yield row, {"position": position, "word": word} | _combined(own, columns)
    for row in sorted({*stimulus.rows} - {row for row, *_ in stimulus.words}):
        yield row, dict.fromkeys(["position", "word", *columns])


def by_region(
    stimulus: Stimulus, tokens: Sequence[Figures], columns: Sequence[str]
) -> Iterator[tuple[int, Figures]]:
    """Yield each row's index and figures. They include the whole sentence, to check the joining."""
    owners = [row for row, _, parts in stimulus.words for _ in parts]
    sentence = " ".join(word for _, word, _ in stimulus.words)
    for row in stimulus.rows:
        own = [token for token, owner in zip(tokens, owners, strict=False) if owner == row]
        yield row, _combined(own, columns) | {"sentence": sentence}


def score_stimuli(
    model: "Model",
    texts: Sequence[str],
    groups: Sequence[Hashable] | None,
    places: Sequence[tuple[str, int]],
    *,
    per_word: bool = False,
    predictors: bool = False,
    partial_trees: bool = False,
    raw: bool | None = None,
    beam: int = 100,
    prune: bool = False,
    samples: int = Sampling.samples,
    temperature: float | None = None,
    seed: int = 0,
) -> Scored:
    """Score the texts of a table, one for each row, and return the results in the table's order.

    Rows with the same key in `groups` are regions of one sentence. `places` gives each row's file
    and line, for error messages. `Model.score_table` explains the options.
    """
    stimuli = stimuli_of(texts, groups, lambda text: split_stimulus(text, model.vocabulary, raw))
    sentences = [stimulus.tokens for stimulus in stimuli]
    placed = [Sentence(stimulus.tokens, None, *places[stimulus.rows[0]]) for stimulus in stimuli]
    for sentence in placed:
        model.check_length(sentence)
    _warn_of_several_sentences(placed)
    ids = [i for tokens in sentences for i in model.vocabulary.encode(tokens)[0]]
    unknown_rate = sum(map(model.vocabulary.is_unknown, ids)) / max(1, len(ids))
    extra = [*PREDICTORS * predictors, *["partial_tree"] * partial_trees]
    if groups is None and not per_word:
        if extra:
            raise InputError("Predictors are for words or regions. Give per_word=True or group_by.")
        scores = model.score(sentences, samples=samples, temperature=temperature, seed=seed)
        return Scored(list(Score._fields), list(enumerate(map(list, scores))), unknown_rate)
    tables: Any  # for each sentence, a list of Predictors or of Surprisal
    if extra:
        tables = model.predictors(sentences, beam=beam)
    else:
        tables = model.surprisal(sentences, beam=beam, prune=prune)
    columns, deal = ["surprisal_bits", "unknown", *extra], by_word if per_word else by_region
    rows = [
        (row, list(figures.values()))
        for stimulus, table in zip(stimuli, tables, strict=True)
        for row, figures in deal(stimulus, [token._asdict() for token in table], columns)
    ]
    names = ["position", "word", *columns] if per_word else [*columns, "sentence"]
    return Scored(names, sorted(rows, key=lambda row: row[0]), unknown_rate)


def score_frame(
    model: "Model",
    table: "DataFrame",
    column: str,
    group_by: str | Sequence[str] | None,
    **options: Any,
) -> "DataFrame":
    """Run `score_stimuli` on a pandas DataFrame, and return a copy with the new columns added.

    The table's own columns, types and index are kept.
    """
    keys = group_by.split(",") if isinstance(group_by, str) else list(group_by or ())
    for name in (column, *keys):
        if list(table.columns).count(name) != 1:
            raise InputError(f"The table needs one column named {name}; it has {[*table.columns]}.")

    def cells(name: str) -> list[str]:
        pairs = zip(table[name], table[name].isna(), strict=True)
        return ["" if missing else str(cell) for cell, missing in pairs]

    texts, places = cells(column), [("row", number) for number in range(1, len(table) + 1)]
    groups = group_keys([*zip(*map(cells, keys), strict=True)], keys, places) if keys else None
    scored = score_stimuli(model, texts, groups, places, **options)
    ours = {
        name: [values[index] for _, values in scored.rows]
        for index, name in enumerate(unclashed(scored.columns, list(table.columns)))
    }
    return table.iloc[[row for row, _ in scored.rows]].assign(**ours)


def unclashed(ours: Sequence[str], theirs: Sequence[Any]) -> list[str]:
    """Return the column names `ours`, with `urnng_` before any that is already in `theirs`."""
    names = []
    for name in ours:
        while name in theirs:
            name = CLASH_PREFIX + name
        names.append(name)
    return names
