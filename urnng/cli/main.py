"""Defines the arguments of every command, and runs one. Slow imports wait until it runs."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from urnng.cli import flags, study_flags
from urnng.errors import InputError
from urnng.system.startup import import_modules, importing, share_cores


class _Version(argparse.Action):
    """Prints the version. It is looked up only when asked for, because the lookup is slow."""

    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"urnng {version('urnng')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the argument parser of `urnng` and all of its commands."""
    parser = argparse.ArgumentParser(
        prog="urnng", description="Use and score models. To train one, see urnng-train --help."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the release, and exit")
    parser.add_argument(
        "--import",
        dest="modules",
        metavar="MODULE",
        action="append",
        default=[],
        help="first import this module, such as one in this folder that defines a model's family",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(function=f"urnng.cli.{function}", explicit=frozenset())
        return command

    command = add("parse", "with_model:parse", "print a tree for each sentence")
    flags.add_model(command)
    flags.add_input(command)
    flags.add_decoder(command)
    flags.add_sampling(command, 100)
    shapes = command.add_mutually_exclusive_group()
    shapes.add_argument("--draw", action="store_true", help="draw the trees in the terminal")
    shapes.add_argument("--svg", action="store_true", help="draw them in one SVG picture")
    flags.add_json(shapes, "print JSON lines, with each span's probability")

    command = add(
        "score",
        "scoring:score",
        "print each sentence's log-probability, or each word's surprisal. MODEL may be several, as "
        "in english,english_lstm",
    )
    flags.add_model(command)
    flags.add_context(command)
    flags.add_input(command)
    command.add_argument(
        "--per-word", action="store_true", help="print each word's surprisal, one row a word"
    )
    command.add_argument(
        "--group-by",
        metavar="COLUMNS",
        help="treat a table's rows as words or regions, and join those that agree in these "
        "columns (separated by commas) into one text",
    )
    command.add_argument(
        "--order-by",
        metavar="COLUMN",
        help="the column that numbers a text's rows. They may then be in any order, and repeat",
    )
    command.add_argument(
        "--text",
        metavar="SOURCE",
        help="the column or file that has the whole text, as prose or trees, if the rows are only "
        "some of its words, or lack its case and punctuation",
    )
    command.add_argument(
        "--predictors",
        action="store_true",
        help="add other predictors of reading time: entropies, reanalysis and node counts",
    )
    command.add_argument(
        "--partial-trees", action="store_true", help="add the likeliest partial parse at each word"
    )
    flags.add_beam(command)
    flags.add_sampling(command, 200)
    flags.add_output(command)
    flags.add_json(command, "print JSON lines in place of TSV")

    command = add("predict", "scoring:predict", "print the likeliest next words after each prefix")
    flags.add_model(command, batched=False)
    flags.add_context(command)
    flags.add_input(command)
    command.add_argument(
        "--top", type=flags.at_least(1), default=10, help="how many words (default: 10)"
    )
    flags.add_beam(command)
    flags.add_output(command)
    flags.add_json(command, "print JSON lines in place of TSV")

    command = add("generate", "with_model:generate", "sample sentences from a model")
    flags.add_model(command, batched=False)
    command.add_argument(
        "--count", type=flags.at_least(0), default=10, help="how many sentences (default: 10)"
    )
    command.add_argument(
        "--max-length",
        type=flags.at_least(1),
        default=100,
        help="the most words in a sentence (default: 100)",
    )
    command.add_argument("--prefix", default="", help="the text that each sentence continues")
    command.add_argument("--trees", action="store_true", help="print each sentence's tree")
    flags.add_seed(command)

    command = add(
        "evaluate",
        "with_model:evaluate",
        "measure perplexity, signs of posterior collapse and, given gold trees, F1",
    )
    flags.add_model(command)
    flags.add_input(command)
    flags.add_decoder(command)
    flags.add_sampling(command, 500)
    flags.add_context(command)
    flags.add_punctuation(command)
    flags.add_json(command)

    command = add(
        "syntax",
        "suites:syntax",
        "measure accuracy on a syntactic test suite: Marvin and Linzen, BLiMP, Zorro, SyntaxGym",
    )
    study_flags.add_syntax(command)

    command = add("f1", "with_files:f1", "score trees against gold trees, or another model's")
    command.add_argument("gold", metavar="GOLD", help="the file of reference trees")
    command.add_argument(
        "predicted", metavar="PREDICTED", help="the file of trees to score, or - for standard input"
    )
    command.add_argument(
        "--labelled", action="store_true", help="add labelled F1, as evalb gives with COLLINS.prm"
    )
    command.add_argument(
        "--subset",
        action="store_true",
        help="if the predictions leave out some sentences, score the rest",
    )
    command.add_argument(
        "--against",
        metavar="OTHER",
        help="another file of predicted trees, to compare with by a paired significance test",
    )
    flags.add_punctuation(command)
    flags.add_reading(command)
    command.add_argument(
        "--predicted-encoding", help="the predicted trees' encoding (default: that of --encoding)"
    )
    flags.add_seed(command)
    flags.add_json(command)

    command = add("info", "info:info", "print a model's card: its data, recipe, figures and limits")
    command.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    flags.add_json(command)

    command = add(
        "grammar", "grammar:grammar", "list the likeliest rules and words of a PCFG's symbols"
    )
    flags.add_model(command, batched=False)
    command.add_argument(
        "--top",
        type=flags.at_least(1),
        default=5,
        help="how many to list for each symbol (default: 5)",
    )
    flags.add_json(command)

    command = add(
        "vote", "voting:vote", "print the binary trees that agree best with several parsers"
    )
    command.add_argument("voters", metavar="VOTER", nargs="+", help="a model, or a file of trees")
    command.add_argument(
        "--text",
        metavar="FILE",
        help="the sentences to parse (default: those of the tree files, or else standard input)",
    )
    command.add_argument(
        "--best-trees",
        action="store_true",
        help="have each model vote for the spans of its best tree, not by its span probabilities",
    )
    flags.add_device(command)
    flags.add_reading(command)

    command = add("convert", "with_files:convert", "rewrite files with one sentence a line")
    command.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        default=["-"],
        help="the files to read (default: standard input)",
    )
    command.add_argument(
        "--to",
        choices=["text", "trees", "counts"],
        required=True,
        help="print plain words, bracketed trees, or a table of each word's node counts",
    )
    command.add_argument(
        "--language", default="en", help="spaCy's code for the language of raw prose (default: en)"
    )
    flags.add_reading(command)

    command = add(
        "report", "report:report", "print a table of runs, with the mean and spread over seeds"
    )
    study_flags.add_report(command)

    command = add("import", "importing:import_checkpoint", "convert a model of harvardnlp/urnng")
    command.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="a file that its train.py or train_lm.py saved"
    )
    command.add_argument("model", metavar="MODEL", help="the model folder to write")
    command.add_argument(
        "--lowercase", action="store_true", help="its data was preprocessed with --lowercase 1"
    )
    command.add_argument(
        "--fold-numbers", action="store_true", help="its data was preprocessed with --replace_num 1"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one `urnng` command and return its exit status. A user's mistake prints one message."""
    share_cores()
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    # Before Python 3.13, argparse gives up on an optional FILE that comes after a flag.
    if len(rest) == 1 and getattr(arguments, "file", None) == "-" and not rest[0].startswith("--"):
        arguments.file = rest.pop()
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with importing():
            command = pkgutil.resolve_name(arguments.function)
        import_modules(arguments.modules)
        command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped to `head`; silence Python's last flush at exit too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"urnng: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
