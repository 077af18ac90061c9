"""Each of these resumes from a checkpoint, and ends as it does with no `Job` and no stop."""

import itertools

import pytest
import torch
import torch.distributed as dist
from torch import nn, optim
from torch.distributed.optim import ZeroRedundancyOptimizer

from runtime.data import Dataset, Loader
from runtime.training import Job

STEPS = 6


class Holding(nn.Module):
    def __init__(self, buffer, change=lambda held, x: held):
        super().__init__()
        self.change = change
        self.register_buffer("held", buffer)

    def forward(self, x):
        self.held = self.change(self.held, x.detach())
        return x + self.held.mean().real


def adagrad(model):
    return optim.Adagrad(model.parameters(), 0.1)


def lbfgs(model):
    return optim.LBFGS(model.parameters(), 0.1, max_iter=3)


def around(layer, sparse=False):
    return nn.Sequential(nn.Embedding(9, 4, sparse=sparse), nn.Dropout(), layer, nn.Linear(4, 1))


CASES = {
    "sparse gradients": (lambda: around(nn.Tanh(), sparse=True), adagrad),
    "many closures": (lambda: around(nn.Tanh()), lbfgs),
    "script": (lambda: torch.jit.script(around(nn.BatchNorm1d(4))), adagrad),
    "growing": (lambda: around(Holding(torch.ones(0, 4), lambda *xs: torch.cat(xs))), adagrad),
    "late": (lambda: around(Holding(None, lambda h, x: x if h is None else h)), adagrad),
    "expanded": (lambda: around(Holding(torch.ones(4).expand(3, 4))), adagrad),
    "strided": (lambda: around(Holding(torch.ones(8)[::8])), adagrad),
    "conjugate": (lambda: around(Holding(torch.tensor([1 + 1j]).conj())), adagrad),
}


def parts(make_model, make_optimizer):
    torch.manual_seed(0)
    model, numbers = make_model(), Dataset.range(9)
    loader = Loader(numbers, batch_size=3, repeat=True, arrays="torch", num_workers=1, fork=True)
    return model, make_optimizer(model), loader


def train(model, called, optimizer, number, batch):
    def closure():
        optimizer.zero_grad()
        (loss := called(batch).square().mean()).backward()
        return loss

    if number == 1:
        getattr(model, "1").eval()  # For good, and a run that resumes never comes by here.
    optimizer.step(closure) if number % 2 else optimizer.step(closure=closure)


for name, case in CASES.items():
    calm, optimizer, loader = parts(*case)
    torch.manual_seed(1)
    with loader:
        for number, batch in enumerate(itertools.islice(loader, STEPS)):
            train(calm, calm, optimizer, number, batch)
    for count in STEPS // 2, STEPS:
        model, optimizer, loader = parts(*case)
        with Job(model, optimizer, loader, checkpoints=name, broadcast_buffers=False) as job:
            torch.manual_seed(job.rank + 1)
            for step in job.steps(count):
                with step:
                    train(model, job.model, optimizer, step.number, step.batch)
    assert all(map(torch.equal, calm.parameters(), model.parameters())), name


def step_every_other_time(is_sparse, clear):
    model, optimizer, loader = parts(lambda: around(nn.Tanh(), is_sparse), adagrad)
    with Job(model, optimizer, loader) as job:
        for step in job.steps(2):
            with step:
                loss = job.model(step.batch).sum()
                clear(optimizer)
                loss.backward()
                if step.number:
                    optimizer.step()


for is_sparse in False, True:
    step_every_other_time(is_sparse, lambda optimizer: optimizer.zero_grad())
    step_every_other_time(is_sparse, lambda optimizer: optimizer.zero_grad(set_to_none=False))
    with pytest.raises(RuntimeError, match=r"gradients from an earlier step.*batches=k"):
        step_every_other_time(is_sparse, lambda optimizer: None)

with pytest.raises(TypeError, match=r"'2\.held' is sparse"):
    Job(*parts(lambda: around(Holding(torch.eye(2).to_sparse())), adagrad))
with pytest.raises(TypeError, match=r"static_graph=True.*Leave it out"):
    Job(model, optimizer, loader, static_graph=True)
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
with pytest.raises(TypeError, match="shards its state"):
    Job(model, ZeroRedundancyOptimizer(model.parameters(), optim.Adam), loader)
nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ["3.bias"])
with pytest.raises(TypeError, match=r"DDP ignores '3\.bias'"):
    Job(model, optimizer, loader)
