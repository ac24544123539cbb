"""Lists every name that users may rely on. Run it to add new ones to surface.txt."""

import ast
import contextlib
import inspect
import io
import json
import pkgutil
import tempfile
from pathlib import Path

from omegaconf import OmegaConf
from running import ROOT, composed, fit

import urnng
from lightning_modules.panels import CURVES, MARGINALS, TREES
from urnng import models
from urnng.cli.main import build_parser, main
from urnng.induction.vote import counted_cues
from urnng.model import Generated, Score, Surprisal
from urnng.models.abilities import Draw, LogProbabilities, Parse, Step
from urnng.models.binary_rnng.generator import JointScore
from urnng.models.network import FAMILIES
from urnng.predictors import Predictors
from urnng.records import flattened
from urnng.results import Vectors
from urnng.trees.tree import Phrase

# By the names that they were released under, so that an alias keeps a line true.
MEMBERS = {
    "urnng.model:Model": "save parse score surprisal generate span_probabilities "
    "card predictors score_table vectors",
    "urnng.trees.tree:Tree": "words tags phrases spans probabilities draw to_svg to_nltk",
    "urnng:TreeCRF": "__init__ log_partition entropy marginals sample argmax mbr log_prob",
    "urnng.crf:BinaryTrees": "spans actions",
    "urnng.models.network:Network": "__init__ for_text",
    "urnng.models.left_to_right:LeftToRight": "log_p_words next_logits",
    "urnng.models.abilities:Parses": "parse",
    "urnng.models.abilities:Scores": "score",
    "urnng.models.abilities:ScoresWords": "word_log_probabilities",
    "urnng.models.abilities:Generates": "draw",
    "lightning_modules.base:Training": "__init__ loss",
    "lightning_modules:Objective": "for_data load_from_checkpoint build_optimiser build_scheduler",
    "lightning_modules:HoldThenDecay": "__init__",
    "lightning_modules:WarmThenLinear": "__init__",
    "datamodules:TextDataModule": "__init__",
}
# What someone who adds a family, a cue or an objective calls or overrides.
EXTENDED = {
    "urnng.models.network:Network": "check_text check_length reads_words device "
    "initialise_uniformly evaluating retunable temperature bucketed takes_subwords",
    "urnng.models.network:TrainingText": "vocabulary lengths labels tokens deepest_nesting",
    "urnng.models.abilities:Parses": "decoders labelled",
    "urnng.models.abilities:SumsTrees": "sum_trees",
    "urnng.models.abilities:HasLatentTrees": "diagnose",
    "urnng.models.abilities:Prunes": "pruned_word_log_probabilities",
    "urnng.models.abilities:Analyses": "analyse",
    "urnng.models.abilities:HasVectors": "vectors",
    "urnng.models.abilities:ScoresRunningText": "score_running_text",
    "urnng.models.abilities:Sampling": "samples temperature seed seeds",
    "urnng.models.abilities:LogProbabilities": "from_weights",
    "urnng.models:BinaryRNNG": "build_words build_generator build_span_encoder posterior "
    "log_joint score_given_trees",
    "urnng.models.binary_rnng.inference:SpanEncoder": "forward",
    "urnng.batches:Batch": "ids lengths device phrases words pieces framed within upload",
    "urnng.batches:TrainingBatch": "sentences seeds epochs_done",
    "urnng.induction.cues:Cue": "charts",
    "urnng.induction.cues:SentenceCue": "chart",
    "urnng.induction.view:View": "__init__ __len__ facing crossing",
    "urnng.induction.counts:Counts": "__init__",
    "urnng.induction.vote:Vote": "__init__ evidence scores parse",
    "lightning_modules:Objective": "needs_trees default_model network_method steps_per_epoch",
    "lightning_modules:ELBO": "beta",
}
RUNS = [(), ("model=labelled_rnng",), ("model=rnnlm", "model.bptt=5")]


def commands():
    (choices,) = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    for name, command in choices.items():
        positional = [a.metavar for a in command._actions if not a.option_strings]
        yield f"urnng {name} {' '.join(positional)}"
        for action in command._actions[1:]:
            for flag in action.option_strings:
                yield f"urnng {name} {flag} = {action.default}"
                yield from (f"urnng {name} {flag} {choice}" for choice in action.choices or [])


