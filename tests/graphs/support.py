from concurrent.futures import ThreadPoolExecutor

import grpc

from runtime.cluster.names import Task
from runtime.graphs import methods
from runtime.sessions import Device, WorkerClient
from runtime.sessions.cluster_session import new_id
from runtime.sessions.subgraphs import Subgraph, results
from runtime.wire import calls
from runtime.wire.client.dialing import PLAINTEXT, UNHURRIED
from runtime.wire.pb import worker_pb2 as stock
from tests.sessions.support import cpu


class StockCaller:
    """Calls a worker as a stock master does: with no header, and no retries. The worker is ps:0."""

    def __init__(self, address):
        self.handle, self.pool = f"stock-{new_id()}", ThreadPoolExecutor()
        self.channel = PLAINTEXT.channel(address, UNHURRIED)
        self.client = WorkerClient(address)
        self.client.create_session(self.handle, cluster={"ps": [address]}, job="ps", isolated=True)
        self.incarnation = self.client.devices()[0].incarnation
        self.in_session = {"session_handle": self.handle, "create_worker_session_called": True}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.delete_session(self.handle)
        self.client.close()
        self.channel.close()
        self.pool.shutdown()

    def call(self, method, request=None, timeout=60, **fields):
        data = (request or method.request(**fields)).SerializeToString()
        try:
            reply = self.channel.unary_unary(method.path)(data, timeout, wait_for_ready=True)
        except grpc.RpcError as error:
            raise calls.from_grpc(error) from None
        return method.response.FromString(reply)

    def subgraph(self, *fetches):
        def device_of(task):
            return Device(name=cpu(task.job, task.index), incarnation=self.incarnation)

        return Subgraph(fetches, Task("ps", 0), device_of)

    def register(self, subgraph):
        graph_def = subgraph.graph_def.SerializeToString()
        reply = self.call(methods.REGISTER_GRAPH, graph_def=graph_def, **self.in_session)
        subgraph.handle = reply.graph_handle
        return subgraph

    def request(self, subgraph, feeds=None, fetches=None, **fields):
        request = subgraph.request(subgraph.fetch_keys if fetches is None else fetches, feeds or {})
        fields = {"step_id": new_id(), "request_id": new_id(), **self.in_session, **fields}
        request.MergeFrom(stock.RunGraphRequest(**fields))
        return request

    def run(self, fetch, feeds=None, **fields):
        request = self.request(self.register(self.subgraph(fetch)), feeds, **fields)
        return results([fetch], self.call(methods.RUN_GRAPH, request))[0]

    def key(self, name, to=("chief", 0)):
        return f"{cpu('ps', 0)};{self.incarnation:016x};{cpu(*to)};{name};0:0"

    def pull(self, step_id, name, request_id=1, **settings):
        fields = {"step_id": step_id, "rendezvous_key": self.key(name), "request_id": request_id}
        return self.call(methods.RECV_TENSOR, **fields, **settings)
