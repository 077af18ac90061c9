"""How much memory and processor time a process uses."""

import os
import re
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def resident_megabytes(pid: int) -> float:
    if sys.platform == "linux":
        return _from_proc(pid, "VmRSS")
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6


def own_peak_megabytes() -> float:
    if sys.platform == "linux":  # There, `ru_maxrss` starts at the parent's peak.
        return _from_proc("self", "VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def peak_megabytes(pid: int) -> float:
    """Only Linux tells another process's peak. Elsewhere this is its present size."""
    return _from_proc(pid, "VmHWM") if sys.platform == "linux" else resident_megabytes(pid)


def _from_proc(pid: int | str, field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def used_ticks(pid: int) -> int:
    """Processor time. Only Linux tells another process's."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


def used_seconds(pid: int) -> float:
    return used_ticks(pid) / os.sysconf("SC_CLK_TCK")


def proportional_megabytes(pid: int) -> float:
    """Its PSS, in which a page that several processes share counts once among them."""
    sizes = re.findall(r"^Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    return sum(map(int, sizes)) * 1024 / 1e6


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has just ended.
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for parent in found:
        found += (child for child, its_parent in parents.items() if its_parent == parent)
    return found
