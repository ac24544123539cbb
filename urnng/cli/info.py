"""The command `urnng info`."""

from argparse import Namespace

from urnng import folder
from urnng.evaluation.display import as_json
from urnng.model import load


def info(arguments: Namespace) -> None:
    """Print a model's card or, with `--json`, its config, sizes and card."""
    model = load(arguments.model)
    if not arguments.json:
        print(model.card(), end="")
        return
    config, _ = folder.describe(model.network, model.vocabulary)
    weights = sum(weight.numel() for weight in model.network.parameters())
    sizes = {"weights": weights, "vocabulary": len(model.vocabulary.words)}
    print(as_json(config | sizes | {"card": model.card()}))
