from runtime.wire.pb import data_pb2 as _data_pb2
from runtime.wire.pb import stock_data_pb2 as _stock_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class WorkerRegistered(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: _data_pb2.WorkerInfo
    def __init__(self, info: _Optional[_Union[_data_pb2.WorkerInfo, _Mapping]] = ...) -> None: ...

class WorkerLost(_message.Message):
    __slots__ = ("worker", "name", "ended")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    worker: str
    name: str
    ended: str
    def __init__(self, worker: _Optional[str] = ..., name: _Optional[str] = ..., ended: _Optional[str] = ...) -> None: ...

class PoolResized(_message.Message):
    __slots__ = ("pool", "before", "size", "reason")
    POOL_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    pool: str
    before: int
    size: int
    reason: str
    def __init__(self, pool: _Optional[str] = ..., before: _Optional[int] = ..., size: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class WorkerLeaving(_message.Message):
    __slots__ = ("worker", "name", "pool")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    worker: str
    name: str
    pool: str
    def __init__(self, worker: _Optional[str] = ..., name: _Optional[str] = ..., pool: _Optional[str] = ...) -> None: ...

class WorkerLeft(_message.Message):
    __slots__ = ("worker", "name", "pool")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    worker: str
    name: str
    pool: str
    def __init__(self, worker: _Optional[str] = ..., name: _Optional[str] = ..., pool: _Optional[str] = ...) -> None: ...

class DatasetRegistered(_message.Message):
    __slots__ = ("definition",)
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    definition: _data_pb2.DatasetDef
    def __init__(self, definition: _Optional[_Union[_data_pb2.DatasetDef, _Mapping]] = ...) -> None: ...

class DatasetDropped(_message.Message):
    __slots__ = ("dataset", "on_request")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    ON_REQUEST_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    on_request: bool
    def __init__(self, dataset: _Optional[str] = ..., on_request: bool = ...) -> None: ...

class JobOpened(_message.Message):
    __slots__ = ("job", "fingerprint", "world_size", "stock", "fenced_before")
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    FENCED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    job: str
    fingerprint: str
    world_size: int
    stock: StockJob
    fenced_before: int
    def __init__(self, job: _Optional[str] = ..., fingerprint: _Optional[str] = ..., world_size: _Optional[int] = ..., stock: _Optional[_Union[StockJob, _Mapping]] = ..., fenced_before: _Optional[int] = ...) -> None: ...

class JobDropped(_message.Message):
    __slots__ = ("job", "on_request")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ON_REQUEST_FIELD_NUMBER: _ClassVar[int]
    job: str
    on_request: bool
    def __init__(self, job: _Optional[str] = ..., on_request: bool = ...) -> None: ...

class ReaderOpened(_message.Message):
    __slots__ = ("reader", "info", "iteration")
    READER_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    reader: int
    info: _data_pb2.ReaderInfo
    iteration: int
    def __init__(self, reader: _Optional[int] = ..., info: _Optional[_Union[_data_pb2.ReaderInfo, _Mapping]] = ..., iteration: _Optional[int] = ...) -> None: ...

class ReaderClosed(_message.Message):
    __slots__ = ("reader", "job", "reason")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CLOSED: _ClassVar[ReaderClosed.Reason]
        REPLACED: _ClassVar[ReaderClosed.Reason]
        ABANDONED: _ClassVar[ReaderClosed.Reason]
    CLOSED: ReaderClosed.Reason
    REPLACED: ReaderClosed.Reason
    ABANDONED: ReaderClosed.Reason
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    reader: int
    job: str
    reason: ReaderClosed.Reason
    def __init__(self, reader: _Optional[int] = ..., job: _Optional[str] = ..., reason: _Optional[_Union[ReaderClosed.Reason, str]] = ...) -> None: ...

class PositionCommitted(_message.Message):
    __slots__ = ("job", "rank", "state")
    JOB_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    job: str
    rank: int
    state: str
    def __init__(self, job: _Optional[str] = ..., rank: _Optional[int] = ..., state: _Optional[str] = ...) -> None: ...

class BatchesRead(_message.Message):
    __slots__ = ("reader", "job", "rank", "sequence", "logs", "marks")
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    reader: int
    job: str
    rank: int
    sequence: int
    logs: _containers.RepeatedCompositeFieldContainer[_data_pb2.BatchLog]
    marks: _containers.RepeatedCompositeFieldContainer[_data_pb2.StepMark]
    def __init__(self, reader: _Optional[int] = ..., job: _Optional[str] = ..., rank: _Optional[int] = ..., sequence: _Optional[int] = ..., logs: _Optional[_Iterable[_Union[_data_pb2.BatchLog, _Mapping]]] = ..., marks: _Optional[_Iterable[_Union[_data_pb2.StepMark, _Mapping]]] = ...) -> None: ...

class MixChanged(_message.Message):
    __slots__ = ("reader", "job", "rank", "sequence", "change")
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    reader: int
    job: str
    rank: int
    sequence: int
    change: _data_pb2.MixChange
    def __init__(self, reader: _Optional[int] = ..., job: _Optional[str] = ..., rank: _Optional[int] = ..., sequence: _Optional[int] = ..., change: _Optional[_Union[_data_pb2.MixChange, _Mapping]] = ...) -> None: ...

class SkipChanged(_message.Message):
    __slots__ = ("reader", "job", "rank", "sequence", "skip")
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    reader: int
    job: str
    rank: int
    sequence: int
    skip: _data_pb2.Skip
    def __init__(self, reader: _Optional[int] = ..., job: _Optional[str] = ..., rank: _Optional[int] = ..., sequence: _Optional[int] = ..., skip: _Optional[_Union[_data_pb2.Skip, _Mapping]] = ...) -> None: ...

class IterationOpened(_message.Message):
    __slots__ = ("iteration", "reader", "job", "number", "key", "plan", "sharing", "lanes")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    reader: int
    job: str
    number: int
    key: int
    plan: _containers.RepeatedCompositeFieldContainer[_data_pb2.Span]
    sharing: Sharing
    lanes: int
    def __init__(self, iteration: _Optional[int] = ..., reader: _Optional[int] = ..., job: _Optional[str] = ..., number: _Optional[int] = ..., key: _Optional[int] = ..., plan: _Optional[_Iterable[_Union[_data_pb2.Span, _Mapping]]] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ..., lanes: _Optional[int] = ...) -> None: ...

class IterationClosed(_message.Message):
    __slots__ = ("iteration", "job", "outcome", "failure")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    job: str
    outcome: _data_pb2.Outcome
    failure: _data_pb2.Failure
    def __init__(self, iteration: _Optional[int] = ..., job: _Optional[str] = ..., outcome: _Optional[_Union[_data_pb2.Outcome, str]] = ..., failure: _Optional[_Union[_data_pb2.Failure, _Mapping]] = ...) -> None: ...

class TaskCreated(_message.Message):
    __slots__ = ("task",)
    TASK_FIELD_NUMBER: _ClassVar[int]
    task: _data_pb2.TaskDef
    def __init__(self, task: _Optional[_Union[_data_pb2.TaskDef, _Mapping]] = ...) -> None: ...

class TaskAcknowledged(_message.Message):
    __slots__ = ("task",)
    TASK_FIELD_NUMBER: _ClassVar[int]
    task: int
    def __init__(self, task: _Optional[int] = ...) -> None: ...

class TaskCompleted(_message.Message):
    __slots__ = ("task", "worker")
    TASK_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    task: int
    worker: str
    def __init__(self, task: _Optional[int] = ..., worker: _Optional[str] = ...) -> None: ...

class TaskRetired(_message.Message):
    __slots__ = ("task", "worker", "reason")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ITERATION_CLOSED: _ClassVar[TaskRetired.Reason]
        WORKER_LOST: _ClassVar[TaskRetired.Reason]
        WORKER_RESTARTED: _ClassVar[TaskRetired.Reason]
        REMOVED_BY_CONSUMERS: _ClassVar[TaskRetired.Reason]
    ITERATION_CLOSED: TaskRetired.Reason
    WORKER_LOST: TaskRetired.Reason
    WORKER_RESTARTED: TaskRetired.Reason
    REMOVED_BY_CONSUMERS: TaskRetired.Reason
    TASK_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    task: int
    worker: str
    reason: TaskRetired.Reason
    def __init__(self, task: _Optional[int] = ..., worker: _Optional[str] = ..., reason: _Optional[_Union[TaskRetired.Reason, str]] = ...) -> None: ...

class SplitsAssigned(_message.Message):
    __slots__ = ("iteration", "run", "span", "task", "moved_from_task")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    MOVED_FROM_TASK_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    run: int
    span: _data_pb2.Span
    task: int
    moved_from_task: int
    def __init__(self, iteration: _Optional[int] = ..., run: _Optional[int] = ..., span: _Optional[_Union[_data_pb2.Span, _Mapping]] = ..., task: _Optional[int] = ..., moved_from_task: _Optional[int] = ...) -> None: ...

class SplitsReceived(_message.Message):
    __slots__ = ("iteration", "run", "task", "outputs", "line_counts")
    class LineCountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    LINE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    run: int
    task: int
    outputs: int
    line_counts: _containers.ScalarMap[int, int]
    def __init__(self, iteration: _Optional[int] = ..., run: _Optional[int] = ..., task: _Optional[int] = ..., outputs: _Optional[int] = ..., line_counts: _Optional[_Mapping[int, int]] = ...) -> None: ...

class CompressionDecided(_message.Message):
    __slots__ = ("dataset", "disabled")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    disabled: bool
    def __init__(self, dataset: _Optional[str] = ..., disabled: bool = ...) -> None: ...

class SplitDrawn(_message.Message):
    __slots__ = ("iteration", "task", "source", "repetition", "split", "again")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    REPETITION_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    AGAIN_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    task: int
    source: int
    repetition: int
    split: int
    again: bool
    def __init__(self, iteration: _Optional[int] = ..., task: _Optional[int] = ..., source: _Optional[int] = ..., repetition: _Optional[int] = ..., split: _Optional[int] = ..., again: bool = ...) -> None: ...

class SplitsOrphaned(_message.Message):
    __slots__ = ("iteration", "job", "task", "worker", "reissued", "splits", "shard")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    REISSUED_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    job: str
    task: int
    worker: str
    reissued: bool
    splits: _containers.RepeatedCompositeFieldContainer[SplitRange]
    shard: int
    def __init__(self, iteration: _Optional[int] = ..., job: _Optional[str] = ..., task: _Optional[int] = ..., worker: _Optional[str] = ..., reissued: bool = ..., splits: _Optional[_Iterable[_Union[SplitRange, _Mapping]]] = ..., shard: _Optional[int] = ...) -> None: ...

class JoinPostponed(_message.Message):
    __slots__ = ("iteration", "task", "round")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    task: int
    round: int
    def __init__(self, iteration: _Optional[int] = ..., task: _Optional[int] = ..., round: _Optional[int] = ...) -> None: ...

class JoinPromised(_message.Message):
    __slots__ = ("iteration", "task", "reader")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    task: int
    reader: int
    def __init__(self, iteration: _Optional[int] = ..., task: _Optional[int] = ..., reader: _Optional[int] = ...) -> None: ...

class JobWarning(_message.Message):
    __slots__ = ("job", "text")
    JOB_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    job: str
    text: str
    def __init__(self, job: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class SplitRange(_message.Message):
    __slots__ = ("source", "start", "stop")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    source: int
    start: int
    stop: int
    def __init__(self, source: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...

class StockJob(_message.Message):
    __slots__ = ("id", "settings", "iterations")
    class IterationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    id: int
    settings: _stock_data_pb2.JobRequest
    iterations: _containers.ScalarMap[int, int]
    def __init__(self, id: _Optional[int] = ..., settings: _Optional[_Union[_stock_data_pb2.JobRequest, _Mapping]] = ..., iterations: _Optional[_Mapping[int, int]] = ...) -> None: ...

class Sharing(_message.Message):
    __slots__ = ("job", "repetition", "cursors", "shards", "shards_left", "drawn", "draws", "requeued", "wants_spare", "completed_by", "members", "joining")
    class Cursor(_message.Message):
        __slots__ = ("repetition", "next_split")
        REPETITION_FIELD_NUMBER: _ClassVar[int]
        NEXT_SPLIT_FIELD_NUMBER: _ClassVar[int]
        repetition: int
        next_split: int
        def __init__(self, repetition: _Optional[int] = ..., next_split: _Optional[int] = ...) -> None: ...
    class Drawn(_message.Message):
        __slots__ = ("splits", "has_more")
        SPLITS_FIELD_NUMBER: _ClassVar[int]
        HAS_MORE_FIELD_NUMBER: _ClassVar[int]
        splits: _containers.RepeatedCompositeFieldContainer[SplitRange]
        has_more: bool
        def __init__(self, splits: _Optional[_Iterable[_Union[SplitRange, _Mapping]]] = ..., has_more: bool = ...) -> None: ...
    class Member(_message.Message):
        __slots__ = ("task", "round", "postponements", "promised")
        TASK_FIELD_NUMBER: _ClassVar[int]
        ROUND_FIELD_NUMBER: _ClassVar[int]
        POSTPONEMENTS_FIELD_NUMBER: _ClassVar[int]
        PROMISED_FIELD_NUMBER: _ClassVar[int]
        task: int
        round: int
        postponements: int
        promised: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, task: _Optional[int] = ..., round: _Optional[int] = ..., postponements: _Optional[int] = ..., promised: _Optional[_Iterable[int]] = ...) -> None: ...
    class DrawnEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Sharing.Drawn
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Sharing.Drawn, _Mapping]] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    REPETITION_FIELD_NUMBER: _ClassVar[int]
    CURSORS_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    SHARDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    DRAWN_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    REQUEUED_FIELD_NUMBER: _ClassVar[int]
    WANTS_SPARE_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_BY_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    JOINING_FIELD_NUMBER: _ClassVar[int]
    job: str
    repetition: int
    cursors: _containers.RepeatedCompositeFieldContainer[Sharing.Cursor]
    shards: int
    shards_left: _containers.RepeatedScalarFieldContainer[int]
    drawn: _containers.MessageMap[int, Sharing.Drawn]
    draws: int
    requeued: _containers.RepeatedCompositeFieldContainer[SplitRange]
    wants_spare: bool
    completed_by: _containers.RepeatedScalarFieldContainer[str]
    members: _containers.RepeatedCompositeFieldContainer[Sharing.Member]
    joining: _containers.RepeatedCompositeFieldContainer[Sharing.Member]
    def __init__(self, job: _Optional[str] = ..., repetition: _Optional[int] = ..., cursors: _Optional[_Iterable[_Union[Sharing.Cursor, _Mapping]]] = ..., shards: _Optional[int] = ..., shards_left: _Optional[_Iterable[int]] = ..., drawn: _Optional[_Mapping[int, Sharing.Drawn]] = ..., draws: _Optional[int] = ..., requeued: _Optional[_Iterable[_Union[SplitRange, _Mapping]]] = ..., wants_spare: bool = ..., completed_by: _Optional[_Iterable[str]] = ..., members: _Optional[_Iterable[_Union[Sharing.Member, _Mapping]]] = ..., joining: _Optional[_Iterable[_Union[Sharing.Member, _Mapping]]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("job", "fingerprint", "world_size", "seats", "commits", "stock", "fenced_before", "has_replaced")
    class Seat(_message.Message):
        __slots__ = ("rank", "replica", "key", "reader", "since")
        RANK_FIELD_NUMBER: _ClassVar[int]
        REPLICA_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        READER_FIELD_NUMBER: _ClassVar[int]
        SINCE_FIELD_NUMBER: _ClassVar[int]
        rank: int
        replica: int
        key: int
        reader: int
        since: int
        def __init__(self, rank: _Optional[int] = ..., replica: _Optional[int] = ..., key: _Optional[int] = ..., reader: _Optional[int] = ..., since: _Optional[int] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    SEATS_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    FENCED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    HAS_REPLACED_FIELD_NUMBER: _ClassVar[int]
    job: str
    fingerprint: str
    world_size: int
    seats: _containers.RepeatedCompositeFieldContainer[Job.Seat]
    commits: _containers.RepeatedCompositeFieldContainer[_data_pb2.Commits]
    stock: StockJob
    fenced_before: int
    has_replaced: bool
    def __init__(self, job: _Optional[str] = ..., fingerprint: _Optional[str] = ..., world_size: _Optional[int] = ..., seats: _Optional[_Iterable[_Union[Job.Seat, _Mapping]]] = ..., commits: _Optional[_Iterable[_Union[_data_pb2.Commits, _Mapping]]] = ..., stock: _Optional[_Union[StockJob, _Mapping]] = ..., fenced_before: _Optional[int] = ..., has_replaced: bool = ...) -> None: ...

class Reader(_message.Message):
    __slots__ = ("reader", "info", "reports", "iterations", "iteration", "epoch", "batches", "waited_us")
    READER_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    WAITED_US_FIELD_NUMBER: _ClassVar[int]
    reader: int
    info: _data_pb2.ReaderInfo
    reports: int
    iterations: int
    iteration: int
    epoch: int
    batches: int
    waited_us: int
    def __init__(self, reader: _Optional[int] = ..., info: _Optional[_Union[_data_pb2.ReaderInfo, _Mapping]] = ..., reports: _Optional[int] = ..., iterations: _Optional[int] = ..., iteration: _Optional[int] = ..., epoch: _Optional[int] = ..., batches: _Optional[int] = ..., waited_us: _Optional[int] = ...) -> None: ...

class Iteration(_message.Message):
    __slots__ = ("iteration", "reader", "key", "last_run", "sharing")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LAST_RUN_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    reader: int
    key: int
    last_run: int
    sharing: Sharing
    def __init__(self, iteration: _Optional[int] = ..., reader: _Optional[int] = ..., key: _Optional[int] = ..., last_run: _Optional[int] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ...) -> None: ...

class DispatcherSnapshot(_message.Message):
    __slots__ = ("last_reader", "last_iteration", "last_task", "tasks_completed", "workers", "jobs", "readers", "iterations", "tasks", "runs", "datasets", "last_job", "compression_disabled", "pools", "leaving_workers")
    class CompressionDisabledEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bool
        def __init__(self, key: _Optional[str] = ..., value: bool = ...) -> None: ...
    class PoolsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    LAST_READER_FIELD_NUMBER: _ClassVar[int]
    LAST_ITERATION_FIELD_NUMBER: _ClassVar[int]
    LAST_TASK_FIELD_NUMBER: _ClassVar[int]
    TASKS_COMPLETED_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    LAST_JOB_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_DISABLED_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    LEAVING_WORKERS_FIELD_NUMBER: _ClassVar[int]
    last_reader: int
    last_iteration: int
    last_task: int
    tasks_completed: int
    workers: _containers.RepeatedCompositeFieldContainer[_data_pb2.WorkerInfo]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    readers: _containers.RepeatedCompositeFieldContainer[Reader]
    iterations: _containers.RepeatedCompositeFieldContainer[Iteration]
    tasks: _containers.RepeatedCompositeFieldContainer[_data_pb2.TaskDef]
    runs: _containers.RepeatedCompositeFieldContainer[SplitsAssigned]
    datasets: _containers.RepeatedCompositeFieldContainer[_data_pb2.DatasetDef]
    last_job: int
    compression_disabled: _containers.ScalarMap[str, bool]
    pools: _containers.ScalarMap[str, int]
    leaving_workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, last_reader: _Optional[int] = ..., last_iteration: _Optional[int] = ..., last_task: _Optional[int] = ..., tasks_completed: _Optional[int] = ..., workers: _Optional[_Iterable[_Union[_data_pb2.WorkerInfo, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., readers: _Optional[_Iterable[_Union[Reader, _Mapping]]] = ..., iterations: _Optional[_Iterable[_Union[Iteration, _Mapping]]] = ..., tasks: _Optional[_Iterable[_Union[_data_pb2.TaskDef, _Mapping]]] = ..., runs: _Optional[_Iterable[_Union[SplitsAssigned, _Mapping]]] = ..., datasets: _Optional[_Iterable[_Union[_data_pb2.DatasetDef, _Mapping]]] = ..., last_job: _Optional[int] = ..., compression_disabled: _Optional[_Mapping[str, bool]] = ..., pools: _Optional[_Mapping[str, int]] = ..., leaving_workers: _Optional[_Iterable[str]] = ...) -> None: ...
