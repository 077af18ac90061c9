"""How much processor time another process has used. Only Linux tells."""

from pathlib import Path


def used_ticks(pid: int) -> int:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)
