"""A loader's hold on its job's pool: finding the keeper or starting it, and staying in touch."""

import hashlib
import logging
import os
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from eventstore.databases.location import parse_location
from runtime.data.errors import DataError
from runtime.data.pools.ray import cluster
from runtime.data.pools.ray.keeper import Keeper, News
from runtime.data.pools.ray.options import RayWorkers
from runtime.processes import journal_setting

log = logging.getLogger(__name__)

_RENEW_SECONDS = 1.0
_CALL_SECONDS = 5.0
_KEEPER_SECONDS = 600.0  # It needs no room, but its runtime_env may have to be installed.
_COMPLAINT_SECONDS = 10.0


class Lease:
    def __init__(self, workers: RayWorkers, journal: str | None) -> None:
        self._ray, self._workers = cluster.import_ray(), workers
        is_alone = os.environ.get("WORLD_SIZE", "1") == "1"
        self._options = cluster.connect(workers.options, may_start=is_alone)
        if journal is not None:  # The keeper has another working folder.
            (journal,) = journal_setting(parse_location(journal)).values()
        self._arguments = range(workers.min, workers.max + 1), self._options, journal
        job = _launch() or self._ray.get_runtime_context().get_job_id()
        identity = repr((job, workers, sorted(workers.options.items()), journal))
        self._name = f"pool-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._id, self._closing = secrets.token_hex(8), threading.Event()
        self._keeper: Any = None
        self._empty_since: float | None = time.monotonic()
        self._next_complaint = _COMPLAINT_SECONDS
        self.news = self._first_news()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def check(self) -> None:
        """Raises if the pool has no worker, and should have had by now."""
        if (since := self._empty_since) is None:
            return
        if self.news.failure:
            raise DataError(self.news.failure)
        seconds, timeout = time.monotonic() - since, self._workers.start_timeout
        if self.news.has_placed or seconds < min(self._next_complaint, timeout):
            return
        if (lack := cluster.lack_of_room(self._options)) and seconds >= timeout:
            raise DataError(
                f"after {seconds:.0f} s, {lack} If Ray's autoscaler or the runtime_env needs more "
                "time, raise start_timeout=."
            )
        self._next_complaint += 6 * _COMPLAINT_SECONDS
        if lack:
            log.warning("so far, %s", lack)

    def close(self) -> None:
        self._closing.set()
        self._renewer.join(_CALL_SECONDS)
        if self._ray.is_initialized() and self._keeper is not None:
            with suppress(self._ray.exceptions.RayError):  # The lease lapses by itself.
                self._ray.get(self._keeper.leave.remote(self._id), timeout=2 * _CALL_SECONDS)

    def _first_news(self) -> News:
        deadline, failures = time.monotonic() + max(self._workers.start_timeout, _KEEPER_SECONDS), 0
        while time.monotonic() < deadline:
            try:
                if news := self._renew():
                    return news
            except self._ray.exceptions.GetTimeoutError:
                continue
            except self._ray.exceptions.RayError as error:
                if (failures := failures + 1) > 1:  # One may be of a pool that was just ending.
                    raise DataError(f"the pool could not start: {cluster.explain(error)}") from None
            time.sleep(0.1)
        raise DataError("Ray did not start the pool in time. Check the cluster with `ray status`.")

    def _keep_renewing(self) -> None:
        # Any call to Ray after its shutdown would start another.
        while not self._closing.wait(_RENEW_SECONDS) and self._ray.is_initialized():
            with suppress(self._ray.exceptions.RayError):
                self.news = self._renew() or self.news
            if self.news.serving:
                self._empty_since = None

    def _renew(self) -> News | None:
        keeper, self._keeper = self._keeper or self._find_keeper(), None
        news: News | None = self._ray.get(keeper.renew.remote(self._id), timeout=_CALL_SECONDS)
        self._keeper = keeper if news else None
        return news

    def _find_keeper(self) -> Any:
        """It prefers this node, whose disk a journal's path means."""
        node = self._ray.get_runtime_context().get_node_id()
        near = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        return (
            self._ray.remote(Keeper)
            .options(
                name=self._name,
                namespace="perdure",
                get_if_exists=True,
                lifetime="detached",
                num_cpus=0,
                max_restarts=-1,
                scheduling_strategy=near,
                runtime_env=self._options.get("runtime_env"),
            )
            .remote(*self._arguments)
        )


def _launch() -> str:
    """What all the ranks of a job have in common, where each is a Ray job of its own."""
    variables = os.environ
    if variables.get("TORCHELASTIC_RUN_ID", "none") != "none":
        return variables["TORCHELASTIC_RUN_ID"]
    if "MASTER_PORT" in variables:
        return f"{variables.get('MASTER_ADDR')}:{variables['MASTER_PORT']}"
    return variables.get("SLURM_JOB_ID", "")
