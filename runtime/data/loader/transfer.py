"""Receiving one run from whichever worker has it, picking up at the cursor after any break."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from eventstore.status import Code, StatusError
from runtime.data.crashes import Failures
from runtime.data.encoding.frames import keep_frame_buffers, parse_frame
from runtime.data.errors import DataError
from runtime.data.methods import READ
from runtime.data.pipeline.order import Piece, left_after
from runtime.data.pipeline.spans import Span
from runtime.wire.client.dialing import Dialer
from runtime.wire.client.links import Link, Stream
from runtime.wire.client.retry import Backoff, explain, is_answer
from runtime.wire.pb import data_pb2 as pb

UNREACHABLE_SECONDS = 1.0
# What a decoded element costs beyond its data, for the count of prefetched bytes.
_ELEMENT_OVERHEAD_BYTES = 300
_OPTIONS = [
    # Left to itself, gRPC grows each stream's buffer far past any prefetch allowance.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 << 20),
    ("grpc.http2.max_frame_size", 1 << 20),
    ("SingleThreadedUnaryStream", 1),
]


class Channels:
    """To data workers, by address."""

    _MAX_IDLE = 256

    def __init__(self, dialer: Dialer) -> None:
        keep_frame_buffers()
        self._dialer = dialer
        self._channels: dict[str, Link] = {}
        self._lock = threading.Lock()

    def read(self, address: str, request: pb.ReadRequest) -> Stream:
        with self._lock:
            link = self._channels.pop(address, None) or Link(self._dialer, address, _OPTIONS)
            self._channels[address] = link
            if len(self._channels) > self._MAX_IDLE:
                self._channels.pop(next(iter(self._channels))).close()
        return link.stream(READ, request)

    def close(self) -> None:
        with self._lock:
            while self._channels:
                self._channels.popitem()[1].close()


@dataclass
class Shared:
    """What the transfers of one iteration have in common. `changed` guards all of it, and them."""

    key: int
    channels: Channels
    locate: Callable[[int], str]
    changed: threading.Condition = field(default_factory=threading.Condition)
    quota_bytes: int = 0  # How much each transfer may hold.
    is_closed: bool = False
    last_progress: float = field(default_factory=time.monotonic)
    unreachable: dict[str, float] = field(default_factory=dict)  # When each worker last was.


class Transfer:
    def __init__(self, number: int, span: Span, needed: int, shared: Shared) -> None:
        self.number = number
        self.span = span
        self.placement: pb.AdvanceResponse.Placement | None = None
        self.trouble: str | None = None
        self.stalled_record: int | None = None  # While its worker is stuck on one.
        self.error: Exception | None = None
        self.receipt = pb.AdvanceRequest.Received(run=number)
        self.bytes = 0
        self.seconds = 0.0
        self._needed = needed
        self._shared = shared
        self._left = span
        self._failures = Failures(shared.locate)
        self._chunks: deque[tuple[list[Piece], int]] = deque()
        self._held_bytes = 0
        self._stream: Stream | None = None
        self._failing_since = 0.0

    @property
    def is_received(self) -> bool:
        return self._left.is_empty

    @property
    def has_chunk(self) -> bool:
        return bool(self._chunks)

    # These three are called with the lock held.

    def place(self, placement: pb.AdvanceResponse.Placement) -> None:
        if self.placement is None:
            threading.Thread(target=self._run, name="perdure-transfer", daemon=True).start()
        elif placement != self.placement:
            self.trouble = None
            self.interrupt()
        self.placement = placement

    def interrupt(self) -> None:
        if self._stream is not None:
            self._stream.cancel()

    def pop_chunk(self) -> list[Piece]:
        pieces, size = self._chunks.popleft()
        if self._held_bytes >= self._shared.quota_bytes:
            self._shared.changed.notify_all()
        self._held_bytes -= size
        return pieces

    def _run(self) -> None:
        shared, backoff = self._shared, Backoff()
        try:
            while not (self.is_received or shared.is_closed):
                left = self._left
                self._read()
                if self._left != left:
                    backoff = Backoff()
                pause = backoff.next_pause()
                with shared.changed:
                    shared.changed.wait_for(lambda: self.is_received or shared.is_closed, pause)
        except Exception as error:
            with shared.changed:
                self.error = error  # The trainer meets it in its turn, after what came before.
                self.interrupt()
                shared.changed.notify_all()

    def _read(self) -> None:
        with self._shared.changed:
            if self._shared.is_closed:
                return
            placement = self.placement
            assert placement is not None
            request = pb.ReadRequest(
                task=placement.task,
                key=self._shared.key,
                span=pb.Span(**self._left._asdict()),
                needed=self._needed,
            )
            frames = self._stream = self._shared.channels.read(placement.address, request)
        try:
            for frame in frames:
                self._accept(frame, placement.task)
        except StatusError as error:
            self._note_trouble(error, placement)

    def _accept(self, frame: bytes, task: int) -> None:
        chunk, pieces = parse_frame(frame, task)
        size = len(frame) + _ELEMENT_OVERHEAD_BYTES * len(chunk.digests)
        shared = self._shared
        with shared.changed:
            if pieces:
                self._chunks.append((pieces, size))
                self._held_bytes += size
                shared.last_progress = time.monotonic()
            self._left, self.trouble = left_after(self._left, pieces), None
            self.stalled_record = chunk.stalled_record if chunk.HasField("stalled_record") else None
            self._failures.note_progress()
            self.receipt.outputs += len(chunk.digests)
            self.receipt.line_counts.update(chunk.line_counts)
            self.bytes += size
            self.seconds += chunk.seconds
            if chunk.HasField("failure"):
                self._failures.judge(chunk.failure)
            shared.changed.notify_all()
            while self._held_bytes >= shared.quota_bytes and not (
                chunk.is_last or shared.is_closed
            ):
                shared.changed.wait()

    def _note_trouble(self, error: StatusError, placement: pb.AdvanceResponse.Placement) -> None:
        if is_answer(error) and error.code not in (Code.ABORTED, Code.UNKNOWN):
            raise DataError(f"the data worker at {placement.address} refused a read: {error}")
        self._failures.judge_error(error)
        now = time.monotonic()
        with self._shared.changed:
            self.stalled_record = None
            if placement != self.placement:
                return
            if self.trouble is None:
                self._failing_since = now
            self.trouble = explain(error)
            if now - self._failing_since > UNREACHABLE_SECONDS:
                self._shared.unreachable[placement.worker] = now
