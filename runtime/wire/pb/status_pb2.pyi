from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Status(_message.Message):
    __slots__ = ("role", "stream", "owner", "epoch", "position", "trouble", "worker", "dispatcher", "data_worker", "coordinator")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    TROUBLE_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    DISPATCHER_FIELD_NUMBER: _ClassVar[int]
    DATA_WORKER_FIELD_NUMBER: _ClassVar[int]
    COORDINATOR_FIELD_NUMBER: _ClassVar[int]
    role: str
    stream: str
    owner: str
    epoch: int
    position: int
    trouble: str
    worker: Worker
    dispatcher: Dispatcher
    data_worker: DataWorker
    coordinator: Coordinator
    def __init__(self, role: _Optional[str] = ..., stream: _Optional[str] = ..., owner: _Optional[str] = ..., epoch: _Optional[int] = ..., position: _Optional[int] = ..., trouble: _Optional[str] = ..., worker: _Optional[_Union[Worker, _Mapping]] = ..., dispatcher: _Optional[_Union[Dispatcher, _Mapping]] = ..., data_worker: _Optional[_Union[DataWorker, _Mapping]] = ..., coordinator: _Optional[_Union[Coordinator, _Mapping]] = ...) -> None: ...

class Worker(_message.Message):
    __slots__ = ("name", "session_count", "graph_count", "variable_count", "variable_bytes", "sessions")
    class Session(_message.Message):
        __slots__ = ("handle", "master", "graphs")
        HANDLE_FIELD_NUMBER: _ClassVar[int]
        MASTER_FIELD_NUMBER: _ClassVar[int]
        GRAPHS_FIELD_NUMBER: _ClassVar[int]
        handle: str
        master: str
        graphs: int
        def __init__(self, handle: _Optional[str] = ..., master: _Optional[str] = ..., graphs: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_COUNT_FIELD_NUMBER: _ClassVar[int]
    GRAPH_COUNT_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    session_count: int
    graph_count: int
    variable_count: int
    variable_bytes: int
    sessions: _containers.RepeatedCompositeFieldContainer[Worker.Session]
    def __init__(self, name: _Optional[str] = ..., session_count: _Optional[int] = ..., graph_count: _Optional[int] = ..., variable_count: _Optional[int] = ..., variable_bytes: _Optional[int] = ..., sessions: _Optional[_Iterable[_Union[Worker.Session, _Mapping]]] = ...) -> None: ...

class Dispatcher(_message.Message):
    __slots__ = ("worker_count", "job_count", "reader_count", "task_count", "tasks_completed", "workers", "loaders", "stock_epochs")
    class Member(_message.Message):
        __slots__ = ("name", "address", "tasks", "silent_seconds")
        NAME_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        SILENT_SECONDS_FIELD_NUMBER: _ClassVar[int]
        name: str
        address: str
        tasks: int
        silent_seconds: float
        def __init__(self, name: _Optional[str] = ..., address: _Optional[str] = ..., tasks: _Optional[int] = ..., silent_seconds: _Optional[float] = ...) -> None: ...
    class Loader(_message.Message):
        __slots__ = ("job", "rank", "replica", "host", "epoch", "batches", "waited_seconds", "starved_seconds")
        JOB_FIELD_NUMBER: _ClassVar[int]
        RANK_FIELD_NUMBER: _ClassVar[int]
        REPLICA_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        EPOCH_FIELD_NUMBER: _ClassVar[int]
        BATCHES_FIELD_NUMBER: _ClassVar[int]
        WAITED_SECONDS_FIELD_NUMBER: _ClassVar[int]
        STARVED_SECONDS_FIELD_NUMBER: _ClassVar[int]
        job: str
        rank: int
        replica: int
        host: str
        epoch: int
        batches: int
        waited_seconds: float
        starved_seconds: float
        def __init__(self, job: _Optional[str] = ..., rank: _Optional[int] = ..., replica: _Optional[int] = ..., host: _Optional[str] = ..., epoch: _Optional[int] = ..., batches: _Optional[int] = ..., waited_seconds: _Optional[float] = ..., starved_seconds: _Optional[float] = ...) -> None: ...
    class StockEpoch(_message.Message):
        __slots__ = ("job", "epoch", "clients", "tasks", "splits_drawn", "splits")
        JOB_FIELD_NUMBER: _ClassVar[int]
        EPOCH_FIELD_NUMBER: _ClassVar[int]
        CLIENTS_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        SPLITS_DRAWN_FIELD_NUMBER: _ClassVar[int]
        SPLITS_FIELD_NUMBER: _ClassVar[int]
        job: str
        epoch: int
        clients: int
        tasks: int
        splits_drawn: int
        splits: int
        def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., clients: _Optional[int] = ..., tasks: _Optional[int] = ..., splits_drawn: _Optional[int] = ..., splits: _Optional[int] = ...) -> None: ...
    WORKER_COUNT_FIELD_NUMBER: _ClassVar[int]
    JOB_COUNT_FIELD_NUMBER: _ClassVar[int]
    READER_COUNT_FIELD_NUMBER: _ClassVar[int]
    TASK_COUNT_FIELD_NUMBER: _ClassVar[int]
    TASKS_COMPLETED_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    LOADERS_FIELD_NUMBER: _ClassVar[int]
    STOCK_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    worker_count: int
    job_count: int
    reader_count: int
    task_count: int
    tasks_completed: int
    workers: _containers.RepeatedCompositeFieldContainer[Dispatcher.Member]
    loaders: _containers.RepeatedCompositeFieldContainer[Dispatcher.Loader]
    stock_epochs: _containers.RepeatedCompositeFieldContainer[Dispatcher.StockEpoch]
    def __init__(self, worker_count: _Optional[int] = ..., job_count: _Optional[int] = ..., reader_count: _Optional[int] = ..., task_count: _Optional[int] = ..., tasks_completed: _Optional[int] = ..., workers: _Optional[_Iterable[_Union[Dispatcher.Member, _Mapping]]] = ..., loaders: _Optional[_Iterable[_Union[Dispatcher.Loader, _Mapping]]] = ..., stock_epochs: _Optional[_Iterable[_Union[Dispatcher.StockEpoch, _Mapping]]] = ...) -> None: ...

