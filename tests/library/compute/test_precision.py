"""TF32 through either of torch's interfaces, and LSTMs under mixed precision."""

import pytest
import torch
from torch import backends, nn
from twins import tiny_rnng

from urnng.batches import Batch
from urnng.compute.precision import float32_precision
from urnng.models import PCFG, RNNLM

GPU = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
CPU = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
HABITS = {
    "nothing": lambda: None,
    "old: high": lambda: torch.set_float32_matmul_precision("high"),
    "old: medium": lambda: torch.set_float32_matmul_precision("medium"),
    "old: cuBLAS": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "old: no cuDNN": lambda: setattr(backends.cudnn, "allow_tf32", False),
    "new: everything": lambda: setattr(backends, "fp32_precision", "tf32"),
    "new: CUDA": lambda: setattr(backends.cudnn, "fp32_precision", "tf32"),
    "new: products": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
}


@pytest.fixture(autouse=True)
def defaults_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    for owner in (backends, backends.cudnn, backends.cuda.matmul, *CPU):
        owner.fp32_precision = "none"


def modes(owners):
    return [owner.fp32_precision for owner in owners]


def everything_readable():
    found = modes([backends, backends.cudnn, *GPU, *CPU])
    for older in (
        torch.get_float32_matmul_precision,
        lambda: backends.cuda.matmul.allow_tf32,
        lambda: backends.cudnn.allow_tf32,
    ):
        try:
            found.append(older())
        except RuntimeError:
            found.append("refused")
    return found


@pytest.mark.parametrize("habit", HABITS)
def test_evaluation_is_ieee_and_puts_back_what_it_found(habit):
    HABITS[habit]()
    network, before = tiny_rnng(), everything_readable()
    with pytest.raises(KeyError), network.evaluating():
        assert modes(GPU + CPU) == ["ieee"] * 6
        network.posterior(Batch.of([[4, 5, 6]]))
        raise KeyError
    assert everything_readable() == before


@pytest.mark.parametrize("habit", HABITS)
def test_tf32_is_for_the_gpu_and_gives_way_to_evaluation(habit):
    HABITS[habit]()
    before = everything_readable()
    with float32_precision("tf32"):
        with tiny_rnng().evaluating():
            assert modes(GPU) == ["ieee"] * 3
        assert modes(GPU + CPU) == ["tf32"] * 3 + ["ieee"] * 3
    assert everything_readable() == before


def test_an_inherited_setting_still_follows_its_parent_afterwards():
    backends.fp32_precision = "tf32"
    with float32_precision("ieee"):
        pass
    backends.fp32_precision = "ieee"
    assert modes([backends.cuda.matmul, *CPU]) == ["ieee"] * 4


@pytest.mark.parametrize(
    ("build", "method"),
    [
        (lambda: tiny_rnng().float(), "posterior"),
        (lambda: RNNLM(11, 4), "log_p_words"),
        (lambda: PCFG(11, nonterminals=2, preterminals=2, width=4, latent=2), "lower_bound"),
    ],
    ids=["q", "rnnlm", "compound"],
)
def test_torchs_lstms_run_outside_autocast(build, method, device):
    """Inside it cuDNN would use float16, whichever type was asked for."""
    network, seen = build().to(device), []

    def note(module, inputs, outputs):
        seen.append((torch.is_autocast_enabled(device.type), outputs[1][0].dtype))

    for module in network.modules():
        if isinstance(module, nn.RNNBase):
            module.register_forward_hook(note)
    with torch.autocast(device.type, torch.bfloat16):
        getattr(network, method)(Batch.of([[4, 5, 6], [7]], device))
    assert set(seen) == {(False, torch.float32)}
