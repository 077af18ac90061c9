from eventstore import journal_pb2 as _journal_pb2
from runtime.wire.pb import stock_data_pb2 as _stock_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_STOPPED: _ClassVar[Outcome]
    OUTCOME_FINISHED: _ClassVar[Outcome]
    OUTCOME_FAILED: _ClassVar[Outcome]
OUTCOME_STOPPED: Outcome
OUTCOME_FINISHED: Outcome
OUTCOME_FAILED: Outcome

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DatasetDef(_message.Message):
    __slots__ = ("dataset", "description", "program", "signature", "environment", "source_map", "stock")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_MAP_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    description: str
    program: bytes
    signature: bytes
    environment: str
    source_map: SourceMap
    stock: StockDataset
    def __init__(self, dataset: _Optional[str] = ..., description: _Optional[str] = ..., program: _Optional[bytes] = ..., signature: _Optional[bytes] = ..., environment: _Optional[str] = ..., source_map: _Optional[_Union[SourceMap, _Mapping]] = ..., stock: _Optional[_Union[StockDataset, _Mapping]] = ...) -> None: ...

class StockDataset(_message.Message):
    __slots__ = ("is_graph", "metadata", "sources", "unsplittable")
    class Source(_message.Message):
        __slots__ = ("start", "step", "count")
        START_FIELD_NUMBER: _ClassVar[int]
        STEP_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        start: int
        step: int
        count: int
        def __init__(self, start: _Optional[int] = ..., step: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...
    IS_GRAPH_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    UNSPLITTABLE_FIELD_NUMBER: _ClassVar[int]
    is_graph: bool
    metadata: _stock_data_pb2.Metadata
    sources: _containers.RepeatedCompositeFieldContainer[StockDataset.Source]
    unsplittable: _journal_pb2.Status
    def __init__(self, is_graph: bool = ..., metadata: _Optional[_Union[_stock_data_pb2.Metadata, _Mapping]] = ..., sources: _Optional[_Iterable[_Union[StockDataset.Source, _Mapping]]] = ..., unsplittable: _Optional[_Union[_journal_pb2.Status, _Mapping]] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("pickle", "python", "directory", "import_paths", "modules", "files", "withheld", "own_modules")
    class File(_message.Message):
        __slots__ = ("path", "size", "modified_ns")
        PATH_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        MODIFIED_NS_FIELD_NUMBER: _ClassVar[int]
        path: bytes
        size: int
        modified_ns: int
        def __init__(self, path: _Optional[bytes] = ..., size: _Optional[int] = ..., modified_ns: _Optional[int] = ...) -> None: ...
    class ModulesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    PICKLE_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    IMPORT_PATHS_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    OWN_MODULES_FIELD_NUMBER: _ClassVar[int]
    pickle: bytes
    python: str
    directory: str
    import_paths: _containers.RepeatedScalarFieldContainer[str]
    modules: _containers.ScalarMap[str, bytes]
    files: _containers.RepeatedCompositeFieldContainer[Program.File]
    withheld: bytes
    own_modules: bytes
    def __init__(self, pickle: _Optional[bytes] = ..., python: _Optional[str] = ..., directory: _Optional[str] = ..., import_paths: _Optional[_Iterable[str]] = ..., modules: _Optional[_Mapping[str, bytes]] = ..., files: _Optional[_Iterable[_Union[Program.File, _Mapping]]] = ..., withheld: _Optional[bytes] = ..., own_modules: _Optional[bytes] = ...) -> None: ...

class SourceMap(_message.Message):
    __slots__ = ("kind", "split_bytes", "parts", "prefixes", "split_records", "sources")
    class Part(_message.Message):
        __slots__ = ("name", "first_index")
        NAME_FIELD_NUMBER: _ClassVar[int]
        FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
        name: str
        first_index: int
        def __init__(self, name: _Optional[str] = ..., first_index: _Optional[int] = ...) -> None: ...
    class Prefixes(_message.Message):
        __slots__ = ("split_size", "permuted", "seed")
        SPLIT_SIZE_FIELD_NUMBER: _ClassVar[int]
        PERMUTED_FIELD_NUMBER: _ClassVar[int]
        SEED_FIELD_NUMBER: _ClassVar[int]
        split_size: int
        permuted: int
        seed: int
        def __init__(self, split_size: _Optional[int] = ..., permuted: _Optional[int] = ..., seed: _Optional[int] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    SPLIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    PREFIXES_FIELD_NUMBER: _ClassVar[int]
    SPLIT_RECORDS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    kind: str
    split_bytes: int
    parts: _containers.RepeatedCompositeFieldContainer[SourceMap.Part]
    prefixes: SourceMap.Prefixes
    split_records: _containers.RepeatedScalarFieldContainer[int]
    sources: _containers.RepeatedCompositeFieldContainer[SourceMap]
    def __init__(self, kind: _Optional[str] = ..., split_bytes: _Optional[int] = ..., parts: _Optional[_Iterable[_Union[SourceMap.Part, _Mapping]]] = ..., prefixes: _Optional[_Union[SourceMap.Prefixes, _Mapping]] = ..., split_records: _Optional[_Iterable[int]] = ..., sources: _Optional[_Iterable[_Union[SourceMap, _Mapping]]] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("epoch", "split", "offset", "digest", "end_split", "end_offset", "source", "shares")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    END_SPLIT_FIELD_NUMBER: _ClassVar[int]
    END_OFFSET_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    split: int
    offset: int
    digest: int
    end_split: int
    end_offset: int
    source: int
    shares: int
    def __init__(self, epoch: _Optional[int] = ..., split: _Optional[int] = ..., offset: _Optional[int] = ..., digest: _Optional[int] = ..., end_split: _Optional[int] = ..., end_offset: _Optional[int] = ..., source: _Optional[int] = ..., shares: _Optional[int] = ...) -> None: ...

class TaskDef(_message.Message):
    __slots__ = ("task", "iteration", "worker", "dataset", "key", "acknowledged", "stock")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    task: int
    iteration: int
    worker: str
    dataset: str
    key: int
    acknowledged: bool
    stock: StockTask
    def __init__(self, task: _Optional[int] = ..., iteration: _Optional[int] = ..., worker: _Optional[str] = ..., dataset: _Optional[str] = ..., key: _Optional[int] = ..., acknowledged: bool = ..., stock: _Optional[_Union[StockTask, _Mapping]] = ...) -> None: ...

class StockTask(_message.Message):
    __slots__ = ("sharding", "shard", "epoch", "splits")
    SHARDING_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    sharding: _stock_data_pb2.Sharding
    shard: int
    epoch: int
    splits: int
    def __init__(self, sharding: _Optional[_Union[_stock_data_pb2.Sharding, str]] = ..., shard: _Optional[int] = ..., epoch: _Optional[int] = ..., splits: _Optional[int] = ...) -> None: ...

class WorkerInfo(_message.Message):
    __slots__ = ("worker", "name", "address", "transfer_address", "stock", "stock_address", "is_local")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    STOCK_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    IS_LOCAL_FIELD_NUMBER: _ClassVar[int]
    worker: str
    name: str
    address: str
    transfer_address: str
    stock: StockWorker
    stock_address: str
    is_local: bool
    def __init__(self, worker: _Optional[str] = ..., name: _Optional[str] = ..., address: _Optional[str] = ..., transfer_address: _Optional[str] = ..., stock: _Optional[_Union[StockWorker, _Mapping]] = ..., stock_address: _Optional[str] = ..., is_local: bool = ...) -> None: ...

class StockWorker(_message.Message):
    __slots__ = ("tags", "uid", "transfer_servers", "index")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_SERVERS_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[str]
    uid: int
    transfer_servers: _containers.RepeatedCompositeFieldContainer[_stock_data_pb2.TransferServer]
    index: int
    def __init__(self, tags: _Optional[_Iterable[str]] = ..., uid: _Optional[int] = ..., transfer_servers: _Optional[_Iterable[_Union[_stock_data_pb2.TransferServer, _Mapping]]] = ..., index: _Optional[int] = ...) -> None: ...

class WorkerHeartbeatRequest(_message.Message):
    __slots__ = ("worker", "tasks", "completed", "datasets", "ended")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    worker: WorkerInfo
    tasks: _containers.RepeatedScalarFieldContainer[int]
    completed: _containers.RepeatedScalarFieldContainer[int]
    datasets: _containers.RepeatedScalarFieldContainer[str]
    ended: str
    def __init__(self, worker: _Optional[_Union[WorkerInfo, _Mapping]] = ..., tasks: _Optional[_Iterable[int]] = ..., completed: _Optional[_Iterable[int]] = ..., datasets: _Optional[_Iterable[str]] = ..., ended: _Optional[str] = ...) -> None: ...

class WorkerHeartbeatResponse(_message.Message):
    __slots__ = ("tasks", "tasks_to_drop", "datasets_to_drop", "interval_seconds", "incarnation")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TASKS_TO_DROP_FIELD_NUMBER: _ClassVar[int]
    DATASETS_TO_DROP_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskDef]
    tasks_to_drop: _containers.RepeatedScalarFieldContainer[int]
    datasets_to_drop: _containers.RepeatedScalarFieldContainer[str]
    interval_seconds: float
    incarnation: int
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskDef, _Mapping]]] = ..., tasks_to_drop: _Optional[_Iterable[int]] = ..., datasets_to_drop: _Optional[_Iterable[str]] = ..., interval_seconds: _Optional[float] = ..., incarnation: _Optional[int] = ...) -> None: ...

