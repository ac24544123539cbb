import csv
import json
import re

import pytest
from running import INDUCE, fit

from urnng.evaluation.reports.examples import CROSSING, EXTRA, Example
from urnng.trees.tree import Tree


@pytest.fixture
def runs(write, tmp_path):
    def run(name, seed, lr, perplexity, model="urnng"):
        settings = {
            "seed": seed,
            "run_dir": name,
            "model": {"name": model},
            "optim": {"lr": lr},
            "data": {"name": "a|b_c", "keep_punctuation": True, "root": f"{name}/../corpus"},
            "data_fingerprint": "same",
        }
        write(f"{name}/settings.json", json.dumps(settings))
        metrics = {"valid": {"perplexity": perplexity}, "training": {"minutes": 1}}
        write(f"{name}/metrics.json", json.dumps(metrics))

    run("a", 1, 1.0, 10)
    run("b", 2, 1.0, 14)
    run("b_copy", 2, 1.0, 14)
    run("c", 1, 0.5, 20)
    run("d", 1, 0.1, 30, "rnnlm")
    write("e/failure.json", '{"error": "it diverged"}')
    return tmp_path


def test_rows_group_seeds_and_name_what_varied(cli, runs):
    report = json.loads(cli("report", runs, runs / "a", "--json"))
    assert [(row["settings"], row["seeds"]) for row in report["rows"]] == [
        ({"optim.lr": 1.0}, [1, 2]),
        ({"optim.lr": 0.5}, [1]),
        ({}, [1]),
    ]
    assert report["rows"][0]["figures"]["perplexity"] == {
        "mean": 12,
        "sd": pytest.approx(8**0.5),
        "best": 10,
        "chosen": 10,
    }
    assert sorted(text[:10] for text in report["left_out"].values()) == ["failed: it", "it repeats"]


def test_sizes_are_compared_across_models_and_seeds_may_have_their_own_parents(cli, runs):
    for name in ("a", "b", "c", "d"):
        path = runs / name / "settings.json"
        settings = json.loads(path.read_text()) | {"init_from": name, "init_from_recipe": "one"}
        settings["model"]["width"] = 9 if name == "d" else 8
        path.write_text(json.dumps(settings))
    rows = json.loads(cli("report", runs / "a", runs / "b", runs / "d", "--json"))["rows"]
    assert [row["settings"] for row in rows] == [{"model.width": 8}, {"model.width": 9}]


def test_the_three_styles(cli, runs):
    assert "12.0 ± 2.8" in cli("report", runs)
    assert "a\\|b_c" in cli("report", runs)
    assert "b\\_c" in cli("report", runs, "--to", "latex")
    first = next(csv.DictReader(cli("report", runs, "--to", "csv").splitlines()))
    assert (first["data"], first["perplexity"], first["seeds"]) == ("a|b_c", "12.0", "2")
    assert "no test split" in cli("report", runs, "--split", "test", status=1)


def test_children_of_parents_that_differ_only_in_seed_are_all_kept(cli, runs):
    for name in ("a", "b"):
        path = runs / name / "settings.json"
        parent = {"seed": 1, "init_from": name, "init_from_recipe": "one"}
        path.write_text(json.dumps(json.loads(path.read_text()) | parent))
    report = json.loads(cli("report", runs / "a", runs / "b", "--json"))
    assert not report["left_out"]
    assert [row["figures"]["perplexity"]["mean"] for row in report["rows"]] == [12]


def test_an_added_key_splits_rows_only_when_it_is_used(cli, runs):
    for name, value in [("a", False), ("c", True)]:
        settings = json.loads((runs / name / "settings.json").read_text()) | {"optim": {"lr": 1.0}}
        settings["data"]["keep_symbols"] = value
        (runs / name / "settings.json").write_text(json.dumps(settings))
    rows = json.loads(cli("report", runs / "a", runs / "b", runs / "c", "--json"))["rows"]
    assert [(r["settings"], r["seeds"]) for r in rows] == [
        ({"data.keep_symbols": False}, [1, 2]),
        ({"data.keep_symbols": True}, [1]),
    ]


def test_what_seeds_say_together(cli, trained):
    runs = [trained(), trained("seed=2")]
    [row] = json.loads(cli("report", *runs, "--json"))["rows"]
    metrics = [json.loads((run / "metrics.json").read_text()) for run in runs]
    f1s = [m["test"]["f1"]["spans"]["sentence_f1"] for m in metrics]
    first_is_likelier = (
        metrics[0]["valid"]["perplexity_with_end"] < metrics[1]["valid"]["perplexity_with_end"]
    )
    assert row["figures"]["f1_spans"]["best"] == max(f1s)
    assert row["figures"]["f1_spans"]["chosen"] == f1s[not first_is_likelier]
    assert row["f1_spans_interval"]["low"] < sum(f1s) / 2 < row["f1_spans_interval"]["high"]
    between = json.loads(cli("f1", *(run / "trees/test.mrg" for run in runs), "--json"))
    assert row["self_f1"] == pytest.approx(between["spans"]["sentence_f1"])
    assert "self-F1" in cli("report", *runs)


@pytest.mark.plots
def test_the_page_compares_runs_and_keeps_words_as_text(cli, write, tmp_path):
    trees = [
        f"(S (NP (D the) (N <b>{n}</b>)) (VP (V sees) (NP (D a) (N {n}))))" for n in "abcdefgh"
    ]
    files = [write(name, "\n".join(part)) for name, part in [("t", trees[:6]), ("v", trees[6:])]]
    data = ["data=files", f"data.train={files[0]}", f"data.valid={files[1]}"]
    for name, *keys in [("a",), ("b", "seed=2"), ("c", "model=rnnlm")]:
        fit(tmp_path / "runs" / name, *data, *keys)
    cli("report", tmp_path / "runs", "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.strip() == cli("report", tmp_path / "runs", "--to", "html").strip()
    order = ["right-branching", "Curves", "by sentence length", "by gold label", "<figcaption>gold"]
    assert sorted(order, key=page.index) == order
    assert "&lt;b&gt;g" in page and "<b>" not in page and str(tmp_path) not in page
    assert page.count("<img") > 4 and not re.search(r'(src|href)="(?!data:)', page)


def test_a_page_has_its_headline_and_the_grammars(trained):
    page = (trained(*INDUCE) / "report.html").read_text()
    order = ["spans F1", "Stages of", "Curves: grammar", "Curves: final"]
    assert sorted(order, key=page.index) == order


def test_wrong_spans_are_those_that_f1_counts_against():
    words = ["a", "b", "c", "d", "e", "."]
    gold = Tree.from_spans(words, [(0, 6), (0, 3), (3, 5)])
    ours = Tree.from_spans(words, [(0, 6), (0, 5), (0, 2), (2, 5), (3, 5)])
    assert Example(ours, gold, "form", None).wrong_spans() == {(0, 2): EXTRA, (2, 5): CROSSING}


def test_random_trees_are_shown_where_they_are_the_best_baseline(cli, runs):
    def with_baselines(**scores):
        trivial = {name: {"spans": {"sentence_f1": f1}} for name, f1 in scores.items()}
        valid = {"f1": {"baselines": trivial}}
        (runs / "d/metrics.json").write_text(
            json.dumps({"valid": valid, "training": {"minutes": 1}})
        )
        return cli("report", runs / "d")

    assert "random trees" in with_baselines(right_branching=14, left_branching=9, random=16)
    assert "random trees" not in with_baselines(right_branching=34, left_branching=9, random=16)
