"""Training-free graph filters."""