class GetDatasetRequest(_message.Message):
    __slots__ = ("dataset",)
    DATASET_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    def __init__(self, dataset: _Optional[str] = ...) -> None: ...

class ReaderInfo(_message.Message):
    __slots__ = ("job", "rank", "replica", "key", "host", "dataset", "since", "started_at", "run")
    JOB_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    REPLICA_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    job: str
    rank: int
    replica: int
    key: int
    host: str
    dataset: str
    since: int
    started_at: int
    run: str
    def __init__(self, job: _Optional[str] = ..., rank: _Optional[int] = ..., replica: _Optional[int] = ..., key: _Optional[int] = ..., host: _Optional[str] = ..., dataset: _Optional[str] = ..., since: _Optional[int] = ..., started_at: _Optional[int] = ..., run: _Optional[str] = ...) -> None: ...

class OpenReaderRequest(_message.Message):
    __slots__ = ("info", "world_size", "fingerprint", "definition")
    INFO_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    info: ReaderInfo
    world_size: int
    fingerprint: str
    definition: DatasetDef
    def __init__(self, info: _Optional[_Union[ReaderInfo, _Mapping]] = ..., world_size: _Optional[int] = ..., fingerprint: _Optional[str] = ..., definition: _Optional[_Union[DatasetDef, _Mapping]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("job", "dataset")
    JOB_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    job: str
    dataset: str
    def __init__(self, job: _Optional[str] = ..., dataset: _Optional[str] = ...) -> None: ...

class Commits(_message.Message):
    __slots__ = ("world_size", "states")
    class StatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    world_size: int
    states: _containers.ScalarMap[int, str]
    def __init__(self, world_size: _Optional[int] = ..., states: _Optional[_Mapping[int, str]] = ...) -> None: ...

class OpenReaderResponse(_message.Message):
    __slots__ = ("needs_definition", "reader", "job", "commits", "report_seconds", "since")
    NEEDS_DEFINITION_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    REPORT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    needs_definition: bool
    reader: int
    job: str
    commits: _containers.RepeatedCompositeFieldContainer[Commits]
    report_seconds: float
    since: int
    def __init__(self, needs_definition: bool = ..., reader: _Optional[int] = ..., job: _Optional[str] = ..., commits: _Optional[_Iterable[_Union[Commits, _Mapping]]] = ..., report_seconds: _Optional[float] = ..., since: _Optional[int] = ...) -> None: ...

class Runs(_message.Message):
    __slots__ = ("gaps", "lengths")
    GAPS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    gaps: _containers.RepeatedScalarFieldContainer[int]
    lengths: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, gaps: _Optional[_Iterable[int]] = ..., lengths: _Optional[_Iterable[int]] = ...) -> None: ...

class BatchLog(_message.Message):
    __slots__ = ("epoch", "first_batch", "sizes", "indices", "makers", "waited_us", "first_waited_us", "first_at", "last_at", "skipped", "waypoints")
    class Makers(_message.Message):
        __slots__ = ("first_batch", "tasks")
        FIRST_BATCH_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        first_batch: int
        tasks: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, first_batch: _Optional[int] = ..., tasks: _Optional[_Iterable[int]] = ...) -> None: ...
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    FIRST_BATCH_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    MAKERS_FIELD_NUMBER: _ClassVar[int]
    WAITED_US_FIELD_NUMBER: _ClassVar[int]
    FIRST_WAITED_US_FIELD_NUMBER: _ClassVar[int]
    FIRST_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_AT_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    WAYPOINTS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    first_batch: int
    sizes: Runs
    indices: Runs
    makers: _containers.RepeatedCompositeFieldContainer[BatchLog.Makers]
    waited_us: int
    first_waited_us: int
    first_at: int
    last_at: int
    skipped: int
    waypoints: _containers.RepeatedCompositeFieldContainer[Waypoint]
    def __init__(self, epoch: _Optional[int] = ..., first_batch: _Optional[int] = ..., sizes: _Optional[_Union[Runs, _Mapping]] = ..., indices: _Optional[_Union[Runs, _Mapping]] = ..., makers: _Optional[_Iterable[_Union[BatchLog.Makers, _Mapping]]] = ..., waited_us: _Optional[int] = ..., first_waited_us: _Optional[int] = ..., first_at: _Optional[int] = ..., last_at: _Optional[int] = ..., skipped: _Optional[int] = ..., waypoints: _Optional[_Iterable[_Union[Waypoint, _Mapping]]] = ...) -> None: ...

