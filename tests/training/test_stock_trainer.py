"""The modules under a Trainer that a user has built."""

import csv
import math
import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from hydra import compose, initialize_config_dir
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint, WeightAveraging
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from running import PAPER, ROOT, launch, read_json, slow

import urnng
from datamodules import TextDataModule
from datamodules.corpora import LAYOUTS
from lightning_modules import ELBO, HoldThenDecay, Marginal, NextWord, Objective, Supervised
from urnng import InputError
from urnng.batches import Batch, TrainingBatch
from urnng.evaluation.reports.panels import CURVES
from urnng.text.reader import Reader

DEFAULT = {"size": {"width": 8, "q_width": 4}, "evaluation": {"samples": 4}}
SMALL = DEFAULT | {"recipe": "paper"}
STUCK = {"hold_epochs": 0, "lr": 1e-30, "min_lr": 3e-31}  # two halvings end the run


def sample(**options):
    return TextDataModule(name="sample", **{"sentences": 60, "recipe": "paper"} | options)


def trainer(**options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    saves = any(isinstance(c, ModelCheckpoint) for c in options.get("callbacks", []))
    fixed = {"accelerator": "cpu", "max_epochs": 1, "enable_checkpointing": saves}
    return pl.Trainer(**quiet | fixed | options)


def assert_same_weights(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def last_weights(run):
    return torch.load(run / "checkpoints/last.ckpt")["state_dict"]


def held_out():
    return [s.words for s in Reader().read(LAYOUTS["sample"](60).splits["test"].files[0])]


@pytest.mark.parametrize(
    ("kind", "settings", "overrides"),
    [
        (ELBO, {}, ["trainer.max_epochs=3"]),
        (Supervised, {}, ["model=rnng"]),
        (Supervised, {"model": "labelled_rnng"}, ["model=labelled_rnng"]),
        (NextWord, {"bptt": 5}, ["model=rnnlm", "model.bptt=5"]),
        (NextWord, {"model": "prpn"}, ["model=prpn"]),
        (Marginal, {"width": 8, "nonterminals": 3}, ["model=pcfg"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_every_family_gives_what_train_py_does(tmp_path, trained, kind, settings, overrides):
    data, run = sample(), trained(PAPER, *overrides)
    module, fitter = (
        kind.for_data(data, **SMALL, **settings),
        trainer(max_epochs=3 if kind is ELBO else 1),
    )
    fitter.fit(module, data)
    assert_same_weights(module.state_dict(), last_weights(run))

    fitter.save_checkpoint(tmp_path / "a.ckpt")
    loaded = kind.load_from_checkpoint(tmp_path / "a.ckpt")
    assert_same_weights(loaded.state_dict(), module.state_dict())
    loaded.model.network.load_state_dict(urnng.load(run).network.state_dict())
    (figures,), expected = (
        fitter.test(loaded, sample(), verbose=False),
        read_json(run / "metrics.json"),
    )
    assert figures["test/perplexity_with_end"] == pytest.approx(
        expected["test"]["perplexity_with_end"]
    )
    predicted, best = fitter.predict(loaded, sample()), urnng.load(run)
    if "model=rnnlm" in overrides:
        assert [s.log_p for s in predicted] == [s.log_p for s in best.score(held_out())]
    else:
        assert predicted == best.parse(held_out())


TWO_RANKS = """
import sys
import pytorch_lightning as pl, torch
import datamodules.module
from datamodules import TextDataModule
from lightning_modules import ELBO

datamodules.module._PREDICTION_BATCH = 1
if __name__ == "__main__":
    data = TextDataModule(name="sample", sentences=60)
    module = ELBO.for_data(data, recipe="paper", width=8, q_width=4)
    trainer = pl.Trainer(max_epochs=3, accelerator="cpu", devices=2, strategy=sys.argv[1])
    trainer.fit(module, data)
    if sys.argv[1] == "ddp":
        trees = trainer.predict(module, data)
        assert [t.words for t in trees] == [s.words for s in data.corpus.held_out("test")]
    torch.save(module.state_dict(), f"weights{trainer.global_rank}")
"""


@pytest.mark.parametrize("strategy", ["ddp", slow("ddp_spawn")])
def test_two_ranks_give_what_train_py_does(tmp_path, write, strategy):
    program = [sys.executable, write("script.py", TWO_RANKS), strategy]
    subprocess.run(program, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    launch(tmp_path / "run", PAPER, "trainer.devices=2", "trainer.max_epochs=3")
    assert_same_weights(torch.load(tmp_path / "weights0"), last_weights(tmp_path / "run"))


def test_figures_reach_a_stock_logger_and_end_with_what_they_measure(tmp_path):
    data = sample()
    module = ELBO.for_data(data, **SMALL, q_epochs=0.5, branching_weight=1)
    fitter = trainer(logger=CSVLogger(tmp_path, version=0), log_every_n_steps=1)
    fitter.fit(module, data)
    with open(tmp_path / "lightning_logs/version_0/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    for key in {key for row in module.history for key in row} - {"step", "epoch"}:
        assert [float(row[key]) for row in rows if row[key]] == [
            row[key] for row in module.history if key in row
        ]
    assert sum(bool(row["train/q_gradient_norm"]) for row in rows) == 2
    assert {"train/elbo", "valid/kl"} <= {*fitter.callback_metrics}


def test_an_epochs_last_steps_are_logged_too(tmp_path):
    data = sample()
    fitter = trainer(logger=CSVLogger(tmp_path, version=0), log_every_n_steps=3, max_epochs=2)
    fitter.fit(ELBO.for_data(data, **SMALL), data)
    with open(tmp_path / "lightning_logs/version_0/metrics.csv") as file:
        assert [row["step"] for row in csv.DictReader(file) if row["train/elbo"]] == [*"3468"]


def test_a_loss_in_two_calls_logs_what_one_call_does():
    class InHalves(NextWord):
        def training_step(self, batch, batch_idx):
            log_p = self.network.log_p_words(batch.sentences).sum(dim=1)
            first = self.loss(batch, log_p / 2, log_p_words=log_p)
            return first + self.loss(batch, log_p / 2, again=log_p)

    rows = []
    for kind in (NextWord, InHalves):
        module = kind.for_data(data := sample(), recipe="paper", width=8)
        trainer().fit(module, data)
        rows.append(module.history[0])
    assert rows[0]["train/log_p_words"] == rows[1]["train/log_p_words"] == rows[1]["train/again"]


def test_overfit_batches_repeats_its_batches():
    seen = []
    watch = LambdaCallback(on_train_batch_start=lambda *given: seen.append(given[2].sentences.ids))
    module = NextWord.for_data(data := sample(recipe=None), width=8)
    trainer(overfit_batches=2, max_epochs=3, callbacks=[watch]).fit(module, data)
    assert [ids.tolist() for ids in seen] == [ids.tolist() for ids in seen[:2]] * 3


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ELBO, {"q_epochs": None}),
        (ELBO, {"q_epochs": None, "q": "transition"}),
        (ELBO, {"q_epochs": 0}),
        (Supervised, {}),
        (NextWord, {}),
        (NextWord, {"model": "prpn"}),
        (Marginal, {"nonterminals": 3}),
    ],
)
def test_ddp_looks_for_unused_weights_only_where_a_step_leaves_some(kind, settings):
    """On one-word sentences, which compose nothing."""
    module = kind.for_data(sample(), recipe="paper", width=8, **settings)
    module.trainer, module._odds = trainer(strategy="ddp"), np.zeros(9)
    Objective.setup(module, "fit")
    words = replace(Batch.of([[4], [5]]), phrases=[[], []])
    module.training_step(TrainingBatch(words, np.arange(2), 0, 0.0, 2), 0).backward()
    unused = any(weight.grad is None for weight in module.parameters())
    assert module.trainer.strategy._ddp_kwargs.get("find_unused_parameters", False) == unused


def test_the_manual_names_every_curve():
    page = (ROOT / "docs/experiments.md").read_text()
    keys = [key for plots in CURVES.values() for keys in plots.values() for key in keys]
    names = {key.split("/")[1].removesuffix("_right_branching") for key in keys}
    assert names <= {*re.findall(r"`(\w+)`", page)}


@pytest.mark.parametrize("way", ["default", "optimizer", "override"])
def test_the_schedule_stops_any_optimiser(way):
    class Own(NextWord):
        def configure_optimizers(self):
            optimiser = torch.optim.Adagrad(self.parameters(), lr=1e-20)
            return [optimiser], [HoldThenDecay(optimiser, hold_epochs=0, min_lr=3e-21)]

    data, fitter = sample(), trainer(max_epochs=9)
    own = {"optimizer": lambda weights: torch.optim.Adagrad(weights, lr=1e-20)}
    settings = own | {"hold_epochs": 0, "min_lr": 0.3} if way == "optimizer" else STUCK
    fitter.fit(
        (Own if way == "override" else NextWord).for_data(
            data, recipe="paper", width=8, **settings
        ),
        data,
    )
    (group,), (config,) = fitter.optimizers[0].param_groups, fitter.lr_scheduler_configs
    assert isinstance(config.scheduler, torch.optim.lr_scheduler.LRScheduler)
    assert (fitter.current_epoch, group["lr"]) == (3, group["initial_lr"] / 4)


def test_a_bare_optimiser_trains_clipped_with_an_objectives_own_weights():
    class Scaled(NextWord):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.scale = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch, batch_idx):
            return self.scale * super().training_step(batch, batch_idx)

    class Bare(Scaled):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1)

    for kind in (Scaled, Bare):
        data = sample()
        module = kind.for_data(data, recipe="paper", width=8, clip=0.5)
        before = torch.nn.utils.parameters_to_vector(module.parameters()).detach()
        trainer(max_steps=1).fit(module, data)
        moved = torch.nn.utils.parameters_to_vector(module.parameters()).detach() - before
        assert (moved.norm().item(), module.scale.item() < 1) == (pytest.approx(0.5, 1e-4), True)


def test_a_loss_that_is_not_finite_stops_before_anything_is_saved(tmp_path):
    class Poisoned(NextWord):
        def training_step(self, batch, batch_idx):
            return super().training_step(batch, batch_idx) * (math.nan if batch_idx == 2 else 1)

    data, saver = sample(), ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1)
    with pytest.raises(InputError, match="finite at step 3"):
        trainer(callbacks=[saver]).fit(Poisoned.for_data(data, recipe="paper", width=8), data)
    assert [path.name for path in tmp_path.iterdir()] == ["step=2.ckpt"]


@pytest.mark.parametrize(
    ("when", "name"),
    [
        ({"every_n_train_steps": 3}, "step=6"),
        ({"every_n_train_steps": 4}, "step=8"),  # before that epoch's validation
        ({}, "step=8"),
        ({"save_on_train_epoch_end": False}, "step=8"),
    ],
)
def test_a_stock_checkpoint_resumes_exactly(tmp_path, when, name):
    def run(saver=(), **options):
        data = sample()
        module = ELBO.for_data(data, **SMALL, hold_epochs=0, lr=30.0)  # so that the rates decay
        trainer(max_epochs=4, callbacks=[*saver]).fit(module, data, **options)
        assert module.schedule.decaying
        assert [row["step"] for row in module.history if "valid/kl" in row] == [4, 8, 12, 16]
        return module.state_dict()

    whole = run([ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)])
    assert_same_weights(run(ckpt_path=tmp_path / f"{name}.ckpt"), whole)


def test_a_checkpoint_of_other_batches_or_words_is_refused(trained):
    saved = trained(PAPER) / "checkpoints/last.ckpt"
    for data, message in [(sample(batch_size=8), "4 steps"), (sample(min_count=1), "vocabulary")]:
        with pytest.raises(InputError, match=message):
            trainer(max_epochs=2).fit(ELBO.for_data(data, **SMALL), data, ckpt_path=saved)


def test_a_checkpoint_of_another_seed_is_refused(trained):
    module, saved = (
        ELBO.for_data(sample(), **SMALL, seed=2),
        trained(PAPER) / "checkpoints/last.ckpt",
    )
    with pytest.raises(InputError, match="seed=1"):
        trainer(max_epochs=2).fit(module, sample(), ckpt_path=saved)


def test_a_module_can_be_copied_for_averaging_and_pickled_for_spawning(write):
    data, held = sample(recipe=None), TextDataModule(test=write("a.txt", "the owl\nsings .\n"))
    module = pickle.loads(pickle.dumps(ELBO.for_data(data, **DEFAULT)))
    trainer(callbacks=[WeightAveraging()]).fit(module, data)
    assert trainer().predict(module, held) == module.model.parse(["the owl", "sings ."])


def test_a_loaded_module_trains_on_new_text_as_init_from_does(tmp_path, trained):
    source = trained(PAPER, "data.lowercase=true")
    module = ELBO.load_from_checkpoint(source / "checkpoints/last.ckpt", samples=3)
    fitter = trainer()
    fitter.validate(module, sample(sentences=30), verbose=False)
    fitter.fit(module, sample(sentences=30, recipe=None))  # the module's recipe gives the batches
    rates = ["optim.lr=1.0", "objective.anneal_epochs=2"]  # the checkpoint's, not fine-tuning's
    run = trained(PAPER, f"init_from={source}", "data.sentences=30", "objective.samples=3", *rates)
    assert_same_weights(module.state_dict(), last_weights(run))
    with pytest.raises(InputError, match="lowercase is True"):
        trainer().fit(module, sample(lowercase=False))


def test_a_checkpoint_names_no_code(tmp_path):
    data, fitter = sample(), trainer()
    fitter.fit(
        NextWord.for_data(data, recipe="paper", width=8, optimizer="torch.optim.AdamW"), data
    )
    fitter.save_checkpoint(path := tmp_path / "a.ckpt")
    assert b"AdamW" not in path.read_bytes()
    with pytest.raises(InputError, match="optimizer= or scheduler="):
        trainer().fit(NextWord.load_from_checkpoint(path), data)
    trainer().fit(NextWord.load_from_checkpoint(path, optimizer=torch.optim.AdamW), data)
    with pytest.raises(InputError, match="holds a rnnlm"):
        ELBO.load_from_checkpoint(path)
    with pytest.raises(InputError, match="urnng.load"):
        ELBO.load_from_checkpoint(ROOT / "tests/saved/1/run/checkpoints/last.ckpt")


def test_seed_everything_is_obeyed(monkeypatch):
    plain, second = (ELBO.for_data(sample(), **SMALL, **seed) for seed in ({}, {"seed": 2}))
    monkeypatch.setenv("PL_GLOBAL_SEED", "2")
    seeded = ELBO.for_data(sample(), **SMALL)
    assert (plain.seed, seeded.seed) == (1, 2)
    assert_same_weights(seeded.state_dict(), second.state_dict())


def test_for_data_leaves_a_users_hydra_alone(write):
    with initialize_config_dir(str(write("conf/theirs.yaml", "a: 1").parent), version_base="1.3"):
        assert (
            ELBO.for_data(sample(recipe=None), size="paper", width=8).network.config["layers"] == 2
        )
        assert compose("theirs") == {"a": 1}


class Forgetful(ELBO):
    def __init__(self, model, optimisation, validation, samples=3):
        super().__init__(model, optimisation, validation, samples=samples)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ELBO.for_data(sample(), widht=8), "Did you mean width"),
        (lambda: ELBO.for_data(sample(), dropout=2.0), "model.dropout"),
        (lambda: ELBO.for_data(sample(), model="rnnlm"), "NextWord.for_data"),
        (lambda: ELBO.for_data(sample(), model="rnng_urnng"), "train.py"),
        (
            lambda: ELBO.for_data(sample(), optimizer=torch.optim.Adam, lr=0.1),
            "optim.lr has no effect",
        ),
        (lambda: ELBO.for_data(sample()), "Give for_data that too"),
        (lambda: Forgetful.for_data(sample(recipe=None)), "would lose the recipe's .*guide_weight"),
        (
            lambda: trainer().fit(ELBO.for_data(sample(), **SMALL), sample(induce={"vote_on": 3})),
            "induce has no effect",
        ),
        (lambda: ELBO.for_data(TextDataModule(test="a.txt")), "train=FILE"),
        (
            lambda: ELBO.for_data(sample(), **SMALL, optimizer=torch.optim.LBFGS).build_optimiser(),
            "LBFGS",
        ),
        (lambda: TextDataModule("a.txt", batchsize=3), "batch_size"),
        (lambda: sample().train_dataloader(), "trainer.fit"),
        (
            lambda: trainer(precision="bf16-true").fit(ELBO.for_data(sample(), **SMALL), sample()),
            "bf16-mixed",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_one_data_module_serves_each_module_its_own_recipes_batches():
    data = sample(recipe=None)
    modules = [NextWord.for_data(data, width=8, recipe=recipe) for recipe in ("fast", "paper")]
    for module in modules:
        trainer().fit(module, data)
    assert [module.global_step for module in modules] == [math.ceil(60 / 8), math.ceil(60 / 16)]


def test_predict_needs_a_test_split(write):
    data = TextDataModule(write("a.txt", "a b\nb a\n"))
    with pytest.raises(InputError, match="test=FILE"):
        trainer().predict(ELBO.for_data(data, **SMALL), data)


class SignDescent(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 1e-3})

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight -= self.param_groups[0]["lr"] * weight.grad.to_dense().sign()


