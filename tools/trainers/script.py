"""A tiny language model with dropout, BatchNorm and Adam, on packed rows: `script.py RECIPE`.

It logs lines of JSON, and imports Perdure only where it uses it, so that a peer pays nothing.
At each named point it looks for a file that tells it to die there.
"""

import hashlib
import itertools
import json
import os
import signal
import sys
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from .recipe import REPLICA_VARIABLE, Recipe

TOKENS, WIDTH, ROW, BATCH = 50, 48, 24, 8
_BYTES_PER_WEIGHT = 12  # With Adam's two moments.


def document(number: int) -> list[int]:
    """Counts in steps of 1, 2 or 3, so there is something to learn."""
    return [(7 * number + (1 + number % 3) * place) % TOKENS for place in range(5 + number % 35)]


def make_loader() -> Any:
    from runtime.data import Dataset, Loader

    rows = Dataset.from_indexable(range(3000)).shuffle(seed=1).map(document).pack(ROW)
    return Loader(rows, batch_size=BATCH, repeat=True, arrays="torch", num_workers=1)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, extra_megabytes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        hidden = nn.Linear(2 * WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Dropout(0.1)
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, TOKENS))
        self.extra = nn.Parameter(torch.zeros(1 + extra_megabytes * 10**6 // _BYTES_PER_WEIGHT))

    def forward(self, tokens: Any) -> Any:
        """The loss of guessing each token from the two before it."""
        vectors = self.embedding(tokens)
        pairs = torch.cat([vectors[:, :-2], vectors[:, 1:-1]], dim=2).flatten(0, 1)
        loss = nn.functional.cross_entropy(self.layers(pairs), tokens[:, 2:].flatten())
        return loss + 1e-9 * self.extra.sum()


class Trainer:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.folder = recipe, Path(recipe.folder)
        self._log = os.open(self.folder / "log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        torch.manual_seed(int(os.environ["RANK"]))
        self.model = Model(recipe.extra_megabytes)
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.003)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9995)

    def say(self, **what: object) -> None:
        row = {"rank": int(os.environ["RANK"]), "pid": os.getpid(), "time": time.time(), **what}
        os.write(self._log, f"{json.dumps(row)}\n".encode())

    def reach(self, point: str) -> None:
        if (order := self.folder / f"{point} {os.environ['RANK']}").exists():
            order.unlink()
            if point == "collective":
                raise dist.DistBackendError("this collective was told to fail")
            os.kill(os.getpid(), signal.SIGKILL)

    def is_last(self, number: int) -> bool:
        last = self.folder / "last step"
        return last.exists() and number >= int(last.read_text())

    def train(self, model: Any, batch: dict[str, Any]) -> float:
        self.optimizer.zero_grad()
        self.reach("before the forward pass")
        loss = model(batch["input_ids"].long())
        time.sleep(self.recipe.pause)
        self.reach("before the backward pass")
        loss.backward()
        self.reach("collective")
        self.reach("before the optimizer")
        self.optimizer.step()
        self.reach("after the optimizer")
        self.scheduler.step()
        return float(loss.detach())

    def finish(self, steps: int) -> None:
        digest = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        self.say(weights=digest.hexdigest()[:16], steps=steps)

    def run_job(self) -> None:
        from runtime.training import Job

        recipe = self.recipe
        self.model.register_state_dict_pre_hook(lambda *_: self.reach("as it gives its state"))
        self.model.register_load_state_dict_post_hook(lambda *_: self.reach("as it takes a state"))
        with Job(
            self.model,
            self.optimizer,
            make_loader(),
            also=[self.scheduler],
            checkpoints=self.folder / "checkpoints" if recipe.checkpoint_steps else None,
            checkpoint_steps=recipe.checkpoint_steps,
            timeout=recipe.timeout,
        ) as job:
            for step in job.steps(recipe.steps):
                with step:
                    loss = self.train(job.model, step.batch)
                if step.done:
                    self.reach("between steps")
                    self.say(step=step.number, loss=loss)
                    if self.is_last(step.number):
                        break
            self.finish(self.scheduler.last_epoch)

    def run_plain(self, batches: Iterable[dict[str, Any]]) -> None:
        parts = self.model, self.optimizer, self.scheduler
        every, saved = self.recipe.checkpoint_steps, self.folder / "saved.pt"
        if saved.exists():
            for part, state in zip(parts, torch.load(saved), strict=True):
                part.load_state_dict(state)
        model = nn.parallel.DistributedDataParallel(self.model)
        numbers = range(self.scheduler.last_epoch, self.recipe.steps)
        for number, batch in zip(numbers, batches, strict=False):
            self.say(step=number, loss=self.train(model, batch))
            if every and (number + 1) % every == 0 and dist.get_rank() == 0:
                torch.save([part.state_dict() for part in parts], saved.with_suffix(".new"))
                saved.with_suffix(".new").rename(saved)
        self.finish(self.scheduler.last_epoch)

    def run_torchft(self) -> None:
        """A rank logs only the steps that had its gradient. The others go on while it is away."""
        import torchft

        parts, batch = (self.model, self.optimizer), batch_in_memory()

        def load(states: list[Any]) -> None:
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)

        manager = torchft.Manager(
            torchft.ProcessGroupGloo(timedelta(seconds=5)),
            load,
            lambda: [part.state_dict() for part in parts],
            min_replica_size=2,
            rank=0,
            replica_id=os.environ["RANK"],
            hostname="127.0.0.1",
        )
        # By hand, since its own DDP fails an assertion on the survivors, with gloo.
        while manager.current_step() < self.recipe.steps:
            manager.start_quorum()
            self.optimizer.zero_grad()
            loss = self.model(batch["input_ids"])
            time.sleep(self.recipe.pause)
            loss.backward()
            gradients = [each.grad for each in self.model.parameters()]
            manager.allreduce(flat := nn.utils.parameters_to_vector(gradients)).wait()
            if manager.should_commit():
                nn.utils.vector_to_parameters(flat, gradients)
                self.optimizer.step()
                if manager.is_participating():
                    self.say(step=manager.current_step() - 1, loss=float(loss.detach()))


def batch_in_memory() -> dict[str, Any]:
    return {"input_ids": torch.randint(TOKENS, (BATCH, ROW))}


def main(recipe: Recipe) -> None:
    if recipe.loop == "job":
        Trainer(recipe).run_job()
        return
    if recipe.loop == "torchft":
        os.environ["RANK"] = os.environ[REPLICA_VARIABLE]
        Trainer(recipe).run_torchft()
        return
    dist.init_process_group("gloo")
    if recipe.loop == "plain":
        with make_loader() as loader:
            Trainer(recipe).run_plain(loader)
    else:
        Trainer(recipe).run_plain(itertools.repeat(batch_in_memory()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Recipe.parse(sys.argv[1]))
