import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_META="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
    OMP_NUM_THREADS="1",
)
torch.set_num_threads(1)


def pytest_addoption(parser):
    text = "run only the tests of devices, on the stand-in for a GPU"
    parser.addoption("--stand-in", action="store_true", help=text)


def pytest_configure(config):
    if config.getoption("stand_in"):
        from benchmarks.stand_in import register

        register()


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        devices = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
        if metafunc.config.getoption("stand_in"):
            devices = [pytest.param("standin", marks=pytest.mark.stand_in)]
        metafunc.parametrize("device", devices, indirect=True)


def pytest_collection_modifyitems(config, items):
    """The stand-in changes torch for the whole process, so its tests run apart from the others."""
    wanted = config.getoption("stand_in")
    items[:] = [item for item in items if bool(item.get_closest_marker("stand_in")) == wanted]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["URNNG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_wandb_service():
    """A child process would otherwise join an earlier test's service, which outlives a kill."""
    os.environ.pop("WANDB_SERVICE", None)


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    """Drawing a report's curves takes longer than a tiny run."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("urnng.evaluation.reports.plots.plot", lambda *_: "")


@pytest.fixture
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def public_data():
    if "URNNG_TEST_DATA" not in os.environ:
        pytest.skip("URNNG_TEST_DATA does not point at the public corpora")
    return Path(os.environ["URNNG_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture(scope="session")
def trained(tmp_path_factory, private_cache):
    """The folder of a tiny finished run with these overrides, trained once."""
    from running import fit

    folders = {}

    def folder(*overrides):
        if overrides not in folders:
            folders[overrides] = tmp_path_factory.mktemp("run")
            fit(folders[overrides], *overrides)
        return folders[overrides]

    return folder


@pytest.fixture
def cli(capsys):
    """Run `urnng`, check its status, and return what it printed."""
    from urnng.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == status, printed.err
        if status:
            assert len(printed.err.splitlines()) == 1
        return printed.err if status else printed.out

    return run


@pytest.fixture
def write(tmp_path):
    def file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return file


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from encoders import make

    return make(tmp_path_factory.mktemp("encoder"))
