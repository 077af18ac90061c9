"""Filling rows of one length with documents."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runtime.data.errors import DataError
from runtime.data.lanes.reading import Element
from runtime.data.lanes.recipe import Pack
from runtime.data.lanes.stages import MOST_EMPTY, Draw, Holder
from runtime.data.pipeline.documents import LABELS, TOKENS, Document, length_of
from runtime.data.pipeline.order import flatten

POOL_DOCUMENTS = 32  # Among which a best fit chooses.
IGNORED_LABEL = -100  # What PyTorch's cross entropy leaves out.

_Segment = tuple[Element, int, int]  # A document, and where its part of the row starts and stops.


class Packer(Holder):
    def __init__(self, pack: Pack, child: Draw, locate: Callable[[int], str]) -> None:
        super().__init__()
        self._pack, self._child, self._locate = pack, child, locate
        self._fill = self._cut if pack.mode == "cut" else self._fit
        self._places = np.arange(pack.length)

    def draw(self) -> Element | None:
        if not (segments := self._fill()):
            return None
        documents = [document for document, _, _ in segments]
        origins = tuple(flatten(document[1] for document in documents))
        tasks = [task for document in documents for task in document[2]]
        return self._row(segments), origins, tasks, None, ()

    def _cut(self) -> list[_Segment]:
        segments, room = [], self._pack.length
        while room and (self.held or self._hold_another()):
            document, start = self.held.popleft()
            length = length_of(document[0])
            stop = min(length, start + room)
            if stop < length:
                self.held.appendleft((document, stop))
            if start < stop:
                segments.append((document, start, stop))
                room -= stop - start
        return segments

    def _fit(self) -> list[_Segment]:
        """The oldest document first, so that none waits for ever. Then the longest that fits."""
        segments: list[_Segment] = []
        room, held = self._pack.length, self.held
        lengths = [length_of(document[0]) - start for document, start in held]
        while room:
            while len(held) < POOL_DOCUMENTS and self._hold_another():
                lengths.append(length_of(held[-1][0][0]))
            fitting = [length for length in lengths if length <= room]
            if not fitting:
                break
            place = lengths.index(max(fitting) if segments else fitting[0])
            (document, start), length = held[place], lengths.pop(place)
            del held[place]
            segments.append((document, start, start + length))
            room -= length
        return segments

    def _hold_another(self) -> bool:
        for _ in range(MOST_EMPTY):
            if (document := self._child()) is None:
                return False
            if length_of(document[0]):
                self.held.append((document, 0))
                return True
        raise DataError(f"pack got {MOST_EMPTY:,} empty documents in a row. Check their tokens.")

    def _row(self, segments: Sequence[_Segment]) -> Document:
        first: Document = segments[0][0][0]
        for (document, origin, *_), _, _ in segments:
            if document.keys() != first.keys():
                where = self._locate(flatten([origin])[0])
                raise DataError(
                    f"pack needs the same keys in every document. {where} has {list(document)}, "
                    f"and another in its row {list(first)}. Give them the same keys in a map."
                )
        lengths = [stop - start for _, start, stop in segments]
        padding = self._pack.length - sum(lengths)
        fillers = {
            LABELS: IGNORED_LABEL,
            TOKENS if TOKENS in first else next(iter(first)): self._pack.pad_id,
        }
        row: dict[str, Any] = {
            key: np.concatenate(
                [document[0][key][start:stop] for document, start, stop in segments]
            )
            for key in first
        }
        row["segment_ids"] = np.arange(1, len(lengths) + 1).repeat(lengths)
        row["positions"] = np.concatenate([self._places[:length] for length in lengths])
        if padding:
            for key, filled in row.items():
                row[key] = np.append(filled, np.full(padding, fillers.get(key, 0), filled.dtype))
        return row
