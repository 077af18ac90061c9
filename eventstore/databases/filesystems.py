"""Recognising filesystems on which SQLite's locks and shared memory cannot be trusted."""

import re
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mounts")

# The kernel's own clients of servers and clusters, and folders shared with a virtual machine.
_NETWORK_TYPES = frozenset(
    {"afs", "auristorfs", "beegfs", "ceph", "cifs", "coda", "cvfs", "cxfs", "dvs", "fhgfs", "gfs"}
    | {"gfs2", "glusterfs", "gpfs", "lustre", "mmfs", "ncpfs", "nfs", "nfs4", "ocfs2", "orangefs"}
    | {"panfs", "pvfs2", "quobyte", "smb3", "smbfs", "wekafs", "wekafsgw", "yrfs"}
    | {"9p", "drvfs", "fakeowner", "prl_fs", "vboxsf", "virtiofs", "vmhgfs"}
    | {"blobfuse", "blobfuse2", "ceph-fuse", "daos", "gcsfuse", "juicefs", "mountpoint-s3"}
    | {"rclone", "s3fs", "sshfs"}
)
# Anything can be behind FUSE, and many mounts do not say what. These few keep to this machine.
_LOCAL_FUSE_TYPES = frozenset(
    {"bindfs", "encfs", "ext4", "fuse-overlayfs", "fuse2fs", "gocryptfs", "mergerfs", "zfs"}
)


def network_filesystem(path: Path) -> str | None:
    """The type of network filesystem that holds a resolved path. Only Linux tells."""
    try:
        table = MOUNT_TABLE.read_text(errors="surrogateescape")
    except OSError:
        return None
    depth, found = 0, ""
    for line in filter(None, table.split("\n")):  # A path can hold any other line break.
        _, escaped, kind, *_ = line.split(" ")
        mount = Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped))
        # Of two mounts at one place, the later hides the earlier.
        if path.is_relative_to(mount) and len(mount.parts) >= depth:
            depth, found = len(mount.parts), kind
    driver, _, subtype = found.partition(".")
    is_local = subtype in _LOCAL_FUSE_TYPES if driver == "fuse" else driver not in _NETWORK_TYPES
    return None if is_local else found
