from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunOpened(_message.Message):
    __slots__ = ("run", "min_nodes", "max_nodes", "last_call_ms", "round")
    RUN_FIELD_NUMBER: _ClassVar[int]
    MIN_NODES_FIELD_NUMBER: _ClassVar[int]
    MAX_NODES_FIELD_NUMBER: _ClassVar[int]
    LAST_CALL_MS_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    run: str
    min_nodes: int
    max_nodes: int
    last_call_ms: int
    round: int
    def __init__(self, run: _Optional[str] = ..., min_nodes: _Optional[int] = ..., max_nodes: _Optional[int] = ..., last_call_ms: _Optional[int] = ..., round: _Optional[int] = ...) -> None: ...

class NodeJoined(_message.Message):
    __slots__ = ("run", "round", "incarnation", "join", "name", "host", "time", "late")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    incarnation: int
    join: int
    name: str
    host: str
    time: int
    late: bool
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., incarnation: _Optional[int] = ..., join: _Optional[int] = ..., name: _Optional[str] = ..., host: _Optional[str] = ..., time: _Optional[int] = ..., late: bool = ...) -> None: ...

class RoundOpened(_message.Message):
    __slots__ = ("run", "round", "members")
    class Member(_message.Message):
        __slots__ = ("incarnation", "name", "home")
        INCARNATION_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        HOME_FIELD_NUMBER: _ClassVar[int]
        incarnation: int
        name: str
        home: int
        def __init__(self, incarnation: _Optional[int] = ..., name: _Optional[str] = ..., home: _Optional[int] = ...) -> None: ...
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    members: _containers.RepeatedCompositeFieldContainer[RoundOpened.Member]
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., members: _Optional[_Iterable[_Union[RoundOpened.Member, _Mapping]]] = ...) -> None: ...

class RoundEnded(_message.Message):
    __slots__ = ("run", "round", "reason", "makes_room")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MAKES_ROOM_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    reason: str
    makes_room: bool
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., reason: _Optional[str] = ..., makes_room: bool = ...) -> None: ...

class TrainerEnded(_message.Message):
    __slots__ = ("run", "round", "node", "rank", "pid", "status", "time", "stopped", "exception", "traceback", "step", "records", "record_count", "silent_seconds", "followed")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    EXCEPTION_FIELD_NUMBER: _ClassVar[int]
    TRACEBACK_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RECORD_COUNT_FIELD_NUMBER: _ClassVar[int]
    SILENT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FOLLOWED_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    node: str
    rank: int
    pid: int
    status: int
    time: int
    stopped: bool
    exception: str
    traceback: str
    step: int
    records: _containers.RepeatedScalarFieldContainer[int]
    record_count: int
    silent_seconds: float
    followed: bool
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., node: _Optional[str] = ..., rank: _Optional[int] = ..., pid: _Optional[int] = ..., status: _Optional[int] = ..., time: _Optional[int] = ..., stopped: bool = ..., exception: _Optional[str] = ..., traceback: _Optional[str] = ..., step: _Optional[int] = ..., records: _Optional[_Iterable[int]] = ..., record_count: _Optional[int] = ..., silent_seconds: _Optional[float] = ..., followed: bool = ...) -> None: ...

class TrainingResumed(_message.Message):
    __slots__ = ("run", "round", "step", "world_size", "source", "why", "new_ranks", "kept", "gathering_seconds", "grouping_seconds", "restoring_seconds")
    class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        START: _ClassVar[TrainingResumed.Source]
        SURVIVORS: _ClassVar[TrainingResumed.Source]
        CHECKPOINT: _ClassVar[TrainingResumed.Source]
    START: TrainingResumed.Source
    SURVIVORS: TrainingResumed.Source
    CHECKPOINT: TrainingResumed.Source
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    NEW_RANKS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    GATHERING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    GROUPING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RESTORING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    step: int
    world_size: int
    source: TrainingResumed.Source
    why: str
    new_ranks: _containers.RepeatedScalarFieldContainer[int]
    kept: int
    gathering_seconds: float
    grouping_seconds: float
    restoring_seconds: float
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., step: _Optional[int] = ..., world_size: _Optional[int] = ..., source: _Optional[_Union[TrainingResumed.Source, str]] = ..., why: _Optional[str] = ..., new_ranks: _Optional[_Iterable[int]] = ..., kept: _Optional[int] = ..., gathering_seconds: _Optional[float] = ..., grouping_seconds: _Optional[float] = ..., restoring_seconds: _Optional[float] = ...) -> None: ...

