"""Stock programs that know nothing of Perdure: `frameworks.py SCENE`. Each prints its weights."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn


def say(model):
    tensors = (getattr(p, "full_tensor", p.detach)() for p in model.parameters())
    weights = torch.cat([tensor.flatten() for tensor in tensors]).tolist()
    os.write(1, f"{json.dumps({'weights': weights, 'world': dist.get_world_size()})}\n".encode())


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))


def train(model, optimizer, backward=torch.Tensor.backward):
    for _ in range(3):
        optimizer.zero_grad()
        backward(model(torch.full((2, 4), 1.0 + dist.get_rank())).sum())
        optimizer.step()


def ddp():
    dist.init_process_group()
    alone = [dist.new_group([rank]) for rank in range(dist.get_world_size())]
    dist.barrier(alone[dist.get_rank()])
    model = nn.parallel.DistributedDataParallel(build(), process_group=dist.new_group())
    train(model, torch.optim.SGD(model.parameters(), 0.1))
    say(model)


def fsdp_with_checkpoints():
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group()
    model = fully_shard(build())
    train(model, torch.optim.SGD(model.parameters(), 0.1))
    dcp.save(model.state_dict(), checkpoint_id="plain")
    for kind in AsyncCheckpointerType:
        saving = dcp.async_save(
            model.state_dict(), checkpoint_id=kind.value, async_checkpointer_type=kind
        )
        saving.result()
    for name in ("plain", "thread", "process"):
        dcp.load((fresh := fully_shard(build())).state_dict(), checkpoint_id=name)
        say(fresh)


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = build()

        def training_step(self, batch, index):
            return self.net(torch.full((2, 4), 1.0 + self.global_rank)).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(strategy="ddp", num_nodes=2, devices=1, max_steps=3, **quiet)
    trainer.fit(module := Module(), torch.utils.data.DataLoader(range(20)))
    say(module)


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), build()
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
    train(model, optimizer, accelerator.backward)
    say(model)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    dist.destroy_process_group()
