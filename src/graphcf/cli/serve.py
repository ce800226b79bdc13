"""`graphcf serve`"""

import os
from pathlib import Path

import click

from graphcf.cli.options import FILE, model_argument

LOOPBACK = "127.0.0.1"
_TOKEN_VARIABLE = "GRAPHCF_TOKEN"
_MAX_TOKEN_BYTES = 4096


@click.command("serve")
@model_argument
@click.option("--host", default=LOOPBACK, show_default=True, metavar="H", help="Where to listen.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="P",
    help="0 picks a free one.  [default: 8000]",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Processes, which share one copy of the model.  [default: 1]",
)
@click.option(
    "--token-file",
    type=FILE,
    metavar="FILE",
    help=f"The token that clients must send. By default, ${_TOKEN_VARIABLE} if it is set.",
)
@click.option("--no-token", is_flag=True, help="Answer anyone who can reach the port.")
@click.option("--access-log", is_flag=True, help="Log each request's route, status and time.")
def command(
    model_path: Path,
    host: str,
    port: int,
    workers: int,
    token_file: Path | None,
    no_token: bool,
    access_log: bool,
) -> None:
    """Answer requests over HTTP, with an explorer page at /.

    A new file in place of MODEL is picked up while it runs. The model holds every user's history,
    so any host but loopback needs a token, or --no-token.
    """
    from graphcf.server.access import Access
    from graphcf.server.running import listen, serve

    access = Access(_token(token_file), public=no_token)
    with listen(host, port, access) as listener:
        serve(model_path, listener, access, workers=workers, log_requests=access_log)


def _token(path: Path | None) -> str | None:
    if path is None:
        token = os.environ.get(_TOKEN_VARIABLE)
        return token and token.strip()
    with path.open("rb") as file:
        content = file.read(_MAX_TOKEN_BYTES + 1)
    if len(content) > _MAX_TOKEN_BYTES:
        raise click.UsageError(f"{path} is over {_MAX_TOKEN_BYTES:,} bytes, so it is not a token.")
    return content.decode("utf-8-sig", "replace").strip()