def settings():
    for group in sorted(
        p.name for p in (ROOT / "conf").iterdir() if p.is_dir() and p.name != "hydra"
    ):
        for path in (ROOT / "conf" / group).glob("*.yaml"):
            yield f"config {group}={path.stem}"
            if group in ("model", "data"):
                config = flattened(OmegaConf.to_container(composed(f"{group}={path.stem}")))
                own = ("data",) if group == "data" else ("model", "objective", "optim", "induce")
                for key, value in config.items():
                    choice = f"{group}={path.stem} " * key.startswith(own)
                    if choice or path.stem == "urnng" and not key.startswith("data"):
                        yield f"config {choice}{key} = {value}"


def _signature(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return inspect.Signature(bare)


def python():
    yield from (f"python urnng.{name}" for name in urnng.__all__)
    yield f"python urnng.load{_signature(urnng.load)}"
    yield f"python counted_cues{_signature(counted_cues)}"
    for path, names in [*MEMBERS.items(), *EXTENDED.items()]:
        kind, title = pkgutil.resolve_name(path), path.split(":")[1]
        for name in names.split():
            member = None if name in inspect.get_annotations(kind) else getattr(kind, name)
            yield f"python {title}.{name}{_signature(member) if callable(member) else ''}"
    results = Score, Surprisal, Generated, Phrase, Predictors, Vectors
    for kind in (*results, Draw, LogProbabilities, Parse, Step, JointScore):
        yield f"python {kind.__name__}{kind._fields}"
    for name, family in FAMILIES.items():
        aliases = [alias for alias, value in vars(models).items() if value is family]
        yield from (f"family {name} {alias}" for alias in aliases or [family.__name__])
        yield from (f"family {name} decoder {d}" for d in getattr(family, "decoders", []))


def _printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(output.getvalue())


def figures(runs):
    yield from (f"logged {key}" for s in CURVES.values() for keys in s.values() for key in keys)
    yield from (f"logged {key}" for key in (TREES, MARGINALS))
    for run in runs:
        metrics = json.loads((run / "metrics.json").read_text())
        keys = flattened(metrics["valid"]) | flattened({"training": metrics["training"]})
        yield from (f"metrics {k}" for k in keys if "by_" not in k or ".NP." in k or "1-10" in k)
        columns = (run / "history.csv").read_text().splitlines()[0].split(",")
        yield from (f"logged {column}" for column in columns)
    for row in _printed("report", *runs)["rows"]:
        yield from (f"report {key}" for key in flattened(row) if not key.startswith("settings"))
    with tempfile.TemporaryDirectory() as scratch:
        (text := Path(scratch, "text")).write_text("the owl sings .")
        parse = _printed("parse", runs[0], text)
        yield from (f"parse {key}" for key in flattened(parse | {"spans": parse["spans"][0]}))
        yield from (f"score {key}" for key in _printed("score", runs[0], text))


def surface(runs):
    return {*commands(), *settings(), *python(), *figures(runs)}


def _arguments(line):
    """Each argument's name and default: those that can go by position, then the others."""
    parsed = ast.parse(f"def f{line[line.index('(') :]}: pass").body[0].args
    defaults = [None] * (len(parsed.args) - len(parsed.defaults)) + parsed.defaults
    ordered, named = (
        [(a.arg, d and ast.unparse(d)) for a, d in zip(*lists, strict=True)]
        for lists in [(parsed.args, defaults), (parsed.kwonlyargs, parsed.kw_defaults)]
    )
    return ordered, named, {kind for kind in ("vararg", "kwarg") if getattr(parsed, kind)}


def _extends(new, old):
    """Whether two lines are one function, which has only gained optional arguments."""
    is_function = old.startswith("python ") and "(" in old and "('" not in old
    if not is_function or new.split("(")[0] != old.split("(")[0] or "(" not in new:
        return False
    (ordered, named, stars), (was_ordered, was_named, had_stars) = map(_arguments, (new, old))
    rest = {*ordered[len(was_ordered) :], *named}
    added = rest - {*was_named}
    kept = ordered[: len(was_ordered)] == was_ordered and {*was_named} <= rest
    return kept and had_stars <= stars and all(default for _, default in added)


def broken(pinned, current):
    """The pinned lines that no longer hold."""
    return {old for old in pinned - current if not any(_extends(new, old) for new in current)}


def unpinned(pinned, current):
    """The lines that are new, other than by an optional argument."""
    return {new for new in current - pinned if not any(_extends(new, old) for old in pinned)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        folders = [Path(folder, str(number)) for number in range(len(RUNS))]
        for run_dir, overrides in zip(folders, RUNS, strict=True):
            fit(run_dir, *overrides)
        path = Path(__file__).with_name("surface.txt")
        lines = sorted(surface(folders) | {*path.read_text().splitlines()})
    path.write_text("\n".join(lines) + "\n")
