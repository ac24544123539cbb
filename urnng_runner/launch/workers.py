"""Starts worker processes, passes signals on to them, and reports how they ended.

Workers are given the job's resolved settings, and never see Hydra's command line. We do not use
Lightning's launcher, because it runs the whole command again for each rank. In a search, each
rank would then draw settings of its own.
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lightning_modules.callbacks.checkpoints import STOP_SIGNALS, stop_status
from urnng.errors import InputError
from urnng.storage.records import read_record
from urnng_runner.launch.placement import Placement
from urnng_runner.launch.signals import signals_forwarded
from urnng_runner.run_folder import RunFolder

_STOPPED = {code for number in STOP_SIGNALS for code in (128 + number, -number)}
_GRACE_SECONDS = 10  # how long the other ranks get to exit after they have all saved


class Task(NamedTuple):
    """A function call to make in a new process. `function` is named as "module:function"."""

    function: str
    arguments: list[Any]
    run_dir: str  # where a failure is recorded


def usable_cores() -> int:
    """Return the number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start(task: Task, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", "urnng_runner.launch.worker"],
        stdin=subprocess.PIPE,  # a worker exits when this closes, however the launcher dies
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables},
    )
    assert worker.stdin is not None
    # A user's own classes may come from the folder of the launcher's script.
    message = task._asdict() | {"path": [os.path.abspath(folder) for folder in sys.path]}
    worker.stdin.write(json.dumps(message).encode() + b"\n")
    worker.stdin.flush()
    return worker


def run_tasks(
    tasks: Sequence[Task], slots: Sequence[Mapping[str, str]], together: bool = False
) -> None:
    """Run each task in a worker process, as many at once as there are `slots`.

    A slot is the environment variables for one worker. `together` means that the tasks are the
    ranks of one run, so none may go on without the others. If a worker fails, the rest are killed
    and InputError is raised. After a stop signal, this process exits too.
    """
    waiting, workers, folders = list(tasks), dict[int, subprocess.Popen[bytes]](), {}
    code, failed = 0, ""
    with signals_forwarded(workers) as received:
        try:
            while not code and (workers or (waiting and not received)):
                for slot, variables in enumerate(slots):
                    if waiting and slot not in workers and not received:
                        folders[slot] = waiting[0].run_dir
                        workers[slot] = _start(waiting.pop(0), variables)
                        if received:  # while it was being started
                            workers[slot].send_signal(received[0])
                time.sleep(0.05)
                for slot in [slot for slot in workers if workers[slot].poll() is not None]:
                    with workers.pop(slot) as worker:
                        if not code:
                            code, failed = worker.returncode, folders[slot]
        finally:
            # After a signal the other workers are saving, so wait for them. After a failure, kill
            # them at once: ranks would wait for the failed one for ever.
            patience = (_GRACE_SECONDS if together else None) if code in _STOPPED else 0
            for worker in workers.values():
                if code in _STOPPED and not received:
                    worker.terminate()
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(patience)
                with worker:
                    worker.kill()
    if received:
        raise SystemExit(stop_status(received))
    if code in _STOPPED:
        raise SystemExit(code if code > 0 else 128 - code)
    if code:
        failure = RunFolder(failed).failure
        known = failure.exists() and read_record(failure)["error"]
        raise InputError(known or f"A worker ended with status {code}. The same command resumes.")


def run_ranks(settings: dict[str, Any], placement: Placement) -> None:
    """Train on this node's ranks, each with the variables that torchrun would set."""
    if (meeting := placement.meeting) is None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            meeting = probe.getsockname()
    threads = os.environ.get("OMP_NUM_THREADS", max(1, usable_cores() // placement.workers))
    shared = {
        "OMP_NUM_THREADS": threads,
        "MASTER_ADDR": meeting[0],
        "MASTER_PORT": meeting[1],
        "WORLD_SIZE": placement.ranks,
        "LOCAL_WORLD_SIZE": placement.workers,
        "GROUP_RANK": placement.node_rank,
    }
    slots = [
        {k: str(v) for k, v in (shared | {"LOCAL_RANK": n, "RANK": placement.rank + n}).items()}
        for n in range(placement.workers)
    ]
    task = Task("urnng_runner.fit:fit_rank", [settings], settings["run_dir"])
    run_tasks([task] * placement.workers, slots, together=True)
