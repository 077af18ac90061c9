"""A training program for each framework. It runs calmly, and then again from every checkpoint.

python -m tests.peers.frameworks.programs FRAMEWORK FOLDER all|resume KIND...
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch

from runtime.data import Dataset, Loader

RANKS = int(os.environ.get("WORLD_SIZE", 1))
RANK = int(os.environ.get("RANK", 0))
EPOCHS, BATCH, ACCUMULATED = 3, 4, 2
STEPS = 7  # Under repeat=True.


def dataset(kind):
    """One element more than four batches for each rank, so that the ranks are uneven."""
    numbers = Dataset.range(4 * BATCH * RANKS + 1, split_size=3).shuffle(seed=1)
    if kind in ("unknown", "repeat"):
        numbers = numbers.filter(lambda number: number % 7)
    if kind == "packed":
        numbers = Dataset.mix([numbers]).map(lambda n: [n] * (n % 3)).pack(2)
        numbers = numbers.map(lambda row: int(row["input_ids"].sum()))
    return numbers.map(lambda number: {"x": torch.tensor([float(number)])})


def options_for(kind):
    size = {"global_batch_size": BATCH * RANKS} if kind == "packed" else {"batch_size": BATCH}
    return {"repeat": kind in ("repeat", "packed"), "fork": True, "num_workers": 1, **size}


class Model(torch.nn.Module):
    def __init__(self, seen):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), seen

    def forward(self, x):
        if self.training:
            self.seen.append(x.flatten().tolist())
            if len(self.seen) == int(os.environ.get("KILL_AT", 0)):
                os.kill(os.getpid(), signal.SIGKILL)
        return {"loss": ((self.weight * x - 1) ** 2).mean() / 100, "logits": x}


def lightning(kind, folder, checkpoint, seen):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.validated = Model(seen), []

        def training_step(self, batch):
            return self.model(batch["x"])["loss"]

        def validation_step(self, batch):
            self.validated += batch.tolist()

        def on_validation_end(self):
            assert self.validated[0] == 9 * RANK, self.validated
            assert len(self.validated) == (6 if self.trainer.sanity_checking else 9)
            self.validated = []

        def train_dataloader(self):
            return Loader(dataset(kind), **options_for(kind))

        def val_dataloader(self):
            return validation

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    saves = [
        ModelCheckpoint(folder, "step-{step:02}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(folder, "end-{step:02}", save_on_train_epoch_end=True, save_top_k=-1),
    ]
    repeats = options_for(kind)["repeat"]
    with (
        Loader(dataset(kind), **options_for(kind)) as loader,
        Loader(Dataset.range(9 * RANKS), batch_size=3, fork=True, num_workers=1) as validation,
    ):
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=RANKS,
            **({"max_steps": STEPS} if repeats else {"max_epochs": EPOCHS}),
            accumulate_grad_batches=ACCUMULATED,
            limit_train_batches=4 if kind == "limited" else None,
            reload_dataloaders_every_n_epochs=int(kind == "reloaded"),
            callbacks=None if checkpoint else saves,
            enable_checkpointing=not checkpoint,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        loaders = () if kind == "reloaded" else (loader, validation)
        trainer.fit(module := Module(), *loaders, ckpt_path=checkpoint)
    return module.model


def trainer(kind, folder, checkpoint, seen):
    from transformers import TrainingArguments

    from runtime.data.huggingface import Trainer

    options = options_for(kind)
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=options.pop("batch_size", BATCH),
        per_device_eval_batch_size=3,
        gradient_accumulation_steps=ACCUMULATED,
        **({"max_steps": STEPS} if options.pop("repeat") else {"num_train_epochs": EPOCHS}),
        save_strategy="no" if checkpoint else "steps",
        save_steps=1,
        report_to=[],
        disable_tqdm=True,
        ddp_find_unused_parameters=False,
        label_names=["x"],
    )
    own = Trainer(
        model := Model(seen),
        arguments,
        train_dataset=dataset(kind),
        eval_dataset=dataset("known"),
        compute_metrics=lambda made: {"sum": made.predictions.sum()},
        loader_options=options,
    )
    own.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if not checkpoint:
        assert own.evaluate()["eval_sum"] == sum(range(len(dataset("known"))))
    return model


def accelerate(kind, folder, checkpoint, seen):
    from accelerate import Accelerator

    from runtime.data.huggingface import prepare

    loader = Loader(dataset(kind), **options_for(kind))  # Before there is a process group.
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATED)
    plain = Model(seen)
    model, optimizer = accelerator.prepare(plain, torch.optim.SGD(plain.parameters(), 0.01))
    with prepare(accelerator, loader) as loader:
        step = 0
        if checkpoint:
            accelerator.load_state(checkpoint)
            step = int(checkpoint.name)
        while step < STEPS if options_for(kind)["repeat"] else loader.epoch < EPOCHS:
            gathered = []
            for batch in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch["x"])["loss"])
                    optimizer.step()
                    optimizer.zero_grad()
                gathered += accelerator.gather_for_metrics(batch["x"]).flatten().tolist()
                step += accelerator.sync_gradients
                if accelerator.sync_gradients and not checkpoint:
                    accelerator.save_state(folder / f"{step:02}")
                if options_for(kind)["repeat"] and step == STEPS:
                    break
            assert accelerator.sync_gradients or not gathered
            if not (checkpoint or options_for(kind)["repeat"]):
                assert sorted(gathered) == sorted(row["x"].item() for row in dataset(kind))
    accelerator.wait_for_everyone()
    return plain


def run(framework, kind, folder, checkpoint=None):
    model = globals()[framework](kind, folder, checkpoint, seen := [])
    return {"seen": seen, "weight": model.weight.item()}


def main(framework, folder, mode, *kinds):
    results = {}
    for kind in kinds:
        own = Path(folder, kind)
        results[kind] = {"calm": run(framework, kind, own)} if mode != "resume" else {}
        saved = sorted(own.iterdir())
        for checkpoint in saved[-1:] if mode == "resume" else saved[:-1]:
            results[kind][checkpoint.name] = run(framework, kind, own, checkpoint)
    Path(folder, f"{mode}-{RANK}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
