"""Times per-word surprisal on a file, and measures how much each figure changes with the beam.

Whole sentences' scores are timed too and, with --peer, a transformer language model. They take
turns on the same sentences. A model with context reads them as one passage, and so does its peer.
"""

import argparse
import json
import statistics
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas
import torch
from workloads import Work, seconds

import urnng
from urnng.compute.memory import keep_freed_memory
from urnng.model import Model
from urnng.models.abilities import BEAM
from urnng.text.reader import Reader

PEER_BATCH = 8  # sentences of similar length


def peer(folder: str, texts: list[str], context: int) -> Work:
    """Return the work of finding each token's surprisal under a causal model of transformers.

    With `context`, it reads the texts as one, in windows that overlap by that many tokens.
    """
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokeniser: Any = AutoTokenizer.from_pretrained(folder, local_files_only=True)
    network: Any = AutoModelForCausalLM.from_pretrained(folder, local_files_only=True)
    tokeniser.pad_token = tokeniser.eos_token

    @torch.inference_mode()
    def apart() -> None:
        ordered = sorted((tokeniser.bos_token + text for text in texts), key=len)
        for start in range(0, len(texts), PEER_BATCH):
            batch = ordered[start : start + PEER_BATCH]
            given = tokeniser(batch, padding=True, return_tensors="pt")
            log_p = network(**given, use_cache=False).logits[:, :-1].log_softmax(2)
            log_p.gather(2, given.input_ids[:, 1:, None])

    @torch.inference_mode()
    def as_one() -> None:
        ids = torch.tensor([tokeniser.encode(tokeniser.bos_token + " ".join(texts))])
        done, window = 0, network.config.max_position_embeddings
        while done < ids.shape[1] - 1:
            start = max(0, done - context)
            stop = min(start + window, ids.shape[1] - 1)
            logits = network(ids[:, start:stop], use_cache=False, logits_to_keep=stop - done).logits
            logits.log_softmax(2).gather(2, ids[:, done + 1 : stop + 1, None])
            done = stop

    return as_one if context else apart


def ours(model: Model, texts: list[str]) -> dict[str, Work]:
    """Return the work of scoring each word, and that of scoring whole sentences."""
    if not model.context:
        return {"ours": partial(model.surprisal, texts), "by_sentence": partial(model.score, texts)}
    score = partial(model.score_table, pandas.DataFrame({"text": [" ".join(texts)]}), "text")
    return {"ours": partial(score, per_word=True), "by_sentence": score}


def speeds(sides: dict[str, Work], words: int, repeats: int) -> dict[str, float]:
    """Return each side's median words a second. They take turns, after one turn to warm up."""
    turns = [[seconds(work) for work in sides.values()] for _ in range(repeats + 1)][1:]
    times = map(statistics.median, zip(*turns, strict=True))
    return {name: words / taken for name, taken in zip(sides, times, strict=True)}


def changes(model: Model, texts: list[str], wide: int) -> dict[str, dict[str, float]]:
    """Compare each figure of the default beam with that of a `wide` one, over all tokens."""
    rows = [
        [row for table in model.predictors(texts, beam=beam) for row in table if not row.end]
        for beam in (BEAM, wide)
    ]
    found = {}
    for name in ("surprisal_bits", *(n for n in model.predictor_names if n != "partial_tree")):
        ours, exact = (np.array([getattr(row, name) for row in own], float) for own in rows)
        found[name] = {
            "mean_change": np.nanmean(np.abs(ours - exact)),
            "largest_change": np.nanmax(np.abs(ours - exact)),
            "standard_deviation": np.nanstd(exact),
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--format", default="prose", help="as for the commands")
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="0 skips the timing")
    parser.add_argument("--wide", type=int, default=1000, help="0 skips the comparison")
    parser.add_argument("--peer", help="the folder of a causal language model, such as distilgpt2")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    keep_freed_memory()
    model = urnng.load(options.model, options.device)
    sentences = islice(
        (s for s in Reader(options.format).read(options.file) if s.words), options.sentences
    )
    texts = [" ".join(sentence.words) for sentence in sentences]
    words = sum(len(text.split()) for text in texts)
    result: dict[str, Any] = {"tokens": words, "threads": torch.get_num_threads()}
    if options.repeats:
        sides = ours(model, texts)
        sides |= {"peer": peer(options.peer, texts, model.context)} if options.peer else {}
        result["tokens_a_second"] = speeds(sides, words, options.repeats)
    if options.wide:
        result["beside_a_wide_beam"] = changes(model, texts, options.wide)
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
