"""Certificates and keys, checked when they are read so that a mistake shows at start."""

import base64
import codecs
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from runtime.errors import ConfigError

VARIABLES = ("PERDURE_TLS_CA", "PERDURE_TLS_CERT", "PERDURE_TLS_KEY", "PERDURE_TLS_NAME")
MAX_FILE_BYTES = 4 << 20

_KEY = re.compile(rb"-----BEGIN ((?:\w+ )?)PRIVATE KEY-----(.*?)-----END", re.DOTALL)
# The object identifiers of RSA, P-256 and P-384. With other keys, gRPC starts and then hangs up.
_USABLE_KEYS = [
    bytes.fromhex(oid)
    for oid in ("06092a864886f70d010101", "06082a8648ce3d030107", "06052b81040022")
]


@dataclass(frozen=True)
class Tls:
    """One process's settings, for the calls that it makes and for those that it answers."""

    trusted: bytes
    chain: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    name: str | None = None  # What servers' certificates must say, if not the host that was dialed.


def read_tls(ca: str | None, cert: str | None, key: str | None, name: str | None) -> Tls | None:
    """None if TLS is off. Without `ca` a certificate trusts itself; without `key` it holds one."""
    if key and not cert:
        raise ConfigError("a TLS key needs its certificate. Give --tls-cert or PERDURE_TLS_CERT.")
    if not cert:
        return Tls(_certificates(ca), name=name) if ca else None
    chain, secret = _certificates(cert), _pem(key or cert, "PRIVATE KEY")
    _check_pair(cert, key or cert)
    _check_kind(secret, key or cert)
    return Tls(_certificates(ca) if ca else chain, chain, secret, name)


def tls_from(environment: Mapping[str, str]) -> Tls | None:
    return read_tls(*(environment.get(name) or None for name in VARIABLES))


def _certificates(path: str) -> bytes:
    text = _pem(path, "CERTIFICATE")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(Path(path).expanduser())
    except ssl.SSLError:
        raise ConfigError(f"a certificate in {path} is damaged. Copy the file again.") from None
    return text


def _pem(path: str, kind: str) -> bytes:
    if "-----BEGIN" in path:  # Not quoted back, since it may be a key.
        raise ConfigError("a TLS setting holds PEM text. Put that in a file, and give its path.")
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a PEM file.")
    if f"{kind}-----".encode() not in text:
        raise ConfigError(
            f"{path} holds no {kind.lower()} in PEM form, as ASCII text with a -----BEGIN line. "
            "Certificates go in --tls-cert and --tls-ca, and the key in --tls-key; openssl "
            "converts DER and PKCS#12."
        )
    return text.removeprefix(codecs.BOM_UTF8)


def _check_pair(cert: str, key: str) -> None:
    def refuse_password() -> NoReturn:
        raise ConfigError(
            f"the key in {key} has a passphrase, which a restarting server cannot ask for. "
            "Remove it with: openssl pkey -in OLD -out NEW"
        )

    paths = Path(cert).expanduser(), Path(key).expanduser()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*paths, refuse_password)
    except ssl.SSLError as error:
        reason = (error.reason or "it is damaged").replace("_", " ").lower()
        raise ConfigError(
            f"the key in {key} cannot be used with the first certificate in {cert}: {reason}. "
            "Give the pair that was issued together."
        ) from None


def _check_kind(pem: bytes, path: str) -> None:
    found = _KEY.search(pem)
    if found is None or found[1] == b"RSA ":  # That older form names its kind only in its label.
        return
    der = base64.b64decode(found[2])
    if not any(oid in der for oid in _USABLE_KEYS):
        raise ConfigError(
            f"the key in {path} is of a kind that gRPC cannot use. "
            "Issue the certificate for an RSA, P-256 or P-384 key."
        )