class Waypoint(_message.Message):
    __slots__ = ("batches", "content")
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    batches: int
    content: bytes
    def __init__(self, batches: _Optional[int] = ..., content: _Optional[bytes] = ...) -> None: ...

class StepMark(_message.Message):
    __slots__ = ("step", "batches")
    STEP_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    step: int
    batches: int
    def __init__(self, step: _Optional[int] = ..., batches: _Optional[int] = ...) -> None: ...

class MixChange(_message.Message):
    __slots__ = ("batches", "before", "after")
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    batches: int
    before: str
    after: str
    def __init__(self, batches: _Optional[int] = ..., before: _Optional[str] = ..., after: _Optional[str] = ...) -> None: ...

class Skip(_message.Message):
    __slots__ = ("records", "batches")
    class Batches(_message.Message):
        __slots__ = ("start", "stop")
        START_FIELD_NUMBER: _ClassVar[int]
        STOP_FIELD_NUMBER: _ClassVar[int]
        start: int
        stop: int
        def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedScalarFieldContainer[int]
    batches: _containers.RepeatedCompositeFieldContainer[Skip.Batches]
    def __init__(self, records: _Optional[_Iterable[int]] = ..., batches: _Optional[_Iterable[_Union[Skip.Batches, _Mapping]]] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("reader", "sequence", "logs", "marks", "starved_seconds", "changes", "skip", "use")
    READER_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    STARVED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    reader: int
    sequence: int
    logs: _containers.RepeatedCompositeFieldContainer[BatchLog]
    marks: _containers.RepeatedCompositeFieldContainer[StepMark]
    starved_seconds: float
    changes: _containers.RepeatedCompositeFieldContainer[MixChange]
    skip: Skip
    use: Use
    def __init__(self, reader: _Optional[int] = ..., sequence: _Optional[int] = ..., logs: _Optional[_Iterable[_Union[BatchLog, _Mapping]]] = ..., marks: _Optional[_Iterable[_Union[StepMark, _Mapping]]] = ..., starved_seconds: _Optional[float] = ..., changes: _Optional[_Iterable[_Union[MixChange, _Mapping]]] = ..., skip: _Optional[_Union[Skip, _Mapping]] = ..., use: _Optional[_Union[Use, _Mapping]] = ...) -> None: ...

class Use(_message.Message):
    __slots__ = ("seconds", "waited", "computed")
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    COMPUTED_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    waited: float
    computed: float
    def __init__(self, seconds: _Optional[float] = ..., waited: _Optional[float] = ..., computed: _Optional[float] = ...) -> None: ...

class RescaleRequest(_message.Message):
    __slots__ = ("pool", "size", "reason", "leaving", "left")
    POOL_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    pool: str
    size: int
    reason: str
    leaving: _containers.RepeatedScalarFieldContainer[str]
    left: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, pool: _Optional[str] = ..., size: _Optional[int] = ..., reason: _Optional[str] = ..., leaving: _Optional[_Iterable[str]] = ..., left: _Optional[_Iterable[str]] = ...) -> None: ...

