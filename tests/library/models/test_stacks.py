"""Each network over the stack, with and without context, against its plain twin."""

import numpy as np
import pytest
import torch
from twins import END, PLAIN, START, all_trees, next_word, tiny_rnng, with_end

from urnng import InputError, TreeCRF
from urnng.batches import Batch
from urnng.compute import products, softmax
from urnng.models import RNNLM, TransformerLM
from urnng.models.abilities import Sampling
from urnng.models.stack import StackGRU, StackNetwork, pool, transformer
from urnng.text.vocabulary import SpeltWord

STACKS = ["lstm", "gru", "transformer"]
SENTENCES = [[(4,), (5, 6), (4,), (7,)], [(8, 9, 5)], [(5,), (6,), (9,)]]
CONTEXTS = [[5, 6, 4, 7, 5, 6], [], [9, 5]]


def batch_of(sentences, contexts, device="cpu"):
    batch = Batch.of([[SpeltWord(99, word) for word in words] for words in sentences], device)
    return batch.after(contexts) if any(contexts) else batch


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that tiny inputs have several heads, blocks of states and chunks of rows."""
    monkeypatch.setattr(transformer, "HEAD_WIDTH", 2)
    monkeypatch.setattr(transformer, "BLOCK", 5)
    monkeypatch.setattr(softmax, "CPU_CHUNK", 300)


@pytest.fixture(params=[CONTEXTS, [[]] * 3], ids=["context", "alone"])
def contexts(request):
    return request.param


def assert_same_with_gradients(ours, plain, module):
    torch.testing.assert_close(ours, plain, rtol=0, atol=1e-10)
    weights, parameters = torch.randn_like(ours), list(module.parameters())
    both = (
        torch.autograd.grad((value * weights).sum(), parameters, materialize_grads=True)
        for value in (ours, plain)
    )
    torch.testing.assert_close(*([g.to_dense() for g in each] for each in both), rtol=0, atol=1e-9)


@pytest.mark.parametrize("stack", STACKS)
def test_the_forest_matches_the_twin_in_value_and_gradient(stack, contexts, device):
    network = tiny_rnng(stack=stack, pointer=True, width=6).to(device)
    batch = batch_of(SENTENCES, contexts, device)
    trees = TreeCRF(torch.zeros(3, 5, 5), batch.lengths).sample(4, seeds=range(3))
    plain = [
        torch.stack(with_end(network.generator, words, tree, context))
        for words, group, context in zip(SENTENCES, trees.actions(), contexts, strict=True)
        for tree in group
    ]
    ours = torch.stack(network.log_joint(batch, trees)[:2], dim=2)
    assert_same_with_gradients(ours, torch.stack(plain).view(ours.shape), network.generator)


@pytest.mark.parametrize("stack", STACKS)
def test_search_and_the_filter_give_the_sum_over_all_trees(stack, contexts, device):
    network = tiny_rnng(stack=stack, pointer=True, width=6).to(device)
    batch = batch_of(SENTENCES, contexts, device)
    with network.evaluating():
        joints = [
            [
                sum(with_end(network.generator, words, tree, context)).item()
                for tree in all_trees(len(words))
            ]
            for words, context in zip(SENTENCES, contexts, strict=True)
        ]
        exact = pytest.approx([np.logaddexp.reduce(each) for each in joints])
        by_word = network.word_log_probabilities(batch, 10_000)
        assert by_word.sum(1) == exact and network.sum_trees(batch) == exact
        assert network.score(batch, Sampling(10_000, particles=True)).with_end == exact
        after = network.continuation(batch_of([SENTENCES[0][:2]], contexts[:1], device), 10_000)
        assert after.log_p[4] == pytest.approx(by_word[0, 2], abs=1e-6)


def test_freeing_entries_keeps_their_depths_and_sentences(monkeypatch):
    network, batch = tiny_rnng(stack="transformer", pointer=True), batch_of(SENTENCES, CONTEXTS)
    keep_only = pool.StackPool.keep_only

    def always(self, stacks):
        self._live = -10_000
        return keep_only(self, stacks)

    with network.evaluating():
        expected = network.word_log_probabilities(batch, 100)
        monkeypatch.setattr(pool.StackPool, "keep_only", always)
        assert network.word_log_probabilities(batch, 100) == pytest.approx(expected)


@pytest.mark.parametrize("stack", STACKS)
def test_mixed_precision_trains_them(stack):
    network, batch = tiny_rnng(stack=stack, pointer=True).float(), batch_of(SENTENCES, CONTEXTS)
    trees = TreeCRF(torch.zeros(3, 5, 5), batch.lengths).sample(2, seeds=range(3))
    with torch.autocast("cpu", torch.bfloat16):
        rough = sum(network.log_joint(batch, trees)[:2])
    rough.sum().backward()
    torch.testing.assert_close(rough, sum(network.log_joint(batch, trees)[:2]), rtol=0.05, atol=0)
    assert all(weight.grad.isfinite().all() for weight in network.generator.parameters())


@pytest.mark.parametrize("family", [TransformerLM, RNNLM])
def test_a_control_matches_the_twin_in_both_forms(family, contexts, device):
    torch.manual_seed(0)
    network = family(11, 6, dropout=0.0, init_range=0.8, pointer=True).double().to(device)
    table, batch, plain = network.embedding.weight, batch_of(SENTENCES, contexts, device), []
    for words, context in zip(SENTENCES, contexts, strict=True):
        read = [START]
        for word in [*words, (END,)]:
            plain.append(0)
            for piece in word:
                items = [table[i] for i in read]
                if family is RNNLM:
                    h = network.rnn(torch.stack(items))[0][-1]
                else:
                    h = PLAIN[type(network.stack)](network.stack, items)
                plain[-1] = plain[-1] + next_word(network, h, context, read[-1])[piece]
                read.append(piece)
    expected = [value.item() for value in plain]
    ours = network.log_p_words(batch.spelt_out()).sum()
    assert_same_with_gradients(ours, sum(plain), network)
    with network.evaluating():
        assert network.word_log_probabilities(batch, 1)[batch.within(1)] == pytest.approx(expected)
        after = network.continuation(batch_of([SENTENCES[0][:1]], contexts[:1], device), 1)
        assert after.log_p[5] + after.then(5).log_p[6] == pytest.approx(expected[1])


class OnlyPush(transformer.StackTransformer):
    forward = StackNetwork.forward


class Untrue(StackGRU):
    def forward(self, states, vectors, pushed):
        return 3 * super().forward(states, vectors, pushed)


def test_a_users_own_network_is_judged_by_its_numbers():
    batch = batch_of(SENTENCES, [[]] * 3)
    own, stock = tiny_rnng(stack=f"{__name__}.OnlyPush"), tiny_rnng(stack="transformer")
    with own.evaluating():
        own.stacks()
        assert own.sum_trees(batch) == pytest.approx(stock.sum_trees(batch))
    with pytest.raises(InputError, match="Untrue, training and search are different"):
        tiny_rnng(stack=f"{__name__}.Untrue").stacks()
    with pytest.raises(InputError, match="none of .*gru.*--import"):
        tiny_rnng(stack="os.system")


@pytest.mark.parametrize("is_guarded", [True, False])
def test_sharp_attention_sends_no_subnormal_gradient_to_a_product(monkeypatch, is_guarded):
    if not is_guarded:
        monkeypatch.setattr(transformer, "NEGLIGIBLE", 0.0)
    torch.manual_seed(0)
    network, seen, real = TransformerLM(12, 32, 1, 0.0), [], products.outer
    with torch.no_grad():
        network.stack.layers[0].attention.weight.mul_(100)
    monkeypatch.setattr(products, "outer", lambda x, dy, low: seen.append(dy) or real(x, dy, low))
    network.log_p_words(Batch.of([list(range(4, 12))] * 2, "cpu")).sum().backward()
    sizes = torch.cat([gradient.flatten() for gradient in seen]).abs()
    assert ((sizes > 0) & (sizes < torch.finfo().tiny)).any() != is_guarded
