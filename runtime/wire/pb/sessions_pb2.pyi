from runtime.wire.pb import core_pb2 as _core_pb2
from runtime.wire.pb import sessions_journal_pb2 as _sessions_journal_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class UpdateSessionRequest(_message.Message):
    __slots__ = ("handle", "cluster", "remote_devices")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    REMOTE_DEVICES_FIELD_NUMBER: _ClassVar[int]
    handle: str
    cluster: _core_pb2.ClusterDef
    remote_devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    def __init__(self, handle: _Optional[str] = ..., cluster: _Optional[_Union[_core_pb2.ClusterDef, _Mapping]] = ..., remote_devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ...) -> None: ...

class UpdateSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LookUpSessionRequest(_message.Message):
    __slots__ = ("handle",)
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class SessionView(_message.Message):
    __slots__ = ("session", "devices", "logging")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    LOGGING_FIELD_NUMBER: _ClassVar[int]
    session: _sessions_journal_pb2.Session
    devices: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    logging: bool
    def __init__(self, session: _Optional[_Union[_sessions_journal_pb2.Session, _Mapping]] = ..., devices: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., logging: bool = ...) -> None: ...

class ListSessionsRequest(_message.Message):
    __slots__ = ("after",)
    AFTER_FIELD_NUMBER: _ClassVar[int]
    after: str
    def __init__(self, after: _Optional[str] = ...) -> None: ...

class ListSessionsResponse(_message.Message):
    __slots__ = ("sessions", "more")
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[SessionView]
    more: bool
    def __init__(self, sessions: _Optional[_Iterable[_Union[SessionView, _Mapping]]] = ..., more: bool = ...) -> None: ...

class ResetDefaultsRequest(_message.Message):
    __slots__ = ("server_def",)
    SERVER_DEF_FIELD_NUMBER: _ClassVar[int]
    server_def: _core_pb2.ServerDef
    def __init__(self, server_def: _Optional[_Union[_core_pb2.ServerDef, _Mapping]] = ...) -> None: ...

class ResetDefaultsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
