"""Serving from the command line, until a signal."""

import socket
import threading
import webbrowser
from pathlib import Path

from graphcf.recommend.recommender import Recommender
from graphcf.server import listening
from graphcf.server.access import Access
from graphcf.server.app import create_app
from graphcf.server.watching import log


def serve(
    model: Path | Recommender,
    listener: socket.socket,
    access: Access,
    *,
    workers: int = 1,
    log_requests: bool = False,
    open_page: bool = False,
) -> None:
    """Several `workers` need a file to share."""
    url = listening.url_of(listener)

    def announce() -> None:
        log.info("Serving on %s (Ctrl-C stops it)", url)
        if open_page:  # in a thread, because a browser in the terminal does not return
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    listening.prepare_process(log_requests)
    if workers > 1:
        from graphcf.server.workers import supervise

        assert isinstance(model, Path)
        supervise(model.absolute(), listener, access, workers, log_requests, announce)
    else:
        app = create_app(model, token=access.token, public=access.public)
        announce()
        listening.run(app, listener)
