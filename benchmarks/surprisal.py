"""Times surprisal with and without pruning, beside the released commit, for a model on a file.

Differences are from the released commit's figures, in bits, over every word and every end.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import released
from workloads import seconds

import urnng
from urnng.compute.jit import Array
from urnng.compute.memory import keep_freed_memory
from urnng.models import abilities  # by its module, since the released commit has no `Prunes`
from urnng.text.reader import Reader
from urnng.text.vocabulary import TextOptions


class Search:
    def __init__(self, folder: Path, device: str, texts: list[tuple[str, ...]]) -> None:
        keep_freed_memory()
        # The released commit refuses a model that names later settings for reading text.
        config = json.loads((folder / "config.json").read_text())
        config["text"] = {key.name: config["text"][key.name] for key in fields(TextOptions)}
        (folder / "config.json").write_text(json.dumps(config))
        self.model, self.texts = urnng.load(folder, device), texts

    def run(self, options: dict[str, Any]) -> tuple[Array, Array]:
        """The seconds on the clock and of the processor, and every row's bits."""
        self.model.surprisal([self.texts[0][:8]], **options)
        tables, start = [], time.process_time()
        taken = seconds(lambda: tables.extend(self.model.surprisal(self.texts, **options)))
        bits = [row.surprisal_bits for rows in tables for row in rows]
        return np.array([taken, time.process_time() - start]), np.array(bits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--beam", type=int, default=100)
    parser.add_argument("--sentences", type=int, default=50)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", action="store_true", help="the output is JSON in any case")
    options = parser.parse_args()
    read = (sentence.words for sentence in Reader().read(options.file) if sentence.words)
    texts, plain = list(islice(read, options.sentences)), {"beam": options.beam}
    model, sides = urnng.load(options.model), []
    with (
        released.unpacked() as folder,
        tempfile.TemporaryDirectory() as scratch,
        ExitStack() as stack,
    ):
        for name, root in [("ours", released.OURS), ("theirs", folder)]:
            model.save(copy := Path(scratch, name))
            sides.append(
                stack.enter_context(released.side(root, Search, copy, options.device, texts))
            )
        (ours, theirs), can_prune = sides, isinstance(model.network, abilities.Prunes)
        runs = {"pruned_": ours("run", plain | {"prune": True})} if can_prune else {}
        their_times, their_bits = theirs("run", plain)
        runs[""] = ours("run", plain)
    words = sum(map(len, texts))
    result = {"words": words, "released_seconds": their_times[0]}
    for prefix, (times, bits) in sorted(runs.items()):
        gaps = (bits - their_bits)[~np.isnan(their_bits)]
        figures = {
            "seconds": times[0],
            "words_per_second": words / times[0],
            "speedup": their_times[0] / times[0],
            "processor_speedup": their_times[1] / times[1],
            "mean_difference": gaps.mean(),
            "mean_absolute_difference": np.abs(gaps).mean(),
            "largest_absolute_difference": np.abs(gaps).max(),
            "share_within_a_hundredth": np.mean(np.abs(gaps) <= 0.01),
        }
        result |= {prefix + name: value for name, value in figures.items()}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
