"""The `tf32` setting, as a callback."""

from contextlib import ExitStack
from typing import Any, Literal

from pytorch_lightning import Callback

from urnng.compute.precision import float32_precision


class Float32Precision(Callback):
    """Sets how a GPU rounds float32 products during training, and restores the setting after.

    It must wait until training starts. Lightning's set-up of a GPU reads torch's older precision
    interface, which raises an error once the newer one has been used.
    """

    def __init__(self, mode: Literal["ieee", "tf32"]) -> None:
        self.mode, self._entered = mode, ExitStack()

    def on_train_start(self, *_: Any) -> None:
        self._entered.enter_context(float32_precision(self.mode))

    def on_train_end(self, *_: Any) -> None:
        self._entered.close()

    def on_exception(self, *_: Any) -> None:
        self._entered.close()
