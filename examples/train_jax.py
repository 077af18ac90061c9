"""Train a JAX model on the same dataset as the PyTorch example, counting steps and not epochs.

python examples/train_jax.py
"""

import argparse
import itertools

import digits
import jax
import jax.numpy as jnp

from runtime.data import Loader

Params = dict[str, jax.Array]


def predict(params: Params, images: jax.Array) -> jax.Array:
    return jax.nn.relu(images @ params["hidden"] + params["bias"]) @ params["output"]


def loss(params: Params, batch: Params) -> jax.Array:
    scores = jax.nn.log_softmax(predict(params, batch["image"]))
    return -jnp.take_along_axis(scores, batch["label"][:, None], axis=1).mean()


@jax.jit
def train_step(params: Params, batch: Params) -> Params:
    return jax.tree.map(lambda p, g: p - 0.2 * g, params, jax.grad(loss)(params, batch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dispatcher", help="HOST:PORT. By default the loader starts its own.")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()

    dataset, test_images, test_labels = digits.load()
    first, second = jax.random.split(jax.random.key(0))
    params = {
        "hidden": 0.15 * jax.random.normal(first, (64, 128)),
        "bias": jnp.zeros(128),
        "output": 0.1 * jax.random.normal(second, (128, 10)),
    }
    # With repeat=True every batch is full, so the step is compiled once.
    with Loader(dataset, batch_size=32, repeat=True, dispatcher=options.dispatcher) as loader:
        for batch in itertools.islice(loader, options.steps):
            params = train_step(params, batch)

    guesses = predict(params, test_images).argmax(axis=1)
    print(f"accuracy {(guesses == test_labels).mean():.3f}")


if __name__ == "__main__":
    main()
