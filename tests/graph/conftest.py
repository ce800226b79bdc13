from kernel_fixtures import backend, draw, either, width  # noqa: F401
