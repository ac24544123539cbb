"""Values that the authors' code computes from the same weights."""

import json
from pathlib import Path

import pytest
import torch
from twins import all_trees, as_batch

from urnng.batches import Batch
from urnng.models import BinaryRNNG

GOLDEN = json.loads((Path(__file__).parents[2] / "golden" / "urnng.json").read_text())


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def gates(source, names, part):
    return torch.cat([tensor(source[name][part]) for name in names])


def golden_network():
    sizes, weights = GOLDEN["sizes"], GOLDEN["weights"]
    mlp = weights["span_mlp"]
    state = {
        "generator.embedding.weight": tensor(weights["embedding"]),
        "generator.word_bias": tensor(weights["word_bias"]),
        "generator.action.weight": tensor([weights["reduce"]["weight"]]),
        "generator.action.bias": tensor([weights["reduce"]["bias"]]),
        "q.positions.weight": tensor(weights["position_embedding"]),
        "q.hidden_weight": tensor(mlp["hidden"]["weight"]).T,
        "q.hidden_bias": tensor(mlp["hidden"]["bias"]),
        "q.norm.weight": tensor(mlp["layer_norm"]["weight"]),
        "q.norm.bias": tensor(mlp["layer_norm"]["bias"]),
        "q.output.weight": tensor([mlp["output"]["weight"]]),
        "q.output.bias": tensor([mlp["output"]["bias"]]),
    }
    cells = [("tree", weights["tree_lstm"], ["forget_left", "forget_right"], "left", "right")]
    for index, layer in enumerate(weights["stack_lstm"]):
        cells.append((f"stack.{index}", layer, ["forget"], "input", "hidden"))
    for name, source, forgets, first, second in cells:
        order = ["input", "output", "candidate", *forgets]
        state[f"generator.{name}.first"] = gates(source, order, f"from_{first}").T
        state[f"generator.{name}.second"] = gates(source, order, f"from_{second}").T
        state[f"generator.{name}.bias"] = gates(source, order, "bias")
    for ours, theirs in [("rightward", "forward"), ("leftward", "backward")]:
        source, order = weights["span_lstm"][theirs], ["input", "forget", "candidate", "output"]
        state[f"q.{ours}.weight_ih_l0"] = gates(source, order, "from_input")
        state[f"q.{ours}.weight_hh_l0"] = gates(source, order, "from_hidden")
        state[f"q.{ours}.bias_ih_l0"] = gates(source, order, "bias")
        state[f"q.{ours}.bias_hh_l0"] = 0 * gates(source, order, "bias")
    network = BinaryRNNG(
        sizes["vocabulary"],
        width=sizes["width"],
        layers=sizes["layers"],
        q_width=sizes["span_lstm_width"],
        positions=len(weights["position_embedding"]),
        q_start_id=sizes["start_id"],
        q_end_id=sizes["end_id"],
        dropout=0.0,
    ).double()
    network.load_state_dict(state)
    return network


def close(actual, expected):
    torch.testing.assert_close(actual.detach().cpu(), tensor(expected), rtol=0, atol=1e-9)


def test_posterior_of_a_padded_batch(device):
    sentences = GOLDEN["sentences"]
    batch = Batch.of([sentence["words"] for sentence in sentences], device)
    posterior = golden_network().to(device).posterior(batch)
    close(posterior.log_partition(), [sentence["log_partition"] for sentence in sentences])
    close(posterior.entropy(), [sentence["entropy"] for sentence in sentences])
    for scores, best, sentence in zip(
        posterior.scores, posterior.argmax().spans(), sentences, strict=True
    ):
        assert sorted(best) == sorted(map(tuple, sentence["best_tree_spans"]))
        for i, j, score in sentence["span_scores"]:
            close(scores[i, j], score)


@pytest.mark.parametrize("sentence", GOLDEN["sentences"], ids=lambda s: str(len(s["words"])))
def test_listed_trees(sentence, device):
    network, batch = golden_network().to(device), Batch.of([sentence["words"]], device)
    listed = sentence["trees"]
    trees = as_batch([[tree["actions"] for tree in listed]])
    joint = network.log_joint(batch, trees)._asdict()
    close(network.posterior(batch).log_prob(trees)[0], [tree["log_q"] for tree in listed])
    for name in ("log_p_words", "log_p_actions"):
        close(joint[name][0], [tree["with_end"][name] for tree in listed])
        close(joint[f"{name}_without_end"][0], [tree["without_end"][name] for tree in listed])


@pytest.mark.parametrize("sentence", [s for s in GOLDEN["sentences"] if "all_trees" in s])
def test_sums_over_all_trees(sentence, device):
    network, batch = golden_network().to(device), Batch.of([sentence["words"]], device)
    expected, trees = sentence["all_trees"], as_batch([all_trees(len(sentence["words"]))])
    joint, posterior = network.log_joint(batch, trees), network.posterior(batch)
    with_end = joint.log_p_words + joint.log_p_actions
    without_end = joint.log_p_words_without_end + joint.log_p_actions_without_end
    elbo = (posterior.log_prob(trees).exp() * with_end).sum() + posterior.entropy()[0]
    elbo.backward()
    assert trees.shape == (1, expected["count"])
    close(with_end[0].logsumexp(0), expected["log_p_with_end"])
    close(without_end[0].logsumexp(0), expected["log_p_without_end"])
    close(elbo, expected["elbo_with_end"])
    close(network.generator.embedding.weight.grad, expected["elbo_gradient_of_embedding"])