class SizesLimited(_message.Message):
    __slots__ = ("run", "round", "sizes")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class CheckpointSaved(_message.Message):
    __slots__ = ("run", "round", "step", "path", "bytes", "seconds")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    step: int
    path: str
    bytes: int
    seconds: float
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., step: _Optional[int] = ..., path: _Optional[str] = ..., bytes: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class CheckpointPassedOver(_message.Message):
    __slots__ = ("run", "round", "path", "reason")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    path: str
    reason: str
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., path: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class NodeLeft(_message.Message):
    __slots__ = ("run", "round", "incarnation", "name", "how", "silent_since")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOW_FIELD_NUMBER: _ClassVar[int]
    SILENT_SINCE_FIELD_NUMBER: _ClassVar[int]
    run: str
    round: int
    incarnation: int
    name: str
    how: str
    silent_since: int
    def __init__(self, run: _Optional[str] = ..., round: _Optional[int] = ..., incarnation: _Optional[int] = ..., name: _Optional[str] = ..., how: _Optional[str] = ..., silent_since: _Optional[int] = ...) -> None: ...

class RunClosed(_message.Message):
    __slots__ = ("run", "failed", "reason", "round")
    RUN_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    run: str
    failed: bool
    reason: str
    round: int
    def __init__(self, run: _Optional[str] = ..., failed: bool = ..., reason: _Optional[str] = ..., round: _Optional[int] = ...) -> None: ...

class RunCollected(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: str
    def __init__(self, run: _Optional[str] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("joined", "home", "rank")
    JOINED_FIELD_NUMBER: _ClassVar[int]
    HOME_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    joined: NodeJoined
    home: int
    rank: int
    def __init__(self, joined: _Optional[_Union[NodeJoined, _Mapping]] = ..., home: _Optional[int] = ..., rank: _Optional[int] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ("opened", "round", "size", "nodes", "vacancies", "last_call", "finishing", "ended", "closed", "first_end", "first_loss", "sizes")
    class Vacancy(_message.Message):
        __slots__ = ("home", "host")
        HOME_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        home: int
        host: str
        def __init__(self, home: _Optional[int] = ..., host: _Optional[str] = ...) -> None: ...
    OPENED_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    VACANCIES_FIELD_NUMBER: _ClassVar[int]
    LAST_CALL_FIELD_NUMBER: _ClassVar[int]
    FINISHING_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    FIRST_END_FIELD_NUMBER: _ClassVar[int]
    FIRST_LOSS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    opened: RunOpened
    round: int
    size: int
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    vacancies: _containers.RepeatedCompositeFieldContainer[Run.Vacancy]
    last_call: int
    finishing: bool
    ended: RoundEnded
    closed: RunClosed
    first_end: TrainerEnded
    first_loss: NodeLeft
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, opened: _Optional[_Union[RunOpened, _Mapping]] = ..., round: _Optional[int] = ..., size: _Optional[int] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., vacancies: _Optional[_Iterable[_Union[Run.Vacancy, _Mapping]]] = ..., last_call: _Optional[int] = ..., finishing: bool = ..., ended: _Optional[_Union[RoundEnded, _Mapping]] = ..., closed: _Optional[_Union[RunClosed, _Mapping]] = ..., first_end: _Optional[_Union[TrainerEnded, _Mapping]] = ..., first_loss: _Optional[_Union[NodeLeft, _Mapping]] = ..., sizes: _Optional[_Iterable[int]] = ...) -> None: ...
