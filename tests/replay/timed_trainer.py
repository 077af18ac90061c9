"""One rank of a trainer with planted delays, which writes down what it does and when."""

import json
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from runtime.data import Dataset, Loader

STEPS, STEP_SECONDS, CHECKPOINT_STEPS = 120, 0.05, 40
SLOW_RECORDS = STEPS + 90, STEPS + 105  # Late in the second rank's half.


def load(record):
    time.sleep(1.5 * (record in SLOW_RECORDS))
    return record


def main(folder, dispatcher, rank, peer):
    def note(what, step):
        print(json.dumps([time.time(), what, step]), flush=True)

    def all_reduce():
        with suppress(ConnectionError):
            peer.sendall(b".")
            if peer.recv(1):
                return
        sys.exit(1)  # The other rank has died.

    checkpoint = folder / f"{rank}.json"
    dataset = Dataset.range(2 * STEPS, split_size=1).map(load)
    options = {"job": "train", "rank": rank, "world_size": 2, "prefetch_bytes": 1}
    with Loader(dataset, batch_size=1, dispatcher=dispatcher, **options) as loader:
        if checkpoint.exists():
            loader.load_state_dict(json.loads(checkpoint.read_text()))
        first = loader.state_dict()["batches"]
        note("asks", first)
        for step, _ in enumerate(loader, first):
            note("has", step)
            time.sleep(STEP_SECONDS)
            all_reduce()
            loader.mark(step=step)
            if (step + 1) % CHECKPOINT_STEPS == 0:
                checkpoint.write_text(json.dumps(loader.state_dict()))
            note("asks", step + 1)


if __name__ == "__main__":
    folder, dispatcher, rank, peer = sys.argv[1:]
    main(Path(folder), dispatcher, int(rank), socket.socket(fileno=int(peer)))
