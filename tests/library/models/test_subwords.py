"""`data.subwords`, against the list-based stack and sums over every tree."""

import json
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from running import fit, read_json
from twins import all_trees, as_batch, exact_log_p, prefixes, step_by_step, tiny_rnng, with_end

import urnng
from datamodules.corpora import LAYOUTS
from urnng import InputError
from urnng.batches import Batch
from urnng.model import Model
from urnng.models import RNNLM
from urnng.text.subwords import SubwordVocabulary
from urnng.text.vocabulary import END, START, TextOptions

VOCABULARY = SubwordVocabulary.learn(
    Counter({"the": 9, "owl": 5, "sings": 3, "owls": 1}), TextOptions(subwords=300)
)
SENTENCES = ["the owls sing é", "owl", "zebras the owl"]
OPEN = ("data.subwords=300",)


def spelt(sentence):
    return [word.pieces for word in VOCABULARY.encode(sentence.split())[0]]


@pytest.fixture
def model(device):
    return Model(tiny_rnng(vocabulary_size=len(VOCABULARY)).to(device), VOCABULARY)


@pytest.fixture
def twin():
    return tiny_rnng(vocabulary_size=len(VOCABULARY)).generator


@given(st.lists(st.text(st.characters(categories="LMNPS"), min_size=1), min_size=1, max_size=4))
def test_any_word_is_spelt_and_only_its_last_piece_ends_it(words):
    forms = tuple(map(VOCABULARY.options.normalise, words))
    ids = VOCABULARY.encode(words)[0]
    for word in ids:
        assert [VOCABULARY.ends_word[p] for p in word.pieces] == [False] * (
            len(word.pieces) - 1
        ) + [True]
    assert len({*ids}) == len({*forms})
    if forms == tuple(map(VOCABULARY.options.normalise, forms)):
        assert VOCABULARY.decode([p for word in ids for p in word.pieces]) == forms


def test_common_words_are_one_piece_and_other_spellings_are_refused():
    assert [len(pieces) > 1 for pieces in spelt("the owl zebras")] == [False, False, True]
    assert VOCABULARY.decode([VOCABULARY.names.index(piece) for piece in "theĠ"]) is None


def test_the_forest_equals_the_plain_stack_with_its_gradient(model, twin):
    texts = [SENTENCES[0], "é sings the sings"]
    batch = Batch.of([VOCABULARY.encode(t.split())[0] for t in texts], model.network.device)
    joint = model.network.log_joint(batch, as_batch([all_trees(4)] * 2))
    ours = torch.stack([joint.log_p_words, joint.log_p_actions], 2)
    plain = torch.stack(
        [
            torch.stack([torch.stack(with_end(twin, spelt(t), z)) for z in all_trees(4)])
            for t in texts
        ]
    )
    torch.testing.assert_close(ours.cpu(), plain)
    for total in (ours, plain):
        total.sum().backward()
    torch.testing.assert_close(
        model.network.generator.embedding.weight.grad.cpu(), twin.embedding.weight.grad
    )


def test_scores_and_surprisals_are_the_sums_over_all_trees(model, twin):
    for sentence, score, rows in zip(
        SENTENCES, model.score(SENTENCES, samples=4000), model.surprisal(SENTENCES), strict=True
    ):
        words, exact = spelt(sentence), exact_log_p(twin, spelt(sentence))
        assert (score.log_p, score.words) == (pytest.approx(exact, abs=0.1), len(words))
        sums = [
            torch.stack([sum(step_by_step(twin, words, p)) for p in prefixes(n)])
            .logsumexp(0)
            .item()
            for n in range(1, len(words) + 1)
        ]
        expected = -np.diff([0, *sums, exact]) / math.log(2)
        assert [row.surprisal_bits for row in rows] == pytest.approx(expected)


def test_q_gives_a_sentence_the_same_scores_in_any_batch(model):
    together = model.span_probabilities(SENTENCES)
    for sentence, chart in zip(SENTENCES, together, strict=True):
        np.testing.assert_allclose(model.span_probabilities([sentence])[0], chart)
    assert not np.allclose(*model.span_probabilities(["the owl zebra", "the owl zebras"]))


