from runtime.wire.pb import coordination_pb2 as _coordination_pb2
from runtime.wire.pb import rendezvous_events_pb2 as _rendezvous_events_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Failure(_message.Message):
    __slots__ = ("code", "message", "task", "reported")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    task: str
    reported: bool
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., task: _Optional[str] = ..., reported: bool = ...) -> None: ...

class AttemptOpened(_message.Message):
    __slots__ = ("number", "id", "service_incarnation", "config", "reason")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SERVICE_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    number: int
    id: str
    service_incarnation: int
    config: _coordination_pb2.Config
    reason: str
    def __init__(self, number: _Optional[int] = ..., id: _Optional[str] = ..., service_incarnation: _Optional[int] = ..., config: _Optional[_Union[_coordination_pb2.Config, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...

class TaskRegistered(_message.Message):
    __slots__ = ("task", "incarnation", "recoverable")
    TASK_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    task: str
    incarnation: int
    recoverable: bool
    def __init__(self, task: _Optional[str] = ..., incarnation: _Optional[int] = ..., recoverable: bool = ...) -> None: ...

class TaskFailed(_message.Message):
    __slots__ = ("task", "failure", "spreads")
    TASK_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    SPREADS_FIELD_NUMBER: _ClassVar[int]
    task: str
    failure: Failure
    spreads: bool
    def __init__(self, task: _Optional[str] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., spreads: bool = ...) -> None: ...

class TaskShutDown(_message.Message):
    __slots__ = ("task", "time")
    TASK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    task: str
    time: int
    def __init__(self, task: _Optional[str] = ..., time: _Optional[int] = ...) -> None: ...

class TaskReset(_message.Message):
    __slots__ = ("task", "time")
    TASK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    task: str
    time: int
    def __init__(self, task: _Optional[str] = ..., time: _Optional[int] = ...) -> None: ...

class DevicesReported(_message.Message):
    __slots__ = ("task", "devices")
    TASK_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    task: str
    devices: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, task: _Optional[str] = ..., devices: _Optional[_Iterable[bytes]] = ...) -> None: ...

class KeySet(_message.Message):
    __slots__ = ("key", "value", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: bytes
    run: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ..., run: _Optional[str] = ...) -> None: ...

class KeyIncremented(_message.Message):
    __slots__ = ("key", "by", "total", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    by: int
    total: int
    run: str
    def __init__(self, key: _Optional[str] = ..., by: _Optional[int] = ..., total: _Optional[int] = ..., run: _Optional[str] = ...) -> None: ...

class KeyAppended(_message.Message):
    __slots__ = ("key", "value", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: bytes
    run: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ..., run: _Optional[str] = ...) -> None: ...

class KeyDeleted(_message.Message):
    __slots__ = ("key", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    run: str
    def __init__(self, key: _Optional[str] = ..., run: _Optional[str] = ...) -> None: ...

class QueuePushed(_message.Message):
    __slots__ = ("key", "value", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: bytes
    run: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ..., run: _Optional[str] = ...) -> None: ...

class QueuePopped(_message.Message):
    __slots__ = ("key", "run")
    KEY_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    key: str
    run: str
    def __init__(self, key: _Optional[str] = ..., run: _Optional[str] = ...) -> None: ...

class BarrierOpened(_message.Message):
    __slots__ = ("barrier", "counter", "members", "timeout_ms", "deadline")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    counter: int
    members: _containers.RepeatedScalarFieldContainer[str]
    timeout_ms: int
    deadline: int
    def __init__(self, barrier: _Optional[str] = ..., counter: _Optional[int] = ..., members: _Optional[_Iterable[str]] = ..., timeout_ms: _Optional[int] = ..., deadline: _Optional[int] = ...) -> None: ...

class TaskArrived(_message.Message):
    __slots__ = ("barrier", "counter", "task", "rejoin_token")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    REJOIN_TOKEN_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    counter: int
    task: str
    rejoin_token: int
    def __init__(self, barrier: _Optional[str] = ..., counter: _Optional[int] = ..., task: _Optional[str] = ..., rejoin_token: _Optional[int] = ...) -> None: ...

class BarrierPassed(_message.Message):
    __slots__ = ("barrier", "counter")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    counter: int
    def __init__(self, barrier: _Optional[str] = ..., counter: _Optional[int] = ...) -> None: ...

class BarrierFailed(_message.Message):
    __slots__ = ("barrier", "counter", "failure", "missing", "never_registered")
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    NEVER_REGISTERED_FIELD_NUMBER: _ClassVar[int]
    barrier: str
    counter: int
    failure: Failure
    missing: _containers.RepeatedScalarFieldContainer[str]
    never_registered: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, barrier: _Optional[str] = ..., counter: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., missing: _Optional[_Iterable[str]] = ..., never_registered: _Optional[_Iterable[str]] = ...) -> None: ...

class AliveAsked(_message.Message):
    __slots__ = ("members", "task", "call")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedScalarFieldContainer[str]
    task: str
    call: int
    def __init__(self, members: _Optional[_Iterable[str]] = ..., task: _Optional[str] = ..., call: _Optional[int] = ...) -> None: ...

class AliveAgreed(_message.Message):
    __slots__ = ("members", "alive", "incarnations", "calls")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    ALIVE_FIELD_NUMBER: _ClassVar[int]
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedScalarFieldContainer[str]
    alive: _containers.RepeatedScalarFieldContainer[str]
    incarnations: _containers.RepeatedScalarFieldContainer[int]
    calls: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, members: _Optional[_Iterable[str]] = ..., alive: _Optional[_Iterable[str]] = ..., incarnations: _Optional[_Iterable[int]] = ..., calls: _Optional[_Iterable[int]] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("name", "phase", "incarnation", "lives", "recoverable", "failure", "left_at", "devices")
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ABSENT: _ClassVar[Task.Phase]
        CONNECTED: _ClassVar[Task.Phase]
        FAILED: _ClassVar[Task.Phase]
        SHUT_DOWN: _ClassVar[Task.Phase]
        RESET: _ClassVar[Task.Phase]
    ABSENT: Task.Phase
    CONNECTED: Task.Phase
    FAILED: Task.Phase
    SHUT_DOWN: Task.Phase
    RESET: Task.Phase
    NAME_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    LIVES_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LEFT_AT_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    name: str
    phase: Task.Phase
    incarnation: int
    lives: int
    recoverable: bool
    failure: Failure
    left_at: int
    devices: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, name: _Optional[str] = ..., phase: _Optional[_Union[Task.Phase, str]] = ..., incarnation: _Optional[int] = ..., lives: _Optional[int] = ..., recoverable: bool = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., left_at: _Optional[int] = ..., devices: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Barrier(_message.Message):
    __slots__ = ("round", "open", "members_known", "arrived", "failures", "rejoined")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_KNOWN_FIELD_NUMBER: _ClassVar[int]
    ARRIVED_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    REJOINED_FIELD_NUMBER: _ClassVar[int]
    round: BarrierOpened
    open: bool
    members_known: bool
    arrived: _containers.RepeatedScalarFieldContainer[str]
    failures: _containers.RepeatedCompositeFieldContainer[BarrierFailed]
    rejoined: _containers.RepeatedCompositeFieldContainer[TaskArrived]
    def __init__(self, round: _Optional[_Union[BarrierOpened, _Mapping]] = ..., open: bool = ..., members_known: bool = ..., arrived: _Optional[_Iterable[str]] = ..., failures: _Optional[_Iterable[_Union[BarrierFailed, _Mapping]]] = ..., rejoined: _Optional[_Iterable[_Union[TaskArrived, _Mapping]]] = ...) -> None: ...

class RetiredIncarnation(_message.Message):
    __slots__ = ("incarnation", "attempt")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    attempt: int
    def __init__(self, incarnation: _Optional[int] = ..., attempt: _Optional[int] = ...) -> None: ...

class CoordinatorSnapshot(_message.Message):
    __slots__ = ("attempt", "version", "tasks", "failures", "barriers", "forgot_barriers", "alive_asked", "alive_agreed", "keys", "retired_incarnations", "retired_ids", "previous_service_incarnation", "previous_shut_down", "queued", "keys_of_run", "runs", "collected_runs")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    BARRIERS_FIELD_NUMBER: _ClassVar[int]
    FORGOT_BARRIERS_FIELD_NUMBER: _ClassVar[int]
    ALIVE_ASKED_FIELD_NUMBER: _ClassVar[int]
    ALIVE_AGREED_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    RETIRED_INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    RETIRED_IDS_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_SERVICE_INCARNATION_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_SHUT_DOWN_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    KEYS_OF_RUN_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    COLLECTED_RUNS_FIELD_NUMBER: _ClassVar[int]
    attempt: AttemptOpened
    version: int
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    failures: _containers.RepeatedCompositeFieldContainer[TaskFailed]
    barriers: _containers.RepeatedCompositeFieldContainer[Barrier]
    forgot_barriers: bool
    alive_asked: _containers.RepeatedCompositeFieldContainer[AliveAsked]
    alive_agreed: _containers.RepeatedCompositeFieldContainer[AliveAgreed]
    keys: _containers.RepeatedCompositeFieldContainer[_coordination_pb2.Entry]
    retired_incarnations: _containers.RepeatedCompositeFieldContainer[RetiredIncarnation]
    retired_ids: _containers.RepeatedScalarFieldContainer[str]
    previous_service_incarnation: int
    previous_shut_down: _containers.RepeatedScalarFieldContainer[str]
    queued: _containers.RepeatedCompositeFieldContainer[_coordination_pb2.Entry]
    keys_of_run: str
    runs: _containers.RepeatedCompositeFieldContainer[_rendezvous_events_pb2.Run]
    collected_runs: _containers.RepeatedCompositeFieldContainer[_rendezvous_events_pb2.RunClosed]
    def __init__(self, attempt: _Optional[_Union[AttemptOpened, _Mapping]] = ..., version: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[TaskFailed, _Mapping]]] = ..., barriers: _Optional[_Iterable[_Union[Barrier, _Mapping]]] = ..., forgot_barriers: bool = ..., alive_asked: _Optional[_Iterable[_Union[AliveAsked, _Mapping]]] = ..., alive_agreed: _Optional[_Iterable[_Union[AliveAgreed, _Mapping]]] = ..., keys: _Optional[_Iterable[_Union[_coordination_pb2.Entry, _Mapping]]] = ..., retired_incarnations: _Optional[_Iterable[_Union[RetiredIncarnation, _Mapping]]] = ..., retired_ids: _Optional[_Iterable[str]] = ..., previous_service_incarnation: _Optional[int] = ..., previous_shut_down: _Optional[_Iterable[str]] = ..., queued: _Optional[_Iterable[_Union[_coordination_pb2.Entry, _Mapping]]] = ..., keys_of_run: _Optional[str] = ..., runs: _Optional[_Iterable[_Union[_rendezvous_events_pb2.Run, _Mapping]]] = ..., collected_runs: _Optional[_Iterable[_Union[_rendezvous_events_pb2.RunClosed, _Mapping]]] = ...) -> None: ...
