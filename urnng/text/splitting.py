"""Finds the sentences of a passage.

The library sentencex decides which full stops end a sentence. It never splits inside a quotation,
however long, so it is not shown quotation marks, and the rules for those are here.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import sentencex

Span = tuple[int, int]
_MARKS = "\"'`“”„‟‘’‚‛«»‹›「」『』《》〈〉【】()（）"
# An apostrophe inside a word is no quotation mark.
_HIDDEN = re.compile(rf"(?!(?<=\w)['’]\w)[\s{_MARKS}]")
_PARAGRAPH = re.compile(r"\n[^\S\n]*\n|\u2029")
_WIDE_STOPS = "。！？"
# The library takes a stop before a digit or a small letter for an abbreviation's. These never are.
_AFTER_WIDE_STOP = re.compile(rf"(?<=[{_WIDE_STOPS}])(?= *[\da-zA-Z])")
_WORD = re.compile(r"\w+")
_NUMBERING = re.compile(r"[0-9]{1,3}|[A-Z]")  # of an item in a list, or an initial
_SAYING = (
    "said|says|asked|asks|cried|replied|answered|shouted|called|whispered|exclaimed|demanded|"
    "yelled|screamed|muttered|added|thought|wondered|inquired"
)
# After a quotation, who said it: `"Why?" Tom asked.`, or the same in Japanese.
_SPEAKER = re.compile(rf"(?:[A-Z][\w.]{{0,20}} ){{1,3}}(?:{_SAYING})\b|と|って")
_QUOTED_TOKENS = re.compile(r"""(?<!\S)(["'])( .*? )\1(?!\S)""")


def with_closing_quotes(tokens: str) -> str:
    """Curl each straight quote that closes a pair, since spaces between tokens do not show it."""
    return _QUOTED_TOKENS.sub(lambda pair: f"{pair[1]}{with_closing_quotes(pair[2])}”", tokens)


def _closers(gap: str) -> int:
    """Return how many characters between two sentences belong to the first.

    Spaces tell more than shapes do: `“` and `»` open in some languages, and close in others.
    """
    attached = gap.split(maxsplit=1)[0] if gap[:1].strip() else ""
    if attached == gap:  # a script with no spaces
        opens = (n for n, mark in enumerate(gap) if unicodedata.category(mark) in ("Ps", "Pi"))
        return next(opens, len(gap))
    spaced = re.match(r"(?:\s[»›”’)\]](?!\S))*", gap[len(attached) :] + "w")  # as in French
    return len(attached) + (spaced.end() if spaced else 0)


def _pieces(text: str, language: str) -> Iterator[Span]:
    """Yield the library's sentences, without the quotation marks and spaces around them."""
    shown = _HIDDEN.sub(" ", text)
    found = sentencex.get_sentence_boundaries(language.partition("-")[0], shown)
    starts = {sentence["start_index"] for sentence in found}
    starts |= {stop.end() for stop in _AFTER_WIDE_STOP.finditer(shown)}
    for start, end in pairwise([*sorted(starts), len(shown)]):
        if (piece := shown[start:end]).strip():
            yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())


def _cuts(text: str, language: str) -> Iterator[int]:
    """Yield each place in a paragraph where one sentence gives way to the next."""
    first = None  # the first word of the sentence so far
    for (start, end), after in pairwise(_pieces(text, language)):
        first = first or _WORD.search(text, start, end)
        word, stop, gap = _WORD.search(text, *after), text[end - 1], text[end : after[0]]
        closed = _closers(gap)
        if not (first and word) or (stop.isascii() and not any(map(str.isspace, gap))):
            continue
        if stop == "." and first.end() == end - 1 and _NUMBERING.fullmatch(first[0]):
            continue
        # A small letter goes on with a sentence, unless the text has no capitals at all.
        if word[0].islower() and stop not in _WIDE_STOPS and (closed or not first[0].islower()):
            continue
        if closed and stop != "." and not gap[closed:].strip() and _SPEAKER.match(text, after[0]):
            continue
        yield end + closed
        first = None


def sentence_spans(text: str, language: str = "en") -> list[Span]:
    """Return each sentence of a passage as `(start, end)`, so that it is `text[start:end]`.

    Only white space lies outside the sentences. A blank line always ends one, and any other line
    break counts as a space. `language` is a code such as `de`.
    """
    spans = []
    breaks = [found.end() for found in _PARAGRAPH.finditer(text)]
    for offset, stop in pairwise([0, *breaks, len(text)]):
        paragraph = text[offset:stop]
        for start, end in pairwise([0, *_cuts(paragraph, language), len(paragraph)]):
            piece = paragraph[start:end]
            if piece.strip():
                start += len(piece) - len(piece.lstrip())
                spans.append((offset + start, offset + start + len(piece.strip())))
    return spans
