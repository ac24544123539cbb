"""The command `urnng syntax`."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from urnng.cli.rows import write_rows
from urnng.cli.warnings import warn, without_effect
from urnng.cli.with_model import opened, sampling_options
from urnng.errors import InputError
from urnng.evaluation import display
from urnng.evaluation.suites import judge, read_suites, sampled, summarise
from urnng.evaluation.suites.items import WHOLE
from urnng.evaluation.suites.summary import Outcome
from urnng.models.abilities import ScoresWords
from urnng.models.left_to_right import LeftToRight

LOW_COVERAGE = 80  # percent
_COLUMNS = "suite category paradigm item scored right log_p_good log_p_bad sentences"


def _rows(outcomes: list[Outcome]) -> Iterator[tuple[Any, ...]]:
    for item, right, log_p in outcomes:
        if WHOLE in item.parts:
            names = item.suite, item.category, item.paradigm, item.name
            text = " | ".join(map(" ".join, item.sentences))
            yield *names, right is not None, right, *(log_p or (None, None)), text


def syntax(arguments: Namespace) -> None:
    """Print a model's accuracy on syntactic test suites or, with `--items`, a row for each item."""
    if arguments.output and not arguments.items:
        raise InputError("--output is for the rows of --items. Add that, or use > FILE.")
    model = opened(arguments)
    if model.network.config.get("latent"):
        warn(
            "a compound grammar's probabilities are sampled. Check close pairs with another --seed."
        )
    else:
        without_effect(arguments, ["samples", "temperature"], "here, since nothing is sampled")
        without_effect(arguments, ["seed"] * (not arguments.max_items), "without --max-items")
    if isinstance(model.network, LeftToRight) or not isinstance(model.network, ScoresWords):
        without_effect(arguments, ["prune"], "on this model, which does not search")
        arguments.prune = False
    sampling = model.sampling(**sampling_options(arguments))
    items = read_suites(Path(arguments.suite), model.vocabulary.knows)
    if arguments.max_items:
        items = sampled(items, arguments.max_items, arguments.seed)
    outcomes = judge(model, items, sampling, arguments.beam, arguments.known_only, arguments.prune)
    result = summarise(outcomes) | asdict(sampling)
    result |= {"beam": arguments.beam, "max_items": arguments.max_items}
    result |= {"prune": True} if arguments.prune else {}
    for suite, overall in result["overall"].items():
        if overall["items"] and overall["coverage"] < LOW_COVERAGE:
            warn(
                f"coverage of {suite} is only {overall['coverage']:.0f}%, as the model does not "
                "know the other items' words. Do not compare its accuracy with published figures."
            )
    if arguments.items:
        write_rows(_COLUMNS.split(), _rows(outcomes), arguments)
    else:
        print(display.as_json(result) if arguments.json else display.syntax_table(result))
