from eventstore import journal_pb2 as _journal_pb2
from runtime.wire.pb import data_pb2 as _data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TaskAccepted(_message.Message):
    __slots__ = ("task", "seen")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    task: _data_pb2.TaskDef
    seen: _journal_pb2.Stamp
    def __init__(self, task: _Optional[_Union[_data_pb2.TaskDef, _Mapping]] = ..., seen: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ...) -> None: ...

class TaskFinished(_message.Message):
    __slots__ = ("task", "seen")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    task: int
    seen: _journal_pb2.Stamp
    def __init__(self, task: _Optional[int] = ..., seen: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ...) -> None: ...

class CompletionReported(_message.Message):
    __slots__ = ("task", "seen")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    task: int
    seen: _journal_pb2.Stamp
    def __init__(self, task: _Optional[int] = ..., seen: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ...) -> None: ...

class TaskDropped(_message.Message):
    __slots__ = ("task", "seen")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    task: int
    seen: _journal_pb2.Stamp
    def __init__(self, task: _Optional[int] = ..., seen: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ...) -> None: ...

class DatasetStored(_message.Message):
    __slots__ = ("definition",)
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    definition: _data_pb2.DatasetDef
    def __init__(self, definition: _Optional[_Union[_data_pb2.DatasetDef, _Mapping]] = ...) -> None: ...

class DatasetDiscarded(_message.Message):
    __slots__ = ("dataset",)
    DATASET_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    def __init__(self, dataset: _Optional[str] = ...) -> None: ...

class DispatcherChanged(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class DataWorkerSnapshot(_message.Message):
    __slots__ = ("dispatcher", "running", "finished", "unreported", "datasets")
    DISPATCHER_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    UNREPORTED_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    dispatcher: _journal_pb2.Stamp
    running: _containers.RepeatedCompositeFieldContainer[_data_pb2.TaskDef]
    finished: _containers.RepeatedCompositeFieldContainer[_data_pb2.TaskDef]
    unreported: _containers.RepeatedScalarFieldContainer[int]
    datasets: _containers.RepeatedCompositeFieldContainer[_data_pb2.DatasetDef]
    def __init__(self, dispatcher: _Optional[_Union[_journal_pb2.Stamp, _Mapping]] = ..., running: _Optional[_Iterable[_Union[_data_pb2.TaskDef, _Mapping]]] = ..., finished: _Optional[_Iterable[_Union[_data_pb2.TaskDef, _Mapping]]] = ..., unreported: _Optional[_Iterable[int]] = ..., datasets: _Optional[_Iterable[_Union[_data_pb2.DatasetDef, _Mapping]]] = ...) -> None: ...
