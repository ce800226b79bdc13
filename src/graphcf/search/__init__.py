"""Choosing settings on validation data: one search for a plain fit, `auto`, `tune` and ALS."""
