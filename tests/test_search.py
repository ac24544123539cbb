"""The beam's quicker forms: looking ahead on a device, and pruning."""

import json
import math

import numpy as np
import pytest
import torch
from test_inference import VOCABULARY, ids, prefixes
from twins import exact_log_p, step_by_step, tiny_rnng

from benchmarks.stand_in import counting
from urnng import InputError
from urnng.batches import Batch
from urnng.cli.main import main
from urnng.model import Model
from urnng.models import LabelledRNNG
from urnng.models.abilities import ScoresWords
from urnng.models.binary_rnng import pruned_search, search, stacks
from urnng.models.binary_rnng.generator import Generator
from urnng.models.network import FAMILIES, Network

SHORT = "a b c d e f"
LONG = [list("abcdefg" * 5), ["g"], list("fedcba" * 2), list("ca")]


def bits(network, texts, **options):
    tables = Model(network, VOCABULARY).surprisal(texts, **options)
    return np.array([row.surprisal_bits for rows in tables for row in rows])


def set_limits(monkeypatch, **limits):
    for name, value in limits.items():
        monkeypatch.setattr(stacks if "WORDS" in name else pruned_search, name, value)


def leaning(lean, **sizes):
    """Below 0 it seldom REDUCEs, so its stacks are deep; above 0 its runs of REDUCEs are long."""
    network = tiny_rnng(**sizes)
    torch.nn.init.constant_(network.generator.action.bias, lean)
    return network


@pytest.fixture(scope="module")
def exact():
    """Bits of SHORT from sums over every action sequence. Early REDUCEs look poor until the end."""
    generator, words = leaning(-3).generator, ids(SHORT)
    with torch.no_grad():
        totals = [
            np.logaddexp.reduce(
                [sum(step_by_step(generator, words, p)).item() for p in prefixes(n)]
            )
            for n in range(1, len(words) + 1)
        ]
        return -np.diff([0, *totals, exact_log_p(generator, words)]) / math.log(2)


@pytest.fixture(params=[math.inf, 0], ids=["loops", "operators"])
def engine(request, monkeypatch):
    monkeypatch.setattr("urnng.compute.tiles.MOST_THREADS", request.param)


@pytest.mark.parametrize("beam", [1, 7])
@pytest.mark.parametrize("lean", [-3, 0, 3])
def test_looking_ahead_finds_the_same_beam(lean, beam, device):
    network, found = leaning(lean).to(device), []
    batch = Batch.of([ids(" ".join(text)) for text in LONG], device)
    with network.evaluating():
        for fill in (search.step_by_step, search.looking_ahead):
            pool = stacks.Stacks(network.generator)
            found.append(search.word_log_probabilities(pool, batch, beam, fill))
    np.testing.assert_allclose(*found, atol=1e-9)


@pytest.mark.stand_in
@pytest.mark.parametrize("lean", [-3, 3])
def test_the_beam_waits_at_most_four_times_a_word(lean):
    network = leaning(lean).to("standin")
    with counting() as count:
        bits(network, [LONG[0][:length] for length in range(1, 21)], beam=10)
    assert 20 < count.waits.total() <= 4 * 21


def test_a_pruned_beam_is_near_the_exact_sums(exact, engine, device):
    pruned = bits(leaning(-3).to(device), [SHORT], prune=True)
    assert np.abs(pruned - exact).max() < 0.01


@pytest.mark.parametrize("limit", [{"ANCHORS": 100}, {"AGREEMENT": -1}])
def test_exact_softmaxes_undo_the_estimates(exact, limit, engine, monkeypatch):
    set_limits(monkeypatch, COMMON_WORDS=2, SAMPLED_WORDS=2, NEGLIGIBLE=math.inf, **limit)
    np.testing.assert_allclose(bits(leaning(-3), [SHORT], beam=500, prune=True), exact, atol=1e-9)


def test_a_few_exact_softmaxes_correct_the_rest(exact, monkeypatch):
    set_limits(monkeypatch, COMMON_WORDS=2, SAMPLED_WORDS=2, AGREEMENT=math.inf, ANCHORS=4)
    set_limits(monkeypatch, NEGLIGIBLE=math.inf)
    corrected = bits(leaning(-3), [SHORT], prune=True)
    monkeypatch.setattr(pruned_search, "_correct", lambda _: None)
    rough = bits(leaning(-3), [SHORT], prune=True)
    assert 0 < np.abs(corrected - exact).mean() < np.abs(rough - exact).mean() / 10


