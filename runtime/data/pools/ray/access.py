"""What lets a pool's processes in. It travels as an argument, which Ray shows nowhere."""

import datetime
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from runtime.data.extras import optional
from runtime.scratch import anonymous_file
from runtime.wire.calls import PASS_KEY
from runtime.wire.client.dialing import PLAINTEXT, Dialer
from runtime.wire.tls import VARIABLES, Tls
from runtime.wire.token import TOKEN_VARIABLE, call_pass, new_token

_NAME = "perdure"


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    tls: Tls | None
    flags: tuple[str, ...] = ()  # Other options of a server that say who may call it.

    @classmethod
    def new(cls) -> "Access":
        """TLS, since no list of addresses could keep up with nodes that come and go."""
        x509, ec, hashes, pem = (
            optional(f"cryptography.{module}", "a pool on Ray")
            for module in (
                "x509",
                "hazmat.primitives.asymmetric.ec",
                "hazmat.primitives.hashes",
                "hazmat.primitives.serialization",
            )
        )
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, _NAME)])
        valid = now - datetime.timedelta(days=1), now + datetime.timedelta(days=3650)
        chain = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(_NAME)]), critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(pem.Encoding.PEM)
        )
        secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        return cls(new_token(), Tls(chain, chain, secret, _NAME))

    def dialer(self) -> Dialer:
        return Dialer(self.tls, ((PASS_KEY, call_pass(self.token)),)) if self.tls else PLAINTEXT

    @contextmanager
    def environment(self) -> Iterator[dict[str, str]]:
        """For a child server. Its files have no names, so a kill leaves no key behind."""
        variables = {TOKEN_VARIABLE: self.token}
        with ExitStack() as files:
            if (tls := self.tls) is not None:
                *naming_files, naming_server = VARIABLES
                variables[naming_server] = tls.name or ""
                for name, text in zip(naming_files, (tls.trusted, tls.chain, tls.key), strict=True):
                    os.write(number := files.enter_context(anonymous_file()).fileno(), text or b"")
                    variables[name] = f"/proc/{os.getpid()}/fd/{number}" if text else ""
            yield variables
