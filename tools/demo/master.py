"""The demo's master. Each start is a new incarnation, which opens its sessions and waits."""

import secrets
import sys

from runtime.sessions import WorkerClient


def main(address: str, task: str) -> None:
    incarnation = secrets.randbits(63)
    handles = [f"{purpose}-{incarnation:016x}" for purpose in ("train", "evaluate")]
    with WorkerClient(address) as worker:
        for handle in handles:
            worker.create_session(handle, master_task=task, master_incarnation=incarnation)
    print(*handles, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
