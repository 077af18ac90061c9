from runtime.wire.pb import core_pb2 as _core_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CreateContextRequest(_message.Message):
    __slots__ = ("server_def", "keep_alive_secs", "cluster_device_attributes", "context_id", "context_view_id", "clear_existing_contexts")
    SERVER_DEF_FIELD_NUMBER: _ClassVar[int]
    KEEP_ALIVE_SECS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_DEVICE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_VIEW_ID_FIELD_NUMBER: _ClassVar[int]
    CLEAR_EXISTING_CONTEXTS_FIELD_NUMBER: _ClassVar[int]
    server_def: _core_pb2.ServerDef
    keep_alive_secs: int
    cluster_device_attributes: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    context_id: int
    context_view_id: int
    clear_existing_contexts: bool
    def __init__(self, server_def: _Optional[_Union[_core_pb2.ServerDef, _Mapping]] = ..., keep_alive_secs: _Optional[int] = ..., cluster_device_attributes: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., context_id: _Optional[int] = ..., context_view_id: _Optional[int] = ..., clear_existing_contexts: bool = ...) -> None: ...

class ServerSettings(_message.Message):
    __slots__ = ("config",)
    class Config(_message.Message):
        __slots__ = ("isolate_session_state",)
        ISOLATE_SESSION_STATE_FIELD_NUMBER: _ClassVar[int]
        isolate_session_state: bool
        def __init__(self, isolate_session_state: bool = ...) -> None: ...
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    config: ServerSettings.Config
    def __init__(self, config: _Optional[_Union[ServerSettings.Config, _Mapping]] = ...) -> None: ...

class CreateContextResponse(_message.Message):
    __slots__ = ("device_attributes",)
    DEVICE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    device_attributes: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    def __init__(self, device_attributes: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ...) -> None: ...

class UpdateContextRequest(_message.Message):
    __slots__ = ("server_def", "cluster_device_attributes", "context_id", "context_view_id")
    SERVER_DEF_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_DEVICE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_VIEW_ID_FIELD_NUMBER: _ClassVar[int]
    server_def: _core_pb2.ServerDef
    cluster_device_attributes: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    context_id: int
    context_view_id: int
    def __init__(self, server_def: _Optional[_Union[_core_pb2.ServerDef, _Mapping]] = ..., cluster_device_attributes: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ..., context_id: _Optional[int] = ..., context_view_id: _Optional[int] = ...) -> None: ...

class UpdateContextResponse(_message.Message):
    __slots__ = ("device_attributes",)
    DEVICE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    device_attributes: _containers.RepeatedCompositeFieldContainer[_core_pb2.DeviceAttributes]
    def __init__(self, device_attributes: _Optional[_Iterable[_Union[_core_pb2.DeviceAttributes, _Mapping]]] = ...) -> None: ...

class ContextRequest(_message.Message):
    __slots__ = ("context_id",)
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    context_id: int
    def __init__(self, context_id: _Optional[int] = ...) -> None: ...

class CloseContextRequest(_message.Message):
    __slots__ = ("context_id", "context_view_id")
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_VIEW_ID_FIELD_NUMBER: _ClassVar[int]
    context_id: int
    context_view_id: int
    def __init__(self, context_id: _Optional[int] = ..., context_view_id: _Optional[int] = ...) -> None: ...

class KeepAliveResponse(_message.Message):
    __slots__ = ("context_view_id",)
    CONTEXT_VIEW_ID_FIELD_NUMBER: _ClassVar[int]
    context_view_id: int
    def __init__(self, context_view_id: _Optional[int] = ...) -> None: ...

