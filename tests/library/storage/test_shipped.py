"""The English models, which come in the package."""

import json
import re
import shutil
import subprocess
import sys

import pandas
import pytest
from running import ROOT, read_json

import urnng
from urnng import InputError
from urnng.system.packaged import MODELS


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bits(sentence):
    return [row.surprisal_bits for row in urnng.load("english").surprisal(sentence)]


def test_it_parses_raw_text(cli, write):
    path = write("a.txt", "The dog doesn’t sleep. Zyzzyvas do!")
    lines = cli("parse", "english", path, "--json", "--format", "prose").splitlines()
    first, second = map(json.loads, lines)
    assert first["words"] == ["The", "dog", "does", "n't", "sleep", "."]
    assert "(X (T The) (T dog))" in first["tree"]
    assert second["words"] == ["Zyzzyvas", "do", "!"]


def test_it_prefers_english_and_finds_a_made_up_word_hardest():
    assert sum(bits("The dog ran home.")) + 10 < sum(bits("Dog the home ran."))
    rows = urnng.load("english").surprisal("The qzxwv ran home.")
    assert max(rows, key=lambda row: row.surprisal_bits).word == "qzxwv"
    assert not any(row.unknown for row in rows)


def test_a_word_processors_marks_score_as_typed_ones():
    typed = "\"It's one o'clock -- I've slept,\" he said."
    assert bits("“It’s one o’clock—I’ve slept,” he said.") == bits(typed)


def test_an_existing_folder_wins_over_its_name(trained, tmp_path):
    (tmp_path / "english").mkdir()
    with pytest.raises(InputError, match="hides the shipped model"):
        urnng.load("english")
    shutil.copytree(trained("model=rnnlm") / "model", "english", dirs_exist_ok=True)
    assert urnng.load("english").network.family == "rnnlm"


def test_they_are_small_alone_and_together():
    sizes = [sum(path.stat().st_size for path in folder.iterdir()) for folder in MODELS.values()]
    assert max(sizes) <= 15e6
    assert sum(sizes) < 35e6


def test_earlier_sentences_help_english_context_and_later_ones_change_nothing():
    first, second = "Mr. Quillfeather kept bees.", "Nobody liked Quillfeather."
    table = pandas.DataFrame({"text": [first, second, f"{first} {second}"]})
    rows = urnng.load("english_context").score_table(table, "text", per_word=True)
    one, two, both = (rows.surprisal_bits[rows.text == text].tolist() for text in table.text)
    assert both[: len(one)] == pytest.approx(one, abs=1e-3)
    assert both[-1] + 10 < two[-1]


@pytest.mark.parametrize("name", MODELS)
def test_each_ones_figures_are_those_of_its_weights(cli, name):
    card = cli("info", name)
    assert read_json(ROOT / f"results/english/{name}.json")["card"] in card
    table = card.split("## Beside other models\n\n")[1].split("\n\n")[0]
    assert table in (ROOT / "docs/english.md").read_text()


@pytest.mark.parametrize("name", ["english", "english_unsupervised"])
def test_the_control_has_the_same_pieces_and_as_many_weights_as_the_generator(name):
    rnng, lstm = urnng.load(name), urnng.load("english_lstm")
    assert rnng.vocabulary.names == lstm.vocabulary.names
    ours, its = (
        sum(weight.numel() for weight in part.parameters())
        for part in (rnng.network.generator, lstm.network)
    )
    assert its == pytest.approx(ours, rel=0.02)


@pytest.mark.slow
def test_the_demo_lowers_perplexity_without_a_warning(tmp_path):
    program = [sys.executable, ROOT / "demo/demo.py", "--run-dir", tmp_path]
    done = subprocess.run(program, capture_output=True, text=True, check=True, cwd=ROOT)
    before, after = re.search(r"perplexity with end +([\d.]+) +([\d.]+)", done.stdout).groups()
    assert float(after) < float(before)
    assert "warning" not in (done.stdout + done.stderr).lower()
    assert "runs on" not in done.stderr and (tmp_path / "report.html").is_file()
