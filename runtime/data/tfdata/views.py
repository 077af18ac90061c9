"""The dispatcher's state, in the words of the stock protocol."""

from runtime.data.dispatcher.decide import workers
from runtime.data.dispatcher.state import State
from runtime.data.tfdata.decide.clients import find_client
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import stock_data_pb2 as stock


def task_definition(state: State, task: data.TaskDef) -> stock.TaskDef:
    sharing, settings = state.sharing[task.iteration], state.settings_of(task.iteration)
    return stock.TaskDef(
        program=state.datasets[task.dataset].program,
        dataset=task.dataset,
        task=task.task,
        iteration=task.task,
        consumers=settings.consumers or None,
        worker_address=task.worker,
        sources=len(sharing.cursors),
        mode=settings.mode,
        shards=sharing.shards,
        shard=task.stock.shard,
        cross_trainer_cache=settings.cross_trainer_cache,
    )


def worker_instructions(
    state: State, request: stock.WorkerHeartbeatRequest
) -> stock.WorkerHeartbeatResponse:
    report = data.WorkerHeartbeatRequest(
        worker=data.WorkerInfo(worker=request.address), tasks=[t for t in request.tasks if t > 0]
    )
    ours = workers.instructions(state, report)
    return stock.WorkerHeartbeatResponse(
        new_tasks=[task_definition(state, task) for task in ours.tasks],
        tasks_to_delete=ours.tasks_to_drop,
    )


def client_instructions(state: State, client: int) -> stock.ClientHeartbeatResponse:
    iteration = find_client(state, client).iteration
    reply = stock.ClientHeartbeatResponse(finished=not iteration)
    if iteration:
        sharing = state.sharing[iteration]
        for member in sharing.members:
            worker = state.workers[state.tasks[member.task].worker].info
            address = worker.stock_address or worker.transfer_address
            ours = [stock.TransferServer(protocol="grpc", address=address)]
            reply.tasks.add(
                worker_address=worker.address,
                task=member.task,
                iteration=iteration,
                starting_round=member.round,
                worker_tags=worker.stock.tags,
                worker_uid=worker.stock.uid,
                transfer_servers=worker.stock.transfer_servers or ours,
            )
        if sharing.joining:
            reply.block_round = sharing.joining[0].round
    return reply


def list_workers(state: State, request: stock.Empty) -> stock.GetWorkersResponse:
    listed = (
        stock.GetWorkersResponse.Worker(address=w.info.address) for w in state.workers.values()
    )
    return stock.GetWorkersResponse(workers=listed)
