"""Rehearses the benchmarks of devices, on the stand-in."""

import json
import os
import subprocess
import sys

import pytest
from running import ROOT, read_json

pytestmark = pytest.mark.slow
FAMILIES = ["urnng", "rnng", "labelled_rnng", "pcfg", "prpn", "rnnlm"]


@pytest.fixture
def rehearse(tmp_path, write):
    """Run gpu.py where some packages cannot be imported. Give its status and its parts."""

    def run(*arguments, without=()):
        write("site/sitecustomize.py", f"import sys; sys.modules |= dict.fromkeys({without!r})")
        options = ["--device", "standin", "--tiny", "--out", tmp_path / "gpu.json", *arguments]
        status = subprocess.call(
            [sys.executable, ROOT / "benchmarks/gpu.py", *options],
            env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        )
        return status, read_json(tmp_path / "gpu.json")["parts"]

    return run


def test_every_part_gives_its_rows(rehearse):
    status, parts = rehearse("--seconds", "3000", without=["wandb", "spacy", "pooch"])
    assert status == 0, [part.get("output") for part in parts.values()]
    for family in FAMILIES:
        assert [row["batch"] for row in parts[family]["rows"] if row["seconds"] > 0] == [2, 4]
    assert {row["outcome"] for row in parts["tests"]["rows"]} == {"passed"}
    assert any(row.get("name", "").startswith("aten::") for row in parts["profile"]["rows"])
    assert "valid/perplexity_with_end" in parts["lightning"]["rows"][-1]


def test_a_part_that_fails_does_not_lose_the_others(rehearse):
    missing = ["wandb", "spacy", "pooch", "pytest"]
    status, parts = rehearse("--parts", "machine", "tests", "rnnlm", without=missing)
    assert status == 1
    assert [part["status"] for part in parts.values()] == ["ok", "failed", "ok"]
    assert "pytest" in parts["tests"]["output"]


def test_a_part_is_stopped_at_its_limit(rehearse):
    status, parts = rehearse("--parts", "urnng", "--seconds", "0")
    assert (status, parts["urnng"]["status"]) == (1, "out of time")


def test_a_step_has_half_the_released_kernels():
    found = subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "96a9813"], capture_output=True)
    if found.returncode:
        pytest.skip("needs the project's history")
    command = [sys.executable, ROOT / "benchmarks/launches.py", "--json"]
    figures = json.loads(subprocess.check_output(command))
    assert 0 < figures["kernels"] <= figures["released_kernels"] / 2
    assert figures["waits"] <= 3
    assert figures["peak_mb"] <= figures["released_peak_mb"]
