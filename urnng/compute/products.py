"""Matrix products, sent to the fastest library that torch has for them.

Torch's default, MKL, is the faster on Intel's processors, but on some of AMD's it runs at under
half of oneDNN's rate. The choice depends on the maker and the shapes, never on timing, so that runs
repeat bit for bit.
"""

import platform
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_TINY = 2**21  # multiplications, below which the call costs more than it saves
_LARGE = 2**30  # above which rows are padded, to spare a second product
_HUGE = 2**32  # above which compiling a kernel for a new shape costs less than padding
_IS_INTEL = "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """Return the dtype that mixed precision wants for this tensor's products, or None if none."""
    device = tensor.device.type
    if tensor.dtype == torch.float32 and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return None


def lstm_precision(device: torch.device) -> torch.autocast:
    """Return a context that keeps torch's own LSTM in float32 under mixed precision.

    On a CPU, bfloat16 fails without AVX-512. On a GPU, cuDNN would use float16 whichever type was
    asked for.
    """
    return torch.autocast(device.type, enabled=False)


@cache
def _has_onednn() -> bool:
    """Return whether torch's oneDNN operators, which are private and may change, pass a test."""
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return False
    rows, matrix = torch.arange(12, dtype=torch.float32, device="cpu").view(4, 3).split([1, 3])
    try:
        with torch.autocast("cpu", enabled=False):
            weights = matrix.t(), _packed(matrix)
            if all(torch.equal(_onednn(rows, weight), rows @ matrix) for weight in weights):
                return True
    except Exception:  # a changed operator can fail in any way
        pass
    warnings.warn(
        f"The oneDNN operators of torch {torch.__version__} are not those that urnng knows, so it "
        "uses torch's default matrix products, which may be slower.",
        stacklevel=1,
    )
    return False


def _wants_onednn(matrix: Tensor, work: int) -> bool:
    suits = matrix.is_cpu and matrix.dtype == torch.float32 and work >= _TINY
    return suits and not _IS_INTEL and _has_onednn()


def _onednn(rows: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")


def _packed(matrix: Tensor) -> Tensor:
    """Return `matrix.T` in oneDNN's own layout, for products with few rows."""
    return torch.ops.mkldnn._reorder_linear_weight(matrix.t().contiguous(), 64)


def _grain(count: int) -> int:
    """Return the step to which a count of rows is rounded, giving eight sizes per doubling."""
    return 1 << max(0, count.bit_length() - 4)


def round_down(count: int) -> int:
    """Round a count of rows down to one of a few sizes, since oneDNN compiles for each shape."""
    return count - count % _grain(count)


def _rounded_onednn(rows: Tensor, weight: Tensor) -> Tensor:
    count, (outputs, inputs) = len(rows), weight.shape
    whole = round_down(count)
    if whole == count or count * inputs * outputs >= _HUGE:
        return _onednn(rows, weight)
    if inputs > 4 * outputs and count > 256:  # joining two results copies less than padding does
        return torch.cat([_onednn(part, weight) for part in rows.split(whole)])
    return _onednn(torch.cat([rows, rows[: whole + _grain(count) - count]]), weight)[:count]


def matmul(rows: Tensor, matrix: Tensor, low: torch.dtype | None = None) -> Tensor:
    """Return `rows @ matrix` in the dtype of `rows`, multiplying in the dtype `low` if given."""
    if low is not None:
        return (rows.to(low) @ matrix.to(low)).to(rows.dtype)
    if _wants_onednn(matrix, len(rows) * matrix.numel()):
        return _rounded_onednn(rows, matrix.t())
    return rows @ matrix


def outer(inputs: Tensor, gradients: Tensor, low: torch.dtype | None = None) -> Tensor:
    """Return `inputs.T @ gradients`, the gradient of a matrix that `inputs` were multiplied by."""
    count = len(inputs)
    work = inputs.shape[1] * gradients.numel()
    if low is not None or not _wants_onednn(inputs, work):
        return matmul(inputs.t(), gradients, low)
    if _LARGE <= work < _HUGE and (missing := -count % _grain(count)):
        inputs, gradients = (nn.functional.pad(x, (0, 0, 0, missing)) for x in (inputs, gradients))
        count += missing
    whole = count if work >= _HUGE else round_down(count)
    result = _onednn(inputs[:whole].t().contiguous(), gradients[:whole].t())
    return result.addmm_(inputs[whole:].t(), gradients[whole:]) if whole < count else result


def prepared(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """Prepare a matrix for many small products without gradients, and return `rows @ matrix`."""
    if _wants_onednn(matrix, 32 * matrix.numel()):
        return partial(_rounded_onednn, weight=_packed(matrix))
    return lambda rows: rows @ matrix


def repeated(
    matrix: Tensor, low: torch.dtype | None = None, add: bool = False
) -> Callable[[Tensor, Tensor], Any]:
    """Prepare a matrix for many small products, and return a function `multiply(rows, out)`.

    That function writes `rows @ matrix` to `out`, or adds it to `out` if `add` is true.
    """
    store = Tensor.add_ if add else Tensor.copy_
    if low is not None:
        cast = matrix.to(low)
        return lambda rows, out: store(out, rows.to(low) @ cast)
    if _wants_onednn(matrix, 32 * matrix.numel()):
        multiply = prepared(matrix)
        return lambda rows, out: store(out, multiply(rows))
    return lambda rows, out: out.addmm_(rows, matrix, beta=int(add))


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        ctx.low = autocast_dtype(matrix)
        rows = rows.to(ctx.low or rows.dtype)
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, matrix)
        product = matmul(rows, matrix, ctx.low).to(matrix.dtype)
        return product if bias is None else product.add_(bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, matrix = ctx.saved_tensors
        d_bias = gradient.sum(0) if ctx.needs_input_grad[2] else None
        gradient = gradient.to(ctx.low or gradient.dtype).contiguous()
        d_matrix = outer(rows, gradient, ctx.low) if ctx.needs_input_grad[1] else None
        return matmul(gradient, matrix.t(), ctx.low), d_matrix, d_bias


def project(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ matrix + bias` for rows [M, in] and a matrix [in, out], with gradients."""
    return _Project.apply(rows, matrix, bias)


class Linear(nn.Module):
    """Like `nn.Linear`, but computed by `project`. Its owner must initialise `weight` [in, out]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, rows: Tensor) -> Tensor:
        flat = project(rows.reshape(-1, rows.shape[-1]), self.weight, self.bias)
        return flat.view(*rows.shape[:-1], -1)
