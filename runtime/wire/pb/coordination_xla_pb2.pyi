from runtime.wire.pb import coordination_pb2 as _coordination_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Incarnations(_message.Message):
    __slots__ = ("task", "service")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    task: int
    service: int
    def __init__(self, task: _Optional[int] = ..., service: _Optional[int] = ...) -> None: ...

class ServiceError(_message.Message):
    __slots__ = ("reported", "source")
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    reported: bool
    source: int
    def __init__(self, reported: bool = ..., source: _Optional[int] = ...) -> None: ...

class RegisterRequest(_message.Message):
    __slots__ = ("incarnation", "registering", "caller")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    REGISTERING_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    registering: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnation: _Optional[int] = ..., registering: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class HeartbeatRequest(_message.Message):
    __slots__ = ("incarnations", "incarnation", "beating", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    BEATING_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    incarnation: int
    beating: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., incarnation: _Optional[int] = ..., beating: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class TaskRequest(_message.Message):
    __slots__ = ("incarnations", "source", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    source: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., source: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("task", "state", "error_code", "error_message", "error_payload", "incarnation")
    TASK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_CODE_FIELD_NUMBER: _ClassVar[int]
    ERROR_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ERROR_PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    task: int
    state: _coordination_pb2.TaskState
    error_code: int
    error_message: str
    error_payload: ServiceError
    incarnation: int
    def __init__(self, task: _Optional[int] = ..., state: _Optional[_Union[_coordination_pb2.TaskState, str]] = ..., error_code: _Optional[int] = ..., error_message: _Optional[str] = ..., error_payload: _Optional[_Union[ServiceError, _Mapping]] = ..., incarnation: _Optional[int] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("incarnations", "version", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    version: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., version: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class TaskStates(_message.Message):
    __slots__ = ("tasks", "version")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskInfo]
    version: int
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskInfo, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

class AliveRequest(_message.Message):
    __slots__ = ("incarnations", "source", "members", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    source: int
    members: _containers.RepeatedScalarFieldContainer[int]
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., source: _Optional[int] = ..., members: _Optional[_Iterable[int]] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class AliveResponse(_message.Message):
    __slots__ = ("alive", "incarnations")
    ALIVE_FIELD_NUMBER: _ClassVar[int]
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    alive: _containers.RepeatedScalarFieldContainer[int]
    incarnations: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, alive: _Optional[_Iterable[int]] = ..., incarnations: _Optional[_Iterable[int]] = ...) -> None: ...

class InsertRequest(_message.Message):
    __slots__ = ("incarnations", "entry", "overwrite", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    OVERWRITE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    entry: _coordination_pb2.Entry
    overwrite: bool
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., entry: _Optional[_Union[_coordination_pb2.Entry, _Mapping]] = ..., overwrite: bool = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class KeyRequest(_message.Message):
    __slots__ = ("incarnations", "key", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    key: str
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., key: _Optional[str] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class IncrementRequest(_message.Message):
    __slots__ = ("incarnations", "key", "by", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    key: str
    by: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., key: _Optional[str] = ..., by: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class BarrierRequest(_message.Message):
    __slots__ = ("incarnations", "barrier", "timeout_ms", "members", "source", "counter", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    barrier: str
    timeout_ms: int
    members: _containers.RepeatedScalarFieldContainer[int]
    source: int
    counter: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., barrier: _Optional[str] = ..., timeout_ms: _Optional[int] = ..., members: _Optional[_Iterable[int]] = ..., source: _Optional[int] = ..., counter: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class CancelBarrierRequest(_message.Message):
    __slots__ = ("incarnations", "barrier", "counter", "source", "caller")
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    incarnations: Incarnations
    barrier: str
    counter: int
    source: int
    caller: _coordination_pb2.Caller
    def __init__(self, incarnations: _Optional[_Union[Incarnations, _Mapping]] = ..., barrier: _Optional[str] = ..., counter: _Optional[int] = ..., source: _Optional[int] = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...
