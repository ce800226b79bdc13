"""The HTTP API and its explorer page. It needs the extra `serve`."""

from graphcf.core.errors import require

for _module in ("fastapi", "uvicorn", "prometheus_client"):
    require(_module, "serve")

from graphcf.server.app import create_app  # noqa: E402

__all__ = ["create_app"]
