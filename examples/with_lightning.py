"""Lightning, with a Loader in place of its DataLoader. Kill it, and run it again.

python examples/with_lightning.py checkpoints/ [DEVICES]
"""

import os
import sys
from pathlib import Path

import digits
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from runtime.data import Loader


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(64, 10)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.layer(batch["image"]), batch["label"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


if __name__ == "__main__":
    torch.manual_seed(0)
    folder, devices = sys.argv[1], int([*sys.argv, 1][2])
    saving = ModelCheckpoint(folder, every_n_train_steps=20)
    trainer = lightning.Trainer(devices=devices, max_epochs=3, callbacks=saving, logger=False)
    saved = sorted(Path(folder).glob("*.ckpt"), key=os.path.getmtime)
    with Loader(digits.load()[0], batch_size=32, arrays="torch") as loader:
        trainer.fit(model := Classifier(), loader, ckpt_path=saved[-1] if saved else None)
    print(f"weights sum to {model.layer.weight.sum():.8f}")
