"""Runs a benchmark's work in a process of its own, with the released commit's code or ours."""

import inspect
import io
import os
import pickle
import runpy
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

COMMIT = "96a9813"
OURS = Path(__file__).resolve().parents[1]


class NotInHistory(SystemExit):
    """Ends a benchmark with its message, unless it can do without the released commit."""


@contextmanager
def unpacked() -> Iterator[Path]:
    """A temporary folder with the released commit's files."""
    archive = subprocess.run(["git", "-C", OURS, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        raise NotInHistory(f"This needs a clone with commit {COMMIT}. Fetch it.")
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        yield Path(folder).resolve()


@contextmanager
def side(root: Path, kind: type, *arguments: Any) -> Iterator[Callable[..., Any]]:
    """Build a script's class from `arguments`, and yield `call(method, *arguments)` on it.

    Imports come from `root` and its own benchmarks, and only then from ours. The process waits
    between calls, so two sides can take turns and meet the same load.
    """
    paths = os.pathsep.join(map(str, [root, root / "benchmarks", OURS / "benchmarks"]))
    command, pipe = [sys.executable, "-P", __file__, str(root)], subprocess.PIPE
    environment = os.environ | {"PYTHONPATH": paths}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:

        def call(*request: Any) -> Any:
            process.stdin.write(pickle.dumps(request))
            process.stdin.flush()
            if not process.stdout.peek(1):
                sys.exit(f"The code in {root} failed, as is reported above.")
            return pickle.load(process.stdout)

        call(inspect.getfile(kind), kind.__name__, *arguments)
        yield call


def _serve(root: Path) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    import urnng

    if not Path(urnng.__file__).is_relative_to(root):
        sys.exit(f"urnng was imported from {urnng.__file__}, and not from {root}.")
    script, name, *arguments = pickle.load(sys.stdin.buffer)
    work, result = runpy.run_path(script)[name](*arguments), None
    while True:
        replies.write(pickle.dumps(result))
        replies.flush()
        if not sys.stdin.buffer.peek(1):
            return
        method, *arguments = pickle.load(sys.stdin.buffer)
        result = getattr(work, method)(*arguments)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
