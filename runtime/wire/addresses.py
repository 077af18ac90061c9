"""Network addresses as people write them: `HOST:PORT`, or `[IPV6]:PORT`."""

import re
from typing import NamedTuple

from runtime.errors import ConfigError

_ADDRESS = re.compile(
    r"(?:\[([0-9A-Za-z.]*:[0-9A-Za-z:.%]*|[0-9A-Za-z.]+)\]|([\w.-]+)):([0-9]{1,5})", re.ASCII
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip().removeprefix("grpc://"))
    if match is None or int(match[3]) > 65535:
        raise ConfigError(f"{text!r} is not an address. Write HOST:PORT, such as 127.0.0.1:5050.")
    return Address(match[1] or match[2], int(match[3]))


def parse_addresses(text: str) -> list[Address]:
    return [parse_address(part) for part in text.split(",")]
