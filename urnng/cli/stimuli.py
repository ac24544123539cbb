"""The command `urnng score --column`, which adds scores to the user's own table."""

from argparse import Namespace
from typing import Any

from urnng.cli.rows import write_rows
from urnng.cli.warnings import warn_of_unknown_words
from urnng.errors import InputError
from urnng.model import Model
from urnng.stimuli import group_keys, score_stimuli, unclashed
from urnng.text.lines import decoded, name_of, numbered_lines
from urnng.text.tables import read_table

_RAW = {"auto": None, "prose": True, "text": False}


def score_table(model: Model, arguments: Namespace, options: dict[str, Any]) -> None:
    """Read the user's table, score the text in `--column`, and write it with the new columns."""
    if arguments.format not in _RAW:
        raise InputError(f"A table's cells are scored as text or prose, not {arguments.format}.")
    name, encoding = name_of(arguments.file), arguments.encoding
    lines = decoded(numbered_lines(arguments.file, encoding), name, encoding)
    table = read_table(lines, name, arguments.column)
    rows, groups = list(table.rows), None
    places = [(name, line) for line, _ in rows]
    if arguments.group_by:
        names = arguments.group_by.split(",")
        keys = [table.index_of(key) for key in names]
        groups = group_keys([[cells[key] for key in keys] for _, cells in rows], names, places)
    if arguments.json and len({*table.header}) < len(table.header):
        raise InputError(f"{name}: two columns have one name, so JSON would lose one. Rename it.")
    scored = score_stimuli(
        model,
        [cells[table.column] for _, cells in rows],
        groups,
        places,
        per_word=arguments.per_word,
        raw=_RAW[arguments.format],
        **options,
    )
    header = [*table.header, *unclashed(scored.columns, table.header)]
    write_rows(header, ([*rows[row][1], *values] for row, values in scored.rows), arguments)
    warn_of_unknown_words(scored.unknown_rate, name)
