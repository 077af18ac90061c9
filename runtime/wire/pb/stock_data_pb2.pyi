from runtime.wire.pb import core_pb2 as _core_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Sharding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OFF: _ClassVar[Sharding]
    DYNAMIC: _ClassVar[Sharding]
    FILE: _ClassVar[Sharding]
    DATA: _ClassVar[Sharding]
    FILE_OR_DATA: _ClassVar[Sharding]
    HINT: _ClassVar[Sharding]
OFF: Sharding
DYNAMIC: Sharding
FILE: Sharding
DATA: Sharding
FILE_OR_DATA: Sharding
HINT: Sharding

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ProcessingMode(_message.Message):
    __slots__ = ("sharding",)
    SHARDING_FIELD_NUMBER: _ClassVar[int]
    sharding: Sharding
    def __init__(self, sharding: _Optional[_Union[Sharding, str]] = ...) -> None: ...

class Metadata(_message.Message):
    __slots__ = ("element_spec", "compression", "cardinality")
    class Compression(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNSPECIFIED: _ClassVar[Metadata.Compression]
        OFF: _ClassVar[Metadata.Compression]
        SNAPPY: _ClassVar[Metadata.Compression]
        FORCED_SNAPPY: _ClassVar[Metadata.Compression]
    UNSPECIFIED: Metadata.Compression
    OFF: Metadata.Compression
    SNAPPY: Metadata.Compression
    FORCED_SNAPPY: Metadata.Compression
    ELEMENT_SPEC_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    CARDINALITY_FIELD_NUMBER: _ClassVar[int]
    element_spec: bytes
    compression: Metadata.Compression
    cardinality: int
    def __init__(self, element_spec: _Optional[bytes] = ..., compression: _Optional[_Union[Metadata.Compression, str]] = ..., cardinality: _Optional[int] = ...) -> None: ...

class Structure(_message.Message):
    __slots__ = ("tensor", "tuple", "dict")
    class Values(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedCompositeFieldContainer[Structure]
        def __init__(self, values: _Optional[_Iterable[_Union[Structure, _Mapping]]] = ...) -> None: ...
    class Fields(_message.Message):
        __slots__ = ("fields",)
        class FieldsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: Structure
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Structure, _Mapping]] = ...) -> None: ...
        FIELDS_FIELD_NUMBER: _ClassVar[int]
        fields: _containers.MessageMap[str, Structure]
        def __init__(self, fields: _Optional[_Mapping[str, Structure]] = ...) -> None: ...
    class TensorSpec(_message.Message):
        __slots__ = ("shape", "dtype")
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        shape: _core_pb2.TensorShapeProto
        dtype: int
        def __init__(self, shape: _Optional[_Union[_core_pb2.TensorShapeProto, _Mapping]] = ..., dtype: _Optional[int] = ...) -> None: ...
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    tensor: Structure.TensorSpec
    tuple: Structure.Values
    dict: Structure.Fields
    def __init__(self, tensor: _Optional[_Union[Structure.TensorSpec, _Mapping]] = ..., tuple: _Optional[_Union[Structure.Values, _Mapping]] = ..., dict: _Optional[_Union[Structure.Fields, _Mapping]] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("graph",)
    class Function(_message.Message):
        __slots__ = ("nodes",)
        NODES_FIELD_NUMBER: _ClassVar[int]
        nodes: _containers.RepeatedCompositeFieldContainer[_core_pb2.NodeDef]
        def __init__(self, nodes: _Optional[_Iterable[_Union[_core_pb2.NodeDef, _Mapping]]] = ...) -> None: ...
    class Library(_message.Message):
        __slots__ = ("functions",)
        FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
        functions: _containers.RepeatedCompositeFieldContainer[Program.Function]
        def __init__(self, functions: _Optional[_Iterable[_Union[Program.Function, _Mapping]]] = ...) -> None: ...
    class Graph(_message.Message):
        __slots__ = ("nodes", "library")
        NODES_FIELD_NUMBER: _ClassVar[int]
        LIBRARY_FIELD_NUMBER: _ClassVar[int]
        nodes: _containers.RepeatedCompositeFieldContainer[_core_pb2.NodeDef]
        library: Program.Library
        def __init__(self, nodes: _Optional[_Iterable[_Union[_core_pb2.NodeDef, _Mapping]]] = ..., library: _Optional[_Union[Program.Library, _Mapping]] = ...) -> None: ...
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    graph: Program.Graph
    def __init__(self, graph: _Optional[_Union[Program.Graph, _Mapping]] = ...) -> None: ...

class TypeList(_message.Message):
    __slots__ = ("types",)
    TYPES_FIELD_NUMBER: _ClassVar[int]
    types: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, types: _Optional[_Iterable[int]] = ...) -> None: ...

