"""Kills a run at random moments until it finishes, and compares it with one left alone."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

TRAIN = Path(__file__).parents[1] / "train.py"
SETTINGS = ["size.width=32", "data.sentences=400", "checkpoint_minutes=0", "evaluation.samples=5"]


def modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("overrides", nargs="*", help="for train.py, such as trainer.devices=2")
    options, source = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        program = [sys.executable, TRAIN, *SETTINGS, *options.overrides]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([*program, f"run_dir={whole}"], check=True, **quiet)
        checkpoint, steps = broken / "checkpoints/last.ckpt", []
        for kill in range(options.kills):
            before = modified(checkpoint)
            with subprocess.Popen([*program, f"run_dir={broken}"], **quiet) as job:
                # One kill in five falls in the start-up. The others wait for training to begin.
                while kill % 5 and modified(checkpoint) == before and job.poll() is None:
                    time.sleep(0.01)
                time.sleep(source.uniform(0, 0.5 if kill % 5 else 6))
                if job.poll() is not None:
                    sys.exit("The run ended by itself before all the kills. Give it more epochs.")
                job.kill()
            steps.append(torch.load(checkpoint)["global_step"] if checkpoint.exists() else 0)
        subprocess.run([*program, f"run_dir={broken}"], check=True, **quiet)
        same = len({(run / "model/model.safetensors").read_bytes() for run in (whole, broken)}) == 1
    print(json.dumps({"killed_after_steps": steps, "identical_weights": same}))
    sys.exit(not same)


if __name__ == "__main__":
    main()
