"""The search and the particle filter, against sums over every action sequence."""

import math

import numpy as np
import pytest
import torch
from library.models.test_inference import VOCABULARY, ids, prefixes
from twins import exact_log_p, step_by_step, tiny_rnng

from urnng import InputError
from urnng.model import Model
from urnng.models import BinaryRNNG
from urnng.models.binary_rnng import ahead, search
from urnng.models.binary_rnng.generator import Generator
from urnng.models.binary_rnng.stacks import Stacks
from urnng.models.network import FAMILIES
from urnng.text.vocabulary import END

SHORT = "a b c d e f"
LONG = [list("abcdefg" * 5), ["g"], list("fedcba" * 2), list("ca")]


def bits(network, texts, **options):
    tables = Model(network, VOCABULARY).surprisal(texts, **options)
    return np.array([row.surprisal_bits for rows in tables for row in rows])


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


def test_a_narrow_beam_is_near_the_exact_sums_and_a_wide_one_is_exact(exact, device):
    network = leaning(-3).to(device)
    np.testing.assert_allclose(bits(network, [SHORT], beam=10_000), exact, atol=1e-6)
    assert 0 < np.abs(bits(network, [SHORT], beam=20) - exact)[:-1].max() < 0.05


@pytest.mark.parametrize("lean", [-3, 0, 3])
def test_surprisal_ignores_later_words_and_the_rest_of_the_batch(lean):
    alone, crowded = (bits(leaning(lean), texts, beam=7) for texts in ([LONG[0][:20]], LONG))
    np.testing.assert_allclose(alone[:20], crowded[:20], atol=1e-9)


def test_enough_particles_give_the_exact_sentence_and_prefix(exact, device):
    score = Model(leaning(-3).to(device), VOCABULARY).score(SHORT)
    expected = -math.log(2) * exact.sum(), -math.log(2) * exact[:-1].sum()
    assert (score.log_p, score.log_p_prefix) == pytest.approx(expected)


@pytest.mark.parametrize("samples", [4, 200])
def test_the_filter_is_right_on_average(samples):
    model = Model(tiny_rnng(), VOCABULARY)
    text = f"{SHORT} g"
    truth = exact_log_p(model.network.generator, ids(text))
    ratios = np.exp([model.score(text, samples=samples, seed=n).log_p - truth for n in range(150)])
    assert ratios.std() > 1e-3
    assert abs(ratios.mean() - 1) < 3 * ratios.std() / len(ratios) ** 0.5


@pytest.mark.parametrize("samples", [5, 200])
def test_a_score_ignores_the_rest_of_the_batch(samples):
    model = Model(tiny_rnng(), VOCABULARY)
    crowded, alone = (model.score(texts, samples=samples) for texts in (LONG, LONG[2:3]))
    np.testing.assert_allclose(crowded[2], alone[0])


@pytest.mark.parametrize("reduces", [0, 2, 12])
def test_looking_ahead_changes_no_result(reduces, monkeypatch):
    network = leaning(1)
    expected = bits(network, LONG, beam=7)
    monkeypatch.setattr(ahead, "REDUCES", reduces)
    monkeypatch.setattr(search, "looking_ahead", ahead.Ahead)
    np.testing.assert_allclose(bits(network, LONG, beam=7), expected, atol=1e-9)


def test_no_divergence_or_entropy_is_negative():
    rows = [row for table in Model(leaning(0), VOCABULARY).predictors(LONG) for row in table]
    for name in ("reanalysis_bits", "action_surprisal_bits", "entropy_bits"):
        assert not np.signbit([getattr(row, name) for row in rows]).any()


class Shifted(Generator):
    """A sentence costs one nat more, in training alone."""

    def forward(self, forest):
        joint = super().forward(forest)
        return joint._replace(log_p_words=joint.log_p_words - 1)


class DearEnd(Stacks):
    def log_p_word(self, stacks, words):
        return super().log_p_word(stacks, words) - (words == END)


class Whole(Shifted):
    def stacks(self):
        return DearEnd(self)


class Sharp(Generator):
    def log_p_word(self, hidden, words):
        return super().log_p_word(9 * hidden, words)


def with_generator(kind):
    class Own(BinaryRNNG, family="own_generator"):
        pass

    del FAMILIES["own_generator"]
    network = tiny_rnng()
    network.__class__, network.generator.__class__ = Own, kind
    return Model(network, VOCABULARY)


@pytest.mark.parametrize(
    ("kind", "message"),
    [(Shifted, "training and search"), (Sharp, "log_p_word and logits")],
)
def test_a_generator_whose_forms_differ_is_refused(kind, message):
    model = with_generator(kind)
    for use in (model.network.check_forms, model.generate, lambda: model.surprisal(SHORT)):
        with pytest.raises(InputError, match=message):
            use()


@pytest.mark.parametrize(
    ("setting", "key"), [({"stack": "gru"}, "model.stack"), ({"pointer": True}, "data.context")]
)
def test_a_generator_that_ignores_a_setting_is_refused(setting, key):
    class Deaf(BinaryRNNG, family="deaf"):
        def build_generator(self, words):
            return Generator(words, layers=1, dropout=0.0)

    del FAMILIES["deaf"]
    Deaf(9, width=4)
    with pytest.raises(InputError, match=f"ignores {key}"):
        Deaf(9, width=4, **setting)


def test_search_and_scoring_use_a_generators_own_steps():
    own, stock = with_generator(Whole), Model(tiny_rnng(), VOCABULARY)
    assert own.score(SHORT).log_p == pytest.approx(stock.score(SHORT).log_p - 1)
    ends = [model.surprisal(SHORT)[-1].surprisal_bits for model in (own, stock)]
    assert ends[0] == pytest.approx(ends[1] + 1 / math.log(2))
