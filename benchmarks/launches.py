"""Counts kernels and waits on the stand-in device, here and at the released commit.

`stand_in/costs.py` says what counts as each. The figures do not depend on the machine.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import released
from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]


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
    try:
        with released.unpacked() as folder:
            return count(folder)
    except released.NotInHistory as error:
        print(f"{error} Or pass --released DIR.", file=sys.stderr)
        return {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="a checkout to use for the released commit")
    parser.add_argument("--json", action="store_true", help="also gives each operator's share")
    options = parser.parse_args()
    theirs = count(options.released.resolve()) if options.released else count_released()
    ours = count(ROOT)
    if options.json:
        print(json.dumps(ours | {f"released_{name}": theirs.get(name) for name in ours}, indent=2))
    else:
        rows = [(name, ours[name], theirs.get(name)) for name in ours if name != "operators"]
        print(tabulate(rows, ["", "here", "released"]))


if __name__ == "__main__":
    main()
