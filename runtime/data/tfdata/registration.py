"""Offering a Python dataset to stock tf.data clients."""

from contextlib import closing

from runtime.data import methods
from runtime.data.dataset import Dataset
from runtime.data.encoding.programs import pack
from runtime.data.errors import DataError
from runtime.data.lanes.recipe import Read
from runtime.data.pipeline.bundle import Bundle
from runtime.data.tfdata.elements import ToStock, describe
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import Peer
from runtime.wire.pb.data_pb2 import StockDataset
from runtime.wire.pb.stock_data_pb2 import Metadata
from runtime.wire.token import load_token

_UNKNOWN_CARDINALITY = -2


def register(dataset: Dataset, *, dispatcher: str, timeout: float = 60.0) -> str:
    """Return the id under which TensorFlow's `from_dataset_id` can read `dataset`.

    Perdure's data workers compute it. Its first element is computed here, to learn the types.
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"register takes a Dataset, not a {type(dataset).__name__}")
    if not isinstance(dataset._recipe, Read):
        raise TypeError(
            "a Loader mixes and packs, and a stock client cannot. Register each source."
        )
    addresses = parse_addresses(dispatcher)
    try:
        spec, _ = describe(next(iter(dataset)))
    except StopIteration:
        raise DataError("the dataset is empty, so the types of its elements are unknown") from None
    pipeline = dataset.map(ToStock(spec))._pipeline
    packed = pack(Bundle([pipeline]), f"{dataset!r}, for stock clients")
    if packed.is_withheld:
        raise DataError(
            "this dataset reads URLs or holds credentials, and a registered pipeline is journaled. "
            "Open them inside the function of Dataset.from_shards."
        )
    definition = packed.signed(load_token())
    metadata = Metadata(
        element_spec=spec, compression=Metadata.OFF, cardinality=_UNKNOWN_CARDINALITY
    )
    source = StockDataset.Source(start=0, step=1, count=pipeline.layout.whole(0).splits)
    definition.stock.CopyFrom(StockDataset(metadata=metadata, sources=[source]))
    with closing(Peer("dispatcher", addresses, max_outage=timeout)) as peer:
        return str(peer.call(methods.REGISTER_DATASET, definition).dataset)
