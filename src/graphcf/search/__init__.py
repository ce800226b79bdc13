"""Choosing a model's settings on validation data."""
