"""Where a loader's workers are: its own, a cluster's, or those of a pool on Ray."""

import functools
import os
import sys
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from typing import NamedTuple

from runtime.data.encoding.programs import Packed, described_only, pack
from runtime.data.loader.dispatcher_client import DispatcherClient
from runtime.data.loader.fetching.channels import Channels
from runtime.data.loader.fetching.conversation import Conversation
from runtime.data.loader.fetching.fetcher import Fetcher, Reading
from runtime.data.loader.fetching.local import LocalFetcher
from runtime.data.loader.fetching.remote import RemoteFetcher
from runtime.data.loader.fetching.runs import Run
from runtime.data.loader.fetching.strands import RestartError
from runtime.data.loader.heartbeats import Heartbeats
from runtime.data.loader.settings import Settings
from runtime.data.local import starting
from runtime.data.local.pool import Pool
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pools.meter import Meter
from runtime.data.pools.own_dispatcher import NODE_DISPATCHER_VARIABLE, own_dispatcher
from runtime.data.pools.ray.lease import Lease
from runtime.wire.client.dialing import PLAINTEXT, Dialer, cluster_dialer
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.token import load_token


class Contact(NamedTuple):
    dispatcher: str
    dialer: Dialer
    definition: pb.DatasetDef
    meter: Meter | None = None  # If the dispatcher should hear of it.


class Workers(ABC):
    has_moved = False  # Whether `connect` would now give another dispatcher.

    def __init__(self, bundle: Bundle, description: str, settings: Settings) -> None:
        self._bundle, self._description, self._settings = bundle, description, settings
        self._meter = Meter()
        self.resources = ExitStack()

    @abstractmethod
    def connect(self, stack: ExitStack, suffix: str) -> Contact | None:
        """`suffix` tells this loader from others that share a journal."""

    @abstractmethod
    def fetcher(self, reading: Reading, dispatcher: DispatcherClient | None) -> Fetcher: ...


def start_workers(bundle: Bundle, description: str, settings: Settings) -> Workers:
    kind = RayPoolWorkers if settings.workers else ClusterWorkers
    return (OwnWorkers if settings.has_own_workers else kind)(bundle, description, settings)


class OwnWorkers(Workers):
    def __init__(self, bundle: Bundle, description: str, settings: Settings) -> None:
        super().__init__(bundle, description, settings)
        self._packed = None if settings.fork else pack(bundle, description, same_host=True)
        pool = Pool(settings.worker_bounds(), _starter(bundle, self._packed))
        self._pool = self.resources.enter_context(closing(pool))

    def connect(self, stack: ExitStack, suffix: str) -> Contact | None:
        address = os.environ.get(NODE_DISPATCHER_VARIABLE)
        if self._settings.journal is not None:
            address = stack.enter_context(own_dispatcher(self._settings.journal, suffix))
        if not address:
            return None
        self._heartbeats = stack.enter_context(closing(Heartbeats(address, suffix, self._pool)))
        definition = described_only(self._bundle, self._description, self._packed)
        return Contact(address, PLAINTEXT, definition)

    def fetcher(self, reading: Reading, dispatcher: DispatcherClient | None) -> Fetcher:
        timeout = self._settings.timeout
        fetcher = LocalFetcher(self._bundle, self._pool, reading, timeout, self._meter)
        if dispatcher is not None:
            fetcher.name_worker = self._heartbeats.name_worker
            Conversation(dispatcher, fetcher, reading.opening, functools.partial(_note, dispatcher))
        return fetcher


class ClusterWorkers(Workers):
    carries_code = False

    def __init__(self, bundle: Bundle, description: str, settings: Settings) -> None:
        super().__init__(bundle, description, settings)
        self._packed = pack(bundle, description, with_code=self.carries_code)

    def connect(self, stack: ExitStack, suffix: str) -> Contact:
        address, dialer, token = self._find_dispatcher()
        definition = self._packed.signed(token)
        program = self._packed.unsigned.program if self._packed.is_withheld else b""
        withheld = pb.GiveProgramRequest(dataset=definition.dataset, program=program)
        self._channels = stack.enter_context(closing(Channels(dialer, withheld)))
        return Contact(address, dialer, definition, self._meter)

    def fetcher(self, reading: Reading, dispatcher: DispatcherClient | None) -> RemoteFetcher:
        assert dispatcher is not None
        timeout, opening = self._settings.timeout, reading.opening
        return RemoteFetcher(
            self._bundle, dispatcher, self._channels, opening, timeout, self._meter
        )

    def _find_dispatcher(self) -> tuple[str, Dialer, str]:
        assert self._settings.dispatcher is not None
        return self._settings.dispatcher, cluster_dialer(), load_token()


class RayPoolWorkers(ClusterWorkers):
    carries_code = True

    def __init__(self, bundle: Bundle, description: str, settings: Settings) -> None:
        super().__init__(bundle, description, settings)
        assert settings.workers is not None
        lease = Lease(settings.workers, settings.journal)
        self._lease, self._joined = self.resources.enter_context(closing(lease)), lease.news

    @property
    def has_moved(self) -> bool:  # type: ignore[override]
        return self._lease.news.access != self._joined.access

    def fetcher(self, reading: Reading, dispatcher: DispatcherClient | None) -> RemoteFetcher:
        fetcher = super().fetcher(reading, dispatcher)
        fetcher.check_pool = self._check
        return fetcher

    def _check(self) -> None:
        if self.has_moved:
            raise RestartError
        self._lease.check()

    def _find_dispatcher(self) -> tuple[str, Dialer, str]:
        self._joined = news = self._lease.news
        return news.dispatcher, news.access.dialer(), news.access.token


def _note(dispatcher: DispatcherClient, run: Run, placement: pb.AdvanceResponse.Placement) -> None:
    if placement.worker == run.worker:  # If not, it has moved since we asked.
        dispatcher.batch_log.name_task(run.stand_in, placement.task)
    run.placement = placement


def _starter(bundle: Bundle, packed: Packed | None) -> starting.Start:
    if packed is None:
        return functools.partial(starting.fork, bundle.pipelines)
    # Torch is slow to import and safe to fork, so the template imports it for all the workers.
    datasets = [each for pipeline in bundle.pipelines for each in pipeline.source.datasets()[:1]]
    torch_dataset = getattr(sys.modules.get("torch.utils.data"), "Dataset", ())
    uses_torch = packed.names_torch or any(isinstance(each, torch_dataset) for each in datasets)
    return functools.partial(starting.spawn, packed.unsigned.program, ["torch"] * uses_torch)
