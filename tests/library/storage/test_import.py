import os

import pytest
import torch
from harvardnlp import WORDS, module_maker, save, their_rnng
from library.models.test_golden import GOLDEN, tensor
from torch import nn
from twins import all_trees, as_batch

import urnng
from urnng.batches import Batch


@pytest.fixture
def module(monkeypatch):
    return module_maker(monkeypatch)


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
@pytest.mark.parametrize("zipped", [True, False])
def test_scores_and_parses_agree(tmp_path, cli, module, zipped):
    cli("import", save(tmp_path / "a.pt", their_rnng(module), zipped), tmp_path / "model")
    model = urnng.load(tmp_path / "model")
    for sentence in GOLDEN["sentences"]:
        words = [WORDS[n] for n in sentence["words"]]
        assert model.vocabulary.encode(words)[0] == sentence["words"]
        best = {(i, j) for i, j in sentence["best_tree_spans"] if j - i > 1 or len(words) == 1}
        assert {*model.parse([words])[0].spans} == best
        if "all_trees" in sentence:
            trees = as_batch([all_trees(len(words))])
            joint = model.network.log_joint(Batch.of([sentence["words"]]), trees)
            log_p = (joint.log_p_words + joint.log_p_actions).logsumexp(1)
            torch.testing.assert_close(log_p, tensor([sentence["all_trees"]["log_p_with_end"]]))
    assert "not empty" in cli("import", tmp_path / "a.pt", tmp_path / "model", status=1)
    assert "Drop --lowercase" in cli(
        "import", tmp_path / "a.pt", tmp_path / "b", "--lowercase", status=1
    )


def test_the_language_model(tmp_path, cli, module):
    table, lstm, output = nn.Embedding(len(WORDS), 3), nn.LSTM(3, 3, 2), nn.Linear(3, len(WORDS))
    output.weight = table.weight
    parts = {"word_vecs": table, "dropout": nn.Dropout(0.5), "rnn": lstm, "vocab_linear": output}
    path = save(tmp_path / "lm.pt", module("models.RNNLM", **parts, h_dim=3, num_layers=2))
    cli("import", path, tmp_path / "model")
    log_p = output(lstm(table(torch.tensor([2, 4, 5])))[0]).log_softmax(1)[[0, 1, 2], [4, 5, 3]]
    assert urnng.load(tmp_path / "model").score("( Aa").log_p == pytest.approx(log_p.sum().item())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_anything_else_is_refused_and_never_runs(tmp_path, cli, write):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.jit.trace(nn.ReLU(), torch.zeros(1)).save(str(tmp_path / "script.pt"))
    for path, message in [
        (save(tmp_path / "a.pt", Trap()), "mkdir"),
        (save(tmp_path / "b.pt", Trap(), zipped=False), "mkdir"),
        (save(tmp_path / "c.pt", nn.GRU(2, 2)), "GRU"),
        (save(tmp_path / "d.pt", nn.Linear(2, 2)), "not a checkpoint of"),
        (tmp_path / "script.pt", "not a file of torch.save"),
        (write("e.pt", "words"), "not a file of torch.save"),
    ]:
        assert message in cli("import", path, tmp_path / "model", status=1)
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "model").exists()
