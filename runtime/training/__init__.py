"""Data-parallel training with PyTorch, in which any rank can be killed.

    with Job(model, optimizer, loader, also=[scheduler], checkpoints="ckpt/") as job:
        for step in job.steps(10_000):
            with step:  # May run again.
                inputs, labels = step.batch
                optimizer.zero_grad()
                loss_of(job.model(inputs), labels).backward()
                optimizer.step()
                scheduler.step()

The names below are public. The modules of this package are not.
"""

from typing import TYPE_CHECKING

from runtime.exports import lazy_exports

if TYPE_CHECKING:
    from runtime.training.job import Job
    from runtime.training.step import Step

__all__ = ["Job", "Step"]
__getattr__ = lazy_exports(__name__, __all__, ".step", ".job")