class RescaleResponse(_message.Message):
    __slots__ = ("workers", "use")
    class Worker(_message.Message):
        __slots__ = ("name", "is_drained")
        NAME_FIELD_NUMBER: _ClassVar[int]
        IS_DRAINED_FIELD_NUMBER: _ClassVar[int]
        name: str
        is_drained: bool
        def __init__(self, name: _Optional[str] = ..., is_drained: bool = ...) -> None: ...
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    workers: _containers.RepeatedCompositeFieldContainer[RescaleResponse.Worker]
    use: Use
    def __init__(self, workers: _Optional[_Iterable[_Union[RescaleResponse.Worker, _Mapping]]] = ..., use: _Optional[_Union[Use, _Mapping]] = ...) -> None: ...

class CommitRequest(_message.Message):
    __slots__ = ("reader", "state")
    READER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    reader: int
    state: str
    def __init__(self, reader: _Optional[int] = ..., state: _Optional[str] = ...) -> None: ...

class CloseReaderRequest(_message.Message):
    __slots__ = ("reader",)
    READER_FIELD_NUMBER: _ClassVar[int]
    reader: int
    def __init__(self, reader: _Optional[int] = ...) -> None: ...

class OpenIterationRequest(_message.Message):
    __slots__ = ("reader", "number", "key", "plan", "lanes")
    READER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    reader: int
    number: int
    key: int
    plan: _containers.RepeatedCompositeFieldContainer[Span]
    lanes: int
    def __init__(self, reader: _Optional[int] = ..., number: _Optional[int] = ..., key: _Optional[int] = ..., plan: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., lanes: _Optional[int] = ...) -> None: ...

