import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from running import fit
from twins import END, START

from urnng.batches import Batch
from urnng.errors import InputError
from urnng.models import PRPN
from urnng.models.prpn.decoders import spans_from

sentences = st.lists(st.integers(4, 8), min_size=1, max_size=7)


def tiny():
    torch.manual_seed(0)
    network = PRPN(9, width=4, hidden=6, dropout=0.0, slots=3, look_back=2, resolution=0.2)
    network.initialise_uniformly(0.9)
    return network.double().eval()


def by_the_equations(network, words):
    """Each word's log-probability, then the end's."""
    table, zero, log_ps = network.embedding.weight, network.word_bias.new_zeros(6), []
    ids, d, states = [START, *words, END], {}, [{} for _ in network.reading]

    def mixed(t, key, query, kept, part):
        slots = [(i, kept.get(i, (zero, zero))) for i in range(t - 3, t)]
        weights = [
            math.prod(
                (1 + (query - d.get(j, math.inf)) / 0.2).clamp(0, 1) for j in range(i + 1, t + 1)
            )
            * (state[0] @ key / math.sqrt(6)).exp()
            for i, state in slots
        ]
        return sum(w * s[part] for w, (_, s) in zip(weights, slots, strict=True)) / (
            sum(weights) + 1e-8
        )

    for t in range(len(words) + 1):
        window = [table[ids[j]] if j >= 0 else zero[:4] for j in range(t - 2, t + 1)]
        first, second = network.window(torch.cat(window)[None])[0].chunk(2)
        d[t], guess = network.distance(first).sigmoid(), network.guess(second).sigmoid()
        z = table[ids[t]]
        for layer, kept in zip(network.reading, states, strict=True):
            key = layer.key_of_input(z) + layer.key_of_state(kept.get(t - 1, [zero])[0])
            i, f, n, o = (layer.of_input(z) + layer.of_state(mixed(t, key, d[t], kept, 0))).chunk(4)
            c = f.sigmoid() * mixed(t, key, d[t], kept, 1) + i.sigmoid() * n.tanh()
            z = o.sigmoid() * layer.norm(c).tanh()
            kept[t] = z, c
        features = network.output(
            torch.cat([z, mixed(t, network.key(z), guess, states[-1], 0)])[None]
        )
        log_ps.append((table @ features[0] + network.word_bias).log_softmax(0)[ids[t + 1]])
    return torch.stack(log_ps)


def test_the_batched_network_and_generation_follow_the_equations(device):
    network, words = tiny().to(device), [4, 7, 5, 8, 8, 6, 4]
    expected = by_the_equations(network, words)
    torch.testing.assert_close(network.log_p_words(Batch.of([[5], words], device))[1], expected)
    state = None
    for word, following, log_p in zip([START, *words], [*words, END], expected, strict=True):
        logits, state = network.next_logits(torch.tensor([[word]], device=device), state)
        torch.testing.assert_close(logits.log_softmax(1)[0, following], log_p)


@given(sentences, sentences, sentences)
def test_no_probability_depends_on_later_words_or_on_padding(start, later, other):
    network = tiny()
    alone = network.log_p_words(Batch.of([start]))[0]
    rows = network.log_p_words(Batch.of([start + later, start, other * 3]))
    torch.testing.assert_close(rows[0, : len(start)], alone[:-1])
    torch.testing.assert_close(rows[1, : len(alone)], alone)


def test_padding_stays_out_of_the_batch_statistics():
    batch = Batch.of([[4, 5, 6], [7]])
    wider = Batch(np.pad(batch.ids, ((0, 0), (0, 4))), batch.lengths, batch.device)
    networks = tiny().train(), tiny().train()
    log_ps = [net.log_p_words(b)[:, :4] for net, b in zip(networks, (batch, wider), strict=True)]
    torch.testing.assert_close(*log_ps)
    torch.testing.assert_close(*(network.state_dict() for network in networks))


def test_it_trains_on_batches_of_mixed_lengths(tmp_path, monkeypatch):
    spreads, real = [], PRPN.log_p_words

    def spy(network, batch):
        spreads.extend([np.ptp(batch.lengths)] * network.training)
        return real(network, batch)

    monkeypatch.setattr(PRPN, "log_p_words", spy)
    fit(tmp_path, "model=prpn", "data.sentences=200", "data.batch_size=20")
    assert np.median(spreads) > 8  # in buckets it is 1 or 2
    with pytest.raises(InputError, match=r"Use data\.batch_size"):
        fit(tmp_path / "budget", "model=prpn", "data.batch_words=100")


@pytest.mark.parametrize(("original", "count"), [(False, 132), (True, 97)])
def test_trees_of_seven_words_that_a_decoder_reaches(original, count):
    trees = {frozenset(spans_from(np.array(d), original)) for d in permutations(range(7))}
    assert len(trees) == count
    assert {len(tree) for tree in trees} == {6}


def test_the_decoders_split_before_the_largest_distance():
    distances = np.array([0, 1, 9, 2, 5])
    assert set(spans_from(distances, False)) == {(0, 5), (0, 2), (2, 5), (2, 4)}
    assert set(spans_from(distances, True)) == {(0, 5), (0, 2), (2, 5), (3, 5)}
