"""Measures the English models, and writes them with those figures in their cards.

Each RUN is a finished run of the experiment that its flag names. A figure is kept in --results as
soon as it is known, so the same command continues after a stop, and a model with no RUN keeps its
recorded figures.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas
from scipy import stats
from tabulate import tabulate

import urnng
from datamodules.corpora.english import english
from datamodules.corpora.gum import gum
from urnng.compute.memory import keep_freed_memory
from urnng.evaluation.corpus import language_metrics, tally_sentences
from urnng.evaluation.f1 import f1_metrics, tally_f1
from urnng.evaluation.suites import judge, read_suites, sampled, summarise
from urnng.model import Model
from urnng.models.abilities import BEAM
from urnng.storage.records import METRICS, read_record
from urnng.system.atomic import write_json, write_text
from urnng.text.reader import Reader

TEXT = (
    "It was trained on ChiLit (children's books from the CLiC project, in the public domain) and "
    "on reports, guides, non-fiction and magazine articles from the Open American National Corpus "
    "(free for any use)."
)
SUPERVISED = (
    "**It is supervised**: it learnt from the trees that spaCy's dependency parser "
    "`en_core_web_sm` gives that text. The parser is by Explosion, under the MIT licence, and was "
    "trained on OntoNotes 5."
)
SHIPPED = {
    "english": f"This is `english`. {TEXT} {SUPERVISED}",
    "english_lstm": "This is `english_lstm`, the control for `english`: the same text, pieces and "
    f"optimiser, and as many weights as its generator, but no syntax. {TEXT}",
    "english_unsupervised": "This is `english_unsupervised`: the network, text and pieces of "
    f"`english`, but no parser's trees. {TEXT} Its guide came from cues in that text, whose "
    "weights were fitted once on the dev trees of four treebanks, GUM among them.",
    "english_context": "This is `english_context`: `english` with a Transformer over the stack, "
    f"and a pointer to the 512 tokens before the sentence. {TEXT} {SUPERVISED}",
}
MEASURED = (*SHIPPED, "english_transformer")
PERPLEXITIES = {
    "test": "Alice (test)",
    "test_in_context": "Alice, read as a book",
    "valid": "held-out sentences (valid)",
    "valid_in_context": "held-out passages (valid)",
}
CONSTRUCTIONS = {"MVRR": "main verb or reduced relative", "NPS": "NP/S", "NPZ": "NP/Z"}


def on_gum(model: Model, root: str | None, split: str) -> dict[str, Any]:
    """Return the F1 figures on a split of GUM, with its own tokens."""
    files = gum(root).splits[split].files
    gold = [sentence.tree for path in files for sentence in Reader().read(path)]
    return f1_metrics(tally_f1(zip(gold, model.parse([tree.words for tree in gold]), strict=True)))


def gum_f1(model: Model, root: str | None) -> dict[str, float]:
    """Return `spans` sentence F1 on GUM's test split, beside right-branching's."""
    figures = on_gum(model, root, "test")
    sides = {"model": figures, "right_branching": figures["baselines"]["right_branching"]}
    return {name: side["spans"]["sentence_f1"] for name, side in sides.items()}


def without_context(model: Model, root: Path) -> float:
    """Return the perplexity with end on the test split of `data=english`, a sentence at a time."""
    (path,) = english(str(root)).splits["test"].files
    sentences = [sentence for sentence in Reader("text").read(path) if sentence.words]
    tally = tally_sentences(model, sentences, model.sampling(20), full=False)
    return language_metrics(tally)["perplexity_with_end"]


def suite(model: Model, path: Path, most: int | None) -> dict[str, Any]:
    """Return the figures of `urnng syntax`, on at most `most` items of each paradigm."""
    items = read_suites(path, model.vocabulary.knows)
    items = sampled(items, most, seed=0) if most else items
    sampling = model.sampling(100)
    summary = summarise(judge(model, items, sampling, BEAM))
    return summary | sampling.options | {"beam": BEAM, "max_items": most}


def garden_paths(model: Model, path: Path, figure: str) -> dict[str, list[float]]:
    """Return each construction's mean effect in bits, and its 95% t interval over the items.

    An item's effect is the `figure` of the disambiguating word, less that in the control sentence.
    """
    table, predictors = pandas.read_csv(path), figure in model.predictor_names
    rows = model.score_table(table, "Sentence", per_word=True, predictors=predictors, beam=BEAM)
    rows = rows[rows.position == rows.disambPosition_0idx + 1]
    effects = {}
    for name, group in rows.groupby(rows.condition.str.split("_").str[0]):
        bits = group.pivot(index="item", columns="ambiguity", values=figure)
        test = stats.ttest_rel(bits.ambiguous, bits.unambiguous)
        effects[name] = [(bits.ambiguous - bits.unambiguous).mean(), *test.confidence_interval()]
    return effects


def measure(run: Path, record: Path, options: argparse.Namespace) -> None:
    """Take the figures that `record` lacks, and add them to it."""
    model, metrics = urnng.load(run), read_record(run / METRICS)
    tasks: dict[str, Callable[[], Any]] = {
        "garden_paths": partial(garden_paths, model, options.garden_paths, "surprisal_bits"),
        "syntaxgym": partial(suite, model, options.syntaxgym, options.syntaxgym_items),
        "blimp": partial(suite, model, options.blimp, options.blimp_items),
    }
    if model.context:
        tasks["test"] = partial(without_context, model, options.texts)
    if model.default_decoder:
        tasks["gum"] = partial(gum_f1, model, options.gum)
        tasks["subjects"] = lambda: on_gum(model, options.gum, "valid")["long_subjects"]
    if "reanalysis_bits" in model.predictor_names:
        tasks["reanalysis"] = partial(garden_paths, model, options.garden_paths, "reanalysis_bits")
    signature = model.card().splitlines()[-1]  # it names the weights' checksum
    figures = json.loads(record.read_text()) if record.exists() else {"card": signature}
    if figures["card"] != signature:
        raise SystemExit(f"{record} is about other weights. Remove it, or give other --results.")
    figures["weights"] = sum(weight.numel() for weight in model.network.parameters())
    for split in ("valid", "test"):
        name = f"{split}_in_context" if model.context else split
        figures[name] = metrics[split]["perplexity_with_end"]
    write_json(record, figures)
    for name, task in tasks.items():
        if name not in figures:
            figures[name] = task()
            write_json(record, figures)


def column(figures: dict[str, Any]) -> dict[str, str]:
    """Return one model's cells of the card's table, by the row's name."""
    cells = {"Weights": f"{figures['weights']:,}"}
    if f1 := figures.get("gum"):
        name = f"`spans` sentence F1 on GUM test (right-branching: {f1['right_branching']:.1f})"
        cells[name] = f"{f1['model']:.1f}"
    if subjects := figures.get("subjects"):
        name = f"Long subjects found, of {subjects['spans']} in GUM dev"
        cells[name] = f"{subjects['recall']:.1f}%"
    for split, text in PERPLEXITIES.items():
        if split in figures:
            cells[f"Perplexity with end, on {text}"] = f"{figures[split]:.1f}"
    for key, title in [("syntaxgym", "SyntaxGym"), ("blimp", "BLiMP")]:
        overall, most = figures[key]["overall"][key], figures[key]["max_items"]
        name = f"{title} accuracy, {overall['rule'].split(' (')[0]}"
        name += f", {most} items of each" if most else ""
        cells[name] = f"{overall['accuracy']:.1f}"
    for key, (mean, low, high) in figures["garden_paths"].items():
        name = f"Garden-path effect in bits, {CONSTRUCTIONS[key]}"
        cells[name] = f"{mean:.2f} [{low:.2f}, {high:.2f}]"
    return cells