class OpenIterationResponse(_message.Message):
    __slots__ = ("iteration",)
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    def __init__(self, iteration: _Optional[int] = ...) -> None: ...

class AdvanceRequest(_message.Message):
    __slots__ = ("iteration", "wanted", "received", "unreachable_workers")
    class Wanted(_message.Message):
        __slots__ = ("run", "span", "worker")
        RUN_FIELD_NUMBER: _ClassVar[int]
        SPAN_FIELD_NUMBER: _ClassVar[int]
        WORKER_FIELD_NUMBER: _ClassVar[int]
        run: int
        span: Span
        worker: str
        def __init__(self, run: _Optional[int] = ..., span: _Optional[_Union[Span, _Mapping]] = ..., worker: _Optional[str] = ...) -> None: ...
    class Received(_message.Message):
        __slots__ = ("run", "outputs", "line_counts")
        class LineCountsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: int
            value: int
            def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
        RUN_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        LINE_COUNTS_FIELD_NUMBER: _ClassVar[int]
        run: int
        outputs: int
        line_counts: _containers.ScalarMap[int, int]
        def __init__(self, run: _Optional[int] = ..., outputs: _Optional[int] = ..., line_counts: _Optional[_Mapping[int, int]] = ...) -> None: ...
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    UNREACHABLE_WORKERS_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    wanted: _containers.RepeatedCompositeFieldContainer[AdvanceRequest.Wanted]
    received: _containers.RepeatedCompositeFieldContainer[AdvanceRequest.Received]
    unreachable_workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, iteration: _Optional[int] = ..., wanted: _Optional[_Iterable[_Union[AdvanceRequest.Wanted, _Mapping]]] = ..., received: _Optional[_Iterable[_Union[AdvanceRequest.Received, _Mapping]]] = ..., unreachable_workers: _Optional[_Iterable[str]] = ...) -> None: ...