def test_sampled_words_stand_for_all_the_others(monkeypatch):
    """Where the rarer words are all alike, the estimate is exact."""
    set_limits(monkeypatch, COMMON_WORDS=3, SAMPLED_WORDS=5)
    network = tiny_rnng(vocabulary_size=40)
    generator, words = network.generator, np.arange(5)
    with network.evaluating():
        for weights in (generator.embedding.weight, generator.word_bias):
            weights[4:] = weights[3]
        for pool in (stacks.Stacks(generator), pruned_search.HostStacks(generator)):
            tops = pool.shift(pool.start(5), words)
            np.testing.assert_allclose(
                pool.log_p_word_roughly(tops, words), pool.log_p_word(tops, words)
            )


@pytest.mark.parametrize("lean", [-3, 1])
def test_with_nothing_pruned_it_is_the_same_beam(lean, engine, monkeypatch):
    """Wide enough for vector registers, and long enough for the pool to be renumbered."""
    set_limits(monkeypatch, NEGLIGIBLE=math.inf, SCOUTS=math.inf)
    network = leaning(lean, width=19, init_range=0.4)
    found = (bits(network, LONG, beam=60, prune=prune) for prune in (True, False))
    np.testing.assert_allclose(*found, atol=1e-9)


def test_scouts_save_reduces(monkeypatch):
    counts, reduce = [], stacks.Stacks.reduce

    def counted(pool, tops):
        counts[-1] += len(tops)
        return reduce(pool, tops)

    monkeypatch.setattr(stacks.Stacks, "reduce", counted)
    monkeypatch.setattr("urnng.compute.tiles.MOST_THREADS", 0)
    for scouts in (math.inf, 4):
        set_limits(monkeypatch, SCOUTS=scouts)
        counts.append(0)
        bits(tiny_rnng(), LONG, prune=True)
    assert 0 < counts[1] < counts[0]


def test_pruning_ignores_later_words_and_the_rest_of_the_batch(monkeypatch):
    set_limits(monkeypatch, COMMON_WORDS=2, SAMPLED_WORDS=3, ANCHORS=3)
    alone = bits(tiny_rnng(), [LONG[0][:20]], beam=20, prune=True)
    crowded = bits(tiny_rnng(), LONG, beam=20, prune=True)
    np.testing.assert_allclose(alone[:20], crowded[:20], atol=1e-9)


def test_pruning_uses_a_replaced_generators_actions():
    class Contrary(Generator):
        def log_p_action(self, hidden):
            return super().log_p_action(hidden).flip(1)

    network = tiny_rnng()
    network.generator.__class__ = Contrary
    np.testing.assert_allclose(*(bits(network, [SHORT], prune=p) for p in (True, False)), atol=0.01)


def test_a_family_that_searches_in_its_own_way_says_that_it_cannot_prune():
    class Own(Network, ScoresWords, family="own_search"):
        device = torch.device("cpu")

        def word_log_probabilities(self, batch, beam):
            return -math.log(2) * beam * batch.within(1)

    del FAMILIES["own_search"]
    assert bits(Own(), ["a b"], beam=3) == pytest.approx([3, 3, 3])
    for network in (Own(), LabelledRNNG(11, width=2, q_width=2)):
        with pytest.raises(InputError, match="cannot prune"):
            bits(network, ["a b"], prune=True)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A model whose surprisals change when it is pruned."""
    set_limits(monkeypatch, NEGLIGIBLE=1.0)
    Model(tiny_rnng().float(), VOCABULARY).save(tmp_path / "model")
    return tmp_path / "model"


def test_the_flag_prunes_and_leaves_the_file_alone(saved, cli, write):
    def printed(*arguments):
        lines = cli("score", saved, "--json", "--per-word", *arguments).splitlines()
        return [json.loads(line)["surprisal_bits"] for line in lines]

    file, expected = write("a", SHORT), bits(tiny_rnng().float(), [SHORT], prune=True)
    assert printed("--prune", file) == printed(file, "--prune") == pytest.approx(expected, abs=1e-3)
    assert printed(file) != pytest.approx(expected, abs=1e-3)


def test_syntax_prunes_and_records_it(saved, cli, write):
    pair = {"sentence_good": " ".join("abcdefg" * 2), "sentence_bad": " ".join("abcdegf" * 2)}
    command = "syntax", saved, write("pairs.jsonl", json.dumps(pair)), "--json"
    assert cli(*command, "--items", "--prune") != cli(*command, "--items")
    assert json.loads(cli(*command, "--prune"))["prune"] is True
    assert "prune" not in json.loads(cli(*command))


@pytest.mark.parametrize(("overrides", "flags"), [(["model=rnnlm"], ["--per-word"]), ([], [])])
def test_where_nothing_searches_the_flag_only_warns(trained, write, capsys, overrides, flags):
    command, printed = ["score", str(trained(*overrides)), str(write("a", "the owl sings ."))], []
    for prune in ([], ["--prune"]):
        capsys.readouterr()
        assert main([*command, *flags, *prune]) == 0
        printed.append(capsys.readouterr())
    assert printed[0].out == printed[1].out
    assert "--prune has no effect" in printed[1].err
