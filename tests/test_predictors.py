"""The beam's predictors and the model's vectors, against every analysis of each prefix."""

import math

import numpy as np
import pytest
import torch
from twins import prefixes, spans_in, step_by_step, tiny_rnng

import urnng
from urnng.model import Model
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


def test_a_wide_beam_gives_the_exact_expectations(model):
    twin, entropy = tiny_rnng(seed=1).generator, 0
    rows = model.predictors([WORDS, WORDS[:2]], beam=500)[0]
    for count, row in enumerate(rows[:-1], 1):
        every = prefixes(count)
        chances = torch.stack([sum(step_by_step(twin, IDS, p)) for p in every]).softmax(0).tolist()
        before, entropy = entropy, -sum(p * math.log2(p) for p in chances)
        depths = [count - actions.count("R") for actions in every]
        closed = [len(actions[:-1].split("S")[-1]) for actions in every]
        expected = (
            len(every),
            entropy,
            entropy - before,
            np.dot(chances, depths),
            np.dot(chances, closed),
        )
        assert row[4:9] == pytest.approx(expected)
        assert row.partial_tree == brackets(every[np.argmax(chances)])
    assert rows[-1].stack_depth == pytest.approx(1)


def test_a_narrow_beams_distance_counts_what_could_enter_it(model):
    twin, beam = tiny_rnng(seed=1).generator, [""]

    def log_p(actions):
        return sum(step_by_step(twin, IDS, actions)).item()

    for row in model.predictors([WORDS], beam=3)[0][:-1]:
        tried = [p + "R" * n for p in beam for n in range(max(1, p.count("S") - p.count("R")))]
        beam = sorted((p + "S" for p in tried), key=log_p, reverse=True)[:3]
        floor = log_p(beam[-1]) if len(beam) == 3 else -math.inf
        assert row.distance == sum(log_p(p) > floor for p in tried)


@pytest.mark.parametrize("beam", [2, 100])
def test_no_later_word_changes_them_and_surprisal_is_the_same(model, beam):
    whole, cut = model.predictors([WORDS, [*WORDS[:3], ",", "f"]], beam=beam)
    for one, other in zip(whole[:3], cut, strict=False):
        assert one == pytest.approx(other)
    assert math.isnan(cut[3].distance)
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


def test_the_command_adds_columns_or_says_that_a_family_has_none(trained, write, cli):
    text = write("a.txt", "the owl\n\nsings")
    header, *rows = cli("score", trained(), text, "--predictors", "--partial-trees").splitlines()
    assert header.split("\t")[5:] == ["end", *urnng.load(trained()).predictors("a")[0]._fields[4:]]
    assert [row.split("\t")[0] for row in rows] == [*"11122"]
    assert "cannot give" in cli("score", trained("model=rnnlm"), text, "--predictors", status=1)
