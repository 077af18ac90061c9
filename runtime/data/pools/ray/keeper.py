"""The actor that holds a job's dispatcher and its pool, for as long as a loader asks after them.

It belongs to no rank, so that any of them can die. It cannot count on hearing of the job's end.
"""

import logging
import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from runtime.data.pools.own_dispatcher import own_dispatcher
from runtime.data.pools.ray import cluster
from runtime.data.pools.ray.access import Access
from runtime.data.pools.ray.pool import TEND_SECONDS, Pool
from runtime.scratch import self_cleaning_folder

log = logging.getLogger(__name__)

LEASE_SECONDS = 15.0
POOL_NAME = "ray"


class News(NamedTuple):
    dispatcher: str
    access: Access
    serving: int
    has_placed: bool
    failure: str


class Keeper:
    def __init__(self, bounds: range, options: Mapping[str, Any], journal: str | None) -> None:
        self._resources = stack = ExitStack()
        self._access = Access.new()
        journal = journal or str(stack.enter_context(self_cleaning_folder()) / "journal.db")
        variables = stack.enter_context(self._access.environment())
        self._dispatcher = stack.enter_context(
            own_dispatcher(journal, f"/{POOL_NAME}", cluster.own_address(), variables)
        )
        pool = Pool(POOL_NAME, bounds, options, self._dispatcher, self._access)
        self._pool = stack.enter_context(closing(pool))
        self._heard: dict[str, float] = {}  # By loader.
        self._lock, self._has_ended = threading.Lock(), False
        self._handle = cluster.import_ray().get_runtime_context().current_actor
        threading.Thread(target=self._keep, args=[time.monotonic()], daemon=True).start()

    def renew(self, loader: str) -> News | None:
        """None if the pool has ended, and this actor is about to."""
        self._heard[loader] = time.monotonic()
        pool = self._pool
        news = News(self._dispatcher, self._access, pool.serving, pool.has_placed, pool.failure)
        return None if self._has_ended else news

    def leave(self, loader: str) -> None:
        self._heard.pop(loader, None)
        if not self._heard:
            self._end()

    def _keep(self, began: float) -> None:
        try:
            while time.monotonic() < max([began, *self._heard.values()]) + LEASE_SECONDS:
                with self._lock:
                    if self._has_ended:
                        break
                    self._pool.tend()
                time.sleep(TEND_SECONDS)
            self._end()
            cluster.import_ray().kill(self._handle)
        except Exception:
            log.exception("the pool's keeper failed, and Ray will restart it")
            os._exit(1)

    def _end(self) -> None:
        with self._lock:
            self._has_ended = True
            self._resources.close()
