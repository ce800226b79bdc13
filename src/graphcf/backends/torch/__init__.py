"""The primitives on PyTorch, for GPUs."""
