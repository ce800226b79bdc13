"""The training loop, its optimiser, checkpoints and progress."""
