"""Who may ask. The model holds every user's history."""

import hmac
import re
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from fastapi import HTTPException, Request
from starlette.types import Scope

from graphcf.core.errors import ConfigError

SCHEMES = {"token": {"type": "http", "scheme": "bearer"}}
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::[0-9]*)?")


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    public: bool = False
    """Whether to answer anyone, with no token."""

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch("[!-~]+", self.token):
            raise ConfigError(
                "The token is empty, or has a space or a character beyond ASCII. "
                "Make one with: openssl rand -hex 32"
            )
        if self.token and self.public:
            raise ConfigError("There is a token, and also a request to serve without. Drop one.")

    @property
    def is_local(self) -> bool:
        """Whether being on this machine is all that a client has to show."""
        return not (self.token or self.public)

    @property
    def in_openapi(self) -> dict[str, Any]:
        return {"security": [{"token": []}]} if self.token else {}

    def admits_host(self, scope: Scope) -> bool:
        """A web page can point its own name at 127.0.0.1, but the browser still sends that name."""
        host = _header(scope, b"host")  # an HTTP/1.0 health check sends none
        return not self.is_local or not host or _is_loopback_host(host)

    def check_token(self, request: Request) -> None:
        if self.token is None:
            return
        scheme, _, given = _header(request.scope, b"authorization").partition(b" ")
        matches = hmac.compare_digest(given.strip(), self.token.encode())
        if not matches or scheme.lower() != b"bearer":
            raise HTTPException(
                401,
                "The token is missing or wrong. Send the header Authorization: Bearer TOKEN.",
                {"WWW-Authenticate": "Bearer"},
            )


def is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


@lru_cache(16)
def _is_loopback_host(header: bytes) -> bool:
    match = _HOST.fullmatch(header.decode("latin-1").lower())
    name = (match[1] or match[2] or "") if match else ""
    return name == "localhost" or is_loopback(name)


def _header(scope: Scope, name: bytes) -> bytes:
    for key, value in scope["headers"]:
        if key == name:
            return value
    return b""
