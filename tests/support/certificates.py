"""Certificates from the `openssl` command, made as the operations page says."""

import subprocess
from pathlib import Path
from typing import NamedTuple


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


class Certificate(NamedTuple):
    cert: Path
    key: Path

    @property
    def env(self):
        """Enough for every process of a cluster that shares this one certificate."""
        return {"PERDURE_TLS_CERT": str(self.cert), "PERDURE_TLS_KEY": str(self.key)} | NAMED


NAMED = {"PERDURE_TLS_NAME": "perdure"}


def issue(folder, name="cluster", *, by=None, names="DNS:perdure", kind="ec", curve="P-256"):
    made = Certificate(folder / f"{name}.pem", folder / f"{name}.key")
    openssl(
        *("req", "-x509", "-nodes", "-days", 2, "-subj", f"/CN={name}", "-newkey", kind),
        *(["-pkeyopt", f"ec_paramgen_curve:{curve}"] if kind == "ec" else []),
        *("-addext", f"subjectAltName={names}", "-keyout", made.key, "-out", made.cert),
        *(["-CA", by.cert, "-CAkey", by.key] if by else []),
    )
    return made
