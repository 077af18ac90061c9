"""The process group of one round: forming it, breaking it, and the few calls that we make on it."""

import os
import re
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from runtime.coordination.torchrun.store_relay import LOOPBACK
from runtime.training.messages import RoundBegan

# Every rank is there by then. If one dies now, gloo waits this long for it to connect.
_FORMING_SECONDS = 5.0
_FORMING_SECONDS_PER_RANK = 0.05
_TIMEVAL_BYTES = 16
_VOTE = 0x5045  # A tag, which keeps these apart from other messages.
_VOTE_FAN = 4
_OF_A_COLLECTIVE = re.compile(r"gloo/|\bGloo\b|\bNCCL\b|timeout caused pair closure")


class RoundLostError(RuntimeError):
    """The round is known to be over."""


def is_from_collective(error: BaseException) -> bool:
    """gloo raises a plain `RuntimeError`. Checkpointing wraps that in an error of its own."""
    if isinstance(error, RoundLostError | dist.DistError):
        return True
    is_candidate = isinstance(error, RuntimeError) or not isinstance(error, Exception)
    return is_candidate and bool(_OF_A_COLLECTIVE.search(str(error)))


class Group:
    """Stands for torch's default group, whichever that is at the time."""

    def __init__(self, device: Any, timeout: float) -> None:
        self.is_the_scripts: bool = dist.is_initialized()
        self.rank, self.size = 0, 1
        self._device, self._timeout = device, timedelta(seconds=timeout)
        default = dist.Backend.default_device_backend_map.get(device.type, "gloo")
        self._backend = dist.get_backend() if self.is_the_scripts else default
        self._control: Any = None  # For our own messages, which are on the CPU.
        self._abortable: Any = None
        self._store: Any = None

    # Forming

    def form_once(self) -> None:
        """Without our agent there is only one round."""
        if not self.is_the_scripts:
            alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
            self._initialize(self._timeout, **({} if "RANK" in os.environ else alone))
        self._adopt()

    def gather(self, began: RoundBegan) -> None:
        """Wait until every rank has come, unless the others are waiting in the script's call."""
        self._store = dist.TCPStore(LOOPBACK, began.port, timeout=self._timeout)
        if not self.is_the_scripts:
            self._store.barrier("perdure/gathered", began.world_size, self._timeout)

    def form(self, began: RoundBegan) -> None:
        if not dist.is_initialized():
            brief = _FORMING_SECONDS + _FORMING_SECONDS_PER_RANK * began.world_size
            # We abort NCCL ourselves. Its watchdog would end the process, and the state with it.
            os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"
            # Or after an error it sleeps for a minute, which the group's end would wait for.
            os.environ.setdefault("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "10")
            self._initialize(
                self._timeout if self.is_the_scripts else timedelta(seconds=brief),
                store=dist.PrefixStore("default_pg", self._store),  # As a script's own call has.
                rank=began.rank,
                world_size=began.world_size,
            )
            dist.distributed_c10d._set_pg_timeout(self._timeout)
            self._store.set_timeout(self._timeout)
        self._adopt()

    def beside(self) -> Any:
        """Another group of the same ranks, on the CPU."""
        return dist.new_group(backend="gloo", timeout=self._timeout)

    def _initialize(self, timeout: timedelta, **settings: Any) -> None:
        hook = sys.excepthook  # Each call would wrap it once more.
        dist.init_process_group(self._backend, timeout=timeout, **settings)
        sys.excepthook = hook

    def _adopt(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        if self._device.type != "cpu":
            self._abortable = dist.group.WORLD._get_backend(self._device)
        self._control = dist.group.WORLD if self._backend == "gloo" else self.beside()

    # Breaking

    def interrupt(self) -> None:
        """From any thread. What is in flight fails at once, here and at the other end."""
        abortable, self._abortable = self._abortable, None
        if abortable is not None:
            abortable.abort()
        _cut_gloo_sockets()

    def part(self) -> None:
        """A rank that closed its sockets at once could spoil another's last collective."""
        if self._store is not None:
            self._store.barrier("perdure/parted", self.size, self._timeout)

    def dissolve(self) -> None:
        self._control = self._abortable = self._store = None
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.distributed_c10d._world.group_count = 0  # It names groups, and a failed one counts.

    # Calls

    def any(self, *flags: bool) -> list[bool]:
        """Whether each is set on any rank. No rank returns until all have called.

        Each hop multiplies the ranks heard from. gloo's all-reduce would go round them all twice.
        """
        votes, reach = np.array(flags, np.uint8), 1
        while reach < self.size:
            distances = range(reach, min(_VOTE_FAN * reach, self.size), reach)
            heard = np.empty((len(distances), len(flags)), np.uint8)
            told, transfers = [torch.from_numpy(votes)], []
            for distance, row in zip(distances, heard, strict=True):
                ahead, behind = ((self.rank + way) % self.size for way in (distance, -distance))
                transfers.append(self._control.recv([torch.from_numpy(row)], behind, _VOTE))
                transfers.append(self._control.send(told, ahead, _VOTE))
            self.finish(transfers)
            votes, reach = votes | heard.max(axis=0), _VOTE_FAN * reach
        return [bool(vote) for vote in votes]

    def to_first(self, value: object) -> list[Any]:
        """Every rank's value on rank 0, and nothing on the others."""
        values: list[Any] = [None] * self.size if self.rank == 0 else []
        dist.gather_object(value, values or None, dst=0, group=self._control)
        return values

    def from_first(self, values: Sequence[object]) -> Any:
        """Rank 0 gives one value for each rank."""
        dist.scatter_object_list(mine := [None], list(values) or None, src=0, group=self._control)
        return mine[0]

    def to_all(self, value: object) -> list[Any]:
        dist.all_gather_object(values := [None] * self.size, value, group=self._control)
        return values

    def share_first(self, tensor: Any) -> None:
        dist.broadcast(tensor, 0, group=self._control)

    def send(self, rank: int, data: bytes, tensors: Sequence[Any] = ()) -> list[Any]:
        """Begin to send bytes and then tensors. `finish` waits for the results."""
        size = torch.tensor([len(data)], device="cpu")
        parts = size, torch.frombuffer(bytearray(data), dtype=torch.uint8), *tensors
        return [dist.isend(part, rank, group=self._control) for part in parts if part.numel()]

    def receive(self, rank: int) -> bytes:
        self.receive_into(rank, [size := torch.tensor([0], device="cpu")])
        self.receive_into(rank, [data := torch.empty(int(size), dtype=torch.uint8, device="cpu")])
        return bytes(data.numpy())

    def receive_into(self, rank: int, tensors: Sequence[Any]) -> None:
        self.finish([dist.irecv(t, rank, group=self._control) for t in tensors if t.numel()])

    def finish(self, transfers: Sequence[Any]) -> None:
        for transfer in transfers:
            transfer.wait(self._timeout)  # Or gloo keeps to the brief one that it formed with.


def _cut_gloo_sockets() -> None:
    """gloo has no abort, and does not say which sockets are its own.

    They are told by a habit: it gives both time-outs to sockets that never block.
    """
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            descriptor = os.dup(int(name))
            try:
                if not os.get_blocking(descriptor):
                    _cut_if_gloos(socket.socket(fileno=descriptor))
            finally:
                os.close(descriptor)


def _cut_if_gloos(connection: socket.socket) -> None:
    try:
        sending, receiving = (
            connection.getsockopt(socket.SOL_SOCKET, option, _TIMEVAL_BYTES)
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO)
        )
        if any(sending) and sending == receiving and connection.getpeername():
            connection.shutdown(socket.SHUT_RDWR)
    finally:
        connection.detach()
