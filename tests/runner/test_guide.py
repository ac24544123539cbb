"""The guide of the default run, from end to end."""

import json
import shutil

import numpy as np
import pytest
from running import fit, read_json, weights

import urnng
from datamodules.corpora import LAYOUTS
from datamodules.guide import Guide
from lightning_modules import ELBO
from urnng import InputError
from urnng.induction.cues import SentenceCue
from urnng.text.reader import Reader
from urnng.text.vocabulary import is_punctuation
from urnng.trees.binary import left_branching
from urnng.trees.tree import Tree


def sample(split):
    return list(Reader().read(LAYOUTS["sample"](60).splits[split].files[0]))


def uses(run):
    return read_json(run / "metrics.json")["training"]["uses"]


def test_gold_trees_cannot_affect_an_unsupervised_run(tmp_path, write, trained, encoder):
    keys, files = [f"induce.encoder={encoder}"], []
    for split in ("train", "valid"):
        others = [Tree.from_spans(s.words, left_branching(len(s.words))) for s in sample(split)]
        files.append(f"data.{split}={write(f'{split}.mrg', chr(10).join(map(str, others)))}")
    fit(tmp_path / "run", "data=files", *files, *keys)
    assert weights(tmp_path / "run") == weights(trained(*keys))
    assert uses(tmp_path / "run") == {
        "direction": "head_initial",
        "punctuation": True,
        "encoder": str(encoder),
        "gold_trees": 0,
        "unsupervised": True,
    }
    assert urnng.load(tmp_path / "run").network.encoder.name == str(encoder)


def test_with_words_alone_no_stage_sees_punctuation(tmp_path, write, trained, encoder):
    keys = ["data.keep_punctuation=false", f"induce.encoder={encoder}"]
    files = []
    for split in ("train", "valid"):
        lines = (" , ".join(w for w in s.words if not is_punctuation(w)) for s in sample(split))
        files.append(f"data.{split}={write(split, chr(10).join(lines))}")
    fit(tmp_path / "run", "data=files", *files, *keys)
    assert weights(tmp_path / "run") == weights(trained(*keys))
    assert not uses(tmp_path / "run")["punctuation"]


def test_gold_sentences_are_recorded_and_never_scored(tmp_path, write, trained, cli):
    valid = sample("valid")
    gold = write("gold.mrg", f"{valid[0].tree}\n{str(valid[1].tree).upper()}\n")
    run, keys = tmp_path / "run", [f"induce.gold={gold}"]
    metrics = fit(run, *keys)
    left = sum(s.words not in (valid[0].words, valid[1].words) for s in valid)
    assert (uses(run)["gold_trees"], uses(run)["unsupervised"]) == (2, False)
    assert metrics["valid"]["f1"]["sentences"] == left
    assert metrics["training"]["data"]["valid"]["sentences"] == left
    figures = json.loads(cli("evaluate", run, valid[0].source, "--samples", 2, "--json"))
    assert figures["sentences"] == left
    assert "gold trees" in cli("report", tmp_path)
    child = fit(tmp_path / "child", "model=rnng_urnng", f"init_from={run}")
    assert not child["training"]["uses"]["unsupervised"]
    assert child["valid"]["sentences"] == left and "supervised_by" not in child["training"]
    gold.write_text(f"{valid[2].tree}\n{valid[1].tree}\n")
    with pytest.raises(InputError, match="gold_fingerprint"):
        fit(run, *keys)


def test_your_own_cue_or_trees_change_the_guide_and_leave_it_unsupervised(tmp_path, write, trained):
    def guide(run):
        return [sentence.tree for sentence in Reader().read(run / "trees/guide_train.mrg")]

    text = [sentence.words for sentence in sample("train")]
    assert [tree.words for tree in guide(trained())] == text
    left = [Tree.from_spans(words, left_branching(len(words))) for words in text]
    assert guide(trained())[:9] != left[:9]
    given = write("left.mrg", "\n".join(map(str, left[:9])))
    fit(tmp_path / "trees", f"induce.trees={given}", "induce.direction=head_final")
    cue = "+induce.cues.mine={_target_:runner.test_guide.Leftward,weight:1000}"
    fit(tmp_path / "cue", cue)
    plain = [n for n, words in enumerate(text[:9]) if "," not in words]
    for run in (tmp_path / "trees", tmp_path / "cue"):
        assert plain and all({*guide(run)[n].spans} == {*left[n].spans} for n in plain)
        assert uses(run)["unsupervised"]
    assert uses(tmp_path / "trees")["direction"] == "head_final"


def test_a_weight_changes_the_guide_and_the_others_stay_as_fitted(tmp_path, trained):
    fit(tmp_path, "+induce.weights={words:{brevity:-50},punctuation:{brevity:-50}}")
    runs = tmp_path, trained()
    ours, fitted = (read_json(run / "settings.json")["induce"]["weights"] for run in runs)
    assert ours == {kind: weights | {"brevity": -50} for kind, weights in fitted.items()}
    assert len({(run / "trees/guide_train.mrg").read_text() for run in runs}) == 2


