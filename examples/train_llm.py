"""Train a tiny language model on a mix of Parquet and compressed JSON Lines, which it makes.

    python examples/train_llm.py corpus/
    torchrun --standalone --nproc-per-node 2 examples/train_llm.py corpus/

It saves its progress in that folder. Kill it, and run it again on any number of ranks that divides
the global batch: each step gets the same rows. It needs torch, and the `parquet` extra.
"""

import argparse
import json
import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from torch import nn

from runtime.data import Dataset, Loader

LENGTH, GLOBAL_BATCH, WIDTH, END = 128, 16, 64, 256


def make_corpus(folder: Path) -> None:
    draw = random.Random(0)
    animals, verbs = ["cat", "owl", "fox", "eel"], ["sees", "follows", "ignores"]
    for number in range(4):
        prose = [
            " ".join(
                f"The {draw.choice(animals)} {draw.choice(verbs)} the {draw.choice(animals)}."
                for _ in range(draw.randint(1, 9))
            )
            for _ in range(1000)
        ]
        pq.write_table(pa.table({"text": prose}), folder / f"{number}.parquet", row_group_size=100)
        sums = ((draw.randrange(10), draw.randrange(10)) for _ in range(500))
        lines = (json.dumps({"text": f"assert {a} + {b} == {a + b}"}) + "\n" for a, b in sums)
        with pa.output_stream(folder / f"{number}.jsonl.zst") as file:
            file.write("".join(lines).encode())
    (folder / "complete").touch()


def tokenize(row: dict[str, str]) -> list[int]:
    return list(row["text"].encode())


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(END + 1, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 4 * WIDTH, dropout=0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, END + 1)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss. A token sees, and predicts, only tokens of its own document."""
        tokens, segments = batch["input_ids"], batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        hidden = self.layer(self.tokens(tokens) + self.places(batch["positions"]), ~visible)
        targets = tokens[:, 1:].masked_fill(segments[:, 1:] != segments[:, :-1], -100)
        logits = self.head(hidden[:, :-1]).transpose(1, 2)
        return nn.functional.cross_entropy(logits, targets, reduction="none").mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    folder, is_first = options.folder, os.environ.get("RANK", "0") == "0"
    if is_first and not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make_corpus(folder)

    torch.manual_seed(0)
    trained = model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)  # Waits for the first rank's corpus.

    web = Dataset.parquet(folder / "*.parquet", columns=["text"])
    code = Dataset.json_lines(folder / "*.jsonl.zst")
    mixed = Dataset.mix([web.shuffle(seed=1), code.shuffle(seed=2)], weights=[0.7, 0.3], seed=3)
    rows = mixed.map(tokenize).pack(LENGTH, eos_id=END)
    with Loader(rows, global_batch_size=GLOBAL_BATCH, repeat=True, arrays="torch") as loader:
        parts = {"model": model, "optimizer": optimizer, "loader": loader.checkpointable()}
        done, checkpoint = 0, folder / "checkpoint.pt"
        if checkpoint.exists():
            done = (saved := torch.load(checkpoint))["step"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])
        for step, batch in zip(range(done + 1, options.steps + 1), loader, strict=False):
            optimizer.zero_grad()
            (loss := trained(batch)).backward()
            optimizer.step()
            if step % 20 == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                if is_first:
                    print(f"step {step} loss {loss.item():.3f}", flush=True)
                    # Renamed into place, so that a kill cannot leave half a checkpoint.
                    torch.save({"step": step, **states}, draft := folder / "checkpoint.new")
                    draft.replace(checkpoint)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
