"""Stock clients: their jobs, the iterations that they share, and collecting both."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import checks
from runtime.data.dispatcher.decide.iterations import ending
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_exits import dropping, leaving
from runtime.data.dispatcher.decide.shared_tasks import first_tasks
from runtime.data.dispatcher.state import State
from runtime.data.tfdata.decide import datasets
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock

_UNSHARDED = (stock.OFF, stock.DYNAMIC)


def open_job(state: State, request: stock.JobRequest, now: int) -> Decision[stock.JobId]:
    """A request with no name makes a new job each time."""
    name = request.name if request.HasField("name") else f"unnamed-stock-{state.last_job + 1}"
    checks.require_name("a job's name", name)
    if (job := state.jobs.get(name)) is not None:
        require(job.stock is not None, f"job {name!r} is a Loader's. Choose another name.")
        known = state.stock_job(name)
        return Decision(_check_agrees(name, known.settings, request), stock.JobId(job=known.id))
    require(request.mode.sharding in stock.Sharding.values(), "the sharding is unknown")
    require(
        not request.HasField("consumers") or 0 < request.consumers <= checks.MAX_READERS,
        f"num_consumers must be from 1 to {checks.MAX_READERS:,}",
    )
    if not datasets.find(state, request.dataset).stock.is_graph:
        is_plain = not (request.HasField("consumers") or request.cross_trainer_cache)
        require(
            is_plain and request.mode.sharding in _UNSHARDED,
            "a Python dataset can be read with OFF or DYNAMIC sharding, and with neither "
            "coordinated reads nor a cross-trainer cache",
        )
    checks.require_room("jobs", len(state.jobs), checks.MAX_JOBS)
    opened = pb.JobOpened(job=name, stock=pb.StockJob(id=state.last_job + 1, settings=request))
    return Decision([opened], stock.JobId(job=opened.stock.id))


def _check_agrees(name: str, known: stock.JobRequest, asked: stock.JobRequest) -> list[Message]:
    for setting, before, now in [
        ("sharding policy", known.mode.sharding, asked.mode.sharding),
        ("target_workers", known.target_workers, asked.target_workers),
        ("cross-trainer cache", known.cross_trainer_cache, asked.cross_trainer_cache),
    ]:
        require(
            before == now,
            f"job {name!r} exists with another {setting}. Use the same, or a new job_name.",
        )
    # Stock clients each register a copy of the graph, so a different dataset id is ordinary.
    if known.consumers == asked.consumers:
        return []
    text = f"a client asked for {asked.consumers} consumers, and the job keeps {known.consumers}"
    return [pb.JobWarning(job=name, text=text)]


def join(
    policy: Policy, state: State, request: stock.IterationRequest, now: int
) -> Decision[stock.ClientId]:
    name = state.job_names.get(request.job)
    if name is None:
        raise StatusError(Code.NOT_FOUND, f"there is no job with id {request.job}")
    checks.require_room("open clients", len(state.readers), checks.MAX_READERS)
    job = state.stock_job(name)
    events: list[Message] = []
    iteration = job.iterations.get(request.repetition)
    if iteration is None:
        iteration = state.last_iteration + 1
        sharing = _new_sharing(policy, state, job.settings)
        sharing.job, sharing.repetition = name, request.repetition
        events.append(pb.IterationOpened(iteration=iteration, job=name, sharing=sharing))
        events += first_tasks(state, iteration, sharing)
    elif iteration == 0:
        text = (
            f"a client asked for epoch {request.repetition}, which has finished, and so gets no "
            "elements. A trainer that starts over needs a new job_name."
        )
        events.append(pb.JobWarning(job=name, text=text))
    info = data.ReaderInfo(job=name, dataset=job.settings.dataset)
    opened = pb.ReaderOpened(reader=state.last_reader + 1, info=info, iteration=iteration)
    return Decision([*events, opened], stock.ClientId(client=opened.reader))


def _new_sharing(policy: Policy, state: State, settings: stock.JobRequest) -> pb.Sharing:
    dataset = state.datasets[settings.dataset].stock
    if settings.mode.sharding == stock.DYNAMIC:
        if dataset.HasField("unsplittable"):
            raise StatusError(Code(dataset.unsplittable.code), dataset.unsplittable.message)
        return pb.Sharing(cursors=[pb.Sharing.Cursor() for _ in dataset.sources])
    if settings.mode.sharding == stock.OFF:
        return pb.Sharing()
    if not (shards := len(policy.worker_addresses)):
        raise StatusError(
            Code.NOT_FOUND,
            f"{stock.Sharding.Name(settings.mode.sharding)} sharding needs the list of workers. "
            "Start the dispatcher with --worker-addresses, or use DYNAMIC sharding.",
        )
    return pb.Sharing(shards=shards, shards_left=range(shards))


def find_client(state: State, number: int) -> pb.Reader:
    reader = state.readers.get(number)
    if reader is None or state.jobs[reader.info.job].stock is None:
        raise StatusError(
            Code.NOT_FOUND,
            f"client {number} is not known: it was released, or silent for longer than the "
            "dispatcher's --job-timeout. Make a new iterator.",
        )
    return reader


def release(state: State, request: stock.ClientId, now: int) -> Decision[stock.Empty]:
    reader = find_client(state, request.client)
    return Decision(leaving(state, reader, pb.ReaderClosed.CLOSED), stock.Empty())


def idle_iterations(policy: Policy, state: State) -> list[int]:
    # A dynamic one holds its place in the data, which its trainers may come back for.
    return [
        number
        for number, sharing in state.sharing.items()
        if not state.iterations[number].readers and (policy.collect_dynamic or not sharing.cursors)
    ]


def collect_iteration(state: State, number: int, now: int) -> Decision[None]:
    is_idle = number in state.sharing and not state.iterations[number].readers
    return Decision(ending(state, number, data.OUTCOME_STOPPED) if is_idle else [], None)


def unclaimed_jobs(state: State) -> list[str]:
    """Those that a client made, with no name, and then never joined."""
    return [name for name in state.jobs if _is_unclaimed(state, name)]


def collect_job(state: State, name: str, now: int) -> Decision[None]:
    return Decision(dropping(state, name) if _is_unclaimed(state, name) else [], None)


def _is_unclaimed(state: State, name: str) -> bool:
    job = state.jobs.get(name)
    return bool(job and job.stock and not job.readers and not job.stock.settings.HasField("name"))
