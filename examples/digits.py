"""Handwritten digits with random augmentation, as the PyTorch and JAX examples both read them.

The images are scikit-learn's copy of the UCI "Optical Recognition of Handwritten Digits" set.
"""

import numpy as np
from numpy.typing import NDArray

from runtime.data import Dataset

HELD_OUT = 297


class Digits:
    """An ordinary map-style dataset. It draws from NumPy's global generator, as many do."""

    def __init__(self, images: NDArray[np.float32], labels: NDArray[np.int64]) -> None:
        self.images, self.labels = images, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> dict[str, object]:
        noise = np.random.normal(0, 0.1, 64).astype(np.float32)
        return {"image": self.images[index] + noise, "label": self.labels[index]}


def load() -> tuple[Dataset, NDArray[np.float32], NDArray[np.int64]]:
    """The training set, and the held-out images and labels."""
    from sklearn.datasets import load_digits  # Here, so that data workers need not import it.

    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    training = Dataset.from_indexable(Digits(images[:-HELD_OUT], labels[:-HELD_OUT]))
    return training.shuffle(seed=1), images[-HELD_OUT:], labels[-HELD_OUT:]
