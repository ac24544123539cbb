"""The beam's predictors and the model's vectors, against every analysis of each prefix."""

import math

import numpy as np
import pytest
import torch
from twins import prefixes, spans_in, step_by_step, tiny_rnng

import urnng
from urnng.model import Model
from urnng.predictors import NODE_COUNTS
from urnng.text.vocabulary import TextOptions, Vocabulary
from urnng.trees.binary import actions_of, reduces_of

VOCABULARY = Vocabulary(list("abcdefg"), options=TextOptions(keep_punctuation=False))
WORDS = list("cabgde")
IDS = VOCABULARY.encode(WORDS)[0]


@pytest.fixture
def model(device):
    return Model(tiny_rnng(seed=1).to(device), VOCABULARY)


def brackets(actions):
    stack, words = [], iter(WORDS)
    for action in actions:
        stack.append(
            f"(T {next(words)})" if action == "S" else f"(X {stack.pop(-2)} {stack.pop()})"
        )
    return " ".join(f"(X {tree})" if tree[1] == "T" else tree for tree in stack)


def reading(actions):
    """Where each constituent on the stack starts."""
    starts = []
    for n, action in enumerate(actions):
        starts = [*starts, actions[:n].count("S")] if action == "S" else starts[:-1]
    return tuple(starts)


def pooled(keys, chances):
    return {key: sum(p for k, p in zip(keys, chances, strict=True) if k == key) for key in {*keys}}


def test_a_wide_beam_gives_the_exact_expectations(model):
    twin, entropy, held = tiny_rnng(seed=1).generator, 0, {(): 1}
    rows = model.predictors([WORDS, WORDS[:2]], beam=10_000)[0]

    def joint(ids, actions):
        return sum(step_by_step(twin, ids, actions)).exp().item()

    for count, row in enumerate(rows[:-1], 1):
        every = prefixes(count)
        # Each analysis's probability with each possible word here.
        table = np.array([[joint([*IDS[: count - 1], w], p) for w in range(11)] for p in every])
        ours, prior = table[:, IDS[count - 1]], table.sum(1) / table.sum()
        chances, words = ours / ours.sum(), table.sum(0) / table.sum()
        readings = pooled(list(map(reading, every)), chances)
        parents = pooled([reading(p[:-1].rstrip("R")) for p in every], chances)
        before, entropy = entropy, -sum(p * math.log2(p) for p in readings.values())
        expected = {
            "action_surprisal_bits": chances @ np.log2(chances / prior),
            "word_surprisal_bits": -chances @ np.log2(ours / table.sum(1)),
            "reanalysis_bits": sum(p * math.log2(p / held[key]) for key, p in parents.items()),
            "entropy_bits": entropy,
            "entropy_change_bits": entropy - before,
            "stack_depth": chances @ [count - actions.count("R") for actions in every],
            "nodes_closed": chances @ [len(actions[:-1].split("S")[-1]) for actions in every],
        }
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, abs=1e-5)
        assert row.partial_tree == brackets(every[np.argmax(chances)])
        if count > 1:
            assert rows[count - 2].next_entropy_bits == pytest.approx(-words @ np.log2(words))
        held = readings
    assert rows[-1].stack_depth == pytest.approx(1)


def test_node_counts_cover_the_whole_tree_and_agree_with_convert(model, cli, write):
    words = [*WORDS[:2], ",", *WORDS[2:], "."]
    rows, tree = model.predictors([words])[0], model.parse([words])[0]
    counts = [[getattr(row, name) for name in NODE_COUNTS] for row in rows]
    assert np.sum(counts, 0).tolist() == [len(tree.phrases)] * 3
    printed = cli("convert", write("a.mrg", str(tree)), "--to", "counts").splitlines()[1:]
    assert [[*map(int, line.split("\t")[3:])] for line in printed] == counts[:-1]


def test_node_counts_of_a_flat_tree(cli, write):
    tree = "(S (NP (D the) (A old) (N owl)) (VP (V sees) (NP (N mice))))"
    rows = cli("convert", write("a.mrg", tree), "--to", "counts").splitlines()[1:]
    assert [row.split("\t", 3)[3].split() for row in rows] == [
        *map(list, ["201", "000", "011", "101", "131"])
    ]


@pytest.mark.parametrize("beam", [2, 100])
def test_no_later_word_changes_them_and_surprisal_is_the_same(model, beam):
    whole, cut = model.predictors([WORDS, [*WORDS[:3], ",", "f"]], beam=beam)
    for one, other in zip(whole[:3], cut, strict=False):
        assert one[:12] == pytest.approx(other[:12])  # node counts see the whole sentence
    assert math.isnan(cut[3].entropy_bits)
    plain = model.surprisal([WORDS], beam=beam)[0]
    assert [row.surprisal_bits for row in whole] == pytest.approx([r.surprisal_bits for r in plain])


def test_vectors_are_those_of_the_plain_stack_on_the_parse(model):
    actions, tops = actions_of(reduces_of(model.parse([WORDS])[0].spans, len(WORDS))), []
    step_by_step(tiny_rnng(seed=1).generator, IDS, actions, tops)
    vectors, marked = model.vectors([WORDS, [*WORDS[:2], ",", *WORDS[2:]], ["a"]])[:2]
    states = [
        state.tolist() for action, (_, state) in zip(actions, tops, strict=True) if action == "S"
    ]
    np.testing.assert_allclose(vectors.words, states)
    assert list(vectors.constituents) == spans_in(actions)
    np.testing.assert_allclose([*vectors.constituents.values()], [g.tolist() for g, _ in tops])
    np.testing.assert_allclose(np.delete(marked.words, 2, 0), states)
    assert np.isnan(marked.words[2]).all()


def test_an_lstms_vectors_predict_its_next_words(trained):
    model = urnng.load(trained("model=rnnlm"))
    network, (state, _) = model.network, model.vectors("the owl").words
    logits = torch.from_numpy(state) @ network.embedding.weight.T + network.word_bias
    bits = -logits.log_softmax(0)[model.vocabulary.id_of("owl")].item() / math.log(2)
    assert bits == pytest.approx(model.surprisal("the owl")[1].surprisal_bits, rel=1e-5)


def test_the_command_adds_the_columns_that_each_family_has(trained, write, cli):
    text = write("a.txt", "the owl\n\nsings")
    header, *rows = cli("score", trained(), text, "--predictors", "--partial-trees").splitlines()
    assert header.split("\t")[5:] == ["end", *urnng.load(trained()).predictors("a")[0]._fields[4:]]
    assert [row.split("\t")[0] for row in rows] == [*"11122"]
    header = cli("score", trained("model=rnnlm"), text, "--predictors").splitlines()[0]
    assert header.split("\t")[5:] == ["end", "next_entropy_bits"]