def section(records: dict[str, dict[str, Any]]) -> str:
    columns = {f"`{name}`": column(figures) for name, figures in records.items()}
    names: list[str] = []
    for cells in columns.values():  # a new row goes after the one that it follows in its column
        for before, name in pairwise([None, *cells]):
            if name not in names:
                names.insert(names.index(before) + 1 if before else 0, name)
    rows = [(name, *(cells.get(name, "-") for cells in columns.values())) for name in names]
    table = tabulate(rows, ["Figure", *columns], "pipe", disable_numparse=True)
    return (
        f"## Beside other models\n\n{table}\n\n"
        "Each model is one run, and nothing was tuned on these test items. A garden-path effect is "
        "the disambiguating word's surprisal, less that in the unambiguous control, with a 95% t "
        "interval over the items of the SAP benchmark (Huang et al. 2024). The manual's page on "
        "the English models has the method.\n\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in MEASURED:
        parser.add_argument(f"--{name}", metavar="RUN", type=Path)
    parser.add_argument("--texts", type=Path, required=True, help="the data.root of data=english")
    parser.add_argument("--gum", help="GUM's repository; without it, GUM is downloaded")
    parser.add_argument("--syntaxgym", type=Path, required=True, help="the folder of its suites")
    parser.add_argument("--syntaxgym-items", type=int, help="of each suite (all)")
    parser.add_argument("--blimp", type=Path, required=True, help="the folder of its paradigms")
    parser.add_argument("--blimp-items", type=int, default=50, help="of each paradigm (50)")
    parser.add_argument(
        "--garden-paths", type=Path, required=True, help="items_ClassicGP.pivot.csv"
    )
    parser.add_argument("--results", type=Path, required=True, help="a folder for the figures")
    parser.add_argument("--output", type=Path, help="a folder for the shipped models")
    options = parser.parse_args()
    keep_freed_memory()
    records = {name: options.results / f"{name}.json" for name in MEASURED}
    runs = {name: run for name in MEASURED if (run := getattr(options, name))}
    for name, run in runs.items():
        measure(run, records[name], options)
    print(text := section({n: read_record(path) for n, path in records.items() if path.exists()}))
    for name in SHIPPED if options.output else ():
        if name in runs:
            model, more = urnng.load(runs[name]), f"{SHIPPED[name]}\n\n{text}"
            model.saved_card = model.card().replace("## Data\n", f"{more}## Data\n", 1)
            model.save(options.output / name)
        elif (card := options.output / name / "README.md").exists():
            old = card.read_text("utf-8")
            write_text(card, old[: old.index("## Beside")] + text + old[old.index("## Data\n") :])


if __name__ == "__main__":
    main()
