"""Objectives draw what a batch needs, and map vectors to a loss and its gradient."""
