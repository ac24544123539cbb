"""What a run may overwrite, and what it need not do again."""

import json
import re
import shutil

import pytest
from runner.test_sweeps import records, settings_in
from running import PAPER, composed, fit, launch, merged, read_json, weights

import urnng
from lightning_modules.optim.optimisation import Optimisation
from urnng import InputError
from urnng_runner.job import train
from urnng_runner.overrides import for_hydra

TEXT = "".join(f"the {a} sees the {b} .\n" for a in "abcdef" for b in "abcdef")


def job(folder, *overrides, varied=()):
    overrides = merged(folder, overrides)
    fixed = [text.split("=")[0] for text in overrides if not text.startswith(varied)]
    train(composed(*overrides), overrides, str(folder), fixed)


@pytest.mark.parametrize("name", ["trees/valid.mrg", "settings.json", "stages/notes.txt"])
def test_a_run_leaves_a_folder_of_other_things_alone(tmp_path, write, name):
    own = write(name, '{"model": "bert", "data": "gum", "seed": 1}')
    with pytest.raises(InputError, match="not a run's folder"):
        fit(tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [own]


def test_a_run_inside_the_data_folder_is_not_read(tmp_path, write):
    write("a.txt", TEXT)
    keys = "model=rnnlm", "data=files", f"data.train={tmp_path}"
    first, second = (fit(tmp_path / "runs" / name, *keys) for name in "ab")
    assert first["training"]["data"] == second["training"]["data"]


def test_a_runs_model_is_not_saved_over(trained):
    with pytest.raises(InputError, match="a run's model"):
        urnng.load(trained("seed=2")).save(trained() / "model")


def test_other_evaluation_settings_only_evaluate_again(tmp_path, trained, capsys):
    shutil.copytree(trained(), run := tmp_path / "run")
    shutil.rmtree(run / "checkpoints")
    expected = read_json(trained("evaluation.samples=2") / "metrics.json")
    capsys.readouterr()
    metrics = fit(run, "evaluation.samples=2")
    assert not re.search("(Training|Resuming) in", capsys.readouterr().err)
    assert metrics["test"] == expected["test"] != read_json(trained() / "metrics.json")["test"]
    assert weights(run) == weights(trained())
    fit(run, "evaluation.samples=2")
    assert "has finished" in capsys.readouterr().err


def test_a_run_whose_weights_were_deleted_keeps_its_figures(tmp_path, trained):
    unwanted = shutil.ignore_patterns("model", "checkpoints")
    shutil.copytree(trained(), run := tmp_path / "run", ignore=unwanted)
    with pytest.raises(InputError, match="seed was 1, not 2"):
        fit(run, "seed=2")
    assert read_json(run / "metrics.json") == read_json(trained() / "metrics.json")


def test_a_sweep_trains_once_however_it_is_evaluated(tmp_path, capsys):
    job(tmp_path, "evaluation.samples=2")
    job(tmp_path, "evaluation.samples=3")
    assert [s["evaluation"]["samples"] for s in settings_in(tmp_path)] == [3]
    job(tmp_path, "evaluation.samples=5", varied=("evaluation.samples",))
    found = [read_json(path)["valid"]["samples"] for path in tmp_path.glob("*/metrics.json")]
    assert sorted(found) == [3, 5]
    assert len(re.findall("(Training|Resuming) in", capsys.readouterr().err)) == 1


def test_a_guided_sweep_trains_on_as_one_group(tmp_path, capsys):
    job(tmp_path, "optim.scheduler=paper", "logger=wandb")
    (first,) = (path.parent for path in tmp_path.glob("*/metrics.json"))
    assert re.search(rf'"run_?[gG]roup": ?"{tmp_path.name}"', records(first))
    capsys.readouterr()
    job(tmp_path, "optim.scheduler=paper", "trainer.max_epochs=2")
    assert re.findall("(Training|Resuming) in", capsys.readouterr().err) == ["Resuming"]


def test_a_key_applies_to_the_jobs_that_have_it(tmp_path):
    done = launch(tmp_path, "-m", "model=urnng,rnnlm", "model.cell=gru", "objective.samples=2,3")
    assert "has finished" not in done.stderr  # the LSTM's second job is not started
    found = [(s["model"].get("cell"), s["objective"].get("samples")) for s in settings_in(tmp_path)]
    assert sorted(found, key=str) == [("gru", None), (None, 2), (None, 3)]
    assert "model.celll=gru" in for_hydra(["-m", "model=urnng,rnnlm", "model.celll=gru"])


def test_time_limits_are_compared_as_times(tmp_path):
    fit(tmp_path, "model=rnnlm", "trainer.max_time=9:00:00:00")
    fit(tmp_path, "model=rnnlm", "trainer.max_time=10:00:00:00")
    with pytest.raises(InputError, match="max_time"):
        fit(tmp_path, "model=rnnlm", "trainer.max_time=9:23:00:00")


@pytest.mark.parametrize("model", ["urnng", "rnnlm", "pcfg", "labelled_rnng"])
def test_each_optimiser_has_its_own_rates(model):
    for name, rate in [("sgd", 1.0), ("adam", 2e-3), ("adamw", 2e-3)]:
        optim = composed(f"model={model}", "recipe=paper", f"optim.name={name}").optim
        assert optim.lr == Optimisation(name).lr == rate
        assert optim.min_lr < rate / 10 and (optim.get("action_lr") or 0) < rate


def test_what_a_run_shares_names_its_software_and_no_folder(tmp_path, write, cli):
    keys = "model=rnnlm", "data=files", f"data.train={write('private/a.txt', TEXT)}", "logger=wandb"
    made = fit(run := tmp_path / "run", *keys)["training"]["made_with"]
    configs = [line for line in records(run).splitlines() if "a.txt" in line]
    assert configs and "private" not in "".join(configs)
    for shared in ("report.html", "model/README.md"):
        text = (run / shared).read_text()
        assert str(tmp_path) not in text and f"torch {made['torch']}" in text
    assert made["hardware"] in json.loads(cli("report", run, "--json"))["rows"][0]["made_with"][0]


def test_supervision_is_recorded_and_inherited(trained, cli):
    tuned = trained("model=rnng_urnng", f"init_from={trained('model=rnng')}")
    rows = json.loads(cli("report", tuned, trained(PAPER), trained(), "--json"))["rows"]
    assert [row["supervised_by"] for row in rows[:3]] == ["the corpus's own trees", None, None]
