"""`perdure data-worker --ray`: a pool on Ray, for a dispatcher that outlives its jobs."""

import json
import secrets
import time
from contextlib import closing
from typing import NoReturn

import click

from runtime.data.errors import DataError
from runtime.data.pools.ray import cluster
from runtime.data.pools.ray.access import Access
from runtime.data.pools.ray.options import RayWorkers
from runtime.data.pools.ray.pool import TEND_SECONDS, Pool
from runtime.errors import ConfigError
from runtime.wire.addresses import Address

from .lifetime import end_on_request
from .logs import start_logging
from .options import ServerOptions

_COMPLAINT_SECONDS = 15.0


def run_pool(
    options: ServerOptions,
    dispatcher: list[Address],
    token: str,
    min_workers: int,
    max_workers: int,
    ray_options: str,
) -> NoReturn:
    try:
        workers = RayWorkers(min=min_workers, max=max_workers, **json.loads(ray_options))
        actor_options = cluster.connect(workers.options, may_start=False)
    except (ModuleNotFoundError, DataError) as error:
        raise ConfigError(str(error)) from None
    except (TypeError, ValueError) as error:
        example = """--min-workers 2 --max-workers 8 --ray-options '{"num_cpus": 2}'"""
        raise click.UsageError(f"{error}. A pool is given as in: {example}") from None
    start_logging("data-worker", options.log_level, options.log_format)
    end_on_request()
    flags = [f"--allow-from={network}" for network in options.allow_from]
    access = Access(
        token, options.tls, (*flags, *["--tls-client-certs"] * options.tls_client_certs)
    )
    name, bounds = (
        options.stream or f"ray-{secrets.token_hex(3)}",
        range(workers.min, workers.max + 1),
    )
    pool = Pool(name, bounds, actor_options, ",".join(map(str, dispatcher)), access)
    with closing(pool):
        complain_at = time.monotonic() + _COMPLAINT_SECONDS
        while not pool.serving:
            pool.tend()
            if pool.failure:
                raise ConfigError(pool.failure)
            if time.monotonic() > complain_at:
                complain_at += 4 * _COMPLAINT_SECONDS
                if why := pool.outage or (
                    not pool.has_placed and cluster.lack_of_room(actor_options)
                ):
                    click.echo(f"perdure: {why}", err=True)
            time.sleep(TEND_SECONDS)
        click.echo(f"serving data-worker on Ray, as pool {name}")
        while True:
            pool.tend()
            time.sleep(TEND_SECONDS)
