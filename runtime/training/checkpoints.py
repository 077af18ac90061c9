"""A folder of checkpoints, in `torch.distributed.checkpoint`'s format.

Each is written under another name, given a manifest of its files' hashes, and then renamed. It is
whole if the files still match the manifest.
"""

import json
import logging
import os
import pickle
import re
import shutil
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed.checkpoint as dcp
import xxhash

from runtime.training import trees
from runtime.training.group import is_from_collective

log = logging.getLogger(__name__)

FORMAT = 1
_MANIFEST = "manifest.json"
_NAME = re.compile(r"step-(\d+)(\.partial-\w+)?")
_READ_BYTES = 8 << 20

warnings.filterwarnings("ignore", "torch.distributed is disabled, .* in a single process")


class Saved(NamedTuple):
    path: Path
    step: int
    world_size: int


class CheckpointError(RuntimeError):
    pass


class Checkpoints:
    """`report` takes one field of a `ReportRequest`, as a dictionary."""

    def __init__(self, folder: Path, keep: int, report: Callable[..., None]) -> None:
        self._folder, self._keep, self._report = folder.absolute(), keep, report
        self._writer: threading.Thread | None = None
        self._failure: CheckpointError | None = None
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = (
                f"cannot keep checkpoints in {folder}: {error.strerror}. Choose another folder."
            )
            raise CheckpointError(message) from None

    # Reading

    def newest(self) -> Saved | None:
        self.wait()
        for step, path in sorted(self._entries(), reverse=True):
            try:
                return Saved(path, step, _verified(path)["world_size"])
            except _TornError as reason:
                log.warning("passing over the checkpoint %s: %s", path, reason)
                self._report(passed_over={"path": str(path), "reason": str(reason)})
        return None

    @staticmethod
    def load(saved: Saved, ranks: Iterable[int], mesh: Any) -> tuple[Any, dict[int, bytes]]:
        """The shared state, and the capsules of these ranks."""
        reader = dcp.FileSystemReader(saved.path)
        sizes = reader.read_metadata().state_dict_metadata
        keys = {rank: f"capsules.{rank}" for rank in ranks}
        raw = {
            key: torch.empty(sizes[key].size, dtype=torch.uint8, device="cpu")
            for key in ("outline", *keys.values())
        }
        dcp.load(raw, storage_reader=reader, no_dist=True)
        outline, names = pickle.loads(raw["outline"].numpy())
        tensors = {n: shape.empty(mesh) for n, shape in zip(names, outline.shapes, strict=True)}
        dcp.load(tensors, storage_reader=reader, no_dist=True)
        capsules = {rank: bytes(raw[key].numpy()) for rank, key in keys.items()}
        return outline.filled(list(tensors.values())), capsules

    # Writing

    def begin(
        self, step: int, shared: dict[str, Any], capsules: Sequence[bytes], group: Any, token: str
    ) -> None:
        """Copy the state, and write it in the background. Only rank 0 has the capsules.

        Given a group, all its ranks call this with the same token, and each writes its shards.
        """
        self.wait()
        outline, tensors = trees.split(shared)
        # Under these names, `dcp.load({"model": model.state_dict()}, …)` reads the weights.
        names = [f"model.{key}" for key, each in shared["model"].items() if torch.is_tensor(each)]
        if len(names) != len(trees.split(shared["model"])[1]):
            names = []
        names += (f"state.{index}" for index in range(len(names), len(tensors)))
        entries = {n: each.to("cpu", copy=True) for n, each in zip(names, tensors, strict=True)}
        raw = {f"capsules.{rank}": capsule for rank, capsule in enumerate(capsules)}
        if capsules:
            raw["outline"] = pickle.dumps((outline, names))
        entries |= {k: torch.frombuffer(bytearray(v), dtype=torch.uint8) for k, v in raw.items()}
        draft = self._folder / f"step-{step:08}.partial-{token}"
        self._writer = threading.Thread(
            target=self._write, args=(draft, step, entries, len(capsules), group), name="checkpoint"
        )
        self._writer.start()

    def wait(self) -> None:
        """For the one being written. A run must not go on for long with none that works."""
        if self._writer is not None:
            self._writer.join()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _write(
        self, draft: Path, step: int, entries: dict[str, Any], world_size: int, group: Any
    ) -> None:
        began = time.monotonic()
        try:
            dcp.save(entries, checkpoint_id=draft, process_group=group, no_dist=group is None)
            if world_size:
                path = draft.with_suffix("")
                size = _seal(draft, path, world_size)
                took = time.monotonic() - began
                self._report(
                    saved={"step": step, "path": str(path), "bytes": size, "seconds": took}
                )
                self._prune(step)
        except (Exception, dcp.CheckpointException) as error:
            if not is_from_collective(error):
                causes = (cause for cause, _ in getattr(error, "failures", {}).values())
                self._failure = CheckpointError(
                    f"the checkpoint of step {step} could not be written in {self._folder}: "
                    f"{next(causes, error)}"
                )
                log.error("%s", self._failure)

    def _prune(self, step: int) -> None:
        """Any of a later step is torn, or from a future that was given up."""
        earlier = sorted((entry for entry in self._entries() if entry[0] <= step), reverse=True)
        whole = [path for _, path in earlier if (path / _MANIFEST).exists() and not path.suffix]
        for path in {path for _, path in earlier} - set(whole[: self._keep]):
            shutil.rmtree(path, ignore_errors=True)

    def _entries(self) -> list[tuple[int, Path]]:
        found = ((_NAME.fullmatch(path.name), path) for path in self._folder.iterdir())
        return [(int(match[1]), path) for match, path in found if match]


class _TornError(Exception):
    pass


def _seal(draft: Path, path: Path, world_size: int) -> int:
    files = sorted(draft.iterdir())
    hashes = {file.name: _hash(file) for file in files}
    size = sum(file.stat().st_size for file in files)
    manifest = {"format": FORMAT, "world_size": world_size, "files": hashes}
    (draft / _MANIFEST).write_text(json.dumps(manifest))
    for each in (*files, draft / _MANIFEST, draft):
        _sync(each)
    if path.exists():  # Moved first, so that a crash cannot leave half of it under its own name.
        path.rename(draft.with_name(f"{draft.name}_old"))
    draft.rename(path)
    _sync(path.parent)
    return size


def _verified(path: Path) -> dict[str, Any]:
    if path.suffix:
        raise _TornError("its writing never finished")
    try:
        manifest: dict[str, Any] = json.loads((path / _MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise CheckpointError(f"a newer release of Perdure wrote {path}. Upgrade to load it.")
        for name, expected in manifest["files"].items():
            if _hash(path / name) != expected:
                raise _TornError(f"its file {name} is not as it was written")
        return manifest | {"world_size": int(manifest["world_size"])}
    except FileNotFoundError as error:
        raise _TornError(f"it lacks {Path(error.filename).name}") from None
    except (ValueError, LookupError, TypeError, AttributeError, NotADirectoryError):
        raise _TornError("its manifest is damaged") from None


def _hash(file: Path) -> str:
    digest = xxhash.xxh3_64()
    with file.open("rb") as source:
        while block := source.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
