"""Datasets for stock clients: their graphs, and Python pipelines registered for them."""

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import checks
from runtime.data.dispatcher.state import State
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock


def register(state: State, definition: data.DatasetDef, now: int) -> Decision[stock.DatasetId]:
    """Under an id that is taken, the first graph stays, as with a stock dispatcher."""
    checks.require_name("a dataset's id", definition.dataset)
    described = definition.stock
    require(described.is_graph or len(described.sources) == 1, "the dataset has no source")
    reply = stock.DatasetId(dataset=definition.dataset)
    known = state.datasets.get(definition.dataset)
    if known is None:
        checks.require_room("datasets", len(state.datasets), checks.MAX_DATASETS)
        return Decision([pb.DatasetRegistered(definition=definition)], reply)
    require(
        known.HasField("stock") and known.stock.metadata == definition.stock.metadata,
        f"dataset {definition.dataset!r} is registered with other elements or another "
        "compression. Register this one under a new id.",
    )
    return Decision([], reply)


def find(state: State, dataset: str) -> data.DatasetDef:
    definition = state.datasets.get(dataset)
    if definition is None or not definition.HasField("stock"):
        raise StatusError(
            Code.NOT_FOUND, f"no dataset is registered as {dataset!r:.300}. Register it first."
        )
    return definition


def get_metadata(state: State, request: stock.DatasetId) -> stock.GetMetadataResponse:
    return stock.GetMetadataResponse(metadata=find(state, request.dataset).stock.metadata)


def get_graph(state: State, request: stock.DatasetId) -> stock.GetDatasetDefResponse:
    definition = find(state, request.dataset)
    if not definition.stock.is_graph:
        raise StatusError(Code.NOT_FOUND, f"dataset {request.dataset!r} is a Python pipeline")
    return stock.GetDatasetDefResponse(program=definition.program)


def decide_compression(
    state: State, request: stock.DisableCompressionRequest, now: int
) -> Decision[stock.DisableCompressionResponse]:
    """Workers and clients must agree, so the first to ask settles it for all."""
    if find(state, request.dataset).stock.metadata.compression != stock.Metadata.SNAPPY:
        return Decision([], stock.DisableCompressionResponse(no_compression=True))
    if (disabled := state.compression_disabled.get(request.dataset)) is not None:
        return Decision([], stock.DisableCompressionResponse(disabled=disabled))
    event = pb.CompressionDecided(dataset=request.dataset, disabled=request.disable)
    return Decision([event], stock.DisableCompressionResponse(disabled=request.disable))
