"""Old names, until their callers import them from request.py."""

from graphcf.recommend.request import as_list, checked_k

__all__ = ["as_list", "checked_k"]
