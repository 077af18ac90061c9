"""The model as the user calls it, moved from each round's process group to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

Layout = list[list[int]]  # The parameters in each of DDP's buckets.


def wrap(model: Any, options: dict[str, Any]) -> "Replicated | Sharded":
    if isinstance(model, DistributedDataParallel):
        raise TypeError("a Job wraps its model in DDP itself. Pass the plain module.")
    if "process_group" in options or "device_mesh" in options:
        raise TypeError("a Job makes the process group, so DDP cannot be given another.")
    if options.get("static_graph"):
        raise TypeError(
            "with static_graph=True, DDP sums its first steps in another way, which a recovery "
            "cannot repeat. Leave it out. If some parameters are unused, pass "
            "find_unused_parameters=True."
        )
    if not any(hasattr(parameter, "placements") for parameter in model.parameters()):
        return Replicated(model, options)
    if options:
        raise TypeError(f"a sharded model is not wrapped in DDP, so {min(options)}= has no use.")
    return Sharded(model)


class _Ddp(DistributedDataParallel):  # type: ignore[misc]
    """Is initialised again for each group, so that the user's references to it stay good."""

    shared_passes = 0  # Forward passes of the kind whose gradients are averaged.

    def forward(self, *arguments: Any, **settings: Any) -> Any:
        self.shared_passes += self.require_backward_grad_sync and torch.is_grad_enabled()
        return super().forward(*arguments, **settings)

    def register_comm_hook(self, state: object, hook: Any) -> None:
        super().register_comm_hook(state, hook)
        self.users_hook = state, hook


class Replicated:
    """The bits of a sum depend on where each gradient lies in DDP's buckets. DDP settles that
    after its first step, so a later one must be given the same layout from the start.
    """

    mesh = None

    def __init__(self, module: Any, options: dict[str, Any]) -> None:
        self.model: Any = _Ddp.__new__(_Ddp)
        self.layout: Layout | None = None
        self._module, self._options = module, options

    def attach(self, *, is_start: bool) -> None:
        options = self._options if is_start else self._options | {"init_sync": False}
        with _bucketing(self.layout):
            self.model.__init__(self._module, **options)
        if (hook := vars(self.model).get("users_hook")) is not None:
            self.model.register_comm_hook(*hook)

    def detach(self) -> None:
        if (reducer := vars(self.model).pop("reducer", None)) is not None:
            reducer._remove_autograd_hooks()
        for holds_the_group in ("logger", "process_group"):
            vars(self.model).pop(holds_the_group, None)

    def end_evaluation(self) -> None:
        """It leaves nothing behind here."""

    def count_shared_passes(self) -> int:
        return int(self.model.shared_passes)

    def settled_layout(self) -> Layout | None:
        """After a backward pass. It may take a collective, which DDP would make anyway."""
        ddp = self.model
        if self.layout is not None or not (
            ddp._has_rebuilt_buckets or ddp.reducer._rebuild_buckets()
        ):
            return self.layout
        ddp._has_rebuilt_buckets = True
        # Only its log tells without a copy of every gradient, and of sparse ones at all.
        ddp.logger.set_runtime_stats_and_log()
        buckets = ddp._get_ddp_logging_data()["rebuilt_per_bucket_param_indices"]
        return [list(map(int, bucket.split())) for bucket in buckets.split(",")]


@contextmanager
def _bucketing(layout: Layout | None) -> Iterator[None]:
    """DDP takes no layout as an argument. It asks this function, and reverses the answer."""
    compute = dist._compute_bucket_assignment_by_size
    if layout is not None:
        dist._compute_bucket_assignment_by_size = lambda *_: (layout[::-1], [0] * len(layout))
    try:
        yield
    finally:
        dist._compute_bucket_assignment_by_size = compute


class Sharded:
    """A model that `fully_shard` has spread over all ranks."""

    def __init__(self, module: Any) -> None:
        self.model = module
        self.layout: Layout | None = None
        meshes = {p.device_mesh for p in module.parameters() if hasattr(p, "placements")}
        self.mesh = next(iter(meshes))
        is_simple = len(meshes) == 1 and self.mesh.ndim == 1 and hasattr(module, "reset_iter_state")
        if not (is_simple and self.mesh.size() == dist.get_world_size()):
            raise TypeError(
                "a Job can recover a model that fully_shard has spread over all ranks, with a "
                "mesh of one dimension. Run any other under torchrun's own restarts."
            )
        self._is_stale = False

    def attach(self, *, is_start: bool) -> None:
        if not self._is_stale:
            return
        group = dist.group.WORLD
        for parameters in self._parameter_groups():
            parameters.mesh_info.shard_process_group = group
            mesh = parameters.mesh_info.mesh
            mesh._dim_group_names[0] = group.group_name
            mesh._pg_registry[group.group_name] = group

    def detach(self) -> None:
        self._is_stale = True
        self.model.reset_iter_state()
        # That keeps gradients which were not yet reduced, and the next step would add to them.
        for parameters in self._parameter_groups():
            for parameter in parameters.fsdp_params:
                parameter.unsharded_accumulated_grad = None
                if hasattr(parameter, "_unsharded_param"):
                    parameter._unsharded_param.grad = None

    def end_evaluation(self) -> None:
        """With no backward pass the root stays gathered, and hides its shards from `zero_grad`."""
        for module in self._sharded_modules():
            module.reshard()

    def count_shared_passes(self) -> int:
        """It keeps no capsules, so only whether there was one matters."""
        return 1

    def settled_layout(self) -> None:
        return None

    def _sharded_modules(self) -> Iterator[Any]:
        return (module for module in self.model.modules() if hasattr(module, "_get_fsdp_state"))

    def _parameter_groups(self) -> Iterator[Any]:
        for module in self._sharded_modules():
            yield from module._get_fsdp_state()._fsdp_param_groups
