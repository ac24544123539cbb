"""`recipe=fast`, the default."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from runner.test_training import history
from running import PAPER, composed, fit
from training.test_stock_trainer import DEFAULT, assert_same_weights, last_weights, sample, trainer

from lightning_modules import ELBO
from lightning_modules.optim.optimisation import Optimisation
from urnng import InputError
from urnng.text.vocabulary import END
from urnng_runner.settings import Job, resolved

FAST = ("data.batch_size=16", "trainer.log_every_n_steps=1")


@pytest.mark.parametrize(
    ("keys", "recipe"),
    [
        *(([f"model={name}"], "fast") for name in ("urnng", "rnng", "rnnlm")),
        *(([f"model={name}"], "paper") for name in ("pcfg", "rnng_urnng")),
        *(([f"experiment={name}"], "paper") for name in ("paper", "ptb", "ctb", "one_billion")),
    ],
)
def test_it_is_the_default_except_where_a_published_method_is_wanted(keys, recipe):
    assert composed(*keys) == composed(*keys, f"recipe={recipe}")


@pytest.mark.parametrize(
    ("sentences", "ranks", "batch", "epochs"),
    [(300, 1, 8, 10), (10_000, 1, 64, 6), (10_000, 8, 8, 6), (300_000, 8, 128, 2)],
)
def test_the_batch_and_the_epochs_follow_the_size_of_the_text(sentences, ranks, batch, epochs):
    job = Job(resolved(composed("run_dir=unused"), []))
    sized = job.for_text(SimpleNamespace(lengths=np.full(sentences, 20)), ranks)
    assert (sized["data"]["batch_size"], sized["trainer"]["max_epochs"]) == (batch, epochs)


@pytest.mark.parametrize("model", ["urnng", "rnng", "rnnlm"])
def test_its_families_learn_by_it(tmp_path, model):
    keys = ["data.sentences=15", "trainer.max_epochs=6", "trainer.check_val_every_n_epoch=3"]
    fit(tmp_path, f"model={model}", *FAST, *keys, "evaluation.test=false")
    first, last = history(tmp_path, "valid/perplexity_with_end")
    assert last < first


def test_annealing_ends_at_the_first_of_its_two_limits_and_q_freezes(tmp_path):
    fit(tmp_path / "steps", *FAST, "objective.anneal_steps=2")
    assert history(tmp_path / "steps", "train/beta") == [0, 0.5, 1, 1]
    assert len(history(tmp_path / "steps", "train/q_gradient_norm")) == 4
    fit(tmp_path / "epochs", *FAST, "objective.anneal_epochs=0.5", "objective.q_epochs=0.5")
    assert history(tmp_path / "epochs", "train/beta") == [0, 0.5, 1, 1]
    assert len(history(tmp_path / "epochs", "train/q_gradient_norm")) == 2


@pytest.mark.parametrize(("recipe", "factor"), [([], 2), ([PAPER], 1)])
def test_rates_follow_the_global_batch_under_this_recipe_alone(tmp_path, recipe, factor):
    for parts in (1, 4):
        keys = ["data.batch_size=15", f"trainer.accumulate_grad_batches={parts}"]
        fit(tmp_path / str(parts), *recipe, *keys, "trainer.log_every_n_steps=1")
    small, large = (history(tmp_path / parts, "train/lr")[0] for parts in "14")
    assert large == pytest.approx(factor * small)


def test_weight_decay_lasts_as_many_epochs_at_any_batch_and_width():
    recipe = Optimisation(
        "adamw", 0.01, reference_batch=64, reference_width=128, weight_decay_epochs=3
    )
    for sentences, steps, width, lr in [(64, 400, 128, 0.01), (256, 100, 512, 0.005)]:
        run = recipe.for_run(sentences, steps, width)
        assert run.lr == pytest.approx(lr)
        assert (1 - run.lr * run.weight_decay) ** (3 * steps) == pytest.approx(1 / np.e, rel=0.01)


def test_word_biases_start_as_the_texts_frequencies():
    module = ELBO.for_data(data := sample(recipe=None), **DEFAULT)
    text = data.training_text(recipe="fast", trees=False, guided=False, words=False)
    drawn = module.network.generator.word_bias.softmax(0) * (len(text.tokens) + len(text.lengths))
    the = text.vocabulary.id_of("the")
    expected = torch.tensor([60.0, np.sum(text.tokens == the)]).float()
    torch.testing.assert_close(drawn[[END, the]], expected, rtol=0.02, atol=0)


def test_it_is_the_same_in_python(trained):
    data = sample(recipe=None, induce={"grammar_steps": 3})
    module = ELBO.for_data(data, **DEFAULT)
    trainer().fit(module, data)
    assert_same_weights(module.state_dict(), last_weights(trained()))
    loaded = ELBO.load_from_checkpoint(trained() / "checkpoints/last.ckpt")
    assert (loaded.optimisation, loaded.guide_weight) == (module.optimisation, 30)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("optim.lr=0.5", "suits SGD"),
        ("optim.hold_epochs=4", "optim.scheduler=paper"),
        ("optim.weight_decay=0.1", "weight_decay_epochs=null"),
        ("model.q=transition", "recipe=paper"),
    ],
)
def test_mistakes(tmp_path, key, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, key)
