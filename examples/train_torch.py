"""Train a PyTorch model that ends with the same weights, whatever is killed on the way.

    python examples/train_torch.py --checkpoint digits.pt

SIGKILL it, its dispatcher or its data workers, and run it again: the checksum stays the same.
"""

import argparse
import hashlib
from pathlib import Path

import digits
import torch
from torch import nn

from runtime.data import Loader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="Save here, and resume from here.")
    parser.add_argument("--dispatcher", help="HOST:PORT. By default the loader starts its own.")
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    dataset, test_images, test_labels = digits.load()
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    with Loader(dataset, batch_size=32, arrays="torch", dispatcher=options.dispatcher) as loader:
        parts = {"model": model, "optimizer": optimizer, "loader": loader}
        step = 0
        if options.checkpoint and options.checkpoint.exists():
            saved = torch.load(options.checkpoint)
            step = saved["step"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])
            print(f"resuming after step {step}", flush=True)

        while loader.epoch < options.epochs:
            for batch in loader:
                loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                step += 1
                loader.mark(step=step)
                if step % 20 == 0:
                    print(f"step {step} epoch {loader.epoch} loss {loss.item():.3f}", flush=True)
                if step % 50 == 0 and options.checkpoint:
                    states = {name: part.state_dict() for name, part in parts.items()}
                    # Renamed into place, so that a kill cannot leave half a checkpoint.
                    torch.save({"step": step, **states}, draft := Path(f"{options.checkpoint}.new"))
                    draft.replace(options.checkpoint)

    guesses = model(torch.from_numpy(test_images)).argmax(1).numpy()
    weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
    print(f"accuracy {(guesses == test_labels).mean():.3f}")
    print(f"weights {hashlib.sha256(weights).hexdigest()}")


if __name__ == "__main__":
    main()
