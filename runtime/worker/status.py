"""The worker's part of a server's status."""

from runtime.graphs.variables.tables import HELD
from runtime.wire.pb import status_pb2 as pb
from runtime.wire.server.status import first_rows
from runtime.worker.state import WorkerState


def describe(state: WorkerState) -> pb.Status:
    graphs = state.graphs
    tables = [table for name, table in graphs.variables.items() if name.container != HELD]
    mine = pb.Worker(
        name=state.defaults.worker_name,
        session_count=len(state.sessions),
        graph_count=len(graphs.graphs),
        variable_count=len(tables),
        variable_bytes=sum(table.array.nbytes for table in tables),
    )
    for handle, session in first_rows(state.sessions.items()):
        registered = len(graphs.graphs_by_session[handle])
        mine.sessions.add(handle=handle, master=session.master_task, graphs=registered)
    return pb.Status(worker=mine)
