"""Converts the checkpoints that train.py and train_lm.py of harvardnlp/urnng write."""

from pathlib import Path
from typing import Any

from torch import Tensor

from urnng.errors import InputError
from urnng.models import RNNLM, BinaryRNNG
from urnng.models.network import Network
from urnng.storage.importing.pickles import read_pickled
from urnng.text.vocabulary import SYMBOLS, TextOptions, Vocabulary
from urnng.trees.escapes import plain

Weights = dict[str, Tensor]
_LAYERS = "sparse.Embedding dropout.Dropout linear.Linear rnn.LSTM activation.ReLU"
_LAYERS += " normalization.LayerNorm container.Sequential container.ModuleList"
_CLASSES = [
    *(f"models.{name}" for name in ("RNNG", "RNNLM", "SeqLSTM", "TreeLSTM")),
    "TreeCRF.ConstituencyTreeCRF",
    *(f"torch.nn.modules.{name}" for name in _LAYERS.split()),
]
_RENAMED = {
    "generator.embedding.weight": "emb.weight",
    "generator.word_bias": "vocab_mlp.1.bias",
    "generator.action.weight": "action_mlp_p.1.weight",
    "generator.action.bias": "action_mlp_p.1.bias",
    "q.positions.weight": "q_pos_emb.weight",
    "q.hidden_bias": "q_binary.0.bias",
    "q.norm.weight": "q_binary.2.weight",
    "q.norm.bias": "q_binary.2.bias",
    "q.output.weight": "q_binary.4.weight",
    "q.output.bias": "q_binary.4.bias",
}


def _gates(theirs: Weights, source: str, name: str, count: int) -> Weights:
    """Return the weights of one of their LSTM cells, which has `count` gates, in our layout.

    Their gates are ordered input, forgets, output, candidate. Ours have the forget gates last.
    """
    order = [0, count - 2, count - 1, *range(1, count - 2)]
    weight, bias = (
        theirs[f"{source}.{part}"].unflatten(0, (count, -1))[order].flatten(0, 1)
        for part in ("weight", "bias")
    )
    first, second = weight.T.chunk(2)
    return {f"{name}.first": first, f"{name}.second": second, f"{name}.bias": bias}


def _rnng(
    theirs: Weights, saved: dict[str, Any], size: int, dropout: float
) -> tuple[Network, Weights]:
    ours = {name: theirs[source] for name, source in _RENAMED.items()}
    ours["q.hidden_weight"] = theirs["q_binary.0.weight"].T
    ours |= _gates(theirs, "tree_rnn.linear", "generator.tree", 5)
    for layer in range(saved["num_layers"]):
        ours |= _gates(theirs, f"stack_rnn.linears.{layer}", f"generator.stack.{layer}", 4)
    for part in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"):
        ours[f"q.rightward.{part}"] = theirs[f"q_leaf_rnn.{part}"]
        ours[f"q.leftward.{part}"] = theirs[f"q_leaf_rnn.{part}_reverse"]
    network = BinaryRNNG(
        size,
        saved["h_dim"],
        saved["num_layers"],
        dropout,
        q_width=saved["q_dim"],
        positions=len(theirs["q_pos_emb.weight"]),
        q_start_id=saved["pad1"],
        q_end_id=saved["pad2"],
    )
    return network, ours


def _lstm(
    theirs: Weights, saved: dict[str, Any], size: int, dropout: float
) -> tuple[Network, Weights]:
    ours = {name: weight for name, weight in theirs.items() if name.startswith("rnn.")}
    ours["embedding.weight"] = theirs["word_vecs.weight"]
    ours["word_bias"] = theirs["vocab_linear.bias"]
    return RNNLM(size, saved["h_dim"], saved["num_layers"], dropout), ours


def _words(indices: dict[str, int], options: TextOptions) -> list[str]:
    """Return their vocabulary's words in order of id, with treebank escapes undone as in ours."""
    names = sorted(indices, key=indices.__getitem__)
    if tuple(names[: len(SYMBOLS)]) != SYMBOLS or indices[names[-1]] != len(names) - 1:
        raise ValueError(f"its vocabulary does not count up from {' '.join(SYMBOLS)}")
    words = []
    for word in names[len(SYMBOLS) :]:
        form = plain(
            word.replace("-lrb-", "(").replace("-rrb-", ")") if options.lowercase else word
        )
        words.append(word if form in indices else form)
    return words


def read_checkpoint(path: Path, options: TextOptions) -> tuple[Network, Vocabulary]:
    """Return the network and vocabulary in a checkpoint, or raise InputError if it is not one.

    A checkpoint does not record how its text was preprocessed, so `options` must say.
    """
    checkpoint = read_pickled(path, _CLASSES)
    try:
        module = checkpoint["model"]
        theirs, saved = module.weights(), module.attributes
        vocabulary = Vocabulary(_words(checkpoint["word2idx"], options), options=options)
        dropout = float(saved["_modules"]["dropout"].attributes["p"])
        convert = _rnng if "emb.weight" in theirs else _lstm
        network, ours = convert(theirs, saved, len(vocabulary), dropout)
        network.to(next(iter(ours.values())).dtype).load_state_dict(ours)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"{path}: this is not a checkpoint of harvardnlp/urnng as released ({reason})."
        ) from None
    return network.eval(), vocabulary
