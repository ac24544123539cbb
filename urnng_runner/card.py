"""The sections of a model's card that only its run knows: the data, the recipe and the figures."""

from pathlib import Path
from typing import Any

from tabulate import tabulate

from datamodules.corpus import Corpus
from urnng.evaluation.display import headline_rows, uses_line
from urnng.records import identifying_settings

# A card is meant to be shared, so it names files and not the folders that they were in.
_PATHS = (
    "root",
    "train",
    "valid",
    "test",
    "trees",
    "init_from",
    "gold",
    "gold_sentences",
    "clusters",
)


def _shown(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(key, item) for item in value]
    is_path = isinstance(value, str) and (key.split(".")[-1] in _PATHS or value.startswith("/"))
    return Path(value).name if is_path else value


def _block(text: str) -> str:
    """Indented, so that nothing in a user's file names can be read as Markdown or HTML."""
    return "".join(f"    {line}\n" for line in text.splitlines())


def run_record(
    settings: dict[str, Any], corpus: Corpus, metrics: dict[str, Any], training: dict[str, Any]
) -> str:
    keys = {
        key: _shown(key, value)
        for key, value in identifying_settings(settings).items()
        if value is not None and key != "data.url"
    }
    notes = [f"{name}: {note}" for name, note in corpus.notes.items() if note]
    sources = [uses_line(training["uses"])] if "uses" in training else []
    start = ""
    if "induce" in settings:
        start = "A pipeline, whose earlier stages have the keys `induce.*`. Its last stage took "
    return "\n".join(
        [
            "## Data\n",
            _block("\n".join([corpus.counts_table(), *notes, *sources])),
            "## Figures\n",
            "Of the best model by validation perplexity.\n",
            tabulate(headline_rows(metrics), ["", *metrics], "pipe", disable_numparse=True) + "\n",
            "## Recipe\n",
            f"{start}{training['steps']:,} steps, or {training['epochs']:.3g} epochs, on "
            f"{training['device']}, with these settings:\n",
            _block("\n".join(f"{key}={value}" for key, value in keys.items())),
        ]
    )
