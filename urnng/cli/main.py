"""The arguments of every command. Nothing heavy is imported until one runs."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, get_args

from urnng.errors import InputError
from urnng.startup import share_cores
from urnng.text import Format


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} up")
        return int(text)

    return number


class _Typed(argparse.Action):
    """Stores a value and notes that it was typed, so that one without effect can be warned of."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)
        namespace.typed = namespace.typed | {self.dest}


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, because that is slow."""

    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"urnng {version('urnng')}")
        parser.exit()


def _device(command: Any) -> None:
    command.add_argument("--device", default="cpu", help="cpu (default), cuda, cuda:1, ...")


def _model(command: Any, batched: bool = True) -> None:
    command.add_argument(
        "model", metavar="MODEL", help="a model folder, a run folder, or hf://OWNER/NAME"
    )
    _device(command)
    if batched:
        command.add_argument(
            "--batch-size", type=_at_least(1), default=256, help="sentences at once, at most (256)"
        )


def _reading(command: Any) -> None:
    command.add_argument(
        "--format",
        choices=get_args(Format),
        default="auto",
        help="of the input; prose is raw text, to be split and tokenised",
    )
    command.add_argument(
        "--column", help="of a CSV or TSV table: its name, or a number from 1 if there is no header"
    )
    command.add_argument("--encoding", default="utf-8", help="of the input (utf-8)")
    command.add_argument(
        "--skip-malformed", action="store_true", help="skip and count malformed trees"
    )


def _input(command: Any) -> None:
    command.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="default: standard input"
    )
    _reading(command)


def _seed(command: Any) -> None:
    command.add_argument(
        "--seed", action=_Typed, type=_at_least(0), default=0, help="of the random draws (0)"
    )


def _sampling(command: Any, samples: int) -> None:
    command.add_argument(
        "--samples",
        action=_Typed,
        type=_at_least(1),
        default=samples,
        help=f"trees per sentence ({samples})",
    )
    command.add_argument(
        "--temperature",
        action=_Typed,
        type=float,
        help="divides the proposal's scores (2; labelled RNNG 1.25)",
    )
    _seed(command)


def _beam(command: Any) -> None:
    command.add_argument(
        "--beam", action=_Typed, type=_at_least(1), default=100, help="for surprisal (100)"
    )
    command.add_argument(
        "--prune",
        action=_Typed,
        nargs=0,
        const=True,
        default=False,
        help="a quicker and slightly less exact beam, for a binary RNNG",
    )


def _decoder(command: Any) -> None:
    command.add_argument(
        "--decoder",
        help="the first is the default. Binary RNNG: cky, mbr, rerank. Labelled RNNG: rerank, "
        "greedy. PCFG: mbr, viterbi. PRPN: unbiased, original",
    )


def _output(command: Any) -> None:
    command.add_argument(
        "--output", metavar="FILE", help="write the rows here; as FILE.tsv, .csv or .xlsx"
    )


def _punctuation(command: Any) -> None:
    command.add_argument(
        "--punctuation",
        choices=["auto", "tags", "form"],
        default="auto",
        help="how evalb and spans find it; auto: by tags, if they are PTB's or CTB's",
    )


def _json(command: Any, meaning: str = "print JSON") -> None:
    command.add_argument("--json", action="store_true", help=meaning)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="urnng", description="Use and score models. To train one, see urnng-train --help."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the release, and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(function=f"urnng.cli.{function}", typed=frozenset())
        return command

    command = add("parse", "with_model:parse", "one tree for each sentence")
    _model(command)
    _input(command)
    _decoder(command)
    _sampling(command, 100)
    shapes = command.add_mutually_exclusive_group()
    shapes.add_argument("--draw", action="store_true", help="draw the trees in the terminal")
    shapes.add_argument("--svg", action="store_true", help="draw them in one SVG picture")
    _json(shapes, "JSON lines, with each span's probability")

    command = add(
        "score", "with_model:score", "each sentence's log-probability, or each word's surprisal"
    )
    _model(command)
    _input(command)
    command.add_argument("--per-word", action="store_true", help="a row for each word, by --beam")
    command.add_argument(
        "--group-by",
        metavar="COLUMNS",
        help="join a table's rows of regions into sentences by these",
    )
    command.add_argument(
        "--predictors", action="store_true", help="add distance, entropy, depth and nodes closed"
    )
    command.add_argument(
        "--partial-trees", action="store_true", help="add the best analysis at each word"
    )
    _beam(command)
    _sampling(command, 1000)
    _output(command)
    _json(command, "JSON lines in place of TSV")

    command = add("generate", "with_model:generate", "draw sentences from a model")
    _model(command, batched=False)
    command.add_argument("--count", type=_at_least(0), default=10, help="of sentences (10)")
    command.add_argument("--max-length", type=_at_least(1), default=100, help="in words (100)")
    command.add_argument("--trees", action="store_true", help="print each as its tree")
    _seed(command)

    command = add("evaluate", "with_model:evaluate", "perplexity, the collapse table and F1")
    _model(command)
    _input(command)
    _decoder(command)
    _sampling(command, 1000)
    _punctuation(command)
    _json(command)

    command = add(
        "syntax", "suites:syntax", "accuracy on Marvin and Linzen, BLiMP and its kin, or SyntaxGym"
    )
    _model(command)
    command.add_argument("suite", metavar="SUITE", help="a file or a folder")
    command.add_argument(
        "--known-only", action="store_true", help="leave out items with any unknown word"
    )
    command.add_argument(
        "--max-items", type=_at_least(1), metavar="N", help="of each paradigm, drawn by --seed"
    )
    command.add_argument("--items", action="store_true", help="a row for each item, as TSV")
    _output(command)
    _sampling(command, 100)
    _beam(command)
    _json(command)

    command = add("f1", "with_files:f1", "score trees against gold trees, or another model's")
    command.add_argument("gold", metavar="GOLD")
    command.add_argument("predicted", metavar="PREDICTED", help="- for standard input")
    command.add_argument("--labelled", action="store_true", help="also as evalb with COLLINS.prm")
    command.add_argument("--against", metavar="OTHER", help="more predictions, for a paired test")
    _punctuation(command)
    _reading(command)
    command.add_argument("--predicted-encoding", help="of the predictions (as --encoding)")
    _seed(command)
    _json(command)

    command = add("info", "info:info", "a model's card: its data, recipe, figures and limits")
    command.add_argument("model", metavar="MODEL", help="as for the other commands")
    _json(command)

    command = add("grammar", "grammar:grammar", "each symbol's likeliest words and rules in a PCFG")
    _model(command, batched=False)
    command.add_argument("--top", type=_at_least(1), default=5, help="for each symbol (5)")
    _json(command)

    command = add("vote", "voting:vote", "the binary trees that agree best with several parsers")
    command.add_argument("voters", metavar="VOTER", nargs="+", help="a model, or a file of trees")
    command.add_argument(
        "--text", metavar="FILE", help="default: the tree files' words, or else standard input"
    )
    command.add_argument(
        "--best-trees", action="store_true", help="a model votes with its tree, not its marginals"
    )
    _device(command)
    _reading(command)

    command = add("convert", "with_files:convert", "rewrite files with one sentence a line")
    command.add_argument("files", metavar="FILE", nargs="*", default=["-"])
    command.add_argument("--to", choices=["text", "trees"], required=True)
    command.add_argument("--language", default="en", help="whose spaCy rules split prose (en)")
    _reading(command)

    command = add("report", "with_files:report", "a table of runs, with mean and spread over seeds")
    command.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders of runs")
    command.add_argument("--to", choices=["markdown", "csv", "latex"], default="markdown")
    command.add_argument(
        "--split", choices=["valid", "test"], help="default: test, if every run has one"
    )
    command.add_argument("--no-settings", action="store_true", help="leave that column out")
    _json(command)

    command = add("import", "importing:import_checkpoint", "convert a model of harvardnlp/urnng")
    command.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="from its train.py or train_lm.py"
    )
    command.add_argument("model", metavar="MODEL", help="the model folder to write")
    command.add_argument("--lowercase", action="store_true", help="if it had --lowercase 1")
    command.add_argument("--fold-numbers", action="store_true", help="if it had --replace_num 1")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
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
        pkgutil.resolve_name(arguments.function)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`; Python would complain again as it flushes at exit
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
