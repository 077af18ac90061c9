"""Reaching Ray, and saying what is wrong there."""

from collections.abc import Mapping
from typing import Any

from runtime.data.errors import DataError
from runtime.data.extras import optional
from runtime.wire.addresses import Address


def import_ray() -> Any:
    return optional("ray", "a pool on Ray")


def connect(options: Mapping[str, Any], *, may_start: bool) -> dict[str, Any]:
    """Returns the options that are left for each actor."""
    ray, left = import_ray(), dict(options)
    if not ray.is_initialized():
        # Only a job's runtime_env may name local folders, and actors inherit it.
        environment = left.pop("runtime_env", None)
        try:
            ray.init(None if may_start else "auto", runtime_env=environment)
        except ConnectionError as error:
            raise DataError(
                f"no running Ray was found, and processes that share a pool cannot each start one. "
                f"Run `ray start --head`, or set RAY_ADDRESS. Ray says: {error}"
            ) from None
    ray.remote(**left)(_Nothing)  # So that Ray refuses a bad option here, and not in an actor.
    return left


class _Nothing:
    pass


def own_address() -> str:
    """For a server on this node: where Ray's other nodes reach it, at any port."""
    return str(Address(import_ray().util.get_node_ip_address(), 0))


def lack_of_room(options: Mapping[str, Any]) -> str:
    """Empty if the cluster has enough that is free, and so is only slow."""
    ray = import_ray()
    named = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    needed = {name: options.get(key) for name, key in named.items()} | options.get("resources", {})
    total, free = ray.cluster_resources(), ray.available_resources()
    sizes = (node["Resources"] for node in ray.nodes() if node["Alive"])

    def fits(room: Mapping[str, float]) -> bool:
        return all(room.get(name, 0) >= (amount or 0) for name, amount in needed.items())

    if fits(free) and any(map(fits, sizes)):
        return ""
    amounts = (
        f"{amount:g} {name} (the cluster has {total.get(name, 0):g}, {free.get(name, 0):g} free)"
        for name, amount in needed.items()
        if amount
    )
    return (
        f"Ray has placed no data worker. Each needs, on one node, {' and '.join(amounts)}. "
        "Add nodes, or ask for less."
    )


def explain(error: Exception) -> str:
    """Why an actor could not start. Ray's own message is a traceback, which ends in the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if "Error" in line.partition(" ")[0]] or lines or [repr(error)]
    if "No module named" in causes[-1]:
        return f"{causes[-1]}, on one of Ray's nodes. Install it there, or name it in runtime_env."
    return causes[-1][:1000]
