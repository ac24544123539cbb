"""The vote, the pipeline, and the other ways to keep q from collapsing."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from running import fit, read_json, weights
from twins import all_trees, as_batch, spans_in, tree_scores

import urnng
from datamodules.corpora import LAYOUTS
from lightning_modules import Supervised
from lightning_modules.objectives.regularisation import excess_branching, missed_brackets
from urnng import InputError, TreeCRF
from urnng.batches import Batch
from urnng.crf.transitions import Transitions
from urnng.evaluation.voting import vote
from urnng.text.reader import Reader
from urnng.trees.binary import left_branching
from urnng.trees.tree import Phrase, Tree

WORDS = tuple("abcde")


def tree_of(actions):
    return Tree.from_spans(WORDS, [(i, j) for i, j in spans_in(actions) if j - i > 1])


def marginals_of(actions):
    chart = torch.zeros(1, *[actions.count("S") + 1] * 2, dtype=torch.float64)
    for span in spans_in(actions):
        chart[0][span] = 1
    return chart


@given(st.lists(st.sampled_from(all_trees(5)).map(tree_of), min_size=1, max_size=5))
def test_no_tree_agrees_better_with_the_voters(voters):
    def agreement(tree):
        return sum(len({*tree.spans} & {*voter.spans}) for voter in voters)

    [winner] = vote([WORDS], [], [[voter] for voter in voters])
    assert agreement(winner) == max(agreement(tree_of(actions)) for actions in all_trees(5))


def test_the_vote_command(cli, write, trained):
    grammar = trained("model=pcfg", "data.keep_punctuation=false")
    text = write("text", "the owl , it finds a ( map ) .\n\nyes\n? !\n")
    parsed = cli("parse", grammar, text)
    assert cli("vote", grammar, "--text", text) == parsed
    trees = write("a.mrg", parsed)
    assert cli("vote", trees, trained(), trees, "--best-trees").split() == parsed.split()
    assert "b.mrg:1" in cli("vote", trees, write("b.mrg", "(S (A the) (B cat))"), status=1)
    assert "cannot parse" in cli("vote", trained("model=rnnlm"), trees, status=1)


def test_punctuation_that_a_model_never_saw_splits_no_vote(trained):
    model = urnng.load(trained("model=pcfg", "data.keep_punctuation=false"))
    words = ("the", "owl", "finds", "a", "map", ".")
    same = [(0, 2), (2, 5), (3, 5)]
    stop_high = Tree.from_spans(words, [*same, (0, 5)])
    stop_low = Tree.from_spans(words, [(0, 2), (2, 6), (3, 6), (4, 6)])
    rival = Tree.from_spans(words, [(0, 2), (0, 3), (0, 4), (0, 5)])
    voters = [[stop_high]] * 3 + [[stop_low]] * 3 + [[rival]] * 4
    assert vote([words], [model], voters) == [stop_low]


@pytest.fixture(scope="module")
def pipeline():
    source = LAYOUTS["sample"](60).splits["train"].files[0]
    return ["experiment=craft_induce", "data=files", f"data.train={source}"]


def test_gold_trees_cannot_affect_the_pipeline(tmp_path, write, trained, pipeline):
    sentences = Reader().read(pipeline[-1].split("=")[1])
    others = [Tree.from_spans(s.words, left_branching(len(s.words))) for s in sentences]
    path = write("other.mrg", "\n".join(map(str, others)))
    figures = fit(tmp_path / "run", *pipeline, f"data.train={path}")["valid"]
    assert weights(tmp_path / "run") == weights(trained(*pipeline))
    assert figures["f1"] != read_json(trained(*pipeline) / "metrics.json")["valid"]["f1"]


def test_a_stopped_pipeline_resumes_at_its_stage(tmp_path, monkeypatch, trained, pipeline, cli):
    whole, first, second = trained(*pipeline), tmp_path / "first", tmp_path / "moved"

    def stop(*_):
        raise InputError("stopped")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="stopped"):
        patch.setattr(Supervised, "training_step", stop)
        fit(first, *pipeline)
    shutil.move(first, second)
    done = [*second.glob("stages/grammar-*/metrics.json"), second / "stages/vote/trees.mrg"]
    times = [path.stat().st_mtime_ns for path in done]
    fit(second, *pipeline)
    assert [path.stat().st_mtime_ns for path in done] == times
    assert weights(second) == weights(whole)
    assert all(name in (second / "report.html").read_text() for name in ("grammar-2", "vote"))
    rows = json.loads(cli("report", second, "--json"))["rows"]
    assert sorted(row["model"] for row in rows) == ["induce", "pcfg", "rnng", "vote"]
    [row] = json.loads(cli("report", tmp_path, "--json"))["rows"]
    times = [read_json(path)["training"]["minutes"] for path in second.rglob("metrics.json")]
    assert row["figures"]["minutes"]["mean"] == pytest.approx(sum(times))
    with pytest.raises(InputError, match="exact marginals"):
        fit(tmp_path / "no", *pipeline, "model.q=transition", "objective.branching_weight=1")
    assert not (tmp_path / "no").exists()
    with pytest.raises(InputError, match=r"induce\.grammars"):
        fit(second, *pipeline, "induce.grammars=3")


def test_a_limit_on_steps_is_the_last_stages_alone(tmp_path, trained, pipeline):
    assert fit(tmp_path, *pipeline, "trainer.max_steps=1")["training"]["steps"] == 1
    assert weights(tmp_path / "stages/rnng") == weights(trained(*pipeline) / "stages/rnng")


def test_transitions_match_enumeration():
    torch.manual_seed(0)
    scores, trees = torch.randn(1, 6, 6, dtype=torch.float64), all_trees(5)
    q = Transitions(scores, np.array([5]), np.zeros(1, np.uint64))
    chances = q.log_prob(as_batch([trees]))[0].exp()
    assert chances.sum().item() == pytest.approx(1)
    built = scores[0, 0, 2:5].sigmoid().prod()
    torch.testing.assert_close(chances[trees.index("SSRSRSRSR")], built)
    drawn = q.sample(20_000, [1]).actions()[0]
    np.testing.assert_allclose([drawn.count(tree) / 20_000 for tree in trees], chances, atol=0.012)


def test_the_transitions_entropy_and_its_gradient_are_unbiased():
    torch.manual_seed(0)
    scores = torch.randn(1, 5, 5, dtype=torch.float64, requires_grad=True)
    many = Transitions(scores.expand(500, -1, -1), np.full(500, 4), np.arange(500, dtype=np.uint64))
    log_q = Transitions(scores, np.array([4]), None).log_prob(as_batch([all_trees(4)]))
    values = many.entropy().mean(), -(log_q.exp() * log_q).sum()
    torch.testing.assert_close(*values, rtol=0, atol=0.02)
    torch.testing.assert_close(*(torch.autograd.grad(v, scores) for v in values), rtol=0, atol=0.02)


def test_only_one_sided_trees_pay_for_their_branching():
    batch, pair = Batch.of([range(8)]), "SSR"
    balanced = 2 * (2 * pair + "R") + "R"
    for actions, excess in [("S" * 8 + "R" * 7, 3), ("S" + "SR" * 7, 3), (balanced, 0)]:
        assert excess_branching(marginals_of(actions), batch, 0.5).item() == pytest.approx(excess)


def test_missed_brackets_is_an_expectation():
    scores, batch = torch.randn(1, 6, 6, dtype=torch.float64), Batch.of([range(5)])
    batch.phrases = [[Phrase(0, 2, "X"), Phrase(2, 5, "X")]]
    missed = torch.tensor([len({(0, 2), (2, 5)} - {*spans_in(tree)}) for tree in all_trees(5)])
    expected = tree_scores(scores[0], 5).softmax(0) @ missed.double()
    torch.testing.assert_close(missed_brackets(TreeCRF(scores).marginals(), batch)[0], expected)


def test_known_brackets_steer_q(tmp_path, write):
    text = write("text", "a b c d\n" * 40)
    known = write("known.mrg", "(X (T a) (X (T b) (T c)) (T d))\n" * 40)
    data = ["data=files", f"data.train={text}", f"data.valid={write('valid', 'a b d')}"]
    steered = [
        *data,
        "objective.brackets_weight=5",
        "optim.q_lr=0.1",
        "trainer.max_epochs=4",
        "objective.q_epochs=null",
    ]
    with pytest.raises(InputError, match=r"data\.trees"):
        fit(tmp_path / "run", *steered)
    with pytest.raises(InputError, match=r"Give data\.valid"):
        fit(tmp_path / "run", *steered, f"data.trees={known}", "data.valid=null")
    fit(tmp_path / "run", *steered, f"data.trees={known}", "data.batch_size=4")
    assert urnng.load(tmp_path / "run").span_probabilities(["a b c d"])[0][1, 3] > 0.9
