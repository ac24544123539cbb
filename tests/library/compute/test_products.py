"""Matrix products use oneDNN's private operators where those work, and do without them."""

import pytest
import torch

from urnng.compute import products


def missing(*_):
    raise AttributeError("no such operator")


def other_signature(*_):
    raise RuntimeError("expected at most 2 arguments")


def other_meaning(first, *_):
    return torch.zeros_like(first)


@pytest.fixture(autouse=True)
def probe_afresh(monkeypatch):
    monkeypatch.setattr(products, "_IS_INTEL", False)
    products._has_onednn.cache_clear()
    yield
    products._has_onednn.cache_clear()


def assert_every_product_is_right():
    torch.manual_seed(0)
    rows, matrix, gradients = torch.randn(67, 260), torch.randn(260, 270), torch.randn(67, 270)
    written = torch.empty(67, 270)
    products.repeated(matrix)(rows, written)
    ours = products.matmul(rows, matrix), written, products.outer(rows, gradients)
    plain = rows @ matrix, rows @ matrix, rows.T @ gradients
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4)


needs_onednn = pytest.mark.skipif(
    not torch.backends.mkldnn.is_available() or products.platform.machine() != "x86_64",
    reason="needs oneDNN on x86",
)


@needs_onednn
def test_large_products_go_to_onednn(monkeypatch):
    assert products._has_onednn()
    calls, real = [], products._onednn
    monkeypatch.setattr(products, "_onednn", lambda *given: calls.append(1) or real(*given))
    assert_every_product_is_right()
    assert len(calls) == 3


@needs_onednn
@pytest.mark.parametrize("operator", ["_linear_pointwise", "_reorder_linear_weight"])
@pytest.mark.parametrize("change", [missing, other_signature, other_meaning])
def test_a_changed_operator_is_left_alone_with_a_warning(monkeypatch, operator, change):
    monkeypatch.setattr(torch.ops.mkldnn, operator, change)
    with pytest.warns(UserWarning, match="default matrix products"):
        assert_every_product_is_right()


@pytest.mark.filterwarnings("error")
def test_a_torch_without_onednn_needs_no_warning(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(products, "_onednn", missing)
    assert_every_product_is_right()


@pytest.mark.filterwarnings("error")
def test_intels_processors_keep_torchs_default(monkeypatch):
    monkeypatch.setattr(products, "_IS_INTEL", True)
    monkeypatch.setattr(products, "_onednn", missing)
    assert_every_product_is_right()
