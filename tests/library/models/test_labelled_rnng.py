"""The labelled RNNG against its step-by-step definition, and against sums over all trees."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from running import fit

import urnng
from urnng import InputError
from urnng.batches import Batch
from urnng.models import LabelledRNNG
from urnng.models.abilities import Sampling
from urnng.models.labelled_rnng import network as family
from urnng.models.labelled_rnng.actions import oracle, phrases_of
from urnng.models.labelled_rnng.proposals import propose
from urnng.trees.brackets import parse_brackets

SHIFT, REDUCE = 0, 1


def tiny(labels="AB", types=7, **options):
    torch.manual_seed(0)
    sizes = {"width": 5, "q_width": 3, "layers": 2, "dropout": 0.0, "init_range": 0.7, "classes": 3}
    return LabelledRNNG(types, list(labels), **sizes | options).double().eval()


def lstm(layers, vectors):
    """The top layer's last output, from zeros."""
    h = torch.zeros_like(layers[0].bias[: layers.width])
    for layer in layers:
        h = c = torch.zeros_like(h)
        outputs = []
        for x in vectors:
            i, o, u, f = (x @ layer.first + h @ layer.second + layer.bias).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * u.tanh()
            outputs.append(h := o.sigmoid() * c.tanh())
        vectors = outputs
    return h


def step_by_step(net, words, actions, softmax=None):
    """The log-probability of the actions and, in a generator, of their words."""
    table, stack, opens, position, total = net.embedding.weight, [], [], 0, 0
    for step, action in enumerate(actions):
        parts = [lstm(net.stack, stack)]
        if not net.stack_only:
            heard = [net.heard.weight[1 + a] for a in [-1, *actions[:step]]]
            buffer = words[:position] if softmax else words[position:][::-1]
            parts += [lstm(net.history, heard), lstm(net.buffer, [table[w] for w in buffer])]
        state = (torch.cat(parts) @ net.state.weight + net.state.bias).tanh()
        more = bool(softmax) or position < len(words)
        allowed = [SHIFT] if opens and more else []
        if opens and opens[-1] < len(stack) - 1 and (softmax or len(opens) > 1 or not more):
            allowed.append(REDUCE)
        if more and len(opens) < net.max_open:
            allowed += range(2, 2 + len(net.labels.weight))
        total = total + net.action(state)[allowed].log_softmax(0)[allowed.index(action)]
        if action == SHIFT:
            word, position = words[position], position + 1
            stack.append(table[word])
            if softmax:
                group = softmax.class_of[word]
                logits = table @ state + softmax.bias
                total = total + softmax.classes(state).log_softmax(0)[group]
                total = total + logits[word] - logits[softmax.class_of == group].logsumexp(0)
        elif action == REDUCE:
            start, by = opens.pop(), net.composition
            label, *children = stack[start:]
            sides = (
                lstm(by.rightward, [label, *children]),
                lstm(by.leftward, [label, *children[::-1]]),
            )
            stack[start:] = [(torch.cat(sides) @ by.output.weight + by.output.bias).tanh()]
        else:
            opens.append(len(stack))
            stack.append(net.labels.weight[action - 2])
    return total


def log_joint(network, words, actions):
    return step_by_step(network.generator.transducer, words, actions, network.generator.words)


def all_trees(length, labels, depth):
    def rows(length):
        if not length:
            yield []
        for first in range(1, length + 1):
            heads = [[SHIFT]] * (first == 1) + all_trees(first, labels, depth - 1)
            yield from (head + rest for head, rest in product(heads, rows(length - first)))

    return [[2 + n, *row, REDUCE] for n in range(labels) for row in rows(length)] if depth else []


def total(log_ps):
    return torch.stack(list(log_ps)).logsumexp(0).item()


def phrase(children):
    rows = st.tuples(st.integers(2, 3), st.lists(children, min_size=1, max_size=3))
    return rows.map(lambda row: [row[0], *sum(row[1], []), REDUCE])


trees = phrase(st.recursive(st.just([SHIFT]), phrase, max_leaves=3))


def given_trees(walks, device="cpu"):
    source = np.random.default_rng(0)
    sentences = [source.integers(0, 7, walk.count(SHIFT)).tolist() for walk in walks]
    batch = Batch.of(sentences, device)
    batch.phrases = [phrases_of(walk, "AB") for walk in walks]
    return sentences, batch


def test_the_oracle_walks_depth_first_and_gives_a_rootless_tree_a_root():
    text = "(S (NP (D a) (N b)) (VP (VP (V c))))  ( (NP (N a)) (V b))"
    one, two = (tree for _, tree in parse_brackets([(1, text)]))
    labels = {"S": 0, "NP": 1, "VP": 2, "X": 3}
    assert oracle(one.phrases, 3, labels) == [2, 3, 0, 0, 1, 4, 4, 0, 1, 1, 1]
    assert oracle(two.phrases, 2, labels) == [5, 3, 0, 1, 0, 1]


@given(trees)
def test_actions_and_phrases_are_one_to_one(walk):
    assert oracle(phrases_of(walk, "AB"), walk.count(SHIFT), {"A": 0, "B": 1}) == walk


