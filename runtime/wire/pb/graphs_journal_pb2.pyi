from runtime.wire.pb import core_pb2 as _core_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class VariableName(_message.Message):
    __slots__ = ("name", "container", "session")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    container: str
    session: str
    def __init__(self, name: _Optional[str] = ..., container: _Optional[str] = ..., session: _Optional[str] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("variable", "rows", "value", "staged", "updates", "copy_of")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    STAGED_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    COPY_OF_FIELD_NUMBER: _ClassVar[int]
    variable: VariableName
    rows: _core_pb2.TensorProto
    value: _core_pb2.TensorProto
    staged: int
    updates: int
    copy_of: VariableName
    def __init__(self, variable: _Optional[_Union[VariableName, _Mapping]] = ..., rows: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ..., value: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ..., staged: _Optional[int] = ..., updates: _Optional[int] = ..., copy_of: _Optional[_Union[VariableName, _Mapping]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("name", "tensor", "handle", "dead")
    class Handle(_message.Message):
        __slots__ = ("variable", "dtype", "shape")
        VARIABLE_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        variable: VariableName
        dtype: int
        shape: _core_pb2.TensorShapeProto
        def __init__(self, variable: _Optional[_Union[VariableName, _Mapping]] = ..., dtype: _Optional[int] = ..., shape: _Optional[_Union[_core_pb2.TensorShapeProto, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    DEAD_FIELD_NUMBER: _ClassVar[int]
    name: str
    tensor: _core_pb2.TensorProto
    handle: Value.Handle
    dead: bool
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ..., handle: _Optional[_Union[Value.Handle, _Mapping]] = ..., dead: bool = ...) -> None: ...

class Draw(_message.Message):
    __slots__ = ("session", "graph", "node", "blocks")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    session: str
    graph: str
    node: str
    blocks: int
    def __init__(self, session: _Optional[str] = ..., graph: _Optional[str] = ..., node: _Optional[str] = ..., blocks: _Optional[int] = ...) -> None: ...

class StepRecord(_message.Message):
    __slots__ = ("step_id", "session", "graph", "request_id", "complete", "finished", "fetched", "sent", "earlier_request_ids", "draws")
    class Node(_message.Message):
        __slots__ = ("index", "dead", "outputs")
        INDEX_FIELD_NUMBER: _ClassVar[int]
        DEAD_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        index: int
        dead: bool
        outputs: _containers.RepeatedCompositeFieldContainer[Value]
        def __init__(self, index: _Optional[int] = ..., dead: bool = ..., outputs: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...
    STEP_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FETCHED_FIELD_NUMBER: _ClassVar[int]
    SENT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_REQUEST_IDS_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    step_id: int
    session: str
    graph: str
    request_id: int
    complete: bool
    finished: _containers.RepeatedCompositeFieldContainer[StepRecord.Node]
    fetched: _containers.RepeatedCompositeFieldContainer[Value]
    sent: _containers.RepeatedCompositeFieldContainer[Value]
    earlier_request_ids: _containers.RepeatedScalarFieldContainer[int]
    draws: _containers.RepeatedCompositeFieldContainer[Draw]
    def __init__(self, step_id: _Optional[int] = ..., session: _Optional[str] = ..., graph: _Optional[str] = ..., request_id: _Optional[int] = ..., complete: bool = ..., finished: _Optional[_Iterable[_Union[StepRecord.Node, _Mapping]]] = ..., fetched: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., sent: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., earlier_request_ids: _Optional[_Iterable[int]] = ..., draws: _Optional[_Iterable[_Union[Draw, _Mapping]]] = ...) -> None: ...

class Phase(_message.Message):
    __slots__ = ("writes",)
    WRITES_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, writes: _Optional[_Iterable[int]] = ...) -> None: ...

class GraphRegistered(_message.Message):
    __slots__ = ("session", "graph", "nodes", "graph_def", "device", "function")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    GRAPH_DEF_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    session: str
    graph: str
    nodes: int
    graph_def: bytes
    device: str
    function: str
    def __init__(self, session: _Optional[str] = ..., graph: _Optional[str] = ..., nodes: _Optional[int] = ..., graph_def: _Optional[bytes] = ..., device: _Optional[str] = ..., function: _Optional[str] = ...) -> None: ...

class GraphDeregistered(_message.Message):
    __slots__ = ("session", "graph")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    session: str
    graph: str
    def __init__(self, session: _Optional[str] = ..., graph: _Optional[str] = ...) -> None: ...

class PhasesFound(_message.Message):
    __slots__ = ("session", "graph", "phases")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    PHASES_FIELD_NUMBER: _ClassVar[int]
    session: str
    graph: str
    phases: _containers.RepeatedCompositeFieldContainer[Phase]
    def __init__(self, session: _Optional[str] = ..., graph: _Optional[str] = ..., phases: _Optional[_Iterable[_Union[Phase, _Mapping]]] = ...) -> None: ...

class ValueStaged(_message.Message):
    __slots__ = ("number", "size", "offset", "data")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    number: int
    size: int
    offset: int
    data: bytes
    def __init__(self, number: _Optional[int] = ..., size: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class StepCommitted(_message.Message):
    __slots__ = ("writes", "step", "cleaned_up")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    CLEANED_UP_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    step: StepRecord
    cleaned_up: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., step: _Optional[_Union[StepRecord, _Mapping]] = ..., cleaned_up: _Optional[_Iterable[int]] = ...) -> None: ...

class VariableReinitialised(_message.Message):
    __slots__ = ("variable", "session", "updates_lost")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    UPDATES_LOST_FIELD_NUMBER: _ClassVar[int]
    variable: VariableName
    session: str
    updates_lost: int
    def __init__(self, variable: _Optional[_Union[VariableName, _Mapping]] = ..., session: _Optional[str] = ..., updates_lost: _Optional[int] = ...) -> None: ...

class VariablesCleared(_message.Message):
    __slots__ = ("containers", "variables")
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    containers: _containers.RepeatedScalarFieldContainer[str]
    variables: _containers.RepeatedCompositeFieldContainer[VariableName]
    def __init__(self, containers: _Optional[_Iterable[str]] = ..., variables: _Optional[_Iterable[_Union[VariableName, _Mapping]]] = ...) -> None: ...

class HandleOpened(_message.Message):
    __slots__ = ("session", "handle", "resource")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    session: str
    handle: str
    resource: Value.Handle
    def __init__(self, session: _Optional[str] = ..., handle: _Optional[str] = ..., resource: _Optional[_Union[Value.Handle, _Mapping]] = ...) -> None: ...

class HandlesReleased(_message.Message):
    __slots__ = ("session", "handles", "variables")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    HANDLES_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    session: str
    handles: _containers.RepeatedScalarFieldContainer[str]
    variables: _containers.RepeatedCompositeFieldContainer[VariableName]
    def __init__(self, session: _Optional[str] = ..., handles: _Optional[_Iterable[str]] = ..., variables: _Optional[_Iterable[_Union[VariableName, _Mapping]]] = ...) -> None: ...

class SavingDeferred(_message.Message):
    __slots__ = ("since", "every_seconds")
    SINCE_FIELD_NUMBER: _ClassVar[int]
    EVERY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    since: int
    every_seconds: float
    def __init__(self, since: _Optional[int] = ..., every_seconds: _Optional[float] = ...) -> None: ...

class VariablesSaved(_message.Message):
    __slots__ = ("writes", "steps", "cleaned_up", "as_of", "commits", "caught_up", "draws")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    CLEANED_UP_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    CAUGHT_UP_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    steps: _containers.RepeatedCompositeFieldContainer[StepRecord]
    cleaned_up: _containers.RepeatedScalarFieldContainer[int]
    as_of: int
    commits: int
    caught_up: bool
    draws: _containers.RepeatedCompositeFieldContainer[Draw]
    def __init__(self, writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[StepRecord, _Mapping]]] = ..., cleaned_up: _Optional[_Iterable[int]] = ..., as_of: _Optional[int] = ..., commits: _Optional[int] = ..., caught_up: bool = ..., draws: _Optional[_Iterable[_Union[Draw, _Mapping]]] = ...) -> None: ...

class VariablesWentBack(_message.Message):
    __slots__ = ("to", "every_seconds")
    TO_FIELD_NUMBER: _ClassVar[int]
    EVERY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    to: int
    every_seconds: float
    def __init__(self, to: _Optional[int] = ..., every_seconds: _Optional[float] = ...) -> None: ...

class PartialRunFed(_message.Message):
    __slots__ = ("step_id", "session", "graph", "request_id", "feeds")
    STEP_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    FEEDS_FIELD_NUMBER: _ClassVar[int]
    step_id: int
    session: str
    graph: str
    request_id: int
    feeds: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, step_id: _Optional[int] = ..., session: _Optional[str] = ..., graph: _Optional[str] = ..., request_id: _Optional[int] = ..., feeds: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class PartialRunEnded(_message.Message):
    __slots__ = ("step", "failure")
    STEP_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    step: StepRecord
    failure: str
    def __init__(self, step: _Optional[_Union[StepRecord, _Mapping]] = ..., failure: _Optional[str] = ...) -> None: ...

class Graph(_message.Message):
    __slots__ = ("registered", "found")
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    registered: GraphRegistered
    found: PhasesFound
    def __init__(self, registered: _Optional[_Union[GraphRegistered, _Mapping]] = ..., found: _Optional[_Union[PhasesFound, _Mapping]] = ...) -> None: ...

class Variable(_message.Message):
    __slots__ = ("variable", "updates", "value")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    variable: VariableName
    updates: int
    value: _core_pb2.TensorProto
    def __init__(self, variable: _Optional[_Union[VariableName, _Mapping]] = ..., updates: _Optional[int] = ..., value: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("variable", "offset", "data")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    variable: VariableName
    offset: int
    data: bytes
    def __init__(self, variable: _Optional[_Union[VariableName, _Mapping]] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class GraphSnapshot(_message.Message):
    __slots__ = ("graphs_registered", "unsaved", "spent_requests", "graphs", "variables", "pieces", "staged", "steps", "partial_calls", "handles", "draws")
    GRAPHS_REGISTERED_FIELD_NUMBER: _ClassVar[int]
    UNSAVED_FIELD_NUMBER: _ClassVar[int]
    SPENT_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    GRAPHS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    STAGED_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_CALLS_FIELD_NUMBER: _ClassVar[int]
    HANDLES_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    graphs_registered: int
    unsaved: SavingDeferred
    spent_requests: _containers.RepeatedScalarFieldContainer[int]
    graphs: _containers.RepeatedCompositeFieldContainer[Graph]
    variables: _containers.RepeatedCompositeFieldContainer[Variable]
    pieces: _containers.RepeatedCompositeFieldContainer[Piece]
    staged: _containers.RepeatedCompositeFieldContainer[ValueStaged]
    steps: _containers.RepeatedCompositeFieldContainer[StepRecord]
    partial_calls: _containers.RepeatedCompositeFieldContainer[PartialRunFed]
    handles: _containers.RepeatedCompositeFieldContainer[HandleOpened]
    draws: _containers.RepeatedCompositeFieldContainer[Draw]
    def __init__(self, graphs_registered: _Optional[int] = ..., unsaved: _Optional[_Union[SavingDeferred, _Mapping]] = ..., spent_requests: _Optional[_Iterable[int]] = ..., graphs: _Optional[_Iterable[_Union[Graph, _Mapping]]] = ..., variables: _Optional[_Iterable[_Union[Variable, _Mapping]]] = ..., pieces: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., staged: _Optional[_Iterable[_Union[ValueStaged, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[StepRecord, _Mapping]]] = ..., partial_calls: _Optional[_Iterable[_Union[PartialRunFed, _Mapping]]] = ..., handles: _Optional[_Iterable[_Union[HandleOpened, _Mapping]]] = ..., draws: _Optional[_Iterable[_Union[Draw, _Mapping]]] = ...) -> None: ...
