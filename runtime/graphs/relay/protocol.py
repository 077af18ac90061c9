"""What a relay and its worker must agree on."""

from runtime.wire.calls import Method
from runtime.wire.pb import relay_pb2 as pb

ADVANCE = Method("/perdure.graphs.Relayed/Advance", pb.AdvanceRequest, pb.AdvanceResponse)

MESSAGE_BYTES = 64 << 20  # Tensors share a message up to this size. A larger one goes alone.
