from runtime.wire.pb import core_pb2 as _core_pb2
from runtime.wire.pb import graphs_journal_pb2 as _graphs_journal_pb2
from runtime.wire.pb import worker_coordination_pb2 as _worker_coordination_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Defaults(_message.Message):
    __slots__ = ("worker_name", "peers")
    class PeersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    WORKER_NAME_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    worker_name: str
    peers: _containers.ScalarMap[str, str]
    def __init__(self, worker_name: _Optional[str] = ..., peers: _Optional[_Mapping[str, str]] = ...) -> None: ...

class EagerContext(_message.Message):
    __slots__ = ("view", "keep_alive_seconds")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    KEEP_ALIVE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    view: int
    keep_alive_seconds: int
    def __init__(self, view: _Optional[int] = ..., keep_alive_seconds: _Optional[int] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("handle", "worker_name", "master_task", "master_incarnation", "isolated", "borrows_devices", "peers", "remote_devices", "context")
    class PeersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    WORKER_NAME_FIELD_NUMBER: _ClassVar[int]
    MASTER_TASK_FIELD_NUMBER: _ClassVar[int]
    MASTER_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    ISOLATED_FIELD_NUMBER: _ClassVar[int]
    BORROWS_DEVICES_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    REMOTE_DEVICES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    handle: str
    worker_name: str
    master_task: str
    master_incarnation: int
    isolated: bool
    borrows_devices: bool
    peers: _containers.ScalarMap[str, str]
    remote_devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    context: EagerContext
    def __init__(self, handle: _Optional[str] = ..., worker_name: _Optional[str] = ..., master_task: _Optional[str] = ..., master_incarnation: _Optional[int] = ..., isolated: bool = ..., borrows_devices: bool = ..., peers: _Optional[_Mapping[str, str]] = ..., remote_devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., context: _Optional[_Union[EagerContext, _Mapping]] = ...) -> None: ...

class WorkerConfigured(_message.Message):
    __slots__ = ("defaults", "devices")
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    defaults: Defaults
    devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    def __init__(self, defaults: _Optional[_Union[Defaults, _Mapping]] = ..., devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ...) -> None: ...

class DefaultsReset(_message.Message):
    __slots__ = ("defaults",)
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    defaults: Defaults
    def __init__(self, defaults: _Optional[_Union[Defaults, _Mapping]] = ...) -> None: ...

class SessionCreated(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: Session
    def __init__(self, session: _Optional[_Union[Session, _Mapping]] = ...) -> None: ...

class SessionUpdated(_message.Message):
    __slots__ = ("handle", "peers", "removed_devices", "added_devices", "context")
    class PeersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_DEVICES_FIELD_NUMBER: _ClassVar[int]
    ADDED_DEVICES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    handle: str
    peers: _containers.ScalarMap[str, str]
    removed_devices: _containers.RepeatedScalarFieldContainer[str]
    added_devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    context: EagerContext
    def __init__(self, handle: _Optional[str] = ..., peers: _Optional[_Mapping[str, str]] = ..., removed_devices: _Optional[_Iterable[str]] = ..., added_devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., context: _Optional[_Union[EagerContext, _Mapping]] = ...) -> None: ...

class SessionDeleted(_message.Message):
    __slots__ = ("handle", "master_task", "idle_seconds")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    MASTER_TASK_FIELD_NUMBER: _ClassVar[int]
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    master_task: str
    idle_seconds: float
    def __init__(self, handle: _Optional[str] = ..., master_task: _Optional[str] = ..., idle_seconds: _Optional[float] = ...) -> None: ...

class SessionsCollected(_message.Message):
    __slots__ = ("master_task", "handles", "old_incarnation", "new_incarnation")
    MASTER_TASK_FIELD_NUMBER: _ClassVar[int]
    HANDLES_FIELD_NUMBER: _ClassVar[int]
    OLD_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    NEW_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    master_task: str
    handles: _containers.RepeatedScalarFieldContainer[str]
    old_incarnation: int
    new_incarnation: int
    def __init__(self, master_task: _Optional[str] = ..., handles: _Optional[_Iterable[str]] = ..., old_incarnation: _Optional[int] = ..., new_incarnation: _Optional[int] = ...) -> None: ...

class LoggingSwitched(_message.Message):
    __slots__ = ("enabled",)
    ENABLED_FIELD_NUMBER: _ClassVar[int]
    enabled: bool
    def __init__(self, enabled: bool = ...) -> None: ...

class KnownMaster(_message.Message):
    __slots__ = ("task", "incarnation", "collected_incarnations")
    TASK_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    COLLECTED_INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    task: str
    incarnation: int
    collected_incarnations: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, task: _Optional[str] = ..., incarnation: _Optional[int] = ..., collected_incarnations: _Optional[_Iterable[int]] = ...) -> None: ...

class EndedSession(_message.Message):
    __slots__ = ("handle", "collected_by", "idle_seconds")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    COLLECTED_BY_FIELD_NUMBER: _ClassVar[int]
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    collected_by: str
    idle_seconds: float
    def __init__(self, handle: _Optional[str] = ..., collected_by: _Optional[str] = ..., idle_seconds: _Optional[float] = ...) -> None: ...

class WorkerSnapshot(_message.Message):
    __slots__ = ("defaults", "configured", "logging", "devices", "sessions", "masters", "ended_sessions", "graphs", "coordination")
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    CONFIGURED_FIELD_NUMBER: _ClassVar[int]
    LOGGING_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MASTERS_FIELD_NUMBER: _ClassVar[int]
    ENDED_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    GRAPHS_FIELD_NUMBER: _ClassVar[int]
    COORDINATION_FIELD_NUMBER: _ClassVar[int]
    defaults: Defaults
    configured: Defaults
    logging: bool
    devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    sessions: _containers.RepeatedCompositeFieldContainer[Session]
    masters: _containers.RepeatedCompositeFieldContainer[KnownMaster]
    ended_sessions: _containers.RepeatedCompositeFieldContainer[EndedSession]
    graphs: _graphs_journal_pb2.GraphSnapshot
    coordination: _worker_coordination_pb2.Participation
    def __init__(self, defaults: _Optional[_Union[Defaults, _Mapping]] = ..., configured: _Optional[_Union[Defaults, _Mapping]] = ..., logging: bool = ..., devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., sessions: _Optional[_Iterable[_Union[Session, _Mapping]]] = ..., masters: _Optional[_Iterable[_Union[KnownMaster, _Mapping]]] = ..., ended_sessions: _Optional[_Iterable[_Union[EndedSession, _Mapping]]] = ..., graphs: _Optional[_Union[_graphs_journal_pb2.GraphSnapshot, _Mapping]] = ..., coordination: _Optional[_Union[_worker_coordination_pb2.Participation, _Mapping]] = ...) -> None: ...
