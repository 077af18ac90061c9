from runtime.wire.pb import coordination_pb2 as _coordination_pb2
from runtime.wire.pb import rendezvous_pb2 as _rendezvous_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StoreRequest(_message.Message):
    __slots__ = ("op", "keys", "values", "number", "node", "ends_with_round", "caller")
    class Op(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[StoreRequest.Op]
        SET: _ClassVar[StoreRequest.Op]
        COMPARE_AND_SET: _ClassVar[StoreRequest.Op]
        ADD: _ClassVar[StoreRequest.Op]
        APPEND: _ClassVar[StoreRequest.Op]
        DELETE: _ClassVar[StoreRequest.Op]
        PUSH: _ClassVar[StoreRequest.Op]
        POP: _ClassVar[StoreRequest.Op]
        GET: _ClassVar[StoreRequest.Op]
        CHECK: _ClassVar[StoreRequest.Op]
        COUNT: _ClassVar[StoreRequest.Op]
        LIST: _ClassVar[StoreRequest.Op]
        LENGTH: _ClassVar[StoreRequest.Op]
        WAIT: _ClassVar[StoreRequest.Op]
        WAIT_FOR_COUNT: _ClassVar[StoreRequest.Op]
        WAIT_FOR_ITEM: _ClassVar[StoreRequest.Op]
    UNKNOWN: StoreRequest.Op
    SET: StoreRequest.Op
    COMPARE_AND_SET: StoreRequest.Op
    ADD: StoreRequest.Op
    APPEND: StoreRequest.Op
    DELETE: StoreRequest.Op
    PUSH: StoreRequest.Op
    POP: StoreRequest.Op
    GET: StoreRequest.Op
    CHECK: StoreRequest.Op
    COUNT: StoreRequest.Op
    LIST: StoreRequest.Op
    LENGTH: StoreRequest.Op
    WAIT: StoreRequest.Op
    WAIT_FOR_COUNT: StoreRequest.Op
    WAIT_FOR_ITEM: StoreRequest.Op
    OP_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ENDS_WITH_ROUND_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    op: StoreRequest.Op
    keys: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[bytes]
    number: int
    node: _rendezvous_pb2.NodeId
    ends_with_round: bool
    caller: _coordination_pb2.Caller
    def __init__(self, op: _Optional[_Union[StoreRequest.Op, str]] = ..., keys: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[bytes]] = ..., number: _Optional[int] = ..., node: _Optional[_Union[_rendezvous_pb2.NodeId, _Mapping]] = ..., ends_with_round: bool = ..., caller: _Optional[_Union[_coordination_pb2.Caller, _Mapping]] = ...) -> None: ...

class StoreResponse(_message.Message):
    __slots__ = ("number", "values", "keys")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    number: int
    values: _containers.RepeatedScalarFieldContainer[bytes]
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, number: _Optional[int] = ..., values: _Optional[_Iterable[bytes]] = ..., keys: _Optional[_Iterable[str]] = ...) -> None: ...
