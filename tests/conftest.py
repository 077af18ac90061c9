import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from runtime.tools.scratch_postgres import INSTALL_HINT, ScratchPostgres, find_binaries
from tests.support.hosts import NEEDS, PrivateNetwork
from tests.support.journals import create_database
from tests.support.servers import server_maker

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PEERS = Path(__file__).with_name("peers")
MAX_WORKERS = 12


def pytest_xdist_auto_num_workers():
    """More than there are cores, since tests spend much of their time waiting."""
    return min(2 * len(os.sched_getaffinity(0)), MAX_WORKERS)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector all that collection imports, PyTorch above all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # Before `-m` and xdist read the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(PEERS):
            item.add_marker(pytest.mark.slow)
        if (group := _sharing_group(item)) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


def _sharing_group(item):
    """Tests that share a package's or a module's fixture go to one worker, which makes it once."""
    scopes = {stack[-1].scope for stack in item._fixtureinfo.name2fixturedefs.values()}
    if "package" in scopes:
        return item.path.parent.name
    return f"{item.path.parent.name}.{item.path.stem}" if "module" in scopes else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps tests away from the user's own settings and token."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("PERDURE_") or name == "TF_CONFIG":
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        # NumPy would start a thread for each core, in every process, and those spin at first.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def private_network():
    """Each xdist worker has its own, so that none can take a port or a call from another."""
    with PrivateNetwork() as network:
        yield network


@pytest.fixture(scope="session")
def confined(private_network):
    """For tests that start stock servers, which listen on every interface."""
    if not private_network.is_private:
        pytest.skip(f"stock servers listen everywhere, and {NEEDS}")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs deaf to Ctrl-C, which our children would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None:
        pytest.skip(INSTALL_HINT)
    # Tests kill processes, never the machine, so what the kernel has is as good as on disk.
    with ScratchPostgres(settings=["fsync=off"]) as server:
        yield server


@pytest.fixture
def sqlite_journal(tmp_path):
    return str(tmp_path / "journal.db")


@pytest.fixture
def postgres_journal(postgres):
    return create_database(postgres)


@pytest.fixture(params=["sqlite", "postgres"])
def journal(request):
    """A new journal, as `--journal` takes it. The test runs once on each database."""
    return request.getfixturevalue(f"{request.param}_journal")


@pytest.fixture
def servers(tmp_path):
    """Makes `ServerProcess`es, not yet started. None may outlive the test or log a traceback."""
    with server_maker(tmp_path) as make:
        yield make
