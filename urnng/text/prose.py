"""Splits raw prose into sentences and tokens by spaCy's rules, which need no downloaded model."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any

from urnng.errors import InputError
from urnng.text.lines import Line
from urnng.text.quotes import Knows, dashes_parted, has_unknown_dash, respelt
from urnng.text.sentence import Sentence

log = logging.getLogger(__name__)

_JOINED = (
    "%s:%d: this sentence runs on into the next line, because the model reads text as prose. To "
    "keep lines apart, put blank lines between them, or tokenise them and pass --format text."
)
_PIECE = 200_000  # characters given to spaCy at once
_OPENERS = {'"', "'", "“", "‘", "(", "["}


@cache
def _pipeline(language: str) -> Any:
    import spacy

    try:
        # The code may come from a saved model, and spaCy would import any module that it names.
        if not re.fullmatch("[a-z]{2,3}", language):
            raise ImportError("a code is two or three small letters, such as de")
        pipeline = spacy.blank(language)
    except ImportError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"spaCy cannot split the language {language!r}: {reason}") from None
    pipeline.add_pipe("sentencizer")
    return pipeline


def _opens(token: Any) -> bool:
    """Return whether a straight quotation mark here would open a quotation."""
    before = token.nbor(-1) if token.i else None
    free = before is None or before.whitespace_ or before.is_space or before.text in _OPENERS
    return not token.whitespace_ and token.i + 1 < len(token.doc) and bool(free)


def _stretches(tokens: Iterable[Any]) -> list[list[Any]]:
    """Group tokens that have no space between them."""
    stretches: list[list[Any]] = [[]]
    for token in tokens:
        stretches[-1] += [token] * (not token.is_space)
        if token.whitespace_ or token.is_space:
            stretches.append([])
    return [stretch for stretch in stretches if stretch]


def _text(stretch: list[Any]) -> str:
    return "".join(token.text for token in stretch)


def _words(tokens: Iterable[Any], knows: Knows | None) -> tuple[str, ...]:
    if not knows:
        return tuple(token.text for token in tokens if not token.is_space)
    words: list[str] = []
    for stretch in _stretches(tokens):
        if any(has_unknown_dash(token.text, knows) for token in stretch):
            words += tokenise(dashes_parted(_text(stretch)), knows, stretch[0].doc.lang_)
        else:
            words += (respelt(t.text, t.is_quote and _opens(t), knows) for t in stretch)
    return tuple(words)


def tokenise(text: str, knows: Knows | None = None, language: str = "en") -> tuple[str, ...]:
    """Return the tokens of raw text.

    `knows` is a model's `Vocabulary.knows`; if it is given, quotation marks, apostrophes and dashes
    are respelt in the way that the model knows.
    """
    return _words(_pipeline(language).tokenizer(text), knows)


def tokenise_spaced(text: str, knows: Knows, language: str) -> list[tuple[str, tuple[str, ...]]]:
    """Split raw text at spaces, and return each part with its tokens."""
    stretches = _stretches(_pipeline(language).tokenizer(text))
    return [(_text(stretch), _words(stretch, knows)) for stretch in stretches]


def _split(text: str, language: str) -> list[list[Any]]:
    sentences: list[list[Any]] = []
    for span in _pipeline(language)(text).sents:
        tokens = [token for token in span if not token.is_space]
        # The sentencizer leaves all punctuation after a full stop behind, opening quotes too.
        while sentences and len(sentences[-1]) > 1:
            last = sentences[-1][-1]
            if last.text not in _OPENERS or last.whitespace_:
                break
            tokens.insert(0, sentences[-1].pop())
        if tokens:
            sentences.append(tokens)
    return sentences


def read_prose(
    lines: Iterator[Line],
    name: str,
    warn: bool = False,
    knows: Knows | None = None,
    language: str = "en",
) -> Iterator[Sentence]:
    """Yield the tokenised sentences of raw prose.

    A blank line ends a paragraph, and any other line break counts as a space. With `warn`, log a
    warning the first time that a sentence runs on into the next line.
    """
    for blank, paragraph in groupby(lines, key=lambda entry: not entry[1].strip()):
        if blank:
            continue
        numbers, texts = zip(*((n, " ".join(line.split())) for n, line in paragraph), strict=True)
        text, start, row, row_end = " ".join(texts), 0, 0, len(texts[0])
        while start < len(text):
            sentences, offset = _split(text[start : start + _PIECE], language), start
            start += _PIECE
            if start < len(text) and len(sentences) > 1:  # the piece cut its last sentence short
                start = offset + sentences.pop()[0].idx
            for tokens in sentences:
                while offset + tokens[0].idx > row_end:
                    row += 1
                    row_end += 1 + len(texts[row])
                if warn and offset + tokens[-1].idx > row_end:
                    warn = False
                    log.warning(_JOINED, name, numbers[row])
                yield Sentence(_words(tokens, knows), None, name, numbers[row])
