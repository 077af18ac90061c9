"""A worker's place in its cluster, from `--cluster`, `--job` and `--task`, or from TF_CONFIG."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runtime.cluster.names import Task
from runtime.cluster.spec import ClusterSpec, parse_index
from runtime.errors import ConfigError, quoted

DEFAULT_TASK = Task("worker", 0)
MAX_FILE_BYTES = 16 << 20


@dataclass(frozen=True)
class Placement:
    task: Task
    cluster: ClusterSpec


def find_placement(
    *, cluster: str | None, job: str | None, index: int | None, environment: Mapping[str, str]
) -> Placement:
    """`cluster` is a file's path, or JSON itself. `job` and `index` override what it says."""
    if cluster is None:
        found = _parse("TF_CONFIG", environment.get("TF_CONFIG", "").strip() or "{}")
    else:
        found = read_placement(cluster)
    task = Task(
        found.task.job if job is None else job, found.task.index if index is None else index
    )
    found.cluster.check_member(task, "Name one of its tasks with --job and --task.")
    return Placement(task, found.cluster)


def read_placement(cluster: str) -> Placement:
    """What `--cluster` says, whether or not its task is in its cluster."""
    if cluster.lstrip().startswith("{"):
        return _parse("--cluster", cluster)
    return _parse(cluster, _read(cluster))


def _read(path: str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"cannot read the cluster file {path}: {error.strerror}. Check the path."
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is too large to be a cluster spec. Check the path.")
    return data


def _parse(source: str, text: str | bytes) -> Placement:
    try:
        document = _load_json(text)
        if not _is_tf_config(document):
            return Placement(DEFAULT_TASK, ClusterSpec.from_jobs(document))
        cluster = ClusterSpec.from_jobs(document.get("cluster", {}))
        return Placement(_own_task(document.get("task", {})), cluster)
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def _load_json(text: str | bytes) -> Any:
    try:
        # Given bytes, the parser tells UTF-8 from UTF-16 and UTF-32, with a BOM or without.
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        raise ConfigError(
            f"this is not valid JSON ({problem if error.doc.strip() else 'it is empty'}). "
            'Write it like {"worker": ["host0:2222"]}, with plain double quotes, no comments '
            "and no trailing commas."
        ) from None
    except UnicodeDecodeError:
        raise ConfigError("this is not Unicode text. Save it as UTF-8.") from None
    except ConfigError:
        raise
    except (RecursionError, ValueError):
        raise ConfigError("this JSON is too deep, or a number in it too long, to read.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The parser would keep the last of two equal keys, and so silently lose tasks."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ConfigError(f"the key {quoted(key)} appears twice. Merge the two, or drop one.")
        members[key] = value
    return members


def _is_tf_config(document: Any) -> bool:
    """A plain spec may have a job named "cluster" or "task", but its keys would be indices."""
    if not isinstance(document, dict):
        return False
    sections = [document.get("cluster"), document.get("task")]
    return any(
        isinstance(section, dict) and not any(key.isdigit() for key in section)
        for section in sections
    )


def _own_task(section: Any) -> Task:
    if not isinstance(section, dict):
        raise ConfigError(
            f'"task" is {quoted(section)}. Write it like {{"type": "worker", "index": 0}}.'
        )
    return Task(section.get("type", DEFAULT_TASK.job), parse_index(section.get("index", 0)))
