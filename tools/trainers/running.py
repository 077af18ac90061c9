"""Running the small job under an agent, and following its log."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from eventstore.closing import Closing
from runtime.data.local.template import WORKER_NAME
from runtime.errors import ConfigError
from runtime.processes import PARENT_VARIABLE, PERDURE, STOP_SECONDS, StartError
from runtime.training.launch.bootstrap import WARM_NAME

from .recipe import Recipe

T = TypeVar("T")

OURS = (*PERDURE, "torchrun")
STOCK = (sys.executable, "-P", "-m", "torch.distributed.run")
PATIENCE_SECONDS = 180.0


class StalledError(StartError):
    """The job ended, or did not get where it should have."""


def require_torch() -> None:
    if find_spec("torch") is None:
        raise ConfigError("this needs PyTorch. Install it with: pip install torch")


class Node(Closing):
    """One agent, and all that it starts. Its output goes to `agents.log`."""

    def __init__(self, command: Sequence[str], recipe: Recipe, **environment: str) -> None:
        self.output = Path(recipe.folder) / "agents.log"
        self.output.parent.mkdir(parents=True, exist_ok=True)
        quiet = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "TORCH_CPP_LOG_LEVEL": "ERROR"}
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(
                [*command, "-m", f"{__package__}.script", str(recipe)],
                env={**os.environ, **quiet, **environment, PARENT_VARIABLE: str(os.getpid())},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def family(self) -> list[int]:
        is_running = self.process.poll() is None
        return [self.process.pid, *_descendants(self.process.pid)] if is_running else []

    def servers(self, role: str) -> list[int]:
        return [
            pid for pid in _children(self.process.pid) if role in _about(pid, "cmdline").split("\0")
        ]

    def data_workers(self) -> list[int]:
        return [pid for pid in self.family() if _about(pid, "comm") == f"{WORKER_NAME}\n"]

    def has_warm_spare(self) -> bool:
        return any(_about(pid, "comm") == f"{WARM_NAME}\n" for pid in self.servers("--spare"))

    def close(self) -> None:
        send(self.family(), signal.SIGKILL)
        self.process.wait(STOP_SECONDS)


def send(pids: Sequence[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Log:
    def __init__(self, recipe: Recipe) -> None:
        self.nodes: list[Node] = []  # That must keep running.
        self.steps: list[dict[str, Any]] = []
        self.latest: dict[int, dict[str, Any]] = {}  # Each rank's last step.
        self.ends: dict[int, dict[str, Any]] = {}
        self._path, self._offset = Path(recipe.folder) / "log", 0

    @property
    def furthest(self) -> int:
        return max((row["step"] for row in self.latest.values()), default=-1)

    @property
    def weights(self) -> list[str]:
        """Each rank's digest, of its buffers too."""
        return [self.ends[rank]["weights"] for rank in sorted(self.ends)]

    def read(self) -> None:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file.read().splitlines(keepends=True):
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    if "step" in (row := json.loads(line)):
                        self.steps.append(row)
                    (self.latest if "step" in row else self.ends)[row["rank"]] = row

    def wait_for(self, condition: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            spent = time.thread_time()
            ended = next((node for node in self.nodes if node.process.poll() is not None), None)
            self.read()
            if found := condition():
                return found
            if ended is not None:
                said = ended.output.read_text(errors="replace").strip().splitlines()[-1:]
                raise StalledError(
                    f"an agent ended with status {ended.process.returncode} before {what}. "
                    f"The last line of {ended.output}: {''.join(said)}"
                )
            if time.monotonic() > deadline:
                raise StalledError(f"gave up after {PATIENCE_SECONDS:g} s of waiting for {what}")
            # A look through /proc is costly, and the job needs the cores.
            time.sleep(0.02 + 50 * (time.thread_time() - spent))

    def wait_for_step(self, ranks: int, step: int = 0, since: float = 0.0) -> None:
        """Until every rank has done that step or a later one, after that time."""

        def has_come() -> bool:
            rows = self.latest.values()
            return sum(row["step"] >= step and row["time"] > since for row in rows) >= ranks

        self.wait_for(has_come, f"every rank to get to step {step}")

    def pause_after_killing(self, rank: int) -> float:
        """Seconds from SIGKILL until that rank's successor has finished a step."""
        self.read()
        victim, killed_at = self.latest[rank]["pid"], time.time()
        send([victim], signal.SIGKILL)
        self.wait_for(lambda: self.latest[rank]["pid"] != victim, f"rank {rank} to be back")
        heirs = (row for row in self.steps if row["pid"] == self.latest[rank]["pid"])
        return float(next(heirs)["time"]) - killed_at

    def end_in(self, steps: int) -> None:
        """Give a `Job` so much notice, and wait until it has ended well."""
        self.read()
        (draft := self._path.with_name("draft")).write_text(str(self.furthest + steps))
        draft.rename(draft.with_name("last step"))
        self.wait_for_end()

    def wait_for_end(self) -> None:
        nodes, self.nodes = self.nodes, []
        for node in nodes:
            count = -1
            while count < len(self.steps) and node.process.poll() is None:
                count = len(self.steps)
                with suppress(subprocess.TimeoutExpired):
                    node.process.wait(PATIENCE_SECONDS)
                self.read()
            if node.process.poll() != 0:
                raise StalledError(f"an agent did not finish well. See {node.output}")
        self.read()


def calm_weights(recipe: Recipe, ranks: int, steps: int) -> list[str]:
    """From plain DDP, with nothing of `Job` and no faults."""
    folder = str(Path(recipe.folder) / "calm")
    calm = replace(recipe, folder=folder, steps=steps, loop="plain", checkpoint_steps=None, pause=0)
    with Node([*OURS, f"--nproc-per-node={ranks}"], calm) as node:
        (log := Log(calm)).nodes.append(node)
        log.wait_for_end()
    return log.weights


def _children(pid: int) -> list[int]:
    everyone = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    return [p for p in everyone if _about(p, "stat").rpartition(")")[2].split()[1:2] == [str(pid)]]


def _descendants(pid: int) -> Iterator[int]:
    for child in _children(pid):
        yield child
        yield from _descendants(child)


def _about(pid: int, file: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{file}").read_text(errors="replace")
    return ""
