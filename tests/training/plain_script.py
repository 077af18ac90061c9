"""An ordinary torchrun script. It all-reduces until the file `stop` appears."""

import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist


def say(**what):
    os.write(1, f"{json.dumps({'rank': dist.get_rank(), 'pid': os.getpid(), **what})}\n".encode())


dist.init_process_group("gloo")
say(world=dist.get_world_size(), restarts=int(os.environ["TORCHELASTIC_RESTART_COUNT"]))
while True:
    if Path(f"raise-{dist.get_rank()}").exists():
        raise ValueError("bad <b>batch</b> \x1b[2J")
    dist.all_reduce(stop := torch.tensor(int(Path("stop").exists())))
    if stop:
        break
    time.sleep(0.02)
dist.barrier(dist.new_group())  # This needs the store again.
say(done=True)
dist.destroy_process_group()
