"""One rank of a JAX job that uses every role: `cluster_job.py RANK DISPATCHERS WORKER`.

It fits a line. Batches come from the data service, gradients pass through the coordinator's keys,
and the weights live on a parameter server.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.distributed import global_state

from runtime.data import Dataset, Loader
from runtime.sessions import Session

RANKS, BATCH, STEPS, RATE = 2, 8, 150, np.float32(0.0625)
TRUTH = np.array([2, -3, 0.5], np.float32)
WAIT_MS = 200_000

gradient = jax.jit(jax.grad(lambda weights, x, y: jnp.mean((x @ weights - y) ** 2)))


def batches(rank, **options):
    truth = TRUTH

    def example(index):
        x = np.random.standard_normal(3).astype(np.float32)
        return x, x @ truth + np.float32(np.random.normal(scale=0.1))

    # Short epochs, so that the job cannot get far on what it fetched before an outage.
    dataset = Dataset.range(RANKS * BATCH * 10).shuffle(seed=7).map(example)
    with Loader(dataset, batch_size=BATCH, rank=rank, world_size=RANKS, **options) as loader:
        for _ in range(STEPS // 10):
            yield from loader


def undisturbed():
    """The same sums in one process, with no cluster."""
    weights = np.zeros(3, np.float32)
    for step in zip(*(batches(rank, num_workers=1) for rank in range(RANKS)), strict=True):
        weights = weights - RATE * sum(np.asarray(gradient(weights, *batch)) for batch in step)
    return weights


def train(rank, dispatchers, worker):
    jax.distributed.initialize(
        num_processes=RANKS, process_id=rank, cluster_detection_method="deactivate"
    )
    client = global_state.client
    with Session(worker) as session:
        weights = session.variable("weights", np.zeros(3, np.float32))
        for step, batch in enumerate(batches(rank, dispatcher=dispatchers, job="fit")):
            mine = np.asarray(gradient(weights.read(), *batch))
            client.key_value_set_bytes(f"gradient/{step}/{rank}", mine.tobytes())
            counted = client.key_value_increment("gradients", 1)
            if rank == 0:
                keys = (f"gradient/{step}/{other}" for other in range(RANKS))
                sent = (client.blocking_key_value_get_bytes(key, WAIT_MS) for key in keys)
                weights.add(-RATE * sum(np.frombuffer(each, np.float32) for each in sent))
            client.wait_at_barrier("step", WAIT_MS)
            print(json.dumps({"step": step, "counted": counted}), flush=True)
            if rank == 0:
                sys.stdin.readline()  # The test sets the pace.
        print(json.dumps({"weights": weights.read().tolist()}), flush=True)
    jax.distributed.shutdown()


if __name__ == "__main__":
    jax.config.update("jax_cpu_collectives_implementation", None)  # The hosts have no names.
    if len(sys.argv) == 1:
        print(json.dumps(undisturbed().tolist()))
    else:
        train(int(sys.argv[1]), *sys.argv[2:])
