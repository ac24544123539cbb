"""General English: children's books (CLiC's ChiLit), and the Open American National Corpus."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from datamodules.corpora.layout import Layout, Split, cache_root, existing_root, files_under
from datamodules.digests import digest, file_digest
from urnng.atomic import replacing_folder, write_text
from urnng.errors import InputError
from urnng.text.lines import Line, decoded, numbered_lines
from urnng.text.prose import read_prose
from urnng.text.quotes import dashes_parted

HELD_OUT = "chilit/alice.txt"
_VERSION = 2  # raise it whenever the same files would give other sentences
_VALID = 2000  # sentences
_TITLE_LINES = 2  # of a ChiLit book: its name and its author
_CLOSED = re.compile(r"""([.!?:;—]|--)['")\]]*$""")
_OPENED = re.compile(r"""['"(\[]*[A-Z]""")
_NUMBERED = re.compile(r"(CHAPTER|BOOK|PART|VOLUME|Chapter|Section|Table|Figure) [\dIVXLC]+\b")
_SPELLINGS = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "•": " ", "_": ""})
_LONGEST_HEADING = 100  # characters
_FULL_LINE = 0.7  # of a paragraph's longest: a wrapped line is seldom shorter


def without_headings(lines: list[Line]) -> Iterator[Line]:
    """Yield the lines with each heading made blank, even one with no blank line around it.

    A line is a heading if it stands where a sentence could start, is short, does not end as a
    sentence does, and is followed by a capital. Requiring it to be short spares a wrapped line that
    happens to end before a capital.
    """
    for _, group in groupby(lines, key=lambda line: not line[1].strip()):
        paragraph = [(number, text.strip()) for number, text in group]
        width, may_start = max(len(text) for _, text in paragraph), True
        for (number, text), (_, after) in zip(paragraph, [*paragraph[1:], (0, "")], strict=True):
            stops = not after or (len(text) < _FULL_LINE * width and bool(_OPENED.match(after)))
            stops &= len(text) <= _LONGEST_HEADING
            is_open = not _CLOSED.search(text) and not text.endswith(",")
            is_heading = (
                may_start and stops and bool(is_open or text.isupper() or _NUMBERED.match(text))
            )
            yield number, "" if is_heading else text
            may_start = is_heading or not is_open


def is_running_text(words: tuple[str, ...]) -> bool:
    """Return whether a sentence is prose, and not a row of a table or an entry of a list."""
    spelt = [word for word in words if any(map(str.isalnum, word))]
    mostly_words = 2 * sum(word[0].isalpha() for word in spelt) > len(spelt)
    is_titled = len(spelt) > 3 and not any(word.islower() for word in spelt)
    return mostly_words and not is_titled and bool(_CLOSED.search("".join(words[-4:])))


def sentences_of(path: Path, is_book: bool) -> Iterator[tuple[str, ...]]:
    """Yield a file's tokenised sentences, without its headings or a book's title lines."""
    lines = decoded(numbered_lines(path, "utf-8"), str(path), "utf-8")
    plain = [(number, text.translate(_SPELLINGS)) for number, text in lines]
    body = without_headings(plain[_TITLE_LINES * is_book :])
    for sentence in read_prose(((n, dashes_parted(text)) for n, text in body), str(path)):
        yield sentence.words


def english(root: str | None = None) -> Layout:
    """Return the layout of the folders `chilit` and `oanc` under `root`.

    They are tokenised once, into the cache. "Alice's Adventures in Wonderland" is the test split,
    and up to 2,000 of the other sentences are held out for validation.
    """
    top = existing_root(root, "english")
    for name in (HELD_OUT, "oanc"):
        if not (top / name).exists():
            raise InputError(f"{top}: {name} is missing. See the manual for this corpus's layout.")
    paths = [
        p for part in ("chilit", "oanc") for p in files_under(top / part) if p.suffix == ".txt"
    ]
    names = [path.relative_to(top).as_posix() for path in paths]
    folder = cache_root() / f"english-{digest([_VERSION, names, *map(file_digest, paths)])[:16]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _write_splits(folder, top, names)
    train, left_out = [folder / "train.txt"], (folder / "note").read_text()

    def held(count: int) -> int:
        return max(1, min(_VALID, count // 20))

    return Layout(
        {
            "train": Split(train, lambda count: range(held(count), count), left_out, "text"),
            "valid": Split(train, lambda count: range(held(count)), "held out from train", "text"),
            "test": Split([folder / "test.txt"], None, HELD_OUT, "text"),
        }
    )


def _write_splits(folder: Path, top: Path, names: list[str]) -> None:
    splits: dict[str, list[str]] = {"train": [], "test": []}
    left_out = 0
    for name in tqdm(names, "tokenising", unit=" files", leave=False, disable=None):
        for words in sentences_of(top / name, name.startswith("chilit/")):
            if is_running_text(words):
                splits["test" if name == HELD_OUT else "train"].append(" ".join(words) + "\n")
            else:
                left_out += 1
    with replacing_folder(folder) as partial:
        for split, lines in splits.items():
            write_text(partial / f"{split}.txt", "".join(lines))
        write_text(partial / "note", f"less headings, and {left_out:,} pieces of tables and lists")
