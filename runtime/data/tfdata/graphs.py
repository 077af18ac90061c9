"""Reading a stock dataset's graph, without TensorFlow: tidying it, and finding its sources."""

import re
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from eventstore.status import Code, StatusError
from runtime.errors import invalid
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import stock_data_pb2 as stock
from runtime.wire.pb.core_pb2 import NodeDef

Source = data.StockDataset.Source

MAX_SOURCES = 4096
_MAX_VISITS = 1 << 18
_ENDLESS = 2**63 - 1
_TABLE_OPS = re.compile(r"(Mutable(Dense)?)?HashTable(OfTensors)?(V2)?")
_DATASET_OP = re.compile(r"\w*Dataset(V\d+)?")
# Each input's sources count, in order. Every other op takes only those of its first input.
_COMBINING_OPS = {"ZipDataset", "ConcatenateDataset", "DirectedInterleaveDataset"}
_OPAQUE_OPS = {"SnapshotDataset", "SnapshotDatasetV2"}


def define(request: stock.RegisterDatasetRequest, dataset_id: str) -> data.DatasetDef:
    try:
        program = stock.Program.FromString(request.program)
    except DecodeError:
        raise _malformed("it cannot be parsed") from None
    functions = program.graph.library.functions
    for nodes in (program.graph.nodes, *(function.nodes for function in functions)):
        for node in nodes:
            node.device = ""  # The client's devices are not the workers'.
            if _TABLE_OPS.fullmatch(node.op):
                node.attr["use_node_name_sharing"].b = True
    described = data.StockDataset(is_graph=True, metadata=request.metadata)
    try:
        described.sources.extend(find_sources(program.graph.nodes))
    except StatusError as error:  # Only dynamic sharding needs them.
        described.unsplittable.code, described.unsplittable.message = error.code, error.message
    return data.DatasetDef(
        dataset=dataset_id,
        description=f"a tf.data graph of {len(program.graph.nodes)} nodes",
        program=program.SerializeToString(),
        stock=described,
    )


def find_sources(nodes: Sequence[NodeDef]) -> list[Source]:
    """In the order in which a stock worker numbers them."""
    by_name = {node.name: node for node in nodes}

    def inputs(node: NodeDef) -> list[NodeDef]:
        names = [name.partition(":")[0] for name in node.input if not name.startswith("^")]
        if missing := [name for name in names if name not in by_name]:
            raise _malformed(f"node {node.name!r} reads {missing[0]!r}, which it lacks")
        return [by_name[name] for name in names]

    pending = [top for node in nodes if node.op == "_Retval" for top in inputs(node)]
    if len(pending) != 1:
        raise _malformed("it must return one dataset")
    sources: list[Source] = []
    for _ in range(_MAX_VISITS):
        if not pending:
            return sources
        node = pending.pop()
        given = inputs(node)
        if node.op in _COMBINING_OPS:
            pending += reversed(given)
        elif given and _DATASET_OP.fullmatch(given[0].op) and not _is_leaf(node):
            pending.append(given[0])
        else:
            sources.append(_source(node, given))
        if len(sources) > MAX_SOURCES:
            break
    raise _malformed(f"it has a cycle, or more than {MAX_SOURCES:,} sources")


def _is_leaf(node: NodeDef) -> bool:
    # A dataset of datasets holds its inputs as values.
    return node.op in _OPAQUE_OPS or node.op in ("TensorDataset", "ListDataset")


def _source(node: NodeDef, given: Sequence[NodeDef]) -> Source:
    match node.op, given:
        case "RangeDataset", [_, _, _]:
            start, stop, step = map(_integer, given)
            if step == 0:
                raise _malformed(f"the range {node.name!r} has a step of 0")
            return Source(start=start, step=step, count=max(0, -((start - stop) // step)))
        case "TensorSliceDataset", [first, *_]:
            return _indices(_first_dimension(first))
        case "TensorDataset", _:
            return _indices(1)
        case "ListDataset", _:
            listed = node.attr["output_types"].list.SerializeToString()
            return _indices(len(given) // max(len(stock.TypeList.FromString(listed).types), 1))
        case (("RandomDataset" | "RandomDatasetV2"), _):
            return _indices(_ENDLESS)
    raise StatusError(
        Code.UNIMPLEMENTED,
        f"dynamic sharding cannot split a {node.op[:100]}. Start the pipeline from a list of "
        "files, as in Dataset.from_tensor_slices(names).interleave(read), or use other sharding.",
    )


def _indices(count: int) -> Source:
    return Source(start=0, step=1, count=count)


def _first_dimension(node: NodeDef) -> int:
    dimensions = node.attr["value"].tensor.tensor_shape.dim
    size = node.attr["N"].i if node.op == "Pack" else dimensions[0].size if dimensions else -1
    if size < 0:
        raise _malformed(f"the slices of {node.name!r} cannot be counted")
    return int(size)


def _integer(node: NodeDef) -> int:
    tensor = node.attr["value"].tensor
    if node.op != "Const" or len(tensor.tensor_content) not in (0, 8):
        raise _malformed(f"{node.name!r} is not a constant integer")
    if tensor.int64_val:
        return int(tensor.int64_val[0])
    return int.from_bytes(tensor.tensor_content, "little", signed=True)


def _malformed(problem: str) -> StatusError:
    return invalid(f"the dataset's graph is malformed: {problem:.500}")
