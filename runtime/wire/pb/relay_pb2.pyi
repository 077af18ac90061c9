from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Parcel(_message.Message):
    __slots__ = ("key", "tensor", "code", "message", "held_before")
    KEY_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HELD_BEFORE_FIELD_NUMBER: _ClassVar[int]
    key: str
    tensor: bytes
    code: int
    message: str
    held_before: int
    def __init__(self, key: _Optional[str] = ..., tensor: _Optional[bytes] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., held_before: _Optional[int] = ...) -> None: ...

class AdvanceRequest(_message.Message):
    __slots__ = ("path", "request", "call_id", "step_id", "pulled", "pulling", "held", "at_once", "finished_step_ids")
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    STEP_ID_FIELD_NUMBER: _ClassVar[int]
    PULLED_FIELD_NUMBER: _ClassVar[int]
    PULLING_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    AT_ONCE_FIELD_NUMBER: _ClassVar[int]
    FINISHED_STEP_IDS_FIELD_NUMBER: _ClassVar[int]
    path: str
    request: bytes
    call_id: int
    step_id: int
    pulled: _containers.RepeatedCompositeFieldContainer[Parcel]
    pulling: _containers.RepeatedScalarFieldContainer[str]
    held: _containers.RepeatedScalarFieldContainer[str]
    at_once: bool
    finished_step_ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, path: _Optional[str] = ..., request: _Optional[bytes] = ..., call_id: _Optional[int] = ..., step_id: _Optional[int] = ..., pulled: _Optional[_Iterable[_Union[Parcel, _Mapping]]] = ..., pulling: _Optional[_Iterable[str]] = ..., held: _Optional[_Iterable[str]] = ..., at_once: bool = ..., finished_step_ids: _Optional[_Iterable[int]] = ...) -> None: ...

class AdvanceResponse(_message.Message):
    __slots__ = ("sent", "wanted", "response", "is_stalled")
    class Want(_message.Message):
        __slots__ = ("key", "address", "group")
        KEY_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        GROUP_FIELD_NUMBER: _ClassVar[int]
        key: str
        address: str
        group: int
        def __init__(self, key: _Optional[str] = ..., address: _Optional[str] = ..., group: _Optional[int] = ...) -> None: ...
    SENT_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    IS_STALLED_FIELD_NUMBER: _ClassVar[int]
    sent: _containers.RepeatedCompositeFieldContainer[Parcel]
    wanted: _containers.RepeatedCompositeFieldContainer[AdvanceResponse.Want]
    response: bytes
    is_stalled: bool
    def __init__(self, sent: _Optional[_Iterable[_Union[Parcel, _Mapping]]] = ..., wanted: _Optional[_Iterable[_Union[AdvanceResponse.Want, _Mapping]]] = ..., response: _Optional[bytes] = ..., is_stalled: bool = ...) -> None: ...
