"""Turning the columns of a table into events."""