class AdvanceResponse(_message.Message):
    __slots__ = ("placements", "parallelism")
    class Placement(_message.Message):
        __slots__ = ("run", "task", "worker", "address")
        RUN_FIELD_NUMBER: _ClassVar[int]
        TASK_FIELD_NUMBER: _ClassVar[int]
        WORKER_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        run: int
        task: int
        worker: str
        address: str
        def __init__(self, run: _Optional[int] = ..., task: _Optional[int] = ..., worker: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...
    PLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    PARALLELISM_FIELD_NUMBER: _ClassVar[int]
    placements: _containers.RepeatedCompositeFieldContainer[AdvanceResponse.Placement]
    parallelism: int
    def __init__(self, placements: _Optional[_Iterable[_Union[AdvanceResponse.Placement, _Mapping]]] = ..., parallelism: _Optional[int] = ...) -> None: ...

class CloseIterationRequest(_message.Message):
    __slots__ = ("iteration", "outcome", "received", "failure")
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    iteration: int
    outcome: Outcome
    received: _containers.RepeatedCompositeFieldContainer[AdvanceRequest.Received]
    failure: Failure
    def __init__(self, iteration: _Optional[int] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., received: _Optional[_Iterable[_Union[AdvanceRequest.Received, _Mapping]]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class ProcessTaskRequest(_message.Message):
    __slots__ = ("task", "incarnation", "stamp")
    TASK_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    task: TaskDef
    incarnation: int
    stamp: _journal_pb2.Stamp
    def __init__(self, task: _Optional[_Union[TaskDef, _Mapping]] = ..., incarnation: _Optional[int] = ..., stamp: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ...) -> None: ...

class GetWorkerTasksRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetWorkerTasksResponse(_message.Message):
    __slots__ = ("running", "finished", "unreported")
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    UNREPORTED_FIELD_NUMBER: _ClassVar[int]
    running: _containers.RepeatedCompositeFieldContainer[TaskDef]
    finished: _containers.RepeatedCompositeFieldContainer[TaskDef]
    unreported: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, running: _Optional[_Iterable[_Union[TaskDef, _Mapping]]] = ..., finished: _Optional[_Iterable[_Union[TaskDef, _Mapping]]] = ..., unreported: _Optional[_Iterable[int]] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("task", "key", "span", "needed", "chunk_bytes", "excused")
    TASK_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    NEEDED_FIELD_NUMBER: _ClassVar[int]
    CHUNK_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXCUSED_FIELD_NUMBER: _ClassVar[int]
    task: int
    key: int
    span: Span
    needed: int
    chunk_bytes: int
    excused: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, task: _Optional[int] = ..., key: _Optional[int] = ..., span: _Optional[_Union[Span, _Mapping]] = ..., needed: _Optional[int] = ..., chunk_bytes: _Optional[int] = ..., excused: _Optional[_Iterable[int]] = ...) -> None: ...

class GiveProgramRequest(_message.Message):
    __slots__ = ("dataset", "program")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    program: bytes
    def __init__(self, dataset: _Optional[str] = ..., program: _Optional[bytes] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("message", "record", "crash")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    CRASH_FIELD_NUMBER: _ClassVar[int]
    message: str
    record: int
    crash: int
    def __init__(self, message: _Optional[str] = ..., record: _Optional[int] = ..., crash: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("pieces", "ends_split", "digests", "indices", "index_counts", "seconds", "failure", "is_last", "line_counts", "offsets", "stalled_record")
    class LineCountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    PIECES_FIELD_NUMBER: _ClassVar[int]
    ENDS_SPLIT_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    INDEX_COUNTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_FIELD_NUMBER: _ClassVar[int]
    LINE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    STALLED_RECORD_FIELD_NUMBER: _ClassVar[int]
    pieces: _containers.RepeatedScalarFieldContainer[int]
    ends_split: bool
    digests: _containers.RepeatedScalarFieldContainer[int]
    indices: _containers.RepeatedScalarFieldContainer[int]
    index_counts: _containers.RepeatedScalarFieldContainer[int]
    seconds: float
    failure: Failure
    is_last: bool
    line_counts: _containers.ScalarMap[int, int]
    offsets: _containers.RepeatedScalarFieldContainer[int]
    stalled_record: int
    def __init__(self, pieces: _Optional[_Iterable[int]] = ..., ends_split: bool = ..., digests: _Optional[_Iterable[int]] = ..., indices: _Optional[_Iterable[int]] = ..., index_counts: _Optional[_Iterable[int]] = ..., seconds: _Optional[float] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., is_last: bool = ..., line_counts: _Optional[_Mapping[int, int]] = ..., offsets: _Optional[_Iterable[int]] = ..., stalled_record: _Optional[int] = ...) -> None: ...

class RunnerCommand(_message.Message):
    __slots__ = ("production", "close", "unload", "dataset", "span", "definition", "chunk_bytes", "excused")
    PRODUCTION_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    UNLOAD_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    CHUNK_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXCUSED_FIELD_NUMBER: _ClassVar[int]
    production: int
    close: _containers.RepeatedScalarFieldContainer[int]
    unload: _containers.RepeatedScalarFieldContainer[str]
    dataset: str
    span: Span
    definition: DatasetDef
    chunk_bytes: int
    excused: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, production: _Optional[int] = ..., close: _Optional[_Iterable[int]] = ..., unload: _Optional[_Iterable[str]] = ..., dataset: _Optional[str] = ..., span: _Optional[_Union[Span, _Mapping]] = ..., definition: _Optional[_Union[DatasetDef, _Mapping]] = ..., chunk_bytes: _Optional[int] = ..., excused: _Optional[_Iterable[int]] = ...) -> None: ...
