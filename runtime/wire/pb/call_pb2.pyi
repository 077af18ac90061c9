from eventstore import journal_pb2 as _journal_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CallHeader(_message.Message):
    __slots__ = ("seen", "client", "sequence", "oldest_open")
    SEEN_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    OLDEST_OPEN_FIELD_NUMBER: _ClassVar[int]
    seen: _journal_pb2.Stamp
    client: int
    sequence: int
    oldest_open: int
    def __init__(self, seen: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ..., client: _Optional[int] = ..., sequence: _Optional[int] = ..., oldest_open: _Optional[int] = ...) -> None: ...

class ErrorPayloads(_message.Message):
    __slots__ = ("payloads",)
    class PayloadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    payloads: _containers.ScalarMap[str, bytes]
    def __init__(self, payloads: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Calls(_message.Message):
    __slots__ = ("calls", "cancelled")
    class Call(_message.Message):
        __slots__ = ("number", "path", "request", "header")
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        PATH_FIELD_NUMBER: _ClassVar[int]
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        HEADER_FIELD_NUMBER: _ClassVar[int]
        number: int
        path: str
        request: bytes
        header: bytes
        def __init__(self, number: _Optional[int] = ..., path: _Optional[str] = ..., request: _Optional[bytes] = ..., header: _Optional[bytes] = ...) -> None: ...
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Calls.Call]
    cancelled: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, calls: _Optional[_Iterable[_Union[Calls.Call, _Mapping]]] = ..., cancelled: _Optional[_Iterable[int]] = ...) -> None: ...

class Answers(_message.Message):
    __slots__ = ("answers", "replies")
    class Answer(_message.Message):
        __slots__ = ("number", "reply", "code", "message", "payloads", "stamp")
        class PayloadsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: bytes
            def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        REPLY_FIELD_NUMBER: _ClassVar[int]
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        PAYLOADS_FIELD_NUMBER: _ClassVar[int]
        STAMP_FIELD_NUMBER: _ClassVar[int]
        number: int
        reply: int
        code: int
        message: str
        payloads: _containers.ScalarMap[str, bytes]
        stamp: bytes
        def __init__(self, number: _Optional[int] = ..., reply: _Optional[int] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., payloads: _Optional[_Mapping[str, bytes]] = ..., stamp: _Optional[bytes] = ...) -> None: ...
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[Answers.Answer]
    replies: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, answers: _Optional[_Iterable[_Union[Answers.Answer, _Mapping]]] = ..., replies: _Optional[_Iterable[bytes]] = ...) -> None: ...

class RegisterClientRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RegisterClientResponse(_message.Message):
    __slots__ = ("client",)
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    client: int
    def __init__(self, client: _Optional[int] = ...) -> None: ...
