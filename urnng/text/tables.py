"""Reads tables whose cells are separated by tabs, commas or semicolons."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from urnng.errors import InputError
from urnng.text.lines import Line

Row = tuple[int, list[str]]  # its first line, and its cells
_DELIMITERS = "\t;,"
_TITLE_LINES = 20  # that may stand above the header
# Tokenised text has a space after a quotation mark, and a quoted cell has none.
_QUOTED = re.compile(r'"(?! )((?:[^"]|"")*)"')


def _rows(lines: Iterable[Line], name: str, delimiter: str) -> Iterator[Row]:
    if delimiter == "\t":  # most are written without quoting, so a stray quote is just text
        for number, line in lines:
            cells = ((_QUOTED.fullmatch(cell), cell) for cell in line.split("\t"))
            yield number, [quoted[1].replace('""', '"') if quoted else c for quoted, c in cells]
        return
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line + "\n"

    try:
        for row in csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=True):
            yield numbers[0], row
            numbers.clear()
    except csv.Error as error:
        raise InputError(
            f"{name}:{numbers[0]}: this row is not valid CSV ({error}). Put a cell that holds a "
            "quotation mark in quotes, and double the mark."
        ) from None


def _names(line: Line, delimiter: str) -> list[str]:
    with suppress(InputError):
        return [cell.strip().casefold() for cell in next(_rows([line], "", delimiter))[1]]
    return []


def _locate(head: list[Line], name: str, column: str) -> tuple[str, int, int, int]:
    """Return the delimiter, how many lines to skip, the column's index and the table's width."""
    wanted = column.strip().casefold()
    for skipped, line in enumerate(head, 1):
        splits = [(_names(line, delimiter), delimiter) for delimiter in _DELIMITERS[::-1]]
        if found := [split for split in splits if wanted in split[0]]:
            names, delimiter = max(found, key=lambda split: len(split[0]))
            titles = (sum(map(bool, _names(above, delimiter))) for above in head[: skipped - 1])
            if column.isdecimal() or max(titles, default=0) >= sum(
                map(bool, names)
            ):  # the match is an ordinary cell, not a header
                break
            if names.count(wanted) > 1:
                raise InputError(f"{name}:{line[0]}: two columns are named {column}. Rename one.")
            tabs = len(names) == 1 and name.lower().removesuffix(".gz").endswith(".tsv")
            return "\t" if tabs else delimiter, skipped, names.index(wanted), len(names)
    first = next(line for line in head if line[1].strip())
    delimiter = max(_DELIMITERS, key=lambda d: (d == "\t" and d in first[1], len(_names(first, d))))
    names = _names(first, delimiter)
    if not (column.isdecimal() and 1 <= int(column) <= len(names)):
        raise InputError(
            f"{name}:{first[0]}: there is no column {column}; this row has "
            f"{', '.join(names)[:200]}. Give a name from the header or, if there is no header, a "
            "number from 1."
        )
    return delimiter, 0, int(column) - 1, len(names)


class Table(NamedTuple):
    """A table that is being read, and the column of it that was asked for."""

    name: str  # of its file
    header: list[str]  # as typed or, if there is none, the columns' numbers from 1
    column: int  # the index of the one that was asked for
    rows: Iterator[Row]  # each with a cell for every column

    def index_of(self, column: str) -> int:
        """Return a column's index, ignoring case. Raise InputError unless exactly one matches."""
        wanted = column.strip().casefold()
        found = [n for n, name in enumerate(self.header) if name.strip().casefold() == wanted]
        if len(found) != 1:
            raise InputError(
                f"{self.name}: {len(found) or 'no'} columns are named {column}; the header has "
                f"{', '.join(self.header)[:200]}."
            )
        return found[0]


def read_table(lines: Iterator[Line], name: str, column: str) -> Table:
    """Start reading a table, and find `column` in it. `name` is the file's, for messages.

    `column` is a name in the header or, if there is no header, a number from 1. It is also used to
    work out the delimiter, and to skip any title above the header.
    """
    head = list(islice(lines, _TITLE_LINES))
    if not any(line.strip() for _, line in head):
        return Table(name, [column], 0, iter([]))
    delimiter, skipped, index, width = _locate(head, name, column)

    def rows() -> Iterator[Row]:
        for number, cells in _rows(chain(head[skipped:], lines), name, delimiter):
            if not any(cell.strip() for cell in cells):
                continue
            if delimiter == "\t" and len(cells) < width and "".join(cells).count('"') % 2:
                raise InputError(
                    f"{name}:{number}: a quoted cell seems to run over several lines. Remove its "
                    "line breaks, or save the table as CSV."
                )
            if len(cells) <= index or any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{name}:{number}: this row has {len(cells)} cells, and the first has {width}. "
                    f"Put a cell that holds {delimiter!r} in quotes."
                )
            yield number, cells[:width] + [""] * (width - len(cells))

    numbers = [str(number) for number in range(1, width + 1)]
    header = next(_rows([head[skipped - 1]], name, delimiter))[1] if skipped else numbers
    return Table(name, header, index, rows())


def column_cells(lines: Iterator[Line], name: str, column: str) -> Iterator[Line]:
    """Yield the line number of each row of a table, and its cell in `column`."""
    table = read_table(lines, name, column)
    for number, cells in table.rows:
        yield number, cells[table.column].replace("\n", " ")