class TransferServer(_message.Message):
    __slots__ = ("protocol", "address")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    protocol: str
    address: str
    def __init__(self, protocol: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...

class TaskDef(_message.Message):
    __slots__ = ("program", "dataset", "task", "iteration", "consumers", "worker_address", "sources", "mode", "shards", "shard", "cross_trainer_cache")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    WORKER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    CROSS_TRAINER_CACHE_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    dataset: str
    task: int
    iteration: int
    consumers: int
    worker_address: str
    sources: int
    mode: ProcessingMode
    shards: int
    shard: int
    cross_trainer_cache: bool
    def __init__(self, program: _Optional[bytes] = ..., dataset: _Optional[str] = ..., task: _Optional[int] = ..., iteration: _Optional[int] = ..., consumers: _Optional[int] = ..., worker_address: _Optional[str] = ..., sources: _Optional[int] = ..., mode: _Optional[_Union[ProcessingMode, _Mapping]] = ..., shards: _Optional[int] = ..., shard: _Optional[int] = ..., cross_trainer_cache: bool = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("worker_address", "task", "iteration", "starting_round", "worker_tags", "worker_uid", "transfer_servers")
    WORKER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    STARTING_ROUND_FIELD_NUMBER: _ClassVar[int]
    WORKER_TAGS_FIELD_NUMBER: _ClassVar[int]
    WORKER_UID_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_SERVERS_FIELD_NUMBER: _ClassVar[int]
    worker_address: str
    task: int
    iteration: int
    starting_round: int
    worker_tags: _containers.RepeatedScalarFieldContainer[str]
    worker_uid: int
    transfer_servers: _containers.RepeatedCompositeFieldContainer[TransferServer]
    def __init__(self, worker_address: _Optional[str] = ..., task: _Optional[int] = ..., iteration: _Optional[int] = ..., starting_round: _Optional[int] = ..., worker_tags: _Optional[_Iterable[str]] = ..., worker_uid: _Optional[int] = ..., transfer_servers: _Optional[_Iterable[_Union[TransferServer, _Mapping]]] = ...) -> None: ...

class GetVersionResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class GetConfigResponse(_message.Message):
    __slots__ = ("config",)
    class Config(_message.Message):
        __slots__ = ("deployment_mode",)
        DEPLOYMENT_MODE_FIELD_NUMBER: _ClassVar[int]
        deployment_mode: int
        def __init__(self, deployment_mode: _Optional[int] = ...) -> None: ...
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    config: GetConfigResponse.Config
    def __init__(self, config: _Optional[_Union[GetConfigResponse.Config, _Mapping]] = ...) -> None: ...

class GetWorkersResponse(_message.Message):
    __slots__ = ("workers",)
    class Worker(_message.Message):
        __slots__ = ("address",)
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        address: str
        def __init__(self, address: _Optional[str] = ...) -> None: ...
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    workers: _containers.RepeatedCompositeFieldContainer[GetWorkersResponse.Worker]
    def __init__(self, workers: _Optional[_Iterable[_Union[GetWorkersResponse.Worker, _Mapping]]] = ...) -> None: ...

class RegisterDatasetRequest(_message.Message):
    __slots__ = ("program", "metadata", "dataset")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    metadata: Metadata
    dataset: str
    def __init__(self, program: _Optional[bytes] = ..., metadata: _Optional[_Union[Metadata, _Mapping]] = ..., dataset: _Optional[str] = ...) -> None: ...

class DatasetId(_message.Message):
    __slots__ = ("dataset",)
    DATASET_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    def __init__(self, dataset: _Optional[str] = ...) -> None: ...

class GetDatasetDefResponse(_message.Message):
    __slots__ = ("program",)
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    def __init__(self, program: _Optional[bytes] = ...) -> None: ...

class GetMetadataResponse(_message.Message):
    __slots__ = ("metadata",)
    METADATA_FIELD_NUMBER: _ClassVar[int]
    metadata: Metadata
    def __init__(self, metadata: _Optional[_Union[Metadata, _Mapping]] = ...) -> None: ...

class DisableCompressionRequest(_message.Message):
    __slots__ = ("dataset", "disable")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DISABLE_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    disable: bool
    def __init__(self, dataset: _Optional[str] = ..., disable: bool = ...) -> None: ...

class DisableCompressionResponse(_message.Message):
    __slots__ = ("disabled", "no_compression")
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    NO_COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    disabled: bool
    no_compression: bool
    def __init__(self, disabled: bool = ..., no_compression: bool = ...) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("dataset", "mode", "name", "consumers", "cross_trainer_cache", "target_workers")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    CROSS_TRAINER_CACHE_FIELD_NUMBER: _ClassVar[int]
    TARGET_WORKERS_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    mode: ProcessingMode
    name: str
    consumers: int
    cross_trainer_cache: bool
    target_workers: int
    def __init__(self, dataset: _Optional[str] = ..., mode: _Optional[_Union[ProcessingMode, _Mapping]] = ..., name: _Optional[str] = ..., consumers: _Optional[int] = ..., cross_trainer_cache: bool = ..., target_workers: _Optional[int] = ...) -> None: ...

class JobId(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: int
    def __init__(self, job: _Optional[int] = ...) -> None: ...

class IterationRequest(_message.Message):
    __slots__ = ("job", "repetition")
    JOB_FIELD_NUMBER: _ClassVar[int]
    REPETITION_FIELD_NUMBER: _ClassVar[int]
    job: int
    repetition: int
    def __init__(self, job: _Optional[int] = ..., repetition: _Optional[int] = ...) -> None: ...

class ClientId(_message.Message):
    __slots__ = ("client",)
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    client: int
    def __init__(self, client: _Optional[int] = ...) -> None: ...

class ClientHeartbeatRequest(_message.Message):
    __slots__ = ("client", "current_round", "blocked_round")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    CURRENT_ROUND_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_ROUND_FIELD_NUMBER: _ClassVar[int]
    client: int
    current_round: int
    blocked_round: int
    def __init__(self, client: _Optional[int] = ..., current_round: _Optional[int] = ..., blocked_round: _Optional[int] = ...) -> None: ...

class ClientHeartbeatResponse(_message.Message):
    __slots__ = ("tasks", "finished", "block_round", "deployment_mode")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    BLOCK_ROUND_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_MODE_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskInfo]
    finished: bool
    block_round: int
    deployment_mode: int
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskInfo, _Mapping]]] = ..., finished: bool = ..., block_round: _Optional[int] = ..., deployment_mode: _Optional[int] = ...) -> None: ...

