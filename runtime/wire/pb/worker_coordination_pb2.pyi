from runtime.wire.pb import coordination_pb2 as _coordination_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CoordinationServiceStarted(_message.Message):
    __slots__ = ("session", "server_def")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SERVER_DEF_FIELD_NUMBER: _ClassVar[int]
    session: str
    server_def: _coordination_pb2.ServerDef
    def __init__(self, session: _Optional[str] = ..., server_def: _Optional[_Union[_coordination_pb2.ServerDef, _Mapping]] = ...) -> None: ...

class CoordinationAgentStarted(_message.Message):
    __slots__ = ("session", "server_def", "incarnation")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SERVER_DEF_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    session: str
    server_def: _coordination_pb2.ServerDef
    incarnation: int
    def __init__(self, session: _Optional[str] = ..., server_def: _Optional[_Union[_coordination_pb2.ServerDef, _Mapping]] = ..., incarnation: _Optional[int] = ...) -> None: ...

class CoordinationServiceStopped(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CoordinationAgentStopped(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Participation(_message.Message):
    __slots__ = ("service", "agent")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    service: CoordinationServiceStarted
    agent: CoordinationAgentStarted
    def __init__(self, service: _Optional[_Union[CoordinationServiceStarted, _Mapping]] = ..., agent: _Optional[_Union[CoordinationAgentStarted, _Mapping]] = ...) -> None: ...

class TeardownRequest(_message.Message):
    __slots__ = ("agent", "service")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    agent: bool
    service: bool
    def __init__(self, agent: bool = ..., service: bool = ...) -> None: ...
