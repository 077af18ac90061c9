"""One reader's trouble on a data worker is its own, and is told with its cause."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime.data import DataError, Dataset
from runtime.data.methods import GET_DATASET
from tests.support.data import DataCluster, flat
from tests.support.waiting import wait_until


def planted(folder, code):
    (folder / "sitecustomize.py").write_text(
        f"import sys\nif 'runtime.tools' in sys.orig_argv:\n    exec({code!r})\n"
    )
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
def test_a_record_that_hangs_is_named_and_starves_no_other_job(
    servers, sqlite_journal, tmp_path, caplog
):
    cluster = DataCluster(servers, sqlite_journal, workers=1)
    hanging, released = tmp_path / "hanging", tmp_path / "released"

    def hang_on_seven(number):
        import time

        while number == 7 and not released.exists():
            hanging.touch()
            time.sleep(0.05)
        return number

    stuck, healthy = Dataset.range(100).map(hang_on_seven), Dataset.range(100_000)
    with (
        caplog.at_level(logging.WARNING),
        cluster.loader(stuck, 10, job="stuck") as first,
        cluster.loader(healthy, 1000, job="healthy", timeout=60) as second,
        ThreadPoolExecutor() as pool,
    ):
        try:
            waiting = pool.submit(flat, first)
            wait_until(hanging.exists)
            assert flat(second) == list(healthy)
            wait_until(lambda: "is stuck on record 7" in caplog.text)
            wait_until(lambda: "source index 7" in cluster.workers[0].log.read_text())
        finally:
            released.touch()
        assert waiting.result() == list(range(100))


def test_a_download_holds_up_no_other_pipeline(servers, sqlite_journal, tmp_path):
    asked = tmp_path / "asked"
    never_sends_the_first = f"""
import asyncio, pathlib
from runtime.wire.server.rpc import RpcServer
unary, first = RpcServer.unary, []
def serve(server, method, handle, unary=unary, first=first):
    async def held(request, call):
        import asyncio, pathlib
        first.append(request.dataset)
        if request.dataset == first[0]:
            pathlib.Path({str(asked)!r}).touch()
            await asyncio.Event().wait()
        return await handle(request, call)
    unary(server, method, held if method.path == {GET_DATASET.path!r} else handle)
RpcServer.unary = serve
"""
    env = planted(tmp_path, never_sends_the_first)
    cluster = DataCluster(lambda *given: servers(*given, env=env), sqlite_journal, workers=1)
    with ThreadPoolExecutor() as pool, cluster.loader(Dataset.range(5)) as large:
        pool.submit(list, large)
        wait_until(asked.exists)
        with cluster.loader(Dataset.range(9), timeout=30) as small:
            assert list(small) == list(range(9))


def test_a_runner_that_cannot_start_is_an_error_unless_another_worker_can(
    servers, sqlite_journal, tmp_path
):
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    cluster.add_workers(1, env=planted(tmp_path, "sys.executable = '/no/such/python'"))
    with cluster.loader(Dataset.range(200), timeout=60) as loader:
        with pytest.raises(DataError, match=r"cannot start a process.*/no/such/python"):
            list(loader)
        cluster.add_workers(1)
        assert list(loader) == list(range(200))
