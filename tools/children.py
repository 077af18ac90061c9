"""Python programs other than our servers, run as child processes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runtime.processes import StartError

PYTHON = (sys.executable, "-P")  # -P keeps the user's folder off the import path.


@contextmanager
def python_child(
    *arguments: str, failure: str, **settings: Any
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Gives the process and the first line that it prints, and kills it when the block ends.

    The program must end when its input closes, so that it cannot outlive us.
    """
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*PYTHON, *arguments], stdin=pipe, stdout=pipe, text=True, **settings
    ) as process:
        try:
            if not (line := process.stdout and process.stdout.readline().strip()):
                raise StartError(failure)
            yield process, line
        finally:
            process.kill()
