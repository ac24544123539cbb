"""Keeps a run's global batch when it goes on with another number of devices."""

from typing import Any

from urnng.errors import InputError
from urnng.records import RANKS

Settings = dict[str, Any]
# The keys that say how a step is dealt to the devices.
DEALING = {
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.accumulate_grad_batches",
    "data.batch_size",
}
_COUNTED_IN_BATCHES = ("limit_train_batches", "val_check_interval")


def global_batch(settings: Settings, ranks: int) -> str:
    """Return the size of one optimiser step, in words that a message can use."""
    data, parts = settings["data"], ranks * settings["trainer"]["accumulate_grad_batches"]
    words = data["batch_words"]
    return f"{parts * words} words" if words else f"{parts * data['batch_size']} sentences"


def spread_over(settings: Settings, planned: int, ranks: int, fold: bool = False) -> Settings:
    """Return settings under which `ranks` take the steps that these give `planned` ranks.

    Fewer devices accumulate more batches, so that none needs more memory. More devices accumulate
    fewer or, failing that, take smaller batches. With `fold`, one device takes a larger batch.
    """
    if ranks == planned:
        return settings
    data, trainer = settings["data"], settings["trainer"]
    if fold:
        return settings | {"data": data | {"batch_size": data["batch_size"] * planned}}
    parts, size = planned * trainer["accumulate_grad_batches"], data["batch_size"]
    accumulated, left_over = divmod(parts, ranks)
    uneven = False
    if left_over:
        each, rest = divmod(parts * size, ranks)
        size = max(n for n in range(1, size + 1) if each % n == 0)
        accumulated, uneven = each // size, bool(rest or data["batch_words"])
    dealt = settings | {
        "data": data | {"batch_size": size},
        "trainer": trainer | {"accumulate_grad_batches": accumulated},
    }
    reason = _obstacle(settings, dealt)
    if uneven:
        reason = f"its global batch of {global_batch(settings, planned)} cannot be dealt evenly"
    if reason:
        raise InputError(
            f"{settings['run_dir']} began on {planned} devices, and cannot go on with {ranks}: "
            f"{reason}. Resume it on {planned}, or choose another run_dir."
        )
    return dealt


def _obstacle(old: Settings, new: Settings) -> str | None:
    """Say why a step cannot be dealt in a new way, even with the same sentences in it."""
    if old["model"].get("bptt"):
        return "with model.bptt each batch carries its own state"
    accumulated = {settings["trainer"]["accumulate_grad_batches"] for settings in (old, new)}
    counted = [key for key in _COUNTED_IN_BATCHES if type(old["trainer"].get(key)) is int]
    return f"trainer.{counted[0]} counts batches" if counted and len(accumulated) > 1 else None


def recorded_ranks(record: Settings, otherwise: int) -> int:
    """The first release recorded only `trainer.devices`, which may be `auto`."""
    devices, nodes = record["trainer"]["devices"], record["trainer"]["num_nodes"]
    count = len(devices) if isinstance(devices, list) else devices
    return record.get(RANKS, otherwise if count in ("auto", -1) else count * nodes)


def why_steps_differ(held: Settings, wanted: Settings) -> str | None:
    """For two records whose `DEALING` keys differ. Return None if they take the same steps."""
    ranks = recorded_ranks(wanted, 1)
    before, now = global_batch(held, recorded_ranks(held, ranks)), global_batch(wanted, ranks)
    return _obstacle(held, wanted) if before == now else f"the global batch was {before}, not {now}"
