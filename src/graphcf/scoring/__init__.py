"""The signals that score items, their blend, the fold-in and the index."""