class Leftward(SentenceCue):
    def chart(self, view):
        return np.eye(len(view) + 1)[:, :1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["induce.gold=train", "induce.gold_count=61"], "too few"),
        (["induce.gold_count=3"], "needs trees"),
        (["induce.punctuation=false", "data.keep_punctuation=true"], "hides the marks"),
        (["+induce.weights.words.gramar=1"], "Did you mean"),
        (["+induce.weights.words.brevity=9"], "have the weights induce.weights.punctuation"),
        (["induce.direction=left"], "head_final"),
        (["+induce.cues.mine={_target_:builtins.dict,weight:1}"], "subclass of"),
        (["recipe=paper", "induce.vote_on=3"], "induce.vote_on has no effect"),
    ],
)
def test_mistakes(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, *keys)


@pytest.mark.parametrize("cache", ["kept", "lost"])
def test_a_stopped_run_resumes_with_the_same_guide(tmp_path, monkeypatch, trained, cli, cache):
    whole, first, second = trained(), tmp_path / "first", tmp_path / "moved"

    def stop(*_):
        raise InputError("stopped")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="stopped"):
        patch.setattr(ELBO, "training_step", stop)
        fit(first)
    shutil.move(first, second)
    if cache == "kept":
        monkeypatch.setattr(Guide, "_vote", None)
    else:
        monkeypatch.setenv("URNNG_CACHE", str(tmp_path / "cache"))
    fit(second)
    assert weights(second) == weights(whole)
    [row] = json.loads(cli("report", tmp_path, "--json"))["rows"]
    times = [read_json(path)["training"]["minutes"] for path in second.rglob("metrics.json")]
    vote = read_json(second / "metrics.json")["training"]["guide"]["minutes"]
    assert row["figures"]["minutes"]["mean"] == pytest.approx(sum(times) + vote)


def test_a_guide_for_half_the_text_beats_right_branching_with_no_warning(tmp_path, capsys):
    keys = ["data.sentences=400", "size.width=32", "size.q_width=32"]
    keys += ["induce.vote_on=200", "optim.q_lr=0.03"]
    f1 = fit(tmp_path, *keys, "trainer.max_epochs=3", "evaluation.test=false")["valid"]["f1"]
    baseline = f1["baselines"]["right_branching"]
    assert f1["spans"]["sentence_f1"] > baseline["spans"]["sentence_f1"] + 5
    assert "Warning" not in capsys.readouterr().err


def test_partial_trees_guide_q_and_make_the_run_supervised(tmp_path, write):
    known = write("known.mrg", "(X (T a) (X (T b) (T c)) (T d))\n" * 40)
    keys = ["data=files", f"data.train={known}", f"data.trees={known}"]
    with pytest.raises(InputError, match=r"Give data\.valid"):
        fit(tmp_path / "run", *keys)
    keys += [f"data.valid={write('valid', 'a b d')}", "optim.q_lr=0.1", "trainer.max_epochs=8"]
    keys += ["objective.guide_weight=5", "trainer.check_val_every_n_epoch=8", "size.dropout=0"]
    training = fit(tmp_path / "run", *keys)["training"]
    assert training["supervised_by"] == "the trees in known.mrg" and "uses" not in training
    assert urnng.load(tmp_path / "run").span_probabilities(["a b c d"])[0][1, 3] > 0.9


def test_given_trees_lose_those_of_held_out_sentences(tmp_path, write):
    known = write("known.mrg", "(X (T a) (T b))\n(X (T b) (T a))\n" * 4)
    keys = (
        f"data.train={known}",
        f"data.trees={known}",
        f"data.valid={write('v', 'a b' + chr(10) + 'a a')}",
    )
    counts = fit(tmp_path / "run", "model=rnng", "data=files", *keys)["training"]["data"]
    assert (counts["train"]["sentences"], counts["valid"]["share_in_training"]) == (4, 0)


def test_an_automatic_batch_can_be_divided_otherwise(tmp_path, trained, capsys):
    run = shutil.copytree(trained(), tmp_path / "run")
    fit(run, "trainer.accumulate_grad_batches=2", "data.batch_size=4")
    assert "To train on, init_from" in capsys.readouterr().err
    with pytest.raises(InputError, match="was 8 sentences, not 4"):
        fit(run, "data.batch_size=4")


def test_a_model_of_unknown_training_is_not_called_unsupervised(tmp_path, trained):
    model = urnng.load(trained("model=rnng"))
    model.saved_card = ""
    model.save(tmp_path / "bare")
    fit(tmp_path / "run", f"init_from={tmp_path / 'bare'}")
    assert not uses(tmp_path / "run")["unsupervised"]


def test_prose_with_a_rare_spelling_of_an_apostrophe(tmp_path, write, cli):
    text = write("a.txt", "ANN\tThe owl doesn’t sing.\n" * 20 + "BOB\tIt doesn't.\n")
    held = write("b.txt", "BOB\tThe owl doesn’t.\nANN\tIt doesn't sing.\n")
    keys = "data=files", f"data.train={text}", f"data.valid={held}", "data.format=prose"
    valid = fit(tmp_path / "run", *keys)["valid"]
    figures = json.loads(cli("evaluate", tmp_path / "run", held, "--samples", 4, "--json"))
    assert figures["perplexity"] == pytest.approx(valid["perplexity"])
