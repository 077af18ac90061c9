"""Checking a RunGraph's feeds and fetches against its graph, and building its answer."""

from collections.abc import Iterable, Mapping, Sequence, Set

from runtime.errors import invalid, quoted
from runtime.graphs.execution.compiler import CompiledGraph
from runtime.graphs.execution.executor import check_alive, check_type
from runtime.graphs.keys import parse_key
from runtime.graphs.values import DEAD, Sent, decode_tensor, encode_tensor
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.tensors import check_fits_message


def feeds_of(compiled: CompiledGraph, request: stock.RunGraphRequest) -> dict[str, Sent]:
    feeds: dict[str, Sent] = {}
    for given in request.send:
        key = parse_key(given.name)
        text = given.name if given.name in compiled.receives else str(key)
        node = compiled.receives.get(text)
        if node is None or node.receives is None:
            raise invalid(f"the graph has no input {quoted(key.name)} to feed.")
        if text in feeds:
            raise invalid(f"{quoted(key.name)} is fed twice. Feed each input once.")
        feeds[text] = decode_tensor(given.tensor)
        check_type(node.receives, feeds[text])
    return feeds


def fetches_of(compiled: CompiledGraph, request: stock.RunGraphRequest) -> list[str]:
    fetches = [
        text if text in compiled.sends else str(parse_key(text)) for text in request.recv_key
    ]
    for text in fetches:
        if text not in compiled.sends:
            raise invalid(f"the graph has no output {quoted(parse_key(text).name)} to fetch.")
    return fetches


def check_fed(needed: Set[str], fed: Iterable[str]) -> None:
    """A stock task would wait for ever."""
    if missing := set(needed).difference(fed):
        names = ", ".join(quoted(parse_key(text).name) for text in sorted(missing)[:20])
        raise invalid(f"this run needs a feed for {names}.")


def answer(
    request: stock.RunGraphRequest, fetches: Sequence[str], fetched: Mapping[str, Sent]
) -> stock.RunGraphResponse:
    if request.fetches_are_optional and not fetched:
        return stock.RunGraphResponse()
    values = (fetched.get(text, DEAD) for text in fetches)
    check_fits_message((value for value in values if value is not DEAD), "the fetches")
    response = stock.RunGraphResponse()
    for asked, text in zip(request.recv_key, fetches, strict=True):
        if text not in fetched:
            raise invalid("a resent step must ask for the same fetches as it first did.")
        check_alive(text, value := fetched[text])
        if value is not DEAD:
            encode_tensor(value, response.recv.add(name=asked).tensor)
    return response
