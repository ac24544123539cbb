"""Measures the English model beside its LSTM, and writes the model with those figures in its card.

RUN is a finished run of `experiment=english`, and LSTM one of `experiment=english_rnnlm`. Each
figure is kept in --results as soon as it is known, so the same command continues after a stop.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas
from scipy import stats
from tabulate import tabulate

import urnng
from datamodules.corpora.gum import gum
from urnng.atomic import write_json
from urnng.compute.memory import keep_freed_memory
from urnng.evaluation.f1 import f1_figures, tally_f1
from urnng.evaluation.suites import read_suites, sampled
from urnng.evaluation.suites.scoring import score_suites
from urnng.model import Model
from urnng.records import METRICS, read_record
from urnng.text.reader import Reader

BEAM = 100
SOURCES = (
    "This is `english`, the model of `experiment=english`. It was trained on ChiLit (children's "
    "books from the CLiC project, in the public domain) and on reports, guides and non-fiction "
    "from the Open American National Corpus (free for any use). Its trees were induced from that "
    "text, with no gold tree and no pretrained encoder. The weights of the cues that induced them "
    "were chosen on three treebanks' dev splits, GUM's among them.\n\n"
)
CONSTRUCTIONS = {"MVRR": "main verb or reduced relative", "NPS": "NP/S", "NPZ": "NP/Z"}


def gum_f1(model: Model, root: str | None) -> dict[str, float]:
    """Return `spans` sentence F1 on GUM's test split, with its own tokens."""
    files = gum(root).splits["test"].files
    gold = [sentence.tree for path in files for sentence in Reader().read(path)]
    pairs = zip(gold, model.parse([tree.words for tree in gold]), strict=True)
    figures = f1_figures(tally_f1(pairs))
    sides = {"model": figures, "right_branching": figures["baselines"]["right_branching"]}
    return {name: side["spans"]["sentence_f1"] for name, side in sides.items()}


def suite(model: Model, path: Path, most: int | None) -> dict[str, Any]:
    """Return the figures of `urnng syntax`, on at most `most` items of each paradigm."""
    items = read_suites(path, model.vocabulary.knows)
    items = sampled(items, most, seed=0) if most else items
    return score_suites(model, items, model.sampling(100), BEAM) | {"max_items": most}


def garden_paths(model: Model, path: Path) -> dict[str, list[float]]:
    """Return each construction's mean effect in bits, and its 95% t interval over the items.

    An item's effect is the surprisal of the disambiguating word, less that in the control sentence.
    """
    rows = model.score_table(pandas.read_csv(path), "Sentence", per_word=True, beam=BEAM)
    rows = rows[rows.position == rows.disambPosition_0idx + 1]
    effects = {}
    for name, group in rows.groupby(rows.condition.str.split("_").str[0]):
        bits = group.pivot(index="item", columns="ambiguity", values="surprisal_bits")
        test = stats.ttest_rel(bits.ambiguous, bits.unambiguous)
        effects[name] = [(bits.ambiguous - bits.unambiguous).mean(), *test.confidence_interval()]
    return effects


def measure(run: Path, record: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Take the figures that `record` lacks, and add them to it."""
    model, metrics = urnng.load(run), read_record(run / METRICS)
    tasks: dict[str, Callable[[], Any]] = {
        "garden_paths": partial(garden_paths, model, options.garden_paths),
        "syntaxgym": partial(suite, model, options.syntaxgym, options.syntaxgym_items),
        "blimp": partial(suite, model, options.blimp, options.blimp_items),
    }
    if model.default_decoder:
        tasks["gum"] = partial(gum_f1, model, options.gum)
    signature = model.card().splitlines()[-1]  # it names the weights' checksum
    figures = json.loads(record.read_text()) if record.exists() else {"card": signature}
    if figures["card"] != signature:
        raise SystemExit(f"{record} is about other weights. Remove it, or give other --results.")
    figures["weights"] = sum(weight.numel() for weight in model.network.parameters())
    figures |= {split: metrics[split]["perplexity_with_end"] for split in ("valid", "test")}
    for name, task in tasks.items():
        if name not in figures:
            figures[name] = task()
            write_json(record, figures)
    return figures


def column(figures: dict[str, Any]) -> dict[str, str]:
    """Return one model's cells of the card's table, by the row's name."""
    cells = {"Weights": f"{figures['weights']:,}"}
    if f1 := figures.get("gum"):
        name = f"`spans` sentence F1 on GUM test (right-branching: {f1['right_branching']:.1f})"
        cells[name] = f"{f1['model']:.1f}"
    cells["Perplexity with end, on Alice (test)"] = f"{figures['test']:.1f}"
    cells["Perplexity with end, on held-out sentences (valid)"] = f"{figures['valid']:.1f}"
    for key, title in [("syntaxgym", "SyntaxGym"), ("blimp", "BLiMP")]:
        overall, most = figures[key]["overall"][key], figures[key]["max_items"]
        name = f"{title} accuracy, {overall['rule'].split(' (')[0]}"
        name += f", {most} items of each" if most else ""
        cells[name] = f"{overall['accuracy']:.1f} (coverage {overall['coverage']:.0f}%)"
    for key, (mean, low, high) in figures["garden_paths"].items():
        name = f"Garden-path effect in bits, {CONSTRUCTIONS[key]}"
        cells[name] = f"{mean:.2f} [{low:.2f}, {high:.2f}]"
    return cells


def section(ours: dict[str, Any], lstm: dict[str, Any]) -> str:
    theirs = column(lstm)
    rows = [(name, cell, theirs.get(name, "-")) for name, cell in column(ours).items()]
    table = tabulate(rows, ["Figure", "This model", "LSTM"], "pipe", disable_numparse=True)
    return (
        f"## Beside an LSTM\n\n{table}\n\n"
        "The LSTM has the same width, pieces, text and optimiser (`experiment=english_rnnlm`). "
        "Each model is one run, and nothing was tuned on these suites. Surprisals are from a "
        f"beam of {BEAM}. A garden-path effect is the disambiguating word's surprisal, less that "
        "in the unambiguous control, with a 95% t interval over the items of the SAP benchmark "
        "(Huang et al. 2024). `benchmarks/english.py` takes these figures.\n\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", metavar="RUN", type=Path)
    parser.add_argument("lstm", metavar="LSTM", type=Path)
    parser.add_argument("--gum", help="GUM's repository; without it, GUM is downloaded")
    parser.add_argument("--syntaxgym", type=Path, required=True, help="the folder of its suites")
    parser.add_argument("--syntaxgym-items", type=int, help="of each suite (all)")
    parser.add_argument("--blimp", type=Path, required=True, help="the folder of its paradigms")
    parser.add_argument("--blimp-items", type=int, default=50, help="of each paradigm (50)")
    parser.add_argument(
        "--garden-paths", type=Path, required=True, help="items_ClassicGP.pivot.csv"
    )
    parser.add_argument("--results", type=Path, required=True, help="a folder for the figures")
    parser.add_argument("--output", type=Path, help="a folder for the model with its new card")
    options = parser.parse_args()
    keep_freed_memory()
    runs = {"rnng": options.run, "rnnlm": options.lstm}
    figures = [measure(run, options.results / f"{n}.json", options) for n, run in runs.items()]
    print(text := section(*figures))
    if options.output:
        model = urnng.load(options.run)
        model.saved_card = model.card().replace("## Data\n", f"{SOURCES}{text}## Data\n", 1)
        model.save(options.output)


if __name__ == "__main__":
    main()
