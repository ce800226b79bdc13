"""A log in memory: events, the pairs derived from them, ids, the catalogue and splits."""