def test_an_lstms_word_is_the_sum_of_its_pieces(device):
    torch.manual_seed(0)
    network = RNNLM(len(VOCABULARY), 5, 1, init_range=0.8).double().to(device)
    for sentence, rows in zip(
        SENTENCES, Model(network, VOCABULARY).surprisal(SENTENCES), strict=True
    ):
        last, state, bits = START, None, []
        for pieces in [*spelt(sentence), (END,)]:
            bits.append(0)
            for piece in pieces:
                logits, state = network.next_logits(torch.tensor([[last]], device=device), state)
                bits[-1], last = (
                    bits[-1] - logits.log_softmax(1)[0, piece].item() / math.log(2),
                    piece,
                )
        assert [row.surprisal_bits for row in rows] == pytest.approx(bits)


def test_draws_follow_the_probabilities():
    network = tiny_rnng(vocabulary_size=len(VOCABULARY))
    likely = [END, *spelt("owl")[0], *spelt("x")[0]]  # x is its byte, then the word's end
    network.generator.word_bias.data.fill_(-30)[likely] = 0
    model, tries = Model(network, VOCABULARY), 60_000
    with network.evaluating():
        draws = network.draw(tries, 4, torch.Generator().manual_seed(0))
    counts = Counter((VOCABULARY.decode(d.ids), len(d.phrases)) for d in draws if d and d.ids)
    for sentence in ("x", "owl", "x owl"):
        chance = math.exp(exact_log_p(network.generator, spelt(sentence)))
        drawn = counts[tuple(sentence.split()), 1]
        assert abs(drawn - tries * chance) < 4 * math.sqrt(tries * chance) < drawn
    assert {word for sentence in model.generate(20) for word in sentence.words} >= {"x", "owl"}


@pytest.mark.parametrize(
    "keys",
    [["model=urnng"], ["model=rnng"], ["model=rnnlm", "model.bptt=7"], ["recipe=fast"]],
    ids=str,
)
def test_a_run_counts_words_and_saves_its_pieces(trained, cli, keys):
    run, test = trained(*OPEN, *keys), LAYOUTS["sample"](60).splits["test"].files[0]
    figures, whole = (read_json(folder / "metrics.json")["test"] for folder in (run, trained()))
    assert (figures["words"], figures["unknown_rate"]) == (whole["words"], 0)
    again = json.loads(cli("evaluate", run, test, "--samples", 4, "--json"))
    assert again["perplexity_with_end"] == pytest.approx(figures["perplexity_with_end"])
    assert not any(row.unknown for row in urnng.load(run).surprisal("Zebras 咩 ."))


def test_the_training_text_is_spelt_as_any_other(write):
    from datamodules import TextDataModule

    path = write("a.txt", "\n".join(SENTENCES * 2))
    corpus = TextDataModule(path, path, subwords=300).training_text(
        recipe="fast", trees=False, guided=False, words=False
    )
    expected = [corpus.vocabulary.encode(sentence.split())[0] for sentence in SENTENCES * 2]
    np.testing.assert_array_equal(corpus.batch(range(6)).pieces, Batch.of(expected).pieces)
    for start, end, words in zip(corpus.offsets[:-1], corpus.offsets[1:], expected, strict=True):
        assert corpus.tokens[start:end].tolist() == [p for word in words for p in word.pieces]


@pytest.mark.parametrize("family", ["pcfg", "prpn", "labelled_rnng"])
def test_other_families_say_that_they_need_whole_words(tmp_path, family):
    with pytest.raises(InputError, match="needs whole words"):
        fit(tmp_path, f"model={family}", *OPEN)


def test_an_endless_word_is_refused_with_its_line(tmp_path, trained, write, cli):
    path = write("a.txt", "the owl\nthe " + "o" * 201)
    assert "a.txt:2" in cli("score", trained(*OPEN, "model=urnng"), path, status=1)
    with pytest.raises(InputError, match="a.txt:2"):
        fit(tmp_path / "run", "data=files", f"data.train={path}", f"data.valid={path}", *OPEN)
