"""One W&B run for each job, kept across restarts."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from urnng.atomic import write_text

# Offline mode alone leaves these on, and they can open connections.
_QUIET = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_SILENT": "true",
}


@dataclass(frozen=True)
class WandbSettings:
    offline: bool = True
    project: str = "urnng"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    log_model: bool = False


@contextmanager
def wandb_logger(
    options: WandbSettings | None, run_dir: Path, settings: dict[str, Any]
) -> Iterator[WandbLogger | None]:
    if options is None:
        yield None
        return
    if options.offline:
        os.environ.update(_QUIET | {key: os.environ[key] for key in _QUIET if key in os.environ})
    import wandb

    id_file = run_dir / "wandb" / "run_id"
    if not id_file.exists():
        write_text(id_file, secrets.token_hex(6))
    run = wandb.init(
        dir=run_dir,
        id=id_file.read_text(),
        name=run_dir.name,
        project=options.project,
        entity=options.entity,
        group=options.group,
        tags=options.tags,
        config=settings,
        mode="offline" if options.offline else "online",
        resume="allow",  # offline too, or `wandb sync` would not join a restarted run's parts
        settings=wandb.Settings(console="off"),
    )
    run.define_metric("*", step_metric="trainer/global_step")
    status = 1
    try:
        yield WandbLogger(experiment=run, save_dir=run_dir)
        if options.log_model:
            run.log_artifact(run_dir / "model", name=f"model-{run.id}", type="model")
        status = 0
    finally:
        # Otherwise the next job of a sweep would log into this run.
        run.finish(exit_code=status)
