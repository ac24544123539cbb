"""The arguments that several commands share. Each `add_` function adds some to a command."""

import argparse
from collections.abc import Callable
from typing import Any, get_args

from urnng.system.packaged import MODELS
from urnng.text import Format

MODEL_HELP = (
    f"a shipped model ({', '.join(MODELS)}), a model's or a run's folder, a .ckpt file, or "
    "hf://OWNER/NAME"
)


def at_least(least: int) -> Callable[[str], int]:
    """Return an argparse type that accepts whole numbers from `least` up."""

    def number(text: str) -> int:
        if not least <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} up")
        return int(text)

    return number


class _Explicit(argparse.Action):
    """Stores an option's value and notes that the user gave it, to warn if it has no effect."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        setattr(namespace, self.dest, values)
        namespace.explicit = namespace.explicit | {self.dest}


def add_device(command: Any) -> None:
    """Add `--device`."""
    command.add_argument(
        "--device", default="cpu", help="where to run the model: cpu (default), cuda, cuda:1, ..."
    )


def add_model(command: Any, batched: bool = True) -> None:
    """Add MODEL, `--device` and, if `batched`, `--batch-size`."""
    command.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    add_device(command)
    if batched:
        command.add_argument(
            "--batch-size",
            type=at_least(1),
            default=256,
            help="the most sentences to run at once (default: 256)",
        )


def add_context(command: Any) -> None:
    """Add `--context`."""
    command.add_argument(
        "--context",
        action=_Explicit,
        type=at_least(0),
        metavar="N",
        help="read at most N earlier tokens, if the model reads any; 0: one sentence at a time",
    )


def add_reading(command: Any) -> None:
    """Add the flags that say how to read a file."""
    command.add_argument(
        "--format",
        choices=get_args(Format),
        default="auto",
        help="the input's format (default: guess it). A plain file has a sentence on each line. "
        "text says that it is tokenised, and prose that it is running text, to be split",
    )
    command.add_argument(
        "--column",
        help="read the text from this column of a table (CSV, TSV, .xlsx, JSON lines or Parquet): "
        "its name or, if there is no header, its number from 1",
    )
    command.add_argument(
        "--encoding", default="utf-8", help="the input's encoding (default: utf-8)"
    )
    command.add_argument(
        "--skip-malformed", action="store_true", help="skip and count malformed trees"
    )


def add_input(command: Any) -> None:
    """Add an optional input FILE, and the flags that say how to read it."""
    command.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        default="-",
        help="the sentences to read (default: standard input)",
    )
    add_reading(command)


def add_seed(command: Any) -> None:
    """Add `--seed`."""
    command.add_argument(
        "--seed", action=_Explicit, type=at_least(0), default=0, help="the random seed (default: 0)"
    )


def add_sampling(command: Any, samples: int) -> None:
    """Add the flags for sampling trees. `samples` is the default of `--samples`."""
    command.add_argument(
        "--samples",
        action=_Explicit,
        type=at_least(1),
        default=samples,
        help=f"how many trees to hold or sample for each sentence (default: {samples})",
    )
    command.add_argument(
        "--temperature",
        action=_Explicit,
        type=float,
        help="sum over trees by the papers' importance sampling, with the parser's scores divided "
        "by this (they use 2, or 1.25 for a labelled RNNG). It also sets --decoder rerank's",
    )
    add_seed(command)


def add_beam(command: Any) -> None:
    """Add `--beam`."""
    command.add_argument(
        "--beam",
        action=_Explicit,
        type=at_least(1),
        default=100,
        help="the width of the beam search for surprisal; wider is slower and more exact "
        "(default: 100)",
    )


def add_decoder(command: Any) -> None:
    """Add `--decoder`."""
    command.add_argument(
        "--decoder",
        help="how to choose each tree; a family's first decoder is its default. Binary RNNG: cky, "
        "mbr, rerank. Labelled RNNG: rerank, greedy. PCFG: mbr, viterbi. PRPN: unbiased, original",
    )


def add_output(command: Any) -> None:
    """Add `--output`."""
    command.add_argument(
        "--output",
        metavar="FILE",
        help="write to this .tsv, .csv, .xlsx, .json or .jsonl file; .gz compresses it",
    )


def add_punctuation(command: Any) -> None:
    """Add `--punctuation`."""
    command.add_argument(
        "--punctuation",
        choices=["auto", "tags", "form"],
        default="auto",
        help="how F1 finds the punctuation to ignore: by its gold tags, or by its form (its "
        "characters). The default, auto, uses tags if they are PTB's or CTB's",
    )


def add_json(command: Any, meaning: str = "print JSON") -> None:
    """Add `--json`, with `meaning` as its help text."""
    command.add_argument("--json", action="store_true", help=meaning)
