"""torchrun's agents as child processes, whose trainers print lines of JSON."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

from runtime.coordination.state import MACHINE
from runtime.processes import PERDURE
from tests.support.journals import state_of
from tests.support.processes import descendants
from tests.support.waiting import wait_until

STOCK = (sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=perdure")
OURS = (*PERDURE, "torchrun")


def runs_in(journal):
    return state_of(journal, "coordinator", MACHINE).runs.open


class Launch(subprocess.Popen):
    def __init__(self, command, log, env=None):
        self._path = log
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as errors:
            super().__init__(
                list(map(str, command)),
                env={
                    **os.environ,
                    "OMP_NUM_THREADS": "1",
                    "GLOO_SOCKET_IFNAME": "lo",
                    **(env or {}),
                },
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._path.with_suffix(".err").read_text(errors="replace")

    @property
    def output(self):
        return self._path.with_suffix(".out").read_text()

    def said(self, key, **wanted):
        lines = self.output.split("\n")[:-1]
        rows = (json.loads(line) for line in lines if line.startswith("{"))
        return [row for row in rows if key in row and wanted.items() <= row.items()]

    def until(self, key, count=1, **wanted):
        def enough():
            has_ended, rows = self.poll() is not None, self.said(key, **wanted)
            assert len(rows) >= count or not has_ended, f"it ended before saying {key} {wanted}"
            return len(rows) >= count and rows

        return wait_until(enough, f"{key} {wanted}", timeout=180)

    def finish(self, status=0):
        assert self.wait(240) == status, self.log
        return self

    def signal_all(self, number=signal.SIGKILL):
        """As when its host goes."""
        if self.poll() is None:
            for pid in [self.pid, *descendants(self.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)


@contextmanager
def launcher(folder):
    made = []

    def launch(*command, env=None):
        made.append(Launch(command, folder / f"launch-{len(made)}", env))
        return made[-1]

    try:
        yield launch
    finally:
        for each in made:
            each.signal_all()
            each.wait()
            print(f"--- {each.args[-4:]}\n{each.log[-6000:]}")