def from_the_manual():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/lightning.md").read_text(), re.S)
    exec("".join(blocks[1:]), mine := {})
    return mine


def test_the_manuals_loss_term_is_minimised_and_logged():
    rows = []
    for kind in (ELBO, from_the_manual()["Decisive"]):
        module = kind.for_data(data := sample(), **SMALL, branching_weight=1, q_lr=0.05)
        trainer().fit(module, data)
        rows.append(module.history[0])
    assert rows[1]["train/doubt"] == pytest.approx(0.1 * rows[1]["train/entropy"])
    assert rows[1]["train/entropy"] < rows[0]["train/entropy"]
    assert rows[1].keys() - rows[0].keys() == {"train/doubt"}


def test_a_term_that_is_not_one_value_a_sentence_is_refused():
    class Wide(ELBO):
        def extra_losses(self, batch, posterior, trees, joint):
            return {"wide": joint.log_p_words[:, :1]}

    with pytest.raises(InputError, match="wide has shape"):
        trainer().fit(Wide.for_data(data := sample(), **SMALL), data)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_lr_find_sets_the_rate_and_leaves_no_other_trace(tmp_path, recipe):
    def fitted(prepare):
        module = ELBO.for_data(data := sample(recipe=recipe), **DEFAULT, recipe=recipe)
        prepare(fitter := trainer(default_root_dir=tmp_path, max_epochs=4), module, data)
        fitter.fit(module, data)
        return module, fitter.optimizers[0].param_groups[0]["initial_lr"]

    def find(fitter, module, data):
        found.append(Tuner(fitter).lr_find(module, datamodule=data, num_training=14).suggestion())

    def give(fitter, module, data):
        module.trainer, fitter.datamodule = fitter, data
        data.trainer = fitter
        fitter.strategy.connect(module)
        data.setup("fit")
        module.learning_rate = found[0]

    found = []
    (tuned, rate), (plain, _) = fitted(find), fitted(give)
    assert rate == found[0]
    assert_same_weights(tuned.state_dict(), plain.state_dict())
    assert len(tuned.history) == len(plain.history)


def test_the_manuals_objective_works_with_an_optimiser_of_the_users():
    mine = from_the_manual()
    assert issubclass(mine["BestTree"], Objective)
    assert mine["BestTree"].for_data(sample(recipe=None), **DEFAULT).samples == 8  # not the ELBO's
    data = sample()
    module = mine["BestTree"].for_data(data, **SMALL, optimizer=SignDescent)
    before = (bias := module.network.generator.word_bias).clone()
    trainer(max_epochs=2).fit(module, data)
    assert (bias - before).abs().max().item() == pytest.approx(8 * 1e-3, rel=1e-3)
    assert "train/log_p_best" in module.history[0]
