"""Choosing between models and between settings: `compare` and `tune`."""