@pytest.mark.parametrize("options", [{}, {"stack_only": True, "classes": 1}])
def test_planned_values_and_gradients_match_the_twin(options, device):
    walks = [[2, 0, 1], *all_trees(3, 2, 3)[7::1999], [3, 2, 2, 0, 0, 0, 1, 1, 0, 3, 0, 0, 1, 1]]
    network, (sentences, batch) = tiny(**options).to(device), given_trees(walks, device)
    words, actions, log_q = network.score_given_trees(batch)
    ours = torch.stack([words + actions, log_q], dim=1)
    theirs = torch.stack(
        [
            torch.stack([log_joint(network, *pair), step_by_step(network.q, *pair)])
            for pair in zip(sentences, walks, strict=True)
        ]
    )
    torch.testing.assert_close(ours, theirs)
    gradients = (
        torch.autograd.grad(v.square().sum(), network.parameters()) for v in (ours, theirs)
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("budget", [family.BUDGET, 40])
def test_shared_samples_score_as_each_would_alone(budget, monkeypatch, device):
    monkeypatch.setattr(family, "BUDGET", budget)
    network, sentences = tiny(max_open=3).to(device), [[4, 5, 6], [5], [6, 4]]
    batch = Batch.of(sentences, device)
    with network.evaluating():
        actions, log_q = propose(network.q, batch, np.arange(3, dtype=np.uint64), 6, 1.0, False)
        joint = network._log_joint(batch, actions)
        for b, k in product(range(3), range(6)):
            walk = [action for action in actions[b, k].tolist() if action >= 0]
            assert log_q[b, k] == pytest.approx(step_by_step(network.q, sentences[b], walk).item())
            assert joint[b, k] == pytest.approx(log_joint(network, sentences[b], walk).item())


@pytest.mark.parametrize("stack_only", [False, True])
def test_sampling_search_and_reranking_match_enumeration(stack_only, device):
    network, words = tiny(max_open=2, stack_only=stack_only).to(device), [4, 6, 5]
    walks, batch = all_trees(3, 2, 2), Batch.of([words, [5]], device)
    with network.evaluating():
        assert total(step_by_step(network.q, words, walk) for walk in walks) == pytest.approx(0)
        joints = [log_joint(network, words, walk) for walk in walks]
        sampling = Sampling(4000, 1.25)
        assert network.score(batch, sampling).with_end[0] == pytest.approx(total(joints), abs=0.05)
        best = phrases_of(walks[torch.stack(joints).argmax()], "AB")
        assert network.parse(batch, "rerank", sampling, False)[0].phrases == best
        rows = network.word_log_probabilities(batch, beam=10_000)
        assert rows[0].sum() == pytest.approx(total(joints))
        for count in (1, 2):
            ends = [(walk, np.flatnonzero(np.equal(walk, SHIFT))[count - 1]) for walk in walks]
            prefixes = {tuple(walk[: end + 1]) for walk, end in ends}
            exact = total(log_joint(network, words, list(prefix)) for prefix in prefixes)
            assert rows[0, :count].sum() == pytest.approx(exact)


def test_a_narrow_beam_depends_on_neither_later_words_nor_other_sentences():
    network, words = tiny(), [4, 6, 5, 5, 4, 6, 6, 4, 5, 4]
    with network.evaluating():
        together = network.word_log_probabilities(Batch.of([[5, 4], words, words[:7] + [6]]), 50)
        alone = network.word_log_probabilities(Batch.of([words]), 50)[0]
    np.testing.assert_allclose(together[1], alone)
    np.testing.assert_allclose(together[2, :7], alone[:7])


def test_generation_draws_in_proportion_to_probability(device):
    network = tiny("A", types=2, classes=2, max_open=2).to(device)
    with network.evaluating():
        draws = network.draw(6000, 2, torch.Generator(device).manual_seed(0))
        counts = Counter((*draw.ids, *draw.phrases) for draw in draws if draw)
        assert sum(counts.values()) > 1000
        for length in (1, 2):
            for words, walk in product(product([0, 1], repeat=length), all_trees(length, 1, 2)):
                expected = 6000 * math.exp(log_joint(network, words, walk))
                found = counts[(*words, *phrases_of(walk, "A"))]
                assert abs(found - expected) < 4 * math.sqrt(expected) + 2


def test_brown_clusters_become_the_saved_classes(tmp_path, write):
    trees = write("a.mrg", "(S (NP (D The) (N cat)) (V sat))\n(S (NP (D a) (N dog)) (V ran))\n" * 9)
    clusters = write(
        "paths", "\ufeff0\tthe\t9\r\n11\tThe\t2\r\n0\ta\t7\r\n\r\n10\tcat\t3\r\n10 dog 3"
    )
    data = ["model=labelled_rnng", "data=files", f"data.train={trees}", "data.lowercase=true"]
    data.append(f"data.valid={trees}")
    fit(tmp_path / "run", *data, f"model.clusters={clusters}")
    with pytest.raises(InputError, match="clusters_fingerprint"):
        fit(tmp_path / "run", *data, f"model.clusters={write('paths', '0 a 1')}")
    clusters.unlink()
    model = urnng.load(tmp_path / "run")
    of = dict(zip(model.vocabulary.names, model.network.generator.words.class_of, strict=True))
    assert of["the"] == of["a"] != of["cat"] == of["dog"] != of["sat"] == of["<unk>"] != of["a"]
    with pytest.raises(InputError, match="bad:2"):
        fit(tmp_path / "b", *data, f"model.clusters={write('bad', '0 a 1' + chr(10) + 'cat')}")
    with pytest.raises(InputError, match=r"model\.max_open"):
        fit(tmp_path / "c", *data, "model.max_open=1")
    other = f"data.train={write('b.mrg', '(S1 (D a) (N cat))' * 9)}"
    with pytest.raises(InputError, match="lacks: S1"):
        fit(tmp_path / "d", *data, other, f"init_from={tmp_path / 'run'}")
