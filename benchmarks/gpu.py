"""Makes the most of ten minutes on a GPU: tests, timings, a profile and a short run, in one file.

It needs no network and no data. Each part has its own process and its share of the time left, and
the file is written after each, so a part that fails or hangs loses nothing but its own rest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# Each part's share of the time. What one leaves goes to those after it.
SHARES = {
    "machine": 2,
    "urnng": 7,
    "profile": 3,
    "lightning": 6,
    "rnng": 3,
    "labelled_rnng": 4,
    "pcfg": 4,
    "prpn": 3,
    "rnnlm": 2,
    "tests": 20,
}
TAIL = 2000  # characters kept of what a failed part printed


def run_part(name: str, options: argparse.Namespace, limit: float) -> dict[str, Any]:
    """The rows that a part gave before it ended, and how it ended."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        rows, log = Path(scratch, "rows.jsonl"), Path(scratch, "log")
        rows.touch()
        paths = filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "URNNG_CACHE": scratch}
        size = "tiny" if options.tiny else "paper"
        command = [sys.executable, HERE / "gpu_parts.py", name, options.device, size, rows]
        with log.open("wb") as output:
            try:
                code = subprocess.call(
                    command, stdout=output, stderr=output, env=variables, timeout=limit
                )
                status = "failed" if code else "ok"
            except subprocess.TimeoutExpired:
                status = "out of time"
        whole_lines = rows.read_text().split("\n")[:-1]
        result = {"status": status, "seconds": time.monotonic() - start}
        result["rows"] = [json.loads(line) for line in whole_lines]
        if status != "ok":
            result["output"] = log.read_text(errors="replace")[-TAIL:]
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--device", choices=["cuda", "standin"], default="cuda")
    parser.add_argument("--parts", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--seconds", type=float, default=570, help="for all the parts together")
    parser.add_argument("--tiny", action="store_true", help="rehearse at a tiny size")
    options = parser.parse_args()
    deadline, parts = time.monotonic() + options.seconds, {}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(options.parts):
        share = SHARES[name] / sum(SHARES[later] for later in options.parts[index:])
        parts[name] = run_part(name, options, share * (deadline - time.monotonic()))
        report = {"device": options.device, "tiny": options.tiny, "parts": parts}
        options.out.write_text(json.dumps(report, indent=2) + "\n")
        print(f"{name}: {parts[name]['status']}, {parts[name]['seconds']:.0f} s", file=sys.stderr)
        for line in parts[name].get("output", "").strip().splitlines()[-1:]:
            print(f"  {line}", file=sys.stderr)
    print(f"The results are in {options.out}.", file=sys.stderr)
    return int(any(part["status"] != "ok" for part in parts.values()))


if __name__ == "__main__":
    sys.exit(main())
