"""What happens in the demo, and in what order."""

import functools
import sysconfig
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from rich import progress
from rich.console import Console

from eventstore.databases.location import Location
from runtime.data import Dataset, Loader
from runtime.data.files.finding import find_files
from runtime.processes import ServerProcess
from runtime.sessions import WorkerClient

from . import checks
from .cluster import STREAMS, Master, start_servers

_BATCH_SIZE = 256
# Little is fetched ahead, so that each kill interrupts work that is still to be done.
_PREFETCH_BYTES = 4 << 20


def standard_library() -> list[str]:
    root = Path(sysconfig.get_path("stdlib"))
    installed = {"site-packages", "dist-packages"}
    tops = [top for top in root.iterdir() if top.name not in installed]
    sources = (path for top in tops for path in (top, *top.rglob("*.py")))
    return sorted(str(path) for path in sources if path.suffix == ".py" and path.is_file())


def run_scenario(
    patterns: Sequence[str], journal: Location, console: Console
) -> list[checks.Check]:
    paths = [file.path for file in find_files(patterns)]
    dataset = Dataset.text_lines(paths, errors=checks.DECODING_ERRORS)
    total = sum(1 for _ in checks.read_directly(paths))
    console.print(f"Starting a dispatcher, two data workers and a worker on {journal}")
    with ExitStack() as stack:
        servers = stack.enter_context(start_servers(journal))
        incidents = _Incidents(servers, stack, console)
        address = servers["dispatcher"].address
        loader = Loader(
            dataset,
            batch_size=_BATCH_SIZE,
            dispatcher=address,
            job="demo",
            rank=0,
            world_size=1,
            prefetch_bytes=_PREFETCH_BYTES,
            timeout=120,
        )
        lines = _read(stack.enter_context(loader), paths, total, incidents.in_order(), console)
        results = [lines, *incidents.finish()]
    return [*results, checks.journal_verifies(journal, STREAMS.values())]


def _read(
    loader: Loader,
    paths: Sequence[str],
    total: int,
    incidents: Sequence[Callable[[], None]],
    console: Console,
) -> checks.Check:
    console.print(f"Reading {total:,} lines of {len(paths):,} files through the data service")
    due = deque((total * n / (len(incidents) + 1), act) for n, act in enumerate(incidents, 1))
    check = checks.LineCheck(paths)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress("lines", *columns, console=console) as bar:
        task = bar.add_task("", total=total)
        for batch in loader:
            check.add(batch)
            bar.update(task, completed=check.arrived)
            while due and due[0][0] <= check.arrived:
                due.popleft()[1]()
    for _, act in due:  # The files had no lines.
        act()
    return check.result()


class _Incidents:
    def __init__(
        self, servers: dict[str, ServerProcess], stack: ExitStack, console: Console
    ) -> None:
        self._servers, self._stack, self._console = servers, stack, console
        self._restarting: ServerProcess | None = None
        self._results: list[checks.Check] = []
        self._worker = stack.enter_context(WorkerClient(servers["worker"].address))
        for left_over in self._worker.list_sessions():  # From a run that was cut short.
            self._worker.delete_session(left_over.handle)
        self._chief, self._bystander = self._start_master("chief"), self._start_master("evaluator")
        self._before = self._worker.list_sessions()
        opened = len(self._chief.handles + self._bystander.handles)
        console.print(f"Two masters have opened {opened} sessions on the worker")

    def in_order(self) -> list[Callable[[], None]]:
        names = "data worker 0", "dispatcher", "data worker 1", "worker"
        return [*(functools.partial(self._kill, name) for name in names), self._restart_master]

    def finish(self) -> list[checks.Check]:
        for handle in self._chief.handles + self._bystander.handles:
            self._worker.delete_session(handle)
        return self._results

    def _kill(self, name: str) -> None:
        self._wait_for_restart()
        server = self._restarting = self._servers[name]
        killed = server.pid
        server.kill()
        server.launch()  # Reading goes on while it starts.
        self._say_restarted(name, killed, server.pid)

    def _say_restarted(self, name: str, old: int, new: int) -> None:
        self._console.print(f"  SIGKILL {name} (process {old}), restarted as {new}")

    def _restart_master(self) -> None:
        self._wait_for_restart()
        self._results.append(checks.sessions_outlived(self._before, self._worker.list_sessions()))
        old = self._chief
        old.process.kill()
        old.process.wait()
        self._chief = new = self._start_master("chief")
        self._say_restarted("master", old.process.pid, new.process.pid)
        kept = new.handles + self._bystander.handles
        self._results.append(checks.sessions_collected(self._worker, old.handles, kept))

    def _start_master(self, job: str) -> Master:
        return Master(self._servers["worker"].address, f"/job:{job}/replica:0/task:0", self._stack)

    def _wait_for_restart(self) -> None:
        if self._restarting is not None:
            self._restarting.wait_ready()
            self._restarting = None