class DataWorker(_message.Message):
    __slots__ = ("task_count", "dataset_count", "dispatcher", "dispatcher_trouble")
    TASK_COUNT_FIELD_NUMBER: _ClassVar[int]
    DATASET_COUNT_FIELD_NUMBER: _ClassVar[int]
    DISPATCHER_FIELD_NUMBER: _ClassVar[int]
    DISPATCHER_TROUBLE_FIELD_NUMBER: _ClassVar[int]
    task_count: int
    dataset_count: int
    dispatcher: str
    dispatcher_trouble: str
    def __init__(self, task_count: _Optional[int] = ..., dataset_count: _Optional[int] = ..., dispatcher: _Optional[str] = ..., dispatcher_trouble: _Optional[str] = ...) -> None: ...

class Coordinator(_message.Message):
    __slots__ = ("attempt", "attempt_id", "tasks", "failure", "key_count", "waiting_calls", "barrier_count", "barriers", "runs")
    class Barrier(_message.Message):
        __slots__ = ("name", "round", "arrived", "members", "waiting_for", "waited_seconds", "seconds_left")
        NAME_FIELD_NUMBER: _ClassVar[int]
        ROUND_FIELD_NUMBER: _ClassVar[int]
        ARRIVED_FIELD_NUMBER: _ClassVar[int]
        MEMBERS_FIELD_NUMBER: _ClassVar[int]
        WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
        WAITED_SECONDS_FIELD_NUMBER: _ClassVar[int]
        SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
        name: str
        round: int
        arrived: int
        members: int
        waiting_for: _containers.RepeatedScalarFieldContainer[str]
        waited_seconds: float
        seconds_left: float
        def __init__(self, name: _Optional[str] = ..., round: _Optional[int] = ..., arrived: _Optional[int] = ..., members: _Optional[int] = ..., waiting_for: _Optional[_Iterable[str]] = ..., waited_seconds: _Optional[float] = ..., seconds_left: _Optional[float] = ...) -> None: ...
    class Run(_message.Message):
        __slots__ = ("id", "round", "min_nodes", "max_nodes", "nodes", "waiting_nodes", "key_count", "state", "last_failure")
        ID_FIELD_NUMBER: _ClassVar[int]
        ROUND_FIELD_NUMBER: _ClassVar[int]
        MIN_NODES_FIELD_NUMBER: _ClassVar[int]
        MAX_NODES_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        WAITING_NODES_FIELD_NUMBER: _ClassVar[int]
        KEY_COUNT_FIELD_NUMBER: _ClassVar[int]
        STATE_FIELD_NUMBER: _ClassVar[int]
        LAST_FAILURE_FIELD_NUMBER: _ClassVar[int]
        id: str
        round: int
        min_nodes: int
        max_nodes: int
        nodes: int
        waiting_nodes: int
        key_count: int
        state: str
        last_failure: str
        def __init__(self, id: _Optional[str] = ..., round: _Optional[int] = ..., min_nodes: _Optional[int] = ..., max_nodes: _Optional[int] = ..., nodes: _Optional[int] = ..., waiting_nodes: _Optional[int] = ..., key_count: _Optional[int] = ..., state: _Optional[str] = ..., last_failure: _Optional[str] = ...) -> None: ...
    class TasksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_ID_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    KEY_COUNT_FIELD_NUMBER: _ClassVar[int]
    WAITING_CALLS_FIELD_NUMBER: _ClassVar[int]
    BARRIER_COUNT_FIELD_NUMBER: _ClassVar[int]
    BARRIERS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    attempt_id: str
    tasks: _containers.ScalarMap[str, int]
    failure: str
    key_count: int
    waiting_calls: int
    barrier_count: int
    barriers: _containers.RepeatedCompositeFieldContainer[Coordinator.Barrier]
    runs: _containers.RepeatedCompositeFieldContainer[Coordinator.Run]
    def __init__(self, attempt: _Optional[int] = ..., attempt_id: _Optional[str] = ..., tasks: _Optional[_Mapping[str, int]] = ..., failure: _Optional[str] = ..., key_count: _Optional[int] = ..., waiting_calls: _Optional[int] = ..., barrier_count: _Optional[int] = ..., barriers: _Optional[_Iterable[_Union[Coordinator.Barrier, _Mapping]]] = ..., runs: _Optional[_Iterable[_Union[Coordinator.Run, _Mapping]]] = ...) -> None: ...
