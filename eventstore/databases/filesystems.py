"""Recognising filesystems on which SQLite's locks and shared memory cannot be trusted."""

import re
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mounts")

_NETWORK_TYPES = frozenset(
    {"9p", "afs", "beegfs", "ceph", "cifs", "gfs2", "glusterfs", "gpfs", "lustre", "nfs", "nfs4"}
    | {"ocfs2", "panfs", "smb3", "smbfs", "wekafs"}
    | {"blobfuse", "blobfuse2", "ceph-fuse", "daos", "gcsfuse", "juicefs", "mountpoint-s3"}
    | {"rclone", "s3fs", "sshfs"}
)


def network_filesystem(path: Path) -> str | None:
    """The type of network filesystem that holds a resolved path. Only Linux tells."""
    try:
        table = MOUNT_TABLE.read_text(errors="surrogateescape")
    except OSError:
        return None
    depth, found = 0, ""
    for line in table.splitlines():
        _, escaped, kind, *_ = line.split(" ")
        mount = Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped))
        # Of two mounts at one place, the later hides the earlier.
        if path.is_relative_to(mount) and len(mount.parts) >= depth:
            depth, found = len(mount.parts), kind
    return found if found.removeprefix("fuse.") in _NETWORK_TYPES else None
