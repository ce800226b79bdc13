"""The user-item graph: edge weights, propagation, node ordering and spectral filters."""