class WorkerHeartbeatRequest(_message.Message):
    __slots__ = ("address", "tasks", "tags", "uid", "transfer_servers")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_SERVERS_FIELD_NUMBER: _ClassVar[int]
    address: str
    tasks: _containers.RepeatedScalarFieldContainer[int]
    tags: _containers.RepeatedScalarFieldContainer[str]
    uid: int
    transfer_servers: _containers.RepeatedCompositeFieldContainer[TransferServer]
    def __init__(self, address: _Optional[str] = ..., tasks: _Optional[_Iterable[int]] = ..., tags: _Optional[_Iterable[str]] = ..., uid: _Optional[int] = ..., transfer_servers: _Optional[_Iterable[_Union[TransferServer, _Mapping]]] = ...) -> None: ...

class WorkerHeartbeatResponse(_message.Message):
    __slots__ = ("new_tasks", "tasks_to_delete")
    NEW_TASKS_FIELD_NUMBER: _ClassVar[int]
    TASKS_TO_DELETE_FIELD_NUMBER: _ClassVar[int]
    new_tasks: _containers.RepeatedCompositeFieldContainer[TaskDef]
    tasks_to_delete: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, new_tasks: _Optional[_Iterable[_Union[TaskDef, _Mapping]]] = ..., tasks_to_delete: _Optional[_Iterable[int]] = ...) -> None: ...

