"""A worker: it computes its reads by turns, as far as their credit goes, and waits for no reply."""

import heapq
import itertools
import math
import mmap
import pickle
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from runtime.data.encoding import chunks
from runtime.data.encoding.programs import Unpacked
from runtime.data.encoding.rows import BUFFER_BYTES, RowSink
from runtime.data.local.arena import IDLE, Allocator, header_of
from runtime.data.local.column_sink import Block, ColumnSink, Path
from runtime.data.local.frames import write_frame
from runtime.data.local.messages import LENGTH, NOTICE, Commands, Read
from runtime.data.pipeline.production import SLICE_SECONDS, Production
from runtime.data.sources.base import NO_RECORD
from runtime.wire.pb.data_pb2 import Chunk


@dataclass
class _Open:
    read: Read
    credit: int
    production: Production | None = None
    sent: int = 0  # Elements.
    last_turn: int = 0


class Worker:
    def __init__(self, trainer: socket.socket, arena: int, load: Callable[[], Unpacked]) -> None:
        self._trainer, self._load = trainer, load
        self._header, self._allocator = header_of(arena), Allocator(arena)
        self._buffer = mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)
        self._loaded: Unpacked | None = None
        self._reads: dict[int, _Open] = {}
        self._ragged: dict[int, set[Path]] = defaultdict(set)  # By source.
        self._unparsed = bytearray()

    def run(self) -> None:
        with suppress(Exception, SystemExit):  # The first read meets the error again, and tells.
            self._loaded = self._load()
        with suppress(ConnectionError):
            for turn in itertools.count(1):
                self._header.read = IDLE
                self._listen(socket.MSG_DONTWAIT)
                while not (line := self._next_in_line()):
                    self._listen(0)
                chosen, *following = line
                if following and self._loaded:
                    with suppress(Exception, SystemExit):  # It is met again in that read's turn.
                        self._production_of(following[0]).look_ahead()
                self._header.read, chosen.last_turn = chosen.read.number, turn
                self._send(chosen, *self._compute(chosen))

    def _next_in_line(self) -> list[_Open]:
        ready = (each for each in self._reads.values() if each.credit > 0)
        return heapq.nsmallest(2, ready, key=lambda each: (each.read.needed, each.last_turn))

    def _listen(self, flags: int) -> None:
        with suppress(BlockingIOError):
            if not (data := self._trainer.recv(1 << 16, flags)):
                raise ConnectionError
            self._unparsed += data
        unparsed = self._unparsed
        while len(unparsed) >= LENGTH.size:
            if len(unparsed) < (end := LENGTH.size + LENGTH.unpack_from(unparsed)[0]):
                return
            self._obey(pickle.loads(unparsed[LENGTH.size : end]))
            del unparsed[:end]

    def _obey(self, commands: Commands) -> None:
        self._reads.update((read.number, _Open(read, read.credit)) for read in commands.opened)
        for number, credit in commands.credits:
            if number in self._reads:
                self._reads[number].credit += credit
        for number in commands.closed:
            self._reads.pop(number, None)
        for start in commands.freed:
            self._allocator.free(start)

    def _production_of(self, opened: _Open) -> Production:
        if opened.production is None:
            read, self._loaded = opened.read, self._loaded or self._load()
            opened.production = self._loaded.produce(read.span, self._header.tracker, read.excused)
        return opened.production

    def _compute(self, chosen: _Open) -> tuple[Chunk, Block | None]:
        read, tracker = chosen.read, self._header.tracker
        tracker.record = NO_RECORD
        self._buffer.seek(0)
        try:
            production = self._production_of(chosen)
        except (Exception, SystemExit) as error:
            return chunks.not_loaded(error), None
        rows = RowSink(self._buffer, read.chunk_bytes)
        if not read.as_columns:
            return chunks.describe(production, production.fill(rows), tracker.record), None
        is_batched = read.batch_size > 1
        seconds = 0.0 if read.is_urgent and not chosen.sent else SLICE_SECONDS
        sink = ColumnSink(
            rows,
            self._allocator,
            self._ragged[read.span.source],
            batch_size=read.batch_size,
            left_in_batch=(read.left_in_batch - chosen.sent - 1) % read.batch_size + 1,
            chunk_bytes=read.chunk_bytes,
            seconds=seconds if is_batched or read.is_urgent else math.inf,
        )
        made = production.fill(sink, is_timed=not is_batched)
        return chunks.describe(production, made, tracker.record, digests=False), sink.block()

    def _send(self, chosen: _Open, chunk: Chunk, block: Block | None) -> None:
        start, size, cost = write_frame(self._buffer, self._allocator, chunk, block)
        chosen.credit -= cost
        chosen.sent += sum(chunk.pieces)
        if chunk.is_last:
            del self._reads[chosen.read.number]
        self._trainer.sendall(NOTICE.pack(chosen.read.number, start, size))
