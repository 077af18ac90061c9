from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ServerStarted(_message.Message):
    __slots__ = ("owner", "previous_lease")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_LEASE_FIELD_NUMBER: _ClassVar[int]
    owner: str
    previous_lease: Lease
    def __init__(self, owner: _Optional[str] = ..., previous_lease: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ("epoch", "renewed_at", "length_ms")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    RENEWED_AT_FIELD_NUMBER: _ClassVar[int]
    LENGTH_MS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    renewed_at: int
    length_ms: int
    def __init__(self, epoch: _Optional[int] = ..., renewed_at: _Optional[int] = ..., length_ms: _Optional[int] = ...) -> None: ...

class ServerStopped(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClientRegistered(_message.Message):
    __slots__ = ("client", "capacity")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    client: int
    capacity: int
    def __init__(self, client: _Optional[int] = ..., capacity: _Optional[int] = ...) -> None: ...

class RequestAnswered(_message.Message):
    __slots__ = ("client", "sequence", "oldest_open", "reply", "error")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    OLDEST_OPEN_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    client: int
    sequence: int
    oldest_open: int
    reply: bytes
    error: Status
    def __init__(self, client: _Optional[int] = ..., sequence: _Optional[int] = ..., oldest_open: _Optional[int] = ..., reply: _Optional[bytes] = ..., error: _Optional[_Union[Status, _Mapping]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("code", "message", "payloads")
    class PayloadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    payloads: _containers.ScalarMap[str, bytes]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., payloads: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Stamp(_message.Message):
    __slots__ = ("identity", "position", "checksum")
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    identity: str
    position: int
    checksum: int
    def __init__(self, identity: _Optional[str] = ..., position: _Optional[int] = ..., checksum: _Optional[int] = ...) -> None: ...

class ReplyTableSnapshot(_message.Message):
    __slots__ = ("last_client", "clients", "answers", "capacity")
    class Client(_message.Message):
        __slots__ = ("client", "floor")
        CLIENT_FIELD_NUMBER: _ClassVar[int]
        FLOOR_FIELD_NUMBER: _ClassVar[int]
        client: int
        floor: int
        def __init__(self, client: _Optional[int] = ..., floor: _Optional[int] = ...) -> None: ...
    LAST_CLIENT_FIELD_NUMBER: _ClassVar[int]
    CLIENTS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    last_client: int
    clients: _containers.RepeatedCompositeFieldContainer[ReplyTableSnapshot.Client]
    answers: _containers.RepeatedCompositeFieldContainer[RequestAnswered]
    capacity: int
    def __init__(self, last_client: _Optional[int] = ..., clients: _Optional[_Iterable[_Union[ReplyTableSnapshot.Client, _Mapping]]] = ..., answers: _Optional[_Iterable[_Union[RequestAnswered, _Mapping]]] = ..., capacity: _Optional[int] = ...) -> None: ...
