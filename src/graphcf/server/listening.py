"""The socket, and uvicorn on it."""

import logging
import signal
import socket
import sys
from typing import Any

import uvicorn

from graphcf.core.errors import ConfigError
from graphcf.server.access import Access, is_loopback
from graphcf.server.gate import access_log
from graphcf.server.protocol import Protocol
from graphcf.server.watching import log

GRACE_SECONDS = 10
_BACKLOG = 2048
_IDLE_SECONDS = 75  # longer than proxies keep a connection, so that none is closed under them
_SWITCH_SECONDS = 0.0005  # a quick request waits this long for a slow one's thread, many times


def listen(host: str, port: int, access: Access) -> socket.socket:
    """Connections wait in its queue until a worker is warm."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"The host {host!r:.60} has no address. Give one of this machine's, such as 127.0.0.1."
        ) from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if access.is_local and not is_loopback(str(address[0])):
        raise ConfigError(
            f"Other machines can reach {host}, and the model holds every user's history. Set a "
            "token with GRAPHCF_TOKEN or --token-file, or give --no-token to serve anyone."
        )
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port or host."
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def prepare_process(log_requests: bool) -> None:
    """Messages go to standard error, and SIGTERM unwinds the stack, so that clean-ups run."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    access_log.setLevel(logging.DEBUG if log_requests else logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sys.setswitchinterval(_SWITCH_SECONDS)


def run(app: Any, listener: socket.socket) -> None:
    """Until a signal, which uvicorn raises again once the open requests are answered."""
    config = uvicorn.Config(
        app,
        http=Protocol,
        log_config=None,
        log_level="error",  # any client could fill the log with its warnings
        access_log=False,  # it would print the ids in a query
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])
