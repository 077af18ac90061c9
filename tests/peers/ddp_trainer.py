"""One rank of a DDP job that saves to, or resumes from, `torch.distributed.checkpoint`."""

import itertools
import json
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint

from runtime.data import Dataset, Loader


def main(dispatcher, folder, rank, world_size, phase):
    store = f"file://{folder}/store-{phase}"
    dist.init_process_group("gloo", store, rank=int(rank), world_size=int(world_size))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    dataset = Dataset.range(227).shuffle(seed=1)
    options = {"batch_size": 4, "drop_last": True, "arrays": "torch", "job": "ddp"}
    with Loader(dataset, dispatcher=dispatcher, **options) as loader:
        state = {"model": model, "loader": loader.checkpointable()}
        if phase == "resume":
            checkpoint.load(state, checkpoint_id=f"{folder}/checkpoint")
        seen = []
        for batch in itertools.islice(loader, 5 if phase == "save" else None):
            model(batch.float()[:, None]).sum().backward()  # Hangs if ranks are out of step.
            seen += batch.tolist()
        if phase == "save":
            checkpoint.save(state, checkpoint_id=f"{folder}/checkpoint")
    print(json.dumps(seen))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
