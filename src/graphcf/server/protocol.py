"""uvicorn's fast HTTP parser, behind a guard for its two gaps.

It would keep a header that never ends, before any token is checked. And it would drop the body of
a request that offers HTTP/2, as Java's client does. The h11 parser has neither gap, but costs more
than ranking does. Only asyncio's own methods are overridden, so uvicorn is free to change.
"""

import asyncio
import re

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from graphcf.server import limits

_UPGRADE = re.compile(rb"(?i)\r\n(?=upgrade:)")
_TOO_LONG = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class GuardedProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.__transport, self.__guard = transport, _Guard()
        super().connection_made(transport)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(self.__guard.passed(bytes(data)))
        if self.__guard.held > limits.HEAD_BYTES and not self.__transport.is_closing():
            self.__transport.write(_TOO_LONG)
            self.__transport.close()


class _Guard:
    """Follows a connection with a parser of its own, which calls the `on_` methods."""

    def __init__(self) -> None:
        self.held = 0
        """The bytes since a head last ended, or a piece of a body came."""
        self._in_body, self._parser = False, HttpRequestParser(self)
        self._is_lost = False

    def passed(self, data: bytes) -> bytes:
        """The same bytes, but with an Upgrade header renamed."""
        if not self._in_body and _UPGRADE.search(data):
            head, end, body = data.partition(b"\r\n\r\n")
            data = _UPGRADE.sub(b"\r\ndeclined-", head) + end + body
        self.held += len(data)
        try:
            if not self._is_lost:
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._is_lost = True  # all that follows counts as held
        return data

    def on_headers_complete(self) -> None:
        self.held, self._in_body = 0, True

    def on_body(self, _: bytes) -> None:
        self.held = 0

    def on_message_complete(self) -> None:
        self._in_body = False
