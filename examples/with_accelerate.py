"""Accelerate, with a Loader in place of its DataLoader. Kill it, and run it again.

accelerate launch examples/with_accelerate.py checkpoints/
"""

import sys
from pathlib import Path

import digits
import torch
from accelerate import Accelerator

from runtime.data import Loader
from runtime.data.huggingface import prepare

if __name__ == "__main__":
    torch.manual_seed(0)
    accelerator, folder = Accelerator(gradient_accumulation_steps=2), Path(sys.argv[1])
    layer = torch.nn.Linear(64, 10)
    model, optimizer = accelerator.prepare(layer, torch.optim.Adam(layer.parameters(), lr=0.01))
    with prepare(accelerator, Loader(digits.load()[0], batch_size=32, arrays="torch")) as loader:
        step = max((int(path.parent.name) for path in folder.glob("*/complete")), default=0)
        if step:
            accelerator.load_state(folder / str(step))
        while loader.epoch < 3:
            for batch in loader:
                with accelerator.accumulate(model):
                    loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
                    accelerator.backward(loss)
                    optimizer.step()
                    optimizer.zero_grad()
                step += accelerator.sync_gradients
                if accelerator.sync_gradients and step % 20 == 0:
                    accelerator.save_state(folder / str(step))  # On every rank.
                    accelerator.wait_for_everyone()
                    (folder / str(step) / "complete").touch()
    accelerator.print(f"weights sum to {layer.weight.sum():.8f}")
