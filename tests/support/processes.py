"""Looking at other processes through /proc."""

from pathlib import Path


def _stat(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def is_alive(pid):
    return (fields := _stat(pid)) is not None and fields[0] != "Z"


def is_frozen(pid):
    return (fields := _stat(pid)) is not None and fields[0] == "T"


def children(pid):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [p for p in pids if (fields := _stat(p)) and int(fields[1]) == pid and fields[0] != "Z"]


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
