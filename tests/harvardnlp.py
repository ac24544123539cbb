"""Checkpoints laid out as harvardnlp/urnng's, built here around the golden weights."""

import sys
from types import ModuleType

import torch
from library.models.test_golden import GOLDEN, gates
from torch import nn

SIZES, WEIGHTS = GOLDEN["sizes"], GOLDEN["weights"]
WORDS = ["<pad>", "<unk>", "<s>", "</s>", "-LRB-", "Aa", "7"]
WORDS += [f"w{n}" for n in range(len(WORDS), SIZES["vocabulary"])]


def module_maker(monkeypatch):
    """Makes an empty module of a class that pickles under their name."""

    def build(name, **attributes):
        home, name = name.split(".")
        if home not in sys.modules:
            monkeypatch.setitem(sys.modules, home, ModuleType(home))
        setattr(sys.modules[home], name, kind := type(name, (nn.Module,), {"__module__": home}))
        made = kind()
        for key, value in attributes.items():
            setattr(made, key, value)
        return made

    return build


def filled(layer, weight, bias=None):
    layer.weight = nn.Parameter(torch.as_tensor(weight, dtype=torch.float64))
    if bias is not None:
        layer.bias = nn.Parameter(torch.as_tensor(bias, dtype=torch.float64))
    return layer


def linear(weight, bias):
    return filled(nn.Linear(1, 1), weight, bias)


def cell(source, forgets, *parts):
    order = ["input", *forgets, "output", "candidate"]
    weight = torch.cat([gates(source, order, f"from_{part}") for part in parts], 1)
    return linear(weight, gates(source, order, "bias"))


def their_rnng(module):
    mlp, drop = WEIGHTS["span_mlp"], nn.Dropout(0.5)
    lstm = nn.LSTM(SIZES["width"], SIZES["span_lstm_width"], bidirectional=True).double()
    for end, direction in [("", "forward"), ("_reverse", "backward")]:
        source, order = WEIGHTS["span_lstm"][direction], ["input", "forget", "candidate", "output"]
        getattr(lstm, f"weight_ih_l0{end}").data = gates(source, order, "from_input")
        getattr(lstm, f"weight_hh_l0{end}").data = gates(source, order, "from_hidden")
        getattr(lstm, f"bias_ih_l0{end}").data = gates(source, order, "bias") / 4
        getattr(lstm, f"bias_hh_l0{end}").data = gates(source, order, "bias") * 3 / 4
    norm = filled(nn.LayerNorm(1), **mlp["layer_norm"])
    norm.normalized_shape = torch.Size([1])  # as in torch 1.0
    stack = [cell(layer, ["forget"], "input", "hidden") for layer in WEIGHTS["stack_lstm"]]
    tree = cell(WEIGHTS["tree_lstm"], ["forget_left", "forget_right"], "left", "right")
    return module(
        "models.RNNG",
        emb=filled(nn.Embedding(1, 1), WEIGHTS["embedding"]),
        dropout=drop,
        stack_rnn=module("models.SeqLSTM", linears=nn.ModuleList(stack)),
        tree_rnn=module("models.TreeLSTM", linear=tree),
        vocab_mlp=nn.Sequential(drop, linear(WEIGHTS["embedding"], WEIGHTS["word_bias"])),
        q_binary=nn.Sequential(
            linear(**mlp["hidden"]),
            nn.ReLU(),
            norm,
            drop,
            linear([mlp["output"]["weight"]], [mlp["output"]["bias"]]),
        ),
        action_mlp_p=nn.Sequential(
            drop, linear([WEIGHTS["reduce"]["weight"]], [WEIGHTS["reduce"]["bias"]])
        ),
        q_leaf_rnn=lstm,
        q_crf=module("TreeCRF.ConstituencyTreeCRF", alpha=[[torch.zeros(2)]]),
        q_pos_emb=filled(nn.Embedding(1, 1), WEIGHTS["position_embedding"]),
        num_layers=SIZES["layers"],
        h_dim=SIZES["width"],
        q_dim=SIZES["span_lstm_width"],
        pad1=SIZES["start_id"],
        pad2=SIZES["end_id"],
    )


def save(path, model, zipped=True):
    saved = {"args": {"lr": 1}, "model": model, "word2idx": {w: n for n, w in enumerate(WORDS)}}
    torch.save(saved, path, _use_new_zipfile_serialization=zipped)
    return path
