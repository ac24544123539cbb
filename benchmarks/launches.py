"""Counts kernels and waits on the stand-in device, here and at the released commit.

`stand_in/costs.py` says what counts as each. The figures do not depend on the machine.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
RELEASED = "96a9813"


def count(tree: Path) -> dict[str, Any]:
    """Count with this checkout's stand-in, on that tree's code and workloads."""
    paths = os.pathsep.join(map(str, [tree, tree / "benchmarks", ROOT / "benchmarks"]))
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "counted.py")]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths})
    figures = json.loads(printed)
    if Path(figures.pop("tree")) != tree.resolve():
        sys.exit(f"urnng was not imported from {tree}. Is that a checkout of it?")
    return figures


def count_released() -> dict[str, Any]:
    """No figures, in a checkout without that commit."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        print(f"git has no commit {RELEASED}. Fetch it, or pass --released DIR.", file=sys.stderr)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        return count(Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="a checkout to use for the released commit")
    parser.add_argument("--json", action="store_true", help="also gives each operator's share")
    options = parser.parse_args()
    released = count(options.released.resolve()) if options.released else count_released()
    ours = count(ROOT)
    if options.json:
        print(
            json.dumps(ours | {f"released_{name}": released.get(name) for name in ours}, indent=2)
        )
    else:
        rows = [(name, ours[name], released.get(name)) for name in ours if name != "operators"]
        print(tabulate(rows, ["", "here", "released"]))


if __name__ == "__main__":
    main()
