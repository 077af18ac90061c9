"""Running a part of the benchmark in a process of its own.

Both sides fork their workers, which neither should do from a process that has run other peers.
"""

import dataclasses
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator

from runtime.processes import StartError

from ...children import PYTHON
from ..results import Result

_QUIET_AND_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


def measure_apart(part: str, scale: float, function: str = "measure_all") -> Iterator[Result]:
    command = [*PYTHON, "-m", __name__, part, function, str(scale)]
    ran = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | _QUIET_AND_OFFLINE)
    if ran.returncode:
        raise StartError(f"the {part} benchmark ended with status {ran.returncode}")
    return (Result(**row) for row in json.loads(ran.stdout.splitlines()[-1]))


if __name__ == "__main__":
    measure = getattr(importlib.import_module(f".{sys.argv[1]}", __package__), sys.argv[2])
    print(json.dumps(list(map(dataclasses.asdict, measure(float(sys.argv[3]))))))
