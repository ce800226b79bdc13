"""uvicorn's fast HTTP parser, with two gaps closed.

uvicorn has no setting for either: its h11 parser lacks the gaps but is pure Python, and zttp is
experimental. These classes are its internals, so pyproject.toml bounds its version.
"""

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from graphcf.server import limits


class Protocol(HttpToolsProtocol):
    _is_new = True
    _held = 0
    """The bytes since the parser last passed anything on."""

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_new and b"\r\nupgrade:" in bytes(data).lower():
            return self._leave_to_h11(bytes(data))
        self._is_new = False
        self._held += len(data)
        super().data_received(data)
        # httptools would keep a header that never ends, before any token is checked.
        if self._held > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {limits.HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def _leave_to_h11(self, data: bytes) -> None:
        """httptools drops the body of a request that offers HTTP/2, as Java's client does."""
        self.connections.discard(self)
        slower = H11Protocol(self.config, self.server_state, self.app_state)
        slower.connection_made(self.transport)
        self.transport.set_protocol(slower)
        slower.data_received(data)
