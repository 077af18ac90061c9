from runtime.wire.pb import core_pb2 as _core_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TaskState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    UNSPECIFIED: _ClassVar[TaskState]
    DISCONNECTED: _ClassVar[TaskState]
    CONNECTED: _ClassVar[TaskState]
    ERROR: _ClassVar[TaskState]
UNSPECIFIED: TaskState
DISCONNECTED: TaskState
CONNECTED: TaskState
ERROR: TaskState

class Job(_message.Message):
    __slots__ = ("name", "tasks", "indices")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    name: str
    tasks: int
    indices: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., tasks: _Optional[int] = ..., indices: _Optional[_Iterable[int]] = ...) -> None: ...

class Config(_message.Message):
    __slots__ = ("service_type", "leader", "register_timeout_ms", "heartbeat_timeout_ms", "shutdown_timeout_ms", "recoverable_jobs", "jobs", "readmit_expired", "disabled", "register_together")
    SERVICE_TYPE_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    REGISTER_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_JOBS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    READMIT_EXPIRED_FIELD_NUMBER: _ClassVar[int]
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    REGISTER_TOGETHER_FIELD_NUMBER: _ClassVar[int]
    service_type: str
    leader: str
    register_timeout_ms: int
    heartbeat_timeout_ms: int
    shutdown_timeout_ms: int
    recoverable_jobs: _containers.RepeatedScalarFieldContainer[str]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    readmit_expired: bool
    disabled: bool
    register_together: bool
    def __init__(self, service_type: _Optional[str] = ..., leader: _Optional[str] = ..., register_timeout_ms: _Optional[int] = ..., heartbeat_timeout_ms: _Optional[int] = ..., shutdown_timeout_ms: _Optional[int] = ..., recoverable_jobs: _Optional[_Iterable[str]] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., readmit_expired: bool = ..., disabled: bool = ..., register_together: bool = ...) -> None: ...

class ServerDef(_message.Message):
    __slots__ = ("cluster", "job_name", "task_index", "session_config")
    class SessionConfig(_message.Message):
        __slots__ = ("experimental",)
        class Experimental(_message.Message):
            __slots__ = ("coordination",)
            COORDINATION_FIELD_NUMBER: _ClassVar[int]
            coordination: Config
            def __init__(self, coordination: _Optional[_Union[Config, _Mapping]] = ...) -> None: ...
        EXPERIMENTAL_FIELD_NUMBER: _ClassVar[int]
        experimental: ServerDef.SessionConfig.Experimental
        def __init__(self, experimental: _Optional[_Union[ServerDef.SessionConfig.Experimental, _Mapping]] = ...) -> None: ...
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    JOB_NAME_FIELD_NUMBER: _ClassVar[int]
    TASK_INDEX_FIELD_NUMBER: _ClassVar[int]
    SESSION_CONFIG_FIELD_NUMBER: _ClassVar[int]
    cluster: _core_pb2.ClusterDef
    job_name: str
    task_index: int
    session_config: ServerDef.SessionConfig
    def __init__(self, cluster: _Optional[_Union[_core_pb2.ClusterDef, _Mapping]] = ..., job_name: _Optional[str] = ..., task_index: _Optional[int] = ..., session_config: _Optional[_Union[ServerDef.SessionConfig, _Mapping]] = ...) -> None: ...

class Caller(_message.Message):
    __slots__ = ("attempt", "service_incarnation", "task_incarnation", "call", "hold_ms")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SERVICE_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    TASK_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    attempt: str
    service_incarnation: int
    task_incarnation: int
    call: int
    hold_ms: int
    def __init__(self, attempt: _Optional[str] = ..., service_incarnation: _Optional[int] = ..., task_incarnation: _Optional[int] = ..., call: _Optional[int] = ..., hold_ms: _Optional[int] = ...) -> None: ...

