"""Training on large graphs, and in several processes."""
