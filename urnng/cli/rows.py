"""Writes rows as TSV or CSV, as JSON lines or as a spreadsheet."""

import csv
import io
import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from urnng.atomic import replacing
from urnng.errors import InputError
from urnng.evaluation import display

Row = Sequence[Any]


def _as_text(
    file: IO[str], header: Row, rows: Iterable[Row], as_json: bool, commas: bool = False
) -> None:
    table = csv.writer(file, delimiter="," if commas else "\t", lineterminator="\n")
    if not as_json:
        table.writerow(header)
    for row in rows:
        if as_json:
            print(display.as_json(dict(zip(header, row, strict=True)), indent=None), file=file)
        else:
            table.writerow(map(display.as_cell, row))


def _as_spreadsheet(file: IO[bytes], rows: Iterable[Row]) -> None:
    """Write an .xlsx file. A string is a text cell, even if it looks like a formula or number."""
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        for number, row in enumerate(rows):
            for column, value in enumerate(row):
                if isinstance(value, str):
                    refused = sheet.write_string(number, column, value, text)
                else:
                    missing = value is None or not math.isfinite(value)
                    refused = sheet.write(number, column, None if missing else value)
                if refused:
                    raise InputError(
                        f"Row {number + 1:,} passes a spreadsheet's limits, of 1,048,576 rows and "
                        "32,767 characters in a cell. Give --output a .tsv file."
                    )


def write_rows(header: Row, rows: Iterable[Row], arguments: Namespace) -> None:
    """Write a table to standard output or to `--output`, whose extension chooses the format."""
    target = arguments.output and Path(arguments.output).expanduser()
    spreadsheet = target and target.suffix.lower() == ".xlsx"
    if spreadsheet and arguments.json:
        raise InputError(f"{target} would be a spreadsheet, not JSON. Drop --json.")
    source = Path(getattr(arguments, "file", None) or arguments.suite)
    if target and target.exists() and target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target} is the input, which would be lost. Give another --output.")
    rest = iter(rows)
    rows = chain(list(islice(rest, 1)), rest)  # so that an unreadable file prints no header
    if not target:
        _as_text(sys.stdout, header, rows, arguments.json)
        return
    with replacing(target) as file:
        if spreadsheet:
            _as_spreadsheet(file, chain([header], rows))
        else:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            _as_text(text, header, rows, arguments.json, target.suffix.lower() == ".csv")
            text.detach()
