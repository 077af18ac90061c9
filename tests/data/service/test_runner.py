import os
import socket
import subprocess
import sys
import tempfile

from runtime.data.worker.runner_protocol import SHARED_BYTES
from runtime.wire.token import TOKEN_VARIABLE, new_token


def test_a_runner_whose_worker_dies_mid_command_ends_quietly():
    worker, runner = socket.socketpair()
    held, lifeline = socket.socketpair()
    with (
        runner,
        held,
        lifeline,
        tempfile.TemporaryFile() as shared,
        tempfile.TemporaryFile() as log,
    ):
        shared.truncate(SHARED_BYTES)
        runner.sendall(b"a reply that the worker never reads")
        worker.close()
        descriptors = runner.fileno(), shared.fileno(), lifeline.fileno()
        ended = subprocess.run(
            [sys.executable, "-m", "runtime.data.worker.runner_main", *map(str, descriptors)],
            pass_fds=descriptors,
            env={**os.environ, TOKEN_VARIABLE: new_token()},
            stderr=log,
            start_new_session=True,
            check=False,
        )
        log.seek(0)
        assert (ended.returncode, log.read()) == (0, b"")
