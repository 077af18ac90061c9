"""A certificate that lasts for one round, so that its cluster speaks TLS."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import click

_NAME = "perdure-crashtest"


@contextmanager
def own_tls() -> Iterator[dict[str, str]]:
    """This process's clients trust it within the block, which is given the servers' variables."""
    if shutil.which("openssl") is None:
        click.echo("Leaving TLS out, which needs the `openssl` command.", err=True)
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="perdure-") as folder:
        cert, key = f"{folder}/cert.pem", f"{folder}/key.pem"
        command = [
            *("openssl", "req", "-x509", "-nodes", "-days", "30", "-subj", f"/CN={_NAME}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-addext", f"subjectAltName=DNS:{_NAME}", "-keyout", key, "-out", cert),
        ]
        if (made := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise click.ClickException(f"openssl made no certificate: {made.stderr.strip()}")
        clients = {"PERDURE_TLS_CA": cert, "PERDURE_TLS_NAME": _NAME}
        os.environ.update(clients)
        try:
            yield clients | {"PERDURE_TLS_CERT": cert, "PERDURE_TLS_KEY": key}
        finally:
            for name in clients:
                del os.environ[name]
