"""An ordinary JAX program, which knows nothing of Perdure: `jax_job.py SCENE PROCESS [ROUNDS]`."""

import json
import sys
import time

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

MINUTE_MS = 60_000


def say(**what):
    print(json.dumps(what), flush=True)


def train(client, me, rounds):
    psum = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")
    tickets, total = [], 0
    for step in range(int(rounds)):
        client.key_value_set(f"step/{step}/{me}", f"{me}:{step}")
        assert (
            client.blocking_key_value_get(f"step/{step}/{1 - me}", MINUTE_MS) == f"{1 - me}:{step}"
        )
        tickets.append(client.key_value_increment("counter", 1))
        client.wait_at_barrier("step", MINUTE_MS)
        total += int(psum(np.array([step + me]))[0])
        say(step=step)
    say(tickets=tickets, total=total, keys=len(client.key_value_dir_get("step")))


def preemption(client, me):
    step = 0
    while not multihost_utils.reached_preemption_sync_point(step):
        client.wait_at_barrier("step", MINUTE_MS)
        say(step=step)
        step += 1
        time.sleep(0.05)
    say(preempted_at=step)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except jax.errors.JaxRuntimeError as error:
        return str(error)


def tour(client, me):
    client.key_value_set_bytes(f"//d/{me}/", bytes([me]) * 5_000_000)
    client.wait_at_barrier("set", MINUTE_MS)
    saw = {
        "again": outcome(client.key_value_set, f"d/{me}", "x"),
        "absent": outcome(client.key_value_try_get, "absent"),
        "listing": [[key, len(value)] for key, value in client.key_value_dir_get_bytes("d")],
        "live": sorted(client.get_live_nodes([0, 1])),
    }
    if me == 0:
        saw["late"] = outcome(client.wait_at_barrier, "late", 200)
        client.key_value_delete("d")
    client.wait_at_barrier("timed out", MINUTE_MS)
    if me == 1:
        saw["late"] = outcome(client.wait_at_barrier, "late", MINUTE_MS)
    client.wait_at_barrier("late", MINUTE_MS)
    say(**saw, deleted=client.key_value_dir_get("d"))


def recovery(client, me):
    life = client.key_value_increment(f"lives/{me}", 1)
    if life == 1:
        for _ in range(3):
            client.wait_at_barrier("step", MINUTE_MS)
        if me == 1:
            idle(client, me)
        say(live=sorted(client.get_live_nodes([0, 1])))
    for _ in range(2):
        client.wait_at_barrier("step", MINUTE_MS)
    say(life=life, live=sorted(client.get_live_nodes([0, 1])))


def idle(client, me):
    say(step=0)
    sys.stdin.read()


if __name__ == "__main__":
    scene, process, *rest = sys.argv[1:]
    jax.distributed.initialize(
        num_processes=2,
        process_id=int(process),
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=6,
    )
    globals()[scene](global_state.client, int(process), *rest)
    jax.distributed.shutdown()
