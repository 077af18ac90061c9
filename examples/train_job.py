"""Train on several ranks, and end with the same weights whichever of them are killed.

    perdure torchrun --nproc-per-node 3 --spares 1 --journal run.db examples/train_job.py

SIGKILL any rank: another takes its place. It runs under plain `python` and stock torchrun too.
"""

import argparse
import hashlib
import os
from contextlib import nullcontext

import digits
import torch
from torch import nn

from runtime.data import Loader
from runtime.training import Job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", help="A folder to save in, and to resume from.")
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()

    torch.manual_seed(int(os.environ.get("RANK", 0)))  # DDP starts all from rank 0's weights.
    dataset, test_images, test_labels = digits.load()
    hidden = nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.1)
    model = nn.Sequential(*hidden, nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    scaler = torch.amp.GradScaler("cpu")
    loader = Loader(dataset, global_batch_size=48, drop_last=True, arrays="torch", num_workers=1)

    with Job(
        model, optimizer, loader, also=[scheduler, scaler], checkpoints=options.checkpoints
    ) as job:
        print(f"rank {job.rank} is process {os.getpid()}\n", end="")
        for step in job.steps(options.steps, batches=2):
            with step:  # This block may run again, so it changes only what the job knows of.
                optimizer.zero_grad()
                for number, batch in enumerate(step.batches, 1):
                    is_last = number == len(step.batches)
                    with nullcontext() if is_last else job.model.no_sync():
                        with torch.autocast("cpu"):
                            loss = nn.functional.cross_entropy(
                                job.model(batch["image"]), batch["label"]
                            )
                        scaler.scale(loss / len(step.batches)).backward()
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                scheduler.step()

            if step.done and job.rank == 0:  # Not for a try that was cut short.
                print(f"step {step.number}, epoch {step.epoch}: loss {loss.item():.3f}")
                if (step.number + 1) % 100 == 0:
                    with job.evaluating():
                        guesses = model(torch.as_tensor(test_images)).argmax(dim=1)
                        accuracy = (guesses == torch.as_tensor(test_labels)).float().mean()
                        print(f"accuracy {accuracy:.3f}")

        if job.rank == 0:  # Inside the job, so that even now a lost rank is replaced.
            weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
            print(f"weights {hashlib.sha256(weights).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
