"""A job with all the usual trimmings, or the same in plain DDP: `job_script.py SETTINGS_JSON`.

`faults` maps "POINT RANK STEP" to what happens there: once, unless it begins with "always".
"""

import itertools
import json
import os
import random
import signal
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from runtime.data import Dataset, Loader
from runtime.training import Job
from runtime.training.group import Group

DEFAULTS = {"steps": 12, "faults": {}, "job": {}, "loader": {"batch_size": 4}, "noise": True}
S = DEFAULTS | json.loads(sys.argv[1])
# The bits of a sum depend on these.
DDP = {} if S.get("sharded") else {"gradient_as_bucket_view": True, "bucket_cap_mb": 0.1}
DDP |= S.get("ddp", {})
COUNTS = *S.get("loops", ()), S["steps"]
STARTS = dict(zip((0, *COUNTS), COUNTS, strict=False))
at = {"step": None}


def rank():
    return int(os.environ.get("RANK", 0))


def say(**what):
    os.write(1, f"{json.dumps({'rank': rank(), 'pid': os.getpid(), **what})}\n".encode())


def reach(point):
    name = f"{point} {rank()} {at['step']}"
    fault = S["faults"].get(name)
    if fault is None or (Path(name).exists() and not fault.startswith("always")):
        return
    Path(name).touch()
    match fault.removeprefix("always "):
        case "raise":
            raise ValueError("bad batch")
        case "reset":
            raise dist.DistNetworkError("as if the last message had never come")
        case "hang":
            time.sleep(3600)
        case "dawdle":  # For longer than a group may take to form.
            time.sleep(7)
        case "wait":
            say(waiting=name)
            while not Path(f"go {name}").exists():
                time.sleep(0.02)
        case number:
            os.kill(os.getpid(), getattr(signal, number))


def then_reach(point, function):
    def call(*arguments):
        result = function(*arguments)
        reach(point)
        return result

    return call


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        noisy = [nn.BatchNorm1d(300), nn.Dropout(0.2)] if S["noise"] else []
        self.layers = nn.Sequential(nn.Linear(5, 300), *noisy, nn.Tanh(), nn.Linear(300, 900))
        self.last = nn.Linear(900, 1)
        self.register_buffer("constant", torch.rand(20_000), persistent=False)

    def forward(self, x):
        if S["noise"] and self.training:
            x = x + random.random() / 10 + np.random.rand() / 10
        hidden = self.layers(x + self.constant[:5])
        if hidden.requires_grad:
            hidden.register_hook(lambda _: reach("amid backward"))
        return self.last(hidden).squeeze(1)


def seed(number):
    torch.manual_seed(number)
    random.seed(number)
    np.random.seed(number)


seed(0 if S.get("sharded") else rank())
model = Net()
if S.get("sharded") or S.get("plain"):
    dist.init_process_group("gloo")
if S.get("sharded"):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model.layers)
    fully_shard(model)
if S.get("compiled"):
    model.layers.compile(backend="aot_eager")
optimizer = (
    torch.optim.Adam(model.layers.parameters(), 1e-3)
    if S["noise"]
    else torch.optim.SGD(model.layers.parameters(), 1e-3)
)
second = torch.optim.SGD(model.last.parameters(), 1e-3, momentum=0.5)
groups = list(second.param_groups)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.9)
scaler = torch.amp.GradScaler("cpu", growth_interval=3, enabled=S["noise"] and not S.get("sharded"))
rows = np.random.default_rng(0).random((72, 5), np.float32)
dataset = Dataset.from_indexable(rows).shuffle(seed=3)
loader = Loader(dataset, arrays="torch", num_workers=1, **S["loader"])


def train(wrapped, number, batches):
    at["step"] = number
    if (pause := S.get("pause")) is not None:
        say(began=number, time=time.time(), batches=[batch.tolist() for batch in batches])
        time.sleep(pause)
    model.zero_grad()
    for index, batch in enumerate(batches, 1):
        is_quiet = index < len(batches) and not S.get("sharded")
        with wrapped.no_sync() if is_quiet else nullcontext():
            with torch.autocast("cpu", enabled=scaler.is_enabled()):
                loss = (wrapped(batch).float() - batch.sum(1)).square().mean()
            reach("forward")
            overflow = float("inf") if number == 4 and scaler.is_enabled() else 1
            scaler.scale(loss * overflow).backward()
    reach("backward")
    scaler.unscale_(optimizer)
    scaler.unscale_(second)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    reach("stepped")
    scaler.step(second)
    scaler.update()
    scheduler.step()
    reach("end")


def interlude(count, evaluating):
    """What scripts do before a loop, all of which would spoil a state that is further on."""
    seed(count + rank())
    next(itertools.chain(loader, loader))  # The first may be at its epoch's end.
    if not S.get("sharded"):
        nn.init.constant_(model.last.bias, count / 10)
    for group in groups:
        group["lr"] /= 2
    with evaluating():
        dist.all_reduce(model(torch.ones(2, 5)))


@contextmanager
def plainly_evaluating():
    model.eval()
    with torch.no_grad():
        yield
    model.train()
    if S.get("sharded"):
        model.reshard()


def finish():
    tensors = [*model.state_dict().values(), model.constant]
    whole = [getattr(each, "full_tensor", each.detach)().double() for each in tensors]
    say(weights=[float((t * torch.arange(t.numel()).view(t.shape).cos()).sum()) for t in whole])


def every_step(job):
    for start, count in STARTS.items():
        if S.get("interludes"):
            at["step"] = start
            reach("interlude")
            interlude(count, job.evaluating)
        yield from job.steps(count, batches=2)


if S.get("plain"):
    wrapped = model if S.get("sharded") else nn.parallel.DistributedDataParallel(model, **DDP)
    endless = (batch for _ in range(S["steps"]) for batch in loader)
    for number in range(S["steps"]):
        if S.get("interludes") and number in STARTS:
            interlude(STARTS[number], plainly_evaluating)
        train(wrapped, number, [next(endless), next(endless)])
    finish()
    dist.destroy_process_group()
else:
    Group.any = then_reach("committed", Group.any)
    Group.gather = then_reach("gathered", Group.gather)
    also = [scheduler, scaler, second]
    with Job(model, optimizer, loader, also=also, **DDP, **S["job"]) as job:
        wrapped = job.model
        for step in every_step(job):
            with step:
                train(wrapped, step.number, step.batches)
            if step.done:
                say(step=step.number, epoch=step.epoch, world=job.world_size)
                if step.number % 3 == 0:
                    with job.evaluating():
                        reach("evaluating")
                        dist.all_reduce(model(torch.rand(2, 5)))
        at["step"] = "last"
        reach("after")
        if S.get("interludes"):
            with job.evaluating():
                dist.all_reduce(torch.ones(1))
        if not S.get("quiet_end"):
            finish()
