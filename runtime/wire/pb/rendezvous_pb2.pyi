from runtime.wire.pb import rendezvous_events_pb2 as _rendezvous_events_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NodeId(_message.Message):
    __slots__ = ("run", "incarnation", "join")
    RUN_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    run: str
    incarnation: int
    join: int
    def __init__(self, run: _Optional[str] = ..., incarnation: _Optional[int] = ..., join: _Optional[int] = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("node", "name", "host", "min_nodes", "max_nodes", "last_call_ms", "hold_ms", "last_round", "reason", "is_alone")
    NODE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    MIN_NODES_FIELD_NUMBER: _ClassVar[int]
    MAX_NODES_FIELD_NUMBER: _ClassVar[int]
    LAST_CALL_MS_FIELD_NUMBER: _ClassVar[int]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    LAST_ROUND_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    IS_ALONE_FIELD_NUMBER: _ClassVar[int]
    node: NodeId
    name: str
    host: str
    min_nodes: int
    max_nodes: int
    last_call_ms: int
    hold_ms: int
    last_round: int
    reason: str
    is_alone: bool
    def __init__(self, node: _Optional[_Union[NodeId, _Mapping]] = ..., name: _Optional[str] = ..., host: _Optional[str] = ..., min_nodes: _Optional[int] = ..., max_nodes: _Optional[int] = ..., last_call_ms: _Optional[int] = ..., hold_ms: _Optional[int] = ..., last_round: _Optional[int] = ..., reason: _Optional[str] = ..., is_alone: bool = ...) -> None: ...

class JoinResponse(_message.Message):
    __slots__ = ("round", "rank", "nodes", "closed", "waiting", "stands_by")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    STANDS_BY_FIELD_NUMBER: _ClassVar[int]
    round: int
    rank: int
    nodes: int
    closed: _rendezvous_events_pb2.RunClosed
    waiting: str
    stands_by: bool
    def __init__(self, round: _Optional[int] = ..., rank: _Optional[int] = ..., nodes: _Optional[int] = ..., closed: _Optional[_Union[_rendezvous_events_pb2.RunClosed, _Mapping]] = ..., waiting: _Optional[str] = ..., stands_by: bool = ...) -> None: ...

class BeatRequest(_message.Message):
    __slots__ = ("node", "knows_round_is_over", "hold_ms")
    NODE_FIELD_NUMBER: _ClassVar[int]
    KNOWS_ROUND_IS_OVER_FIELD_NUMBER: _ClassVar[int]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    node: NodeId
    knows_round_is_over: bool
    hold_ms: int
    def __init__(self, node: _Optional[_Union[NodeId, _Mapping]] = ..., knows_round_is_over: bool = ..., hold_ms: _Optional[int] = ...) -> None: ...

class BeatResponse(_message.Message):
    __slots__ = ("ended",)
    ENDED_FIELD_NUMBER: _ClassVar[int]
    ended: _rendezvous_events_pb2.RoundEnded
    def __init__(self, ended: _Optional[_Union[_rendezvous_events_pb2.RoundEnded, _Mapping]] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("node", "trainer", "resumed", "saved", "passed_over", "limited")
    NODE_FIELD_NUMBER: _ClassVar[int]
    TRAINER_FIELD_NUMBER: _ClassVar[int]
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    SAVED_FIELD_NUMBER: _ClassVar[int]
    PASSED_OVER_FIELD_NUMBER: _ClassVar[int]
    LIMITED_FIELD_NUMBER: _ClassVar[int]
    node: NodeId
    trainer: _rendezvous_events_pb2.TrainerEnded
    resumed: _rendezvous_events_pb2.TrainingResumed
    saved: _rendezvous_events_pb2.CheckpointSaved
    passed_over: _rendezvous_events_pb2.CheckpointPassedOver
    limited: _rendezvous_events_pb2.SizesLimited
    def __init__(self, node: _Optional[_Union[NodeId, _Mapping]] = ..., trainer: _Optional[_Union[_rendezvous_events_pb2.TrainerEnded, _Mapping]] = ..., resumed: _Optional[_Union[_rendezvous_events_pb2.TrainingResumed, _Mapping]] = ..., saved: _Optional[_Union[_rendezvous_events_pb2.CheckpointSaved, _Mapping]] = ..., passed_over: _Optional[_Union[_rendezvous_events_pb2.CheckpointPassedOver, _Mapping]] = ..., limited: _Optional[_Union[_rendezvous_events_pb2.SizesLimited, _Mapping]] = ...) -> None: ...

class LeaveRequest(_message.Message):
    __slots__ = ("node", "why")
    class Why(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STOPPED: _ClassVar[LeaveRequest.Why]
        FINISHED: _ClassVar[LeaveRequest.Why]
        FAILED: _ClassVar[LeaveRequest.Why]
    STOPPED: LeaveRequest.Why
    FINISHED: LeaveRequest.Why
    FAILED: LeaveRequest.Why
    NODE_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    node: NodeId
    why: LeaveRequest.Why
    def __init__(self, node: _Optional[_Union[NodeId, _Mapping]] = ..., why: _Optional[_Union[LeaveRequest.Why, str]] = ...) -> None: ...