class RemoteHandle(_message.Message):
    __slots__ = ("op_id", "output_num")
    OP_ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NUM_FIELD_NUMBER: _ClassVar[int]
    op_id: int
    output_num: int
    def __init__(self, op_id: _Optional[int] = ..., output_num: _Optional[int] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("id", "name", "attrs", "device", "is_component_function", "func_step_id", "is_function", "op_inputs")
    class Input(_message.Message):
        __slots__ = ("remote_handle", "tensor")
        REMOTE_HANDLE_FIELD_NUMBER: _ClassVar[int]
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        remote_handle: RemoteHandle
        tensor: _core_pb2.TensorProto
        def __init__(self, remote_handle: _Optional[_Union[RemoteHandle, _Mapping]] = ..., tensor: _Optional[_Union[_core_pb2.TensorProto, _Mapping]] = ...) -> None: ...
    class AttrsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _core_pb2.AttrValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_core_pb2.AttrValue, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    IS_COMPONENT_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    FUNC_STEP_ID_FIELD_NUMBER: _ClassVar[int]
    IS_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    OP_INPUTS_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    attrs: _containers.MessageMap[str, _core_pb2.AttrValue]
    device: str
    is_component_function: bool
    func_step_id: int
    is_function: bool
    op_inputs: _containers.RepeatedCompositeFieldContainer[Operation.Input]
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., attrs: _Optional[_Mapping[str, _core_pb2.AttrValue]] = ..., device: _Optional[str] = ..., is_component_function: bool = ..., func_step_id: _Optional[int] = ..., is_function: bool = ..., op_inputs: _Optional[_Iterable[_Union[Operation.Input, _Mapping]]] = ...) -> None: ...

class FunctionDef(_message.Message):
    __slots__ = ("signature", "node_def", "ret", "control_ret")
    class Argument(_message.Message):
        __slots__ = ("name", "type")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        name: str
        type: int
        def __init__(self, name: _Optional[str] = ..., type: _Optional[int] = ...) -> None: ...
    class Signature(_message.Message):
        __slots__ = ("name", "input_arg", "output_arg")
        NAME_FIELD_NUMBER: _ClassVar[int]
        INPUT_ARG_FIELD_NUMBER: _ClassVar[int]
        OUTPUT_ARG_FIELD_NUMBER: _ClassVar[int]
        name: str
        input_arg: _containers.RepeatedCompositeFieldContainer[FunctionDef.Argument]
        output_arg: _containers.RepeatedCompositeFieldContainer[FunctionDef.Argument]
        def __init__(self, name: _Optional[str] = ..., input_arg: _Optional[_Iterable[_Union[FunctionDef.Argument, _Mapping]]] = ..., output_arg: _Optional[_Iterable[_Union[FunctionDef.Argument, _Mapping]]] = ...) -> None: ...
    class RetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ControlRetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    NODE_DEF_FIELD_NUMBER: _ClassVar[int]
    RET_FIELD_NUMBER: _ClassVar[int]
    CONTROL_RET_FIELD_NUMBER: _ClassVar[int]
    signature: FunctionDef.Signature
    node_def: _containers.RepeatedCompositeFieldContainer[_core_pb2.NodeDef]
    ret: _containers.ScalarMap[str, str]
    control_ret: _containers.ScalarMap[str, str]
    def __init__(self, signature: _Optional[_Union[FunctionDef.Signature, _Mapping]] = ..., node_def: _Optional[_Iterable[_Union[_core_pb2.NodeDef, _Mapping]]] = ..., ret: _Optional[_Mapping[str, str]] = ..., control_ret: _Optional[_Mapping[str, str]] = ...) -> None: ...

class FunctionHead(_message.Message):
    __slots__ = ("signature",)
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    signature: FunctionDef.Signature
    def __init__(self, signature: _Optional[_Union[FunctionDef.Signature, _Mapping]] = ...) -> None: ...