class WorkerUpdateRequest(_message.Message):
    __slots__ = ("address", "updates")
    class Progress(_message.Message):
        __slots__ = ("task", "completed")
        TASK_FIELD_NUMBER: _ClassVar[int]
        COMPLETED_FIELD_NUMBER: _ClassVar[int]
        task: int
        completed: bool
        def __init__(self, task: _Optional[int] = ..., completed: bool = ...) -> None: ...
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    address: str
    updates: _containers.RepeatedCompositeFieldContainer[WorkerUpdateRequest.Progress]
    def __init__(self, address: _Optional[str] = ..., updates: _Optional[_Iterable[_Union[WorkerUpdateRequest.Progress, _Mapping]]] = ...) -> None: ...

class GetSplitRequest(_message.Message):
    __slots__ = ("task", "repetition", "source")
    TASK_FIELD_NUMBER: _ClassVar[int]
    REPETITION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    task: int
    repetition: int
    source: int
    def __init__(self, task: _Optional[int] = ..., repetition: _Optional[int] = ..., source: _Optional[int] = ...) -> None: ...

class GetSplitResponse(_message.Message):
    __slots__ = ("split", "end_of_splits")
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    END_OF_SPLITS_FIELD_NUMBER: _ClassVar[int]
    split: _core_pb2.TensorProto
    end_of_splits: bool
    def __init__(self, split: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ..., end_of_splits: bool = ...) -> None: ...

class MaybeRemoveTaskRequest(_message.Message):
    __slots__ = ("task", "consumer", "round")
    TASK_FIELD_NUMBER: _ClassVar[int]
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    task: int
    consumer: int
    round: int
    def __init__(self, task: _Optional[int] = ..., consumer: _Optional[int] = ..., round: _Optional[int] = ...) -> None: ...

class MaybeRemoveTaskResponse(_message.Message):
    __slots__ = ("removed",)
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    removed: bool
    def __init__(self, removed: bool = ...) -> None: ...

class ProcessTaskRequest(_message.Message):
    __slots__ = ("task",)
    TASK_FIELD_NUMBER: _ClassVar[int]
    task: TaskDef
    def __init__(self, task: _Optional[_Union[TaskDef, _Mapping]] = ...) -> None: ...

class GetElementRequest(_message.Message):
    __slots__ = ("task", "allow_skip")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ALLOW_SKIP_FIELD_NUMBER: _ClassVar[int]
    task: int
    allow_skip: bool
    def __init__(self, task: _Optional[int] = ..., allow_skip: bool = ...) -> None: ...

class Element(_message.Message):
    __slots__ = ("components",)
    COMPONENTS_FIELD_NUMBER: _ClassVar[int]
    components: _containers.RepeatedCompositeFieldContainer[_core_pb2.TensorProto]
    def __init__(self, components: _Optional[_Iterable[_Union[_core_pb2.TensorProto, _Mapping]]] = ...) -> None: ...

class GetElementResponse(_message.Message):
    __slots__ = ("end_of_sequence", "skip_task", "element")
    END_OF_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SKIP_TASK_FIELD_NUMBER: _ClassVar[int]
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    end_of_sequence: bool
    skip_task: bool
    element: bytes
    def __init__(self, end_of_sequence: bool = ..., skip_task: bool = ..., element: _Optional[bytes] = ...) -> None: ...