class Postscript(_message.Message):
    __slots__ = ("caller",)
    CALLER_FIELD_NUMBER: _ClassVar[int]
    caller: Caller
    def __init__(self, caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class TaskId(_message.Message):
    __slots__ = ("job", "index", "recoverable")
    JOB_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    job: str
    index: int
    recoverable: bool
    def __init__(self, job: _Optional[str] = ..., index: _Optional[int] = ..., recoverable: bool = ...) -> None: ...

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ServiceError(_message.Message):
    __slots__ = ("reported", "source")
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    reported: bool
    source: TaskId
    def __init__(self, reported: bool = ..., source: _Optional[_Union[TaskId, _Mapping]] = ...) -> None: ...

class BarrierError(_message.Message):
    __slots__ = ("barrier", "counter")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    counter: int
    def __init__(self, barrier: _Optional[str] = ..., counter: _Optional[int] = ...) -> None: ...

class IncarnationRequest(_message.Message):
    __slots__ = ("incarnation", "beating", "registering", "caller")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    BEATING_FIELD_NUMBER: _ClassVar[int]
    REGISTERING_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    beating: TaskId
    registering: TaskId
    caller: Caller
    def __init__(self, incarnation: _Optional[int] = ..., beating: _Optional[_Union[TaskId, _Mapping]] = ..., registering: _Optional[_Union[TaskId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class IncarnationResponse(_message.Message):
    __slots__ = ("service_incarnation", "heartbeat_timeout_ms")
    SERVICE_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    service_incarnation: int
    heartbeat_timeout_ms: int
    def __init__(self, service_incarnation: _Optional[int] = ..., heartbeat_timeout_ms: _Optional[int] = ...) -> None: ...

class TaskRequest(_message.Message):
    __slots__ = ("source", "caller")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    source: TaskId
    caller: Caller
    def __init__(self, source: _Optional[_Union[TaskId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class ReportErrorRequest(_message.Message):
    __slots__ = ("code", "message", "source", "caller")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    source: TaskId
    caller: Caller
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., source: _Optional[_Union[TaskId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class PushErrorRequest(_message.Message):
    __slots__ = ("code", "message", "payload")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    payload: ServiceError
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., payload: _Optional[_Union[ServiceError, _Mapping]] = ...) -> None: ...

class Devices(_message.Message):
    __slots__ = ("devices",)
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, devices: _Optional[_Iterable[bytes]] = ...) -> None: ...

class WaitForAllTasksRequest(_message.Message):
    __slots__ = ("source", "devices", "caller")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    source: TaskId
    devices: Devices
    caller: Caller
    def __init__(self, source: _Optional[_Union[TaskId, _Mapping]] = ..., devices: _Optional[_Union[Devices, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class WaitForAllTasksResponse(_message.Message):
    __slots__ = ("service_incarnation", "devices")
    SERVICE_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    service_incarnation: int
    devices: Devices
    def __init__(self, service_incarnation: _Optional[int] = ..., devices: _Optional[_Union[Devices, _Mapping]] = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("task", "state", "error_code", "error_message", "error_payload", "incarnation")
    TASK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_CODE_FIELD_NUMBER: _ClassVar[int]
    ERROR_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ERROR_PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    task: TaskId
    state: TaskState
    error_code: int
    error_message: str
    error_payload: ServiceError
    incarnation: int
    def __init__(self, task: _Optional[_Union[TaskId, _Mapping]] = ..., state: _Optional[_Union[TaskState, str]] = ..., error_code: _Optional[int] = ..., error_message: _Optional[str] = ..., error_payload: _Optional[_Union[ServiceError, _Mapping]] = ..., incarnation: _Optional[int] = ...) -> None: ...

class GetTaskStateRequest(_message.Message):
    __slots__ = ("members", "caller")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[TaskId]
    caller: Caller
    def __init__(self, members: _Optional[_Iterable[_Union[TaskId, _Mapping]]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("job", "version", "caller")
    JOB_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    job: str
    version: int
    caller: Caller
    def __init__(self, job: _Optional[str] = ..., version: _Optional[int] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class TaskStates(_message.Message):
    __slots__ = ("tasks", "version")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskInfo]
    version: int
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskInfo, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

class AliveRequest(_message.Message):
    __slots__ = ("source", "members", "caller")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    source: TaskId
    members: _containers.RepeatedCompositeFieldContainer[TaskId]
    caller: Caller
    def __init__(self, source: _Optional[_Union[TaskId, _Mapping]] = ..., members: _Optional[_Iterable[_Union[TaskId, _Mapping]]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class AliveResponse(_message.Message):
    __slots__ = ("alive", "incarnations")
    ALIVE_FIELD_NUMBER: _ClassVar[int]
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    alive: _containers.RepeatedCompositeFieldContainer[TaskId]
    incarnations: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, alive: _Optional[_Iterable[_Union[TaskId, _Mapping]]] = ..., incarnations: _Optional[_Iterable[int]] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("key", "value")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: bytes
    def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...

class InsertRequest(_message.Message):
    __slots__ = ("entry", "overwrite", "caller")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    OVERWRITE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    entry: Entry
    overwrite: bool
    caller: Caller
    def __init__(self, entry: _Optional[_Union[Entry, _Mapping]] = ..., overwrite: bool = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class KeyRequest(_message.Message):
    __slots__ = ("key", "caller")
    KEY_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    key: str
    caller: Caller
    def __init__(self, key: _Optional[str] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class IncrementRequest(_message.Message):
    __slots__ = ("key", "by", "caller")
    KEY_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    key: str
    by: int
    caller: Caller
    def __init__(self, key: _Optional[str] = ..., by: _Optional[int] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class EntryResponse(_message.Message):
    __slots__ = ("entry",)
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    entry: Entry
    def __init__(self, entry: _Optional[_Union[Entry, _Mapping]] = ...) -> None: ...

class DirectoryResponse(_message.Message):
    __slots__ = ("key", "entries")
    KEY_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    key: str
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    def __init__(self, key: _Optional[str] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ...) -> None: ...

class BarrierRequest(_message.Message):
    __slots__ = ("barrier", "timeout_ms", "members", "source", "counter", "caller")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    timeout_ms: int
    members: _containers.RepeatedCompositeFieldContainer[TaskId]
    source: TaskId
    counter: int
    caller: Caller
    def __init__(self, barrier: _Optional[str] = ..., timeout_ms: _Optional[int] = ..., members: _Optional[_Iterable[_Union[TaskId, _Mapping]]] = ..., source: _Optional[_Union[TaskId, _Mapping]] = ..., counter: _Optional[int] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class BarrierResponse(_message.Message):
    __slots__ = ("counter",)
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    counter: int
    def __init__(self, counter: _Optional[int] = ...) -> None: ...

class CancelBarrierRequest(_message.Message):
    __slots__ = ("barrier", "source", "counter", "caller")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    source: TaskId
    counter: int
    caller: Caller
    def __init__(self, barrier: _Optional[str] = ..., source: _Optional[_Union[TaskId, _Mapping]] = ..., counter: _Optional[int] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...