class QueueItem(_message.Message):
    __slots__ = ("handle_to_decref", "operation", "send_tensor", "register_function", "cleanup_function", "sync_remote_executor_for_stream", "send_packed_handle", "remove_function")
    class SendTensor(_message.Message):
        __slots__ = ("op_id", "tensors")
        OP_ID_FIELD_NUMBER: _ClassVar[int]
        TENSORS_FIELD_NUMBER: _ClassVar[int]
        op_id: int
        tensors: _containers.RepeatedCompositeFieldContainer[_core_pb2.TensorProto]
        def __init__(self, op_id: _Optional[int] = ..., tensors: _Optional[_Iterable[_Union[_core_pb2.TensorProto, _Mapping]]] = ...) -> None: ...
    class RegisterFunction(_message.Message):
        __slots__ = ("function_def",)
        FUNCTION_DEF_FIELD_NUMBER: _ClassVar[int]
        function_def: bytes
        def __init__(self, function_def: _Optional[bytes] = ...) -> None: ...
    class CleanupFunction(_message.Message):
        __slots__ = ("step_id",)
        STEP_ID_FIELD_NUMBER: _ClassVar[int]
        step_id: int
        def __init__(self, step_id: _Optional[int] = ...) -> None: ...
    class RemoveFunction(_message.Message):
        __slots__ = ("function_name",)
        FUNCTION_NAME_FIELD_NUMBER: _ClassVar[int]
        function_name: str
        def __init__(self, function_name: _Optional[str] = ...) -> None: ...
    HANDLE_TO_DECREF_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    SEND_TENSOR_FIELD_NUMBER: _ClassVar[int]
    REGISTER_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    CLEANUP_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    SYNC_REMOTE_EXECUTOR_FOR_STREAM_FIELD_NUMBER: _ClassVar[int]
    SEND_PACKED_HANDLE_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    handle_to_decref: RemoteHandle
    operation: Operation
    send_tensor: QueueItem.SendTensor
    register_function: QueueItem.RegisterFunction
    cleanup_function: QueueItem.CleanupFunction
    sync_remote_executor_for_stream: bytes
    send_packed_handle: bytes
    remove_function: QueueItem.RemoveFunction
    def __init__(self, handle_to_decref: _Optional[_Union[RemoteHandle, _Mapping]] = ..., operation: _Optional[_Union[Operation, _Mapping]] = ..., send_tensor: _Optional[_Union[QueueItem.SendTensor, _Mapping]] = ..., register_function: _Optional[_Union[QueueItem.RegisterFunction, _Mapping]] = ..., cleanup_function: _Optional[_Union[QueueItem.CleanupFunction, _Mapping]] = ..., sync_remote_executor_for_stream: _Optional[bytes] = ..., send_packed_handle: _Optional[bytes] = ..., remove_function: _Optional[_Union[QueueItem.RemoveFunction, _Mapping]] = ...) -> None: ...

class EnqueueRequest(_message.Message):
    __slots__ = ("context_id", "queue")
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    context_id: int
    queue: _containers.RepeatedCompositeFieldContainer[QueueItem]
    def __init__(self, context_id: _Optional[int] = ..., queue: _Optional[_Iterable[_Union[QueueItem, _Mapping]]] = ...) -> None: ...

class QueueResponse(_message.Message):
    __slots__ = ("shape", "device")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedCompositeFieldContainer[_core_pb2.TensorShapeProto]
    device: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, shape: _Optional[_Iterable[_Union[_core_pb2.TensorShapeProto, _Mapping]]] = ..., device: _Optional[_Iterable[str]] = ...) -> None: ...

class EnqueueResponse(_message.Message):
    __slots__ = ("queue_response",)
    QUEUE_RESPONSE_FIELD_NUMBER: _ClassVar[int]
    queue_response: _containers.RepeatedCompositeFieldContainer[QueueResponse]
    def __init__(self, queue_response: _Optional[_Iterable[_Union[QueueResponse, _Mapping]]] = ...) -> None: ...

class RunComponentFunctionRequest(_message.Message):
    __slots__ = ("context_id", "operation", "output_num")
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NUM_FIELD_NUMBER: _ClassVar[int]
    context_id: int
    operation: Operation
    output_num: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, context_id: _Optional[int] = ..., operation: _Optional[_Union[Operation, _Mapping]] = ..., output_num: _Optional[_Iterable[int]] = ...) -> None: ...
