from cli.conftest import cli, snapshot  # noqa: F401
from selection.conftest import orders, shop  # noqa: F401
